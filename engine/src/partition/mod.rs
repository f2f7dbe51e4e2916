//! A partition in memory.
//!
//! Its contents are three layers, of which a newer one hides the older: what the current
//! checkpoint *stored*, what the running checkpoint has *frozen*, and the *live* changes since.
//! Ahead of them all is the *head*, which includes what is admitted and not yet durable.

mod apply;
mod layer;
mod order;
mod recent;
mod table;
mod truncations;

use std::ops::Range;
use std::sync::Arc;

use barelog_segments::{Offset, Size, Span};

pub(crate) use self::layer::{Held, Layer};
pub(crate) use self::order::Order;
pub(crate) use self::recent::{PackInMemory, Recent};
pub(crate) use self::table::Partitions;
pub(crate) use self::truncations::{Truncations, Version};
use crate::Retention;
pub(crate) use crate::change::Bounds;
use crate::format::catalog::Stored;
use crate::metadata::{COMPRESSION, Kind, codec_in, offset_in};

/// The most short spans at a partition's end that one checkpoint writes again.
pub(crate) const MOST_TAILS: usize = 4;

/// Which of a partition's bounds a reader is waiting to see move.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Watched {
    pub(crate) head: bool,
    pub(crate) durable: bool,
}

#[derive(Debug)]
pub(crate) struct Partition {
    pub(crate) name: Arc<str>,
    pub(crate) head: Bounds,
    pub(crate) durable: Bounds,
    pub(crate) order: Order,
    pub(crate) truncations: Truncations,
    pub(crate) watched: Watched,
    pub(crate) live: Option<Box<Layer>>,
    /// With the bounds at the checkpoint's cut.
    pub(crate) frozen: Option<Box<(Layer, Bounds)>>,
    /// `None` until a checkpoint lists the partition.
    pub(crate) stored: Option<Stored>,
}

impl Partition {
    fn new(name: &str, staged: bool, stored: Option<Stored>) -> Self {
        let mut bounds = Bounds { staged, ..Bounds::default() };
        if let Some(stored) = &stored {
            Range { start: bounds.first, end: bounds.next } = stored.index.offsets();
            bounds.timestamp = stored.timestamp;
            bounds.codec = codec_in(stored.value_of(COMPRESSION));
        }
        let (order, truncations, watched, live, frozen) = Default::default();
        Self {
            name: name.into(),
            head: bounds,
            durable: bounds,
            order,
            truncations,
            watched,
            live,
            frozen,
            stored,
        }
    }

    /// The offset that its next record will get.
    pub(crate) fn next_offset(&self) -> Offset {
        self.order.run.as_ref().map_or(self.head.next, |run| run.lock().head.next)
    }

    /// Whether a lookup of its name should find it.
    pub(crate) fn is_listed(&self) -> bool {
        !self.head.deleted || self.head.replaced
    }

    /// The layers above the stored one, newest first.
    pub(crate) fn layers(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        self.live.as_deref().into_iter().chain(self.frozen.as_ref().map(|frozen| &frozen.0))
    }

    /// The durable value of a key.
    pub(crate) fn metadata(&self, key: &[u8]) -> Option<&[u8]> {
        match self.layers().find_map(|layer| layer.metadata.get(key)) {
            Some(change) => change.as_deref(),
            None => self.stored.as_ref()?.value_of(key),
        }
    }

    /// The durable keys and values, in order.
    pub(crate) fn all_metadata(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let stored =
            self.stored.iter().flat_map(|stored| stored.metadata.iter().map(|(key, _)| key));
        let mut keys: Vec<_> =
            stored.chain(self.layers().flat_map(|layer| layer.metadata.keys())).collect();
        keys.sort_unstable();
        keys.dedup();
        keys.into_iter().filter_map(|key| Some((&**key, self.metadata(key)?)))
    }

    /// The durable names and values of one kind, in order.
    pub(crate) fn metadata_of(&self, kind: Kind) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.all_metadata().filter_map(move |(key, value)| Some((kind.name_in(key)?, value)))
    }

    /// The durable positions or holds.
    pub(crate) fn marks(&self, kind: Kind) -> impl Iterator<Item = (&[u8], Offset)> {
        self.metadata_of(kind).filter_map(|(name, value)| Some((name, offset_in(value)?)))
    }

    /// The durable policy.
    pub(crate) fn retention(&self) -> Option<Retention> {
        self.metadata(&[Kind::Retention as u8]).and_then(Retention::decode)
    }

    /// About how many bytes of its dropped records the next checkpoint would free.
    pub(crate) fn dropped_bytes(&self) -> u64 {
        let Some(live) = &self.live else { return 0 };
        let of_stored = self.stored.as_ref().map_or(0, |Stored { index, .. }| {
            let all = index.offsets();
            let kept = live.from.min(all.end).0.saturating_sub(self.durable.first.max(all.start).0);
            let dropped = u128::from(all.end - all.start - kept);
            (u128::from(index.size().stored) * dropped / u128::from(all.end - all.start).max(1))
                as u64
        });
        let is_dropped = |span: &&Span| {
            live.batches.front().is_none_or(|first| span.first_offset < first.first_offset)
        };
        of_stored
            + live
                .bodies
                .iter()
                .filter(is_dropped)
                .map(|span| span.place.length() as u64)
                .sum::<u64>()
    }

    /// About how many bytes the durable records take, once a checkpoint has moved them all. What
    /// was dropped from the stored ones still counts until then.
    pub(crate) fn size(&self) -> Size {
        let stored = self.stored.iter().map(|stored| stored.index.size());
        let layers =
            self.layers().flat_map(|layer| layer.batches.iter().map(|batch| layer.size_of(batch)));
        stored.chain(layers).sum()
    }
}
