//! The fixed limits. Passing one gives [`Error::TooLarge`](crate::Error::TooLarge).

/// The most payload bytes in one record, and in one batch.
pub const MAX_PAYLOAD: usize = 64 << 20;
/// The most records in one batch.
pub const MAX_RECORDS: usize = 1 << 20;
/// The most bytes in a metadata key, and in the name of a partition, a position or a hold.
pub const MAX_NAME: usize = 255;
/// The most partitions in a store.
pub const MAX_PARTITIONS: usize = 1_000_000;
/// The most bytes in one metadata value.
pub const MAX_METADATA_VALUE: usize = 4096;
/// The most bytes of metadata in one partition, keys included. A position or a hold takes its
/// name and 8 bytes of it, and retention 16. What a batch removes makes room for later
/// submissions, and not for that batch.
pub const MAX_METADATA: usize = 64 << 10;
