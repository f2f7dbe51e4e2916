//! Allocates extents.

use std::collections::{BTreeMap, BTreeSet};

use barelog_nvme::{Address, Extent, Extents};

use crate::{Place, Usage};

/// The unused bytes of the area beyond the WAL.
///
/// Bytes are released one by one, since small things share blocks, but only blocks that are
/// wholly unused are handed out. So a block that holds data is never written in place.
#[derive(Debug)]
pub struct Space {
    block: u64,
    area: Extent,
    /// Start to end. No two touch.
    unused: BTreeMap<u64, u64>,
    /// The whole blocks of each unused range, as (length, start).
    by_length: BTreeSet<(u64, u64)>,
    free: u64,
    /// The sum of `unused`.
    unused_bytes: u64,
    /// See [`is_consistent`](Self::is_consistent).
    consistent: bool,
    /// If set, the lowest free blocks are handed out first.
    fills_from_start: bool,
}

impl Space {
    /// An area, in whole blocks, that is all unused.
    pub fn new(area: Extent, block: u64) -> Self {
        let (unused, by_length) = Default::default();
        let mut space = Self {
            block,
            area,
            unused,
            by_length,
            free: 0,
            unused_bytes: 0,
            consistent: true,
            fills_from_start: false,
        };
        space.insert(area.start.0, area.end().0);
        space
    }

    /// All the bytes, used or not.
    pub fn area(&self) -> Extent {
        self.area
    }

    /// False once bytes were freed that were not in use, or a part of a block was asked for. The
    /// caller's account of the space is then wrong, and further writes could destroy records.
    pub fn is_consistent(&self) -> bool {
        self.consistent
    }

    /// Bytes that can be allocated.
    pub fn free(&self) -> u64 {
        self.free
    }

    /// The runs of blocks that can be allocated, in order.
    pub fn free_runs(&self) -> impl DoubleEndedIterator<Item = Extent> {
        let holes = self.unused.iter().filter_map(|(&start, &end)| self.whole_blocks(start, end));
        holes.map(|(length, start)| Extent::new(Address(start), length))
    }

    /// Bytes that hold something, without the unused parts of shared blocks.
    pub fn used(&self) -> u64 {
        self.area.length - self.unused_bytes
    }

    /// The unused bytes in blocks that also hold something, which cannot be allocated.
    pub fn dead(&self) -> u64 {
        self.unused_bytes - self.free
    }

    /// The runs of used bytes from `from` on, in order, each with the dead bytes at its two ends.
    pub fn used_runs(&self, from: Address) -> impl Iterator<Item = (Extent, u64)> {
        let (block, end) = (self.block, self.area.end().0);
        let before = self.unused.range(..from.0).next_back();
        let mut last =
            before.map_or((self.area.start.0, self.area.start.0), |(&start, &end)| (start, end));
        let gaps =
            self.unused.range(from.0..).map(|(&start, &end)| (start, end)).chain([(end, end)]);
        gaps.filter_map(move |next| {
            let (earlier, start) = std::mem::replace(&mut last, next);
            let dead = (start % block).min(start - earlier)
                + (next.0.next_multiple_of(block).min(next.1) - next.0);
            (start < next.0).then(|| (Extent::new(Address(start), next.0 - start), dead))
        })
    }

    /// Has [`allocate`](Self::allocate) leave the end of the area for last, so that it can be cut off.
    pub fn fill_from_start(&mut self, on: bool) {
        self.fills_from_start = on;
    }

    /// Moves the end of the area in, as far as its blocks are free, but not below `least`.
    pub fn shrink_towards(&mut self, least: Address) {
        let end = self.area.end();
        let last = self.free_runs().next_back().filter(|last| last.end() == end && least < end);
        if let Some(cut) = last.map(|last| Extent::between(last.start.max(least), end)) {
            self.claim(cut);
            self.area.length -= cut.length;
        }
    }

    /// Moves the end of the area out, to a block boundary.
    pub fn extend_to(&mut self, end: Address) {
        if end > self.area.end() {
            let added = Extent::between(self.area.end(), end);
            self.area.length += added.length;
            self.release(added);
        }
    }

