//! What an open yields.

use barelog_wal::OpenId;

use crate::Recovery;
use crate::checkpoint::Checkpoints;
use crate::partition::Partitions;
use crate::read::{Reader, Reads};
use crate::storage::Storage;
use crate::write::Writes;

/// How an open goes on from what it found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resume {
    /// It serves that, and writes nothing.
    ReadOnly,
    /// The store was closed, and needs no repair.
    AsClosed,
    /// The replayed groups stay in the WAL, and those above the watermark are written again.
    ByHandover,
    /// A checkpoint moves the replayed records to fresh space, and makes the groups of this open
    /// the only ones that count.
    ByCheckpoint,
}

/// The parts of a store that is in memory. They can be read as they are, and a
/// [`Core`](crate::polled::Core) made of them can write.
pub(crate) struct Opened {
    pub(crate) storage: Storage,
    pub(crate) partitions: Partitions,
    pub(crate) writes: Writes,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) reads: Reads,
    pub(crate) open: OpenId,
    pub(crate) recovery: Recovery,
    pub(crate) notes: Vec<String>,
    pub(crate) resume: Resume,
}

impl Opened {
    pub(crate) fn reader(&mut self) -> Reader<'_> {
        let Self { reads, partitions, writes, storage, open, .. } = self;
        Reader { reads, partitions, writes, storage, open: *open }
    }
}
