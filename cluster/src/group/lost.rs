//! The ranges of a log's entries that no replica has a copy of. They are stored beside the log.

use std::io;
use std::ops::Range;

use super::log::LogStore;

const KEY: &str = "lost";
/// As many as fit in a value.
const MAX_RANGES: usize = 128;

/// The ranges, in the order in which they were found.
#[derive(Default)]
pub(super) struct Lost(Vec<Range<u64>>);

impl Lost {
    pub(super) fn load(store: &LogStore) -> io::Result<Self> {
        Ok(Self(store.value(KEY)?.unwrap_or_default()))
    }

    pub(super) async fn save(&self, store: &LogStore) -> io::Result<()> {
        store.set_value(KEY, &self.0).await
    }

    pub(super) fn around(&self, index: u64) -> Option<Range<u64>> {
        self.0.iter().find(|range| range.contains(&index)).cloned()
    }

    pub(super) fn contains(&self, indexes: &Range<u64>) -> bool {
        self.0.iter().any(|range| range.start <= indexes.start && indexes.end <= range.end)
    }

    /// The oldest range makes room if need be. A read that meets it finds again that it is lost.
    pub(super) fn add(&mut self, indexes: Range<u64>) {
        let adjoining = self.0.pop_if(|last| last.end == indexes.start);
        self.0.drain(..(self.0.len() + 1).saturating_sub(MAX_RANGES));
        self.0.push(adjoining.map_or(indexes.start, |last| last.start)..indexes.end);
    }

    /// Returns whether anything from this index on was lost.
    pub(super) fn forget_from(&mut self, index: u64) -> bool {
        let reached = self.0.iter().any(|range| range.end > index);
        self.0.iter_mut().for_each(|range| range.end = range.end.min(index));
        self.0.retain(|range| !range.is_empty());
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adjoining_ranges_join_and_the_oldest_make_room() {
        let mut lost = Lost::default();
        [1..2, 2..4].into_iter().for_each(|range| lost.add(range));
        assert_eq!((lost.around(3), lost.around(4)), (Some(1..4), None));

        (1..=MAX_RANGES as u64).for_each(|number| lost.add(10 * number..10 * number + 1));
        assert_eq!((lost.around(3), lost.around(10)), (None, Some(10..11)));
    }

    #[test]
    fn indexes_that_are_given_out_again_are_no_longer_lost() {
        let mut lost = Lost(vec![8..9, 1..2, 4..7]);
        assert!(!lost.forget_from(9));
        assert!(lost.forget_from(5));
        assert_eq!(lost.0, [1..2, 4..5]);
    }
}
