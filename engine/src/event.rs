//! What a core reports of its work. It does not know who, if anyone, is waiting for it.

use barelog_segments::PartitionId;
use barelog_wal::GroupSequence;

use crate::ids::BodyBatchId;

/// What a token resolves with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// The acknowledgement of the WAL group whose number ends in these bits.
    Group(u32),
    /// The acknowledgement of the submissions in this body batch.
    BodyBatch(BodyBatchId),
    /// The end of a checkpoint, a compaction or a scrub.
    Background,
}

impl Trigger {
    #[inline]
    pub(crate) fn group(sequence: GroupSequence) -> Self {
        Self::Group(sequence.0 as u32)
    }
}

/// Something that has happened in a core, which a caller may be waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// Tokens with this trigger have their outcomes.
    Resolved(Trigger),
    /// Something that admission waits for may have come back.
    Room,
    /// A read of the device has ended.
    Read,
    /// The bounds of a partition that was watched have moved.
    Moved(PartitionId),
    /// The core has stopped writing, and every token of a submission has its outcome.
    Halted,
}
