//! Tells a partition's readers that offsets were given out again, or that it was deleted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use barelog_segments::Offset;

/// How often offsets were given out again, and from where the last time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rewinds {
    pub(crate) count: u64,
    pub(crate) last_from: Offset,
}

impl Rewinds {
    fn note(&mut self, from: Offset) {
        *self = Self { count: self.count + 1, last_from: from };
    }
}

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
    pub(crate) fn durable(&self) -> Rewinds {
        self.rewinds.as_ref().map(|both| both.0).unwrap_or_default()
    }

    pub(crate) fn head(&self) -> Rewinds {
        self.rewinds.as_ref().map(|both| both.1).unwrap_or_default()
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
