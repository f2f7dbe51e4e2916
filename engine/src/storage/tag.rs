//! Says whose a completion is.

use crate::ids::BodyBatchId;

const KIND_SHIFT: u32 = 61;
/// A body batch's entries fit in one group, so it has fewer submissions than this many bits count.
const INDEX_BITS: u32 = 29;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    /// Its barrier tells all that is needed.
    UnderBarrier,
    /// A body of this submission of this body batch.
    Body(BodyBatchId, usize),
    Checkpoint,
    Load(u64),
    Deallocation,
    Truncation,
    /// Zeros for a new part of the WAL.
    WalPart,
}

impl From<Tag> for u64 {
    fn from(tag: Tag) -> Self {
        match tag {
            Tag::UnderBarrier => 0,
            Tag::Body(body_batch, index) => {
                1 << KIND_SHIFT | Self::from(body_batch.0) << INDEX_BITS | index as Self
            }
            Tag::Deallocation => 4 << KIND_SHIFT,
            Tag::Truncation => 5 << KIND_SHIFT,
            Tag::WalPart => 6 << KIND_SHIFT,
            Tag::Checkpoint => 2 << KIND_SHIFT,
            Tag::Load(id) => 3 << KIND_SHIFT | id,
        }
    }
}

impl From<u64> for Tag {
    fn from(bits: u64) -> Self {
        let low = |count: u32| bits & ((1 << count) - 1);
        match bits >> KIND_SHIFT {
            1 => Self::Body(BodyBatchId((bits >> INDEX_BITS) as u32), low(INDEX_BITS) as usize),
            2 => Self::Checkpoint,
            3 => Self::Load(low(KIND_SHIFT)),
            4 => Self::Deallocation,
            5 => Self::Truncation,
            6 => Self::WalPart,
            _ => Self::UnderBarrier,
        }
    }
}