    /// Takes `length` bytes, a multiple of the block size, in as few extents as it can.
    ///
    /// The smallest hole that fits comes first. That keeps the large ones whole, and leaves the
    /// never-written end of a file for last.
    pub fn allocate(&mut self, length: usize) -> Option<Place> {
        let mut missing = length as u64;
        self.consistent &= missing > 0 && missing.is_multiple_of(self.block);
        if missing > self.free || !self.consistent {
            return None;
        }
        let mut extents = Extents::new();
        while missing > 0 {
            let (hole, start) = if self.fills_from_start {
                self.free_runs().next().map(|lowest| (lowest.length, lowest.start.0))?
            } else {
                *self.by_length.range((missing, 0)..).next().or(self.by_length.last())?
            };
            let extent = Extent::new(Address(start), hole.min(missing));
            self.claim(extent);
            extents.push(extent);
            missing -= extent.length;
        }
        Some(Place(extents))
    }

    /// Marks bytes as used. Returns false, and changes nothing, unless all of them were unused.
    pub fn claim(&mut self, extent: Extent) -> bool {
        let (from, to) = (extent.start.0, extent.end().0);
        let Some((&start, &end)) = self.unused.range(..=from).next_back() else { return false };
        if end < to {
            return false;
        }
        self.remove(start, end);
        self.insert(start, from);
        self.insert(to, end);
        true
    }

    /// Claims all of `usage` in one pass, since an open has a run to claim for each pack that is
    /// stored. If a run is not all unused, returns that one and changes nothing.
    pub fn claim_all(&mut self, usage: &Usage) -> Result<(), Extent> {
        let (mut runs, mut left) = (usage.extents().peekable(), Vec::new());
        for (&start, &end) in &self.unused {
            let mut from = start;
            while let Some(run) = runs.next_if(|run| from <= run.start.0 && run.end().0 <= end) {
                left.push((from, run.start.0));
                from = run.end().0;
            }
            left.push((from, end));
        }
        if let Some(taken) = runs.next() {
            return Err(taken);
        }
        left.retain(|(start, end)| start < end);
        self.by_length =
            left.iter().filter_map(|&(start, end)| self.whole_blocks(start, end)).collect();
        self.free = self.by_length.iter().map(|hole| hole.0).sum();
        self.unused_bytes = left.iter().map(|(start, end)| end - start).sum();
        self.unused = left.into_iter().collect();
        Ok(())
    }

    /// Marks bytes as unused. Returns false, and changes nothing, unless all of them were used.
    pub fn release(&mut self, extent: Extent) -> bool {
        let (mut from, mut to) = (extent.start.0, extent.end().0);
        let before = self.unused.range(..to).next_back().map(|(&start, &end)| (start, end));
        let inside = self.area.start <= extent.start && extent.end() <= self.area.end();
        if !inside || from == to || before.is_some_and(|(_, end)| end > from) {
            return false;
        }
        if let Some((start, end)) = before.filter(|&(_, end)| end == from) {
            self.remove(start, end);
            from = start;
        }
        if let Some(&end) = self.unused.get(&to) {
            self.remove(to, end);
            to = end;
        }
        self.insert(from, to);
        true
    }

    /// Releases all of a place that came from [`allocate`](Self::allocate).
    pub fn release_place(&mut self, place: &Place) {
        for &extent in place.extents() {
            self.consistent &= self.release(extent);
        }
    }

    /// Allocates blocks for `length` bytes, and keeps only those bytes in use. Returns the blocks
    /// to write, and the place of the bytes.
    pub(crate) fn allocate_exactly(&mut self, length: usize) -> Option<(Extents, Place)> {
        let padded = length.next_multiple_of(self.block as usize);
        let blocks = self.allocate(padded)?;
        for padding in blocks.parts(length..padded) {
            self.release(padding);
        }
        let place = blocks.slice(0..length);
        Some((blocks.0, place))
    }

    fn whole_blocks(&self, start: u64, end: u64) -> Option<(u64, u64)> {
        let (first, last) = (start.next_multiple_of(self.block), end / self.block * self.block);
        (first < last).then(|| (last - first, first))
    }

    fn insert(&mut self, start: u64, end: u64) {
        if start < end {
            self.unused.insert(start, end);
            self.unused_bytes += end - start;
        }
        if let Some(hole) = self.whole_blocks(start, end) {
            self.by_length.insert(hole);
            self.free += hole.0;
        }
    }

    fn remove(&mut self, start: u64, end: u64) {
        self.unused.remove(&start);
        self.unused_bytes -= end - start;
        if let Some(hole) = self.whole_blocks(start, end) {
            self.by_length.remove(&hole);
            self.free -= hole.0;
        }
    }
}
