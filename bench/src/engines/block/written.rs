//! Which blocks a thread has written, so that it can read them back.

use anyhow::Result;
use barelog_nvme::{Address, Extent};
use fixedbitset::FixedBitSet;

use super::stamp::SECTOR;
use super::walk::map;
use crate::job::Job;

pub(super) struct Written {
    region: Extent,
    /// The bytes that a bit stands for.
    unit: u64,
    covered: FixedBitSet,
    /// Where a write began.
    starts: FixedBitSet,
}

impl Written {
    pub(super) fn new(job: &Job, region: Extent) -> Result<Self> {
        let unit = if job.has_one_size() { job.bs } else { SECTOR as u64 };
        let units = region.length / unit;
        Ok(Self { region, unit, covered: map(units)?, starts: map(units)? })
    }

    pub(super) fn add(&mut self, block: Extent) {
        let first = ((block.start.0 - self.region.start.0) / self.unit) as usize;
        self.starts.insert(first);
        self.covered.insert_range(first..first + (block.length / self.unit) as usize);
    }

    /// In the order of their addresses. Blocks that overlap are parted where each begins.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Extent> {
        self.starts.ones().map(|first| {
            let goes_on = |&unit: &usize| self.covered[unit] && !self.starts[unit];
            let units = 1 + (first + 1..self.covered.len()).take_while(goes_on).count() as u64;
            Extent::new(Address(self.region.start.0 + first as u64 * self.unit), units * self.unit)
        })
    }
}
