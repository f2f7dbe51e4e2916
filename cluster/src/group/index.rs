//! A sparse index from offsets to entries, which shortens a search of the log.

use std::sync::Mutex;

use crate::sync::lock;

/// The boundary before an entry, and the offset that the next record had there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Boundary {
    pub(super) index: u64,
    pub(super) offset: u64,
}

/// Boundaries that were seen lately, in order. When there are too many every other one goes, so
/// they are dense where entries are applied or read, and sparse elsewhere.
#[derive(Default)]
pub(super) struct SparseIndex(Mutex<Vec<Boundary>>);

impl SparseIndex {
    const CAPACITY: usize = 512;

    pub(super) fn note(&self, index: u64, offset: u64) {
        let mut known = lock(&self.0);
        if known.len() == Self::CAPACITY {
            *known = known.iter().copied().skip(1).step_by(2).collect();
        }
        if let Err(place) = known.binary_search(&Boundary { index, offset }) {
            known.insert(place, Boundary { index, offset });
        }
    }

    /// Moves the bounds as close to `offset` as is known.
    pub(super) fn narrow(
        &self,
        offset: u64,
        low: Boundary,
        high: Boundary,
    ) -> (Boundary, Boundary) {
        let known = lock(&self.0);
        let (before, after) =
            known.split_at(known.partition_point(|boundary| boundary.offset <= offset));
        (
            before.last().map_or(low, |&boundary| boundary.max(low)),
            after.first().map_or(high, |&boundary| boundary.min(high)),
        )
    }
}
