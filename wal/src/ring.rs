//! Where groups lie, and how they are numbered.

use std::sync::Arc;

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
#[derive(Clone, Debug)]
pub struct Ring {
    parts: Arc<[Extent]>,
    length: u64,
    /// A position that lies at the start of the first part. No earlier one is used.
    base: u64,
    /// Groups begin and end on multiples of this power of two.
    pub block_size: u32,
    /// The store's salt.
    pub salt: Salt,
}

impl Ring {
    /// A ring that runs through `parts`, which are whole blocks, from the position `base` on.
    pub fn new(parts: &[Extent], base: u64, block_size: u32, salt: Salt) -> Self {
        let length = parts.iter().map(|part| part.length).sum();
        Self { parts: parts.into(), length, base, block_size, salt }
    }

    /// The bytes of a lap.
    #[inline]
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The same ring, as its parts in order from the one that holds `position`, and the position at
    /// which that one begins. More parts can follow those without moving any position of that lap.
    pub fn parts_from(&self, position: u64) -> (Vec<Extent>, u64) {
        let (index, within) = self.locate(position);
        ([&self.parts[index..], &self.parts[..index]].concat(), position - within)
    }

    /// The index of the part that holds a position, and where in it that lies.
    #[inline]
    fn locate(&self, position: u64) -> (usize, u64) {
        let (mut index, mut within) = (0, (position - self.base) % self.length);
        while within >= self.parts[index].length {
            (index, within) = (index + 1, within - self.parts[index].length);
        }
        (index, within)
    }

    /// The ring space that a group with this many bytes of entries takes.
    #[inline]
    pub fn extent_of(&self, entry_bytes: usize) -> WalExtent {
        let mask = u64::from(self.block_size) - 1;
        let filled = HEADER + entry_bytes;
        WalExtent(((filled + map_length(self.block_size, filled)) as u64 + mask) & !mask)
    }

    /// About the most entry bytes of a group of this many bytes.
    #[inline]
    pub(crate) fn entries_in(&self, bytes: usize) -> usize {
        bytes - HEADER - map_length(self.block_size, bytes)
    }

    /// The most entry bytes of one submission: half the ring, so that it fits while the other
    /// half is being checkpointed.
    #[inline]
    pub fn largest_submission(&self) -> usize {
        self.largest_submission_at(self.length)
    }

    /// The same, if the ring had this length.
    #[inline]
    pub fn largest_submission_at(&self, length: u64) -> usize {
        let block = u64::from(self.block_size);
        self.entries_in(((length / 2) & !(block - 1)).min(1 << 30) as usize)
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
        let (index, within) = self.locate(position);
        self.parts[index].start + within
    }

    /// The device's bytes for `length` bytes from `position`: an extent for each part.
    pub fn extents(&self, position: u64, mut length: u64) -> Extents {
        let ((mut index, mut within), mut extents) = (self.locate(position), Extents::new());
        while length > 0 {
            let part = self.parts[index];
            let extent = Extent::new(part.start + within, length.min(part.length - within));
            extents.push(extent);
            (index, within, length) = ((index + 1) % self.parts.len(), 0, length - extent.length);
        }
        extents
    }
}
