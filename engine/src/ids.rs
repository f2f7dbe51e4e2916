//! Numbers that the write path gives out, and that the layers below it only keep.

/// Body batches are numbered as they begin. The number wraps around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BodyBatchId(pub(crate) u32);

/// Numbers the time between the cuts of two checkpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epoch(pub(crate) u64);
