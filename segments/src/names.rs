//! The numbers that name things, each with a type of its own.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use barelog_nvme::Salt;
use serde::{Deserialize, Serialize};

/// The number of a record in its partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Offset(pub u64);

impl Offset {
    /// No partition goes past this, so that an offset and a count cannot overflow.
    pub const MAX: Self = Self(i64::MAX as u64);
}

impl Add<u32> for Offset {
    type Output = Self;

    fn add(self, records: u32) -> Self {
        Self(self.0.saturating_add(u64::from(records)))
    }
}

impl Sub for Offset {
    type Output = u64;

    fn sub(self, earlier: Self) -> u64 {
        self.0 - earlier.0
    }
}

/// Microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(#[serde(with = "postcard::fixint::le")] pub u64);

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().into()
    }
}

impl From<Duration> for Timestamp {
    /// From the time since 1970. It is rounded down, and held within what a timestamp can be.
    #[inline]
    fn from(since: Duration) -> Self {
        let whole = since.as_secs().saturating_mul(1_000_000);
        Self(whole.saturating_add(u64::from(since.subsec_micros())))
    }
}

impl From<Timestamp> for SystemTime {
    fn from(timestamp: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_micros(timestamp.0)
    }
}

/// Names a partition. A store never uses one twice.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct PartitionId(pub u64);

/// Tells one write of a place from the others. The parent of what was written holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Generation(#[serde(with = "postcard::fixint::le")] pub u32);

impl Generation {
    /// Returns this one, and moves on to the next.
    pub fn advance(&mut self) -> Self {
        std::mem::replace(self, Self(self.0.wrapping_add(1)))
    }
}

/// What is fixed when a store is made.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The unit of allocation and of writing, a power of two.
    pub block_size: u32,
    /// It enters every checksum.
    pub salt: Salt,
}

impl Format {
    /// The block size, for arithmetic.
    pub fn block(&self) -> u64 {
        u64::from(self.block_size)
    }

    /// `bytes`, rounded up to whole blocks.
    pub fn padded(&self, bytes: usize) -> usize {
        bytes.next_multiple_of(self.block_size as usize)
    }
}
