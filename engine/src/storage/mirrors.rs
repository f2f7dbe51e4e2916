//! The blocks of the area that hold mirrors of the superblock.
//!
//! No open reads a mirror. A salvage does, when the start of the device was overwritten.

use barelog_nvme::{Address, Extent};
use barelog_segments::Space;

use crate::format::superblock::Superblock;

pub(crate) struct Mirrors {
    block: u64,
    /// The blocks that are set apart, and written with each superblock.
    claimed: Vec<Address>,
    /// Those beyond the end of the area, and those that held something else so far.
    unclaimed: Vec<Address>,
}

impl Mirrors {
    pub(super) fn new(superblock: &Superblock) -> Self {
        let (block, unclaimed) = (superblock.block_size.into(), superblock.mirrors().collect());
        Self { block, claimed: Vec::new(), unclaimed }
    }

    /// Sets apart those of the blocks that are free now.
    pub(crate) fn claim(&mut self, space: &mut Space) {
        let claim = |address: &mut Address| space.claim(Extent::new(*address, self.block));
        self.claimed.extend(self.unclaimed.extract_if(.., claim));
    }

    /// Gives the blocks back, until the next [`claim`](Self::claim).
    pub(super) fn release(&mut self, space: &mut Space) {
        self.blocks().for_each(|block| space.release_place(&block.into()));
        self.unclaimed.append(&mut self.claimed);
    }

    pub(crate) fn addresses(&self) -> &[Address] {
        &self.claimed
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = Extent> {
        self.claimed.iter().map(|&address| Extent::new(address, self.block))
    }

    /// What they take of a store that ends at `end`.
    pub(super) fn bytes_before(&self, end: Address) -> u64 {
        let all = self.claimed.iter().chain(&self.unclaimed);
        all.filter(|&&address| address < end).count() as u64 * self.block
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.claimed.len() as u64 * self.block
    }
}
