//! Moves a cursor through a partition, for a caller or for the store's own activities.

use std::task::{Poll, ready};

use barelog_segments::PartitionId;
use barelog_wal::OpenId;

use super::{Cursor, Reads, Record};
use crate::partition::Partitions;
use crate::storage::Storage;
use crate::write::Writes;
use crate::{Error, Result, handle};

/// What a read borrows from an open store.
pub(crate) struct Reader<'a> {
    pub(crate) reads: &'a mut Reads,
    pub(crate) partitions: &'a Partitions,
    /// For records in flight.
    pub(crate) writes: &'a mut Writes,
    pub(crate) storage: &'a mut Storage,
    pub(crate) open: OpenId,
}

impl Reader<'_> {
    pub(crate) fn handle(&self, id: PartitionId) -> handle::Partition {
        handle::Partition { open: self.open.0, id }
    }

    /// The cursor's next record, or `None` if there is none now.
    pub(crate) fn read(&mut self, cursor: &mut Cursor) -> Poll<Option<Result<Record>>> {
        loop {
            if let Some(record) = cursor.next_at_hand() {
                return Poll::Ready(Some(record));
            }
            match ready!(self.refill(cursor)) {
                Ok(true) => {}
                Ok(false) => return Poll::Ready(None),
                Err(error) => return Poll::Ready(Some(Err(error))),
            }
        }
    }

    /// Gives a cursor its next records, unchecked. Returns false at the end.
    pub(crate) fn refill(&mut self, cursor: &mut Cursor) -> Poll<Result<bool>> {
        if cursor.partition.open != self.open.0 {
            return Poll::Ready(Err(Error::StaleHandle));
        }
        let refilled =
            ready!(self.reads.refill(cursor, self.partitions, self.writes, self.storage));
        let refilled = refilled.map_err(|error| error.on(&self.storage.device));
        Poll::Ready(refilled.or_else(|error| cursor.meet(error).map_or(Ok(true), Err)))
    }
}
