//! How an incremental backup tells, without reading them, which of its base's records still stand.
//!
//! A truncation gives offsets out again, but a partition's times never decrease. So a record that is
//! older than the base's newest was there when the base was made. Only the records of that very time
//! are in doubt, and those are compared by a checksum.

use barelog_segments::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

/// The newest records of a partition in a backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tail {
    // The order of the fields is part of the format.
    /// No record that was appended since is older.
    pub(super) time: Timestamp,
    /// The records before this one are older, and the others have that time.
    pub(super) start: Offset,
    /// Of the others, as they are encoded.
    pub(super) checksum: u32,
}

impl Tail {
    /// One without records, which begins at `start`.
    pub(super) fn empty(time: Timestamp, start: Offset) -> Self {
        Self { time, start, checksum: 0 }
    }

    /// Adds the next records of the partition, which have these offsets and this time.
    pub(super) fn add(&mut self, (first, end): (Offset, Offset), time: Timestamp, records: &[u8]) {
        if time < self.time {
            *self = Self::empty(self.time, end);
            return;
        }
        if time > self.time {
            *self = Self::empty(time, first);
        }
        self.checksum = crc32c::crc32c_append(self.checksum, records);
    }
}
