//! Finds the lists that name the spans which are to move. Nothing maps an address to its span, so
//! this reads every index.

use std::task::{Poll, ready};

use barelog_segments::{Blob, Offset, PartitionId, Spans};

use crate::Result;
use crate::checkpoint::Moves;
use crate::partition::Partitions;
use crate::read::Indexes;
use crate::storage::Storage;

/// How many lists a step looks at before it lets others have the core.
const LISTS_PER_STEP: usize = 64;
const INDEXES_AHEAD: usize = 8;

pub(super) struct Search {
    /// With the lists that are found so far.
    pub(super) moves: Moves,
    /// The space that moving all that needs.
    pub(super) space: u64,
    /// The partitions that are left, last first.
    partitions: Vec<PartitionId>,
    /// The segments of the next partition that end by here are done.
    offset: Offset,
}

impl Search {
    pub(super) fn new(moves: Moves, partitions: &Partitions) -> Self {
        let mut partitions = partitions.ids();
        partitions.reverse();
        Self { moves, space: 0, partitions, offset: Offset(0) }
    }

    /// Returns whether it is done.
    pub(super) fn step(
        &mut self,
        partitions: &Partitions,
        indexes: &mut Indexes,
        storage: &mut Storage,
    ) -> Poll<Result<bool>> {
        for _ in 0..LISTS_PER_STEP {
            let Some(&id) = self.partitions.last() else { return Poll::Ready(Ok(true)) };
            let index =
                partitions.get(id).and_then(|partition| Some(&partition.stored.as_ref()?.index));
            let Some(segment) = index.and_then(|index| index.segment_of(self.offset)) else {
                let space = index.map_or(0, |index| self.space_to_move(&index.newest().spans()));
                self.moves.lists.extend((space > 0).then_some((id, None)));
                (self.space, self.offset) = (self.space + space, Offset(0));
                self.partitions.pop();
                continue;
            };
            let later =
                std::iter::successors(Some(segment), |last| index?.segment_of(last.offsets.end));
            later.take(INDEXES_AHEAD).try_for_each(|segment| indexes.prefetch(storage, segment))?;
            // The spans of an index that is lost cannot move.
            if let Ok(list) = ready!(indexes.get(storage, id, segment)?) {
                let space =
                    self.space_to_move(&Spans { list: &list, offsets: segment.offsets.clone() });
                if space > 0 || self.moves.takes_index_of(segment) {
                    // A trim may take the segment's first offset before the move, and is less likely to take its last.
                    self.moves.lists.push((id, Some(Offset(segment.offsets.end.0 - 1))));
                    self.space += space
                        + Blob::space_for(
                            &storage.format,
                            segment.spans.copies[0].length() * 3 / 2,
                        );
                }
            }
            self.offset = segment.offsets.end;
        }
        Poll::Ready(Ok(false))
    }

    fn space_to_move(&self, spans: &Spans) -> u64 {
        let places = spans.from(Offset(0)).map(|(span, _)| &span.place);
        places
            .filter(|place| self.moves.takes(place))
            .map(|place| Moves::space_for(place.length()))
            .sum()
    }
}
