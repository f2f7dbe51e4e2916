//! Tells a partition's readers that offsets were given out again, or that it was deleted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use barelog_segments::Offset;

/// How many truncations are told apart. A reader who has missed more may be stopped needlessly.
const REMEMBERED: usize = 16;

/// The times that offsets were given out again, each with its number and its first offset. One is
/// left out if a later one began no higher.
#[derive(Debug, Default)]
pub(crate) struct Rewinds(Vec<(u64, Offset)>);

impl Rewinds {
    fn note(&mut self, from: Offset) {
        let count = self.count() + 1;
        self.0.truncate(self.0.partition_point(|&(_, earlier)| earlier < from));
        if self.0.len() == REMEMBERED {
            self.0[0].0 = self.0.remove(1).0;
        }
        self.0.push((count, from));
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.last().map_or(0, |&(count, _)| count)
    }

    /// The lowest offset that was given out again since there were `count` of them.
    pub(crate) fn lowest_since(&self, count: u64) -> Option<Offset> {
        self.0.iter().find(|&&(number, _)| number > count).map(|&(_, from)| from)
    }
}

static NONE: Rewinds = Rewinds(Vec::new());

/// A partition's truncations. Most partitions have none, and then this takes no allocation.
#[derive(Debug, Default)]
pub(crate) struct Truncations {
    /// Those of the durable end, and those of the head, which a submission that is not stored
    /// moves back too.
    rewinds: Option<Box<(Rewinds, Rewinds)>>,
    /// Counts them all, and the deletion, from the first read on.
    version: OnceLock<Arc<AtomicU64>>,
}

/// Lets a reader check, without the core, that the records it has read ahead are still there.
#[derive(Debug)]
pub(crate) struct Version {
    counter: Arc<AtomicU64>,
    seen: u64,
}

impl Version {
    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        self.counter.load(Acquire) == self.seen
    }
}

impl Truncations {
    pub(crate) fn durable(&self) -> &Rewinds {
        self.rewinds.as_ref().map_or(&NONE, |both| &both.0)
    }

    pub(crate) fn head(&self) -> &Rewinds {
        self.rewinds.as_ref().map_or(&NONE, |both| &both.1)
    }

    pub(crate) fn version(&self) -> Version {
        let counter = Arc::clone(self.version.get_or_init(Arc::default));
        Version { seen: counter.load(Acquire), counter }
    }

    /// Whether the partition was read since the open.
    pub(crate) fn was_read(&self) -> bool {
        self.version.get().is_some()
    }

    pub(crate) fn note_durable(&mut self, from: Offset) {
        self.rewinds.get_or_insert_default().0.note(from);
        self.invalidate_readers();
    }

    pub(crate) fn note_head(&mut self, from: Offset) {
        self.rewinds.get_or_insert_default().1.note(from);
        self.invalidate_readers();
    }

    /// Makes every reader drop what it has read ahead.
    pub(crate) fn invalidate_readers(&self) {
        if let Some(counter) = self.version.get() {
            counter.fetch_add(1, Release);
        }
    }
}
