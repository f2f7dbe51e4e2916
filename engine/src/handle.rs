//! The handles by which a caller names a partition to a core.

use barelog_segments::PartitionId;

/// Names a partition of one open [`Core`](crate::polled::Core).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    pub(crate) open: u64,
    pub(crate) id: PartitionId,
}

/// The right to change a partition, until a write to it fails.
///
/// After such a failure every writer of the partition is refused, so that a caller with appends in
/// flight cannot leave a hole unawares. To resume, get a new one from
/// [`Core::writer`](crate::polled::Core::writer).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer {
    pub(crate) partition: Partition,
    pub(crate) failures: u32,
}

impl AsRef<Self> for Writer {
    fn as_ref(&self) -> &Self {
        self
    }
}
