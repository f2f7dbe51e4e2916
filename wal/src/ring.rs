//! Where groups lie, and how they are numbered.

use barelog_nvme::{Address, Extent, Extents, Salt};
use serde::{Deserialize, Serialize};

use crate::sizes::{HEADER, map_length};
use crate::{Cost, GroupLimits, WalExtent};

/// The number of a group. It counts on through laps of the ring and through opens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupSequence(pub u64);

impl GroupSequence {
    /// The one after this.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A random number for each writable open. Groups of other opens fail their checksums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenId(pub u64);

/// A point between two groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    // The order of the fields is part of the format.
    /// Bytes written to the ring before it, over all laps.
    pub position: u64,
    /// The group after it.
    pub sequence: GroupSequence,
    /// The checksum of the group before it.
    pub predecessor: u32,
}

/// The ring's place on the device.
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    /// Whole blocks.
    pub extent: Extent,
    /// Groups begin and end on multiples of this power of two.
    pub block_size: u32,
    /// The store's salt.
    pub salt: Salt,
}

impl Ring {
    /// The ring space that a group with this many bytes of entries takes.
    #[inline]
    pub fn extent_of(&self, entry_bytes: usize) -> WalExtent {
        let mask = u64::from(self.block_size) - 1;
        let filled = HEADER + entry_bytes;
        WalExtent(((filled + map_length(self.block_size, filled)) as u64 + mask) & !mask)
    }

    /// About the most entry bytes of a group of this many bytes.
    pub(crate) fn entries_in(&self, bytes: usize) -> usize {
        bytes - HEADER - map_length(self.block_size, bytes)
    }

    /// The most entry bytes of one submission: half the ring, so that it fits while the other
    /// half is being checkpointed.
    pub fn largest_submission(&self) -> usize {
        let block = u64::from(self.block_size);
        self.entries_in((self.extent.length / 2 / block * block).min(1 << 30) as usize)
    }

    /// Whether a submission may join a group that is not empty. Each limit stops only those that
    /// add to its own quantity.
    #[inline]
    pub fn may_join(&self, limits: &GroupLimits, group: Cost, submission: Cost) -> bool {
        let sum = group + submission;
        self.extent_of(sum.entry_bytes) <= limits.wal_extent
            && (submission.body_work.0 == 0 || sum.body_work <= limits.body_work)
    }

    /// Where a position lies on the device.
    pub fn address(&self, position: u64) -> Address {
        self.extent.start + position % self.extent.length
    }

    /// The device's bytes for `length` bytes from `position`: two extents where they wrap.
    pub fn extents(&self, position: u64, length: u64) -> Extents {
        let start = self.address(position);
        let first = length.min(self.extent.end() - start);
        let mut extents = Extents::from_buf([Extent::new(start, first)]);
        if first < length {
            extents.push(Extent::new(self.extent.start, length - first));
        }
        extents
    }
}
