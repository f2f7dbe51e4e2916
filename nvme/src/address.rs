//! Places on a device.

use std::fmt;
use std::ops::{Add, Sub};

use smallvec::SmallVec;

/// A position on a device, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

impl Sub for Address {
    type Output = u64;

    fn sub(self, earlier: Self) -> u64 {
        self.0 - earlier.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "byte {}", self.0)
    }
}

/// Consecutive bytes of a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Extent {
    /// The first byte.
    pub start: Address,
    /// How many bytes.
    pub length: u64,
}

/// The extents that one buffer maps to, in the buffer's order. One needs no allocation.
pub type Extents = SmallVec<[Extent; 1]>;

impl Extent {
    /// The `length` bytes at `start`.
    pub const fn new(start: Address, length: u64) -> Self {
        Self { start, length }
    }

    /// The bytes from `start` up to `end`.
    pub fn between(start: Address, end: Address) -> Self {
        Self { start, length: end - start }
    }

    /// The address after the last byte.
    pub fn end(self) -> Address {
        self.start + self.length
    }

    /// Whether the two have a byte in common.
    pub fn overlaps(self, other: Self) -> bool {
        self.start.max(other.start) < self.end().min(other.end())
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "bytes {}..{}", self.start.0, self.start.0.saturating_add(self.length))
    }
}
