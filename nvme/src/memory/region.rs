//! One mapping, and which of its pages are lent out.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Mapping, PAGE};
use crate::Process;
use crate::sync::{AtomicU64, AtomicUsize};

const BITS: usize = u64::BITS as usize;

/// Only the pool that owns a region sets bits, and any thread clears those of a buffer it owns,
/// so neither side needs a lock.
pub(super) struct Region {
    pub(super) mapping: Mapping,
    /// A bit for each page, set while a buffer has it.
    lent: Box<[AtomicU64]>,
    free_pages: AtomicUsize,
    /// For the first page of a frozen buffer, how many handles share it.
    pub(super) shares: Box<[AtomicUsize]>,
    process: Process,
}

impl Drop for Region {
    /// In a forked child the mapping is a hole, which something else may fill by now, and its
    /// registration is the parent's.
    fn drop(&mut self) {
        if !self.process.is_current() {
            mem::forget((self.mapping.registration.take(), Arc::clone(&self.mapping.bytes)));
        }
    }
}

impl Region {
    pub(super) fn new(mapping: Mapping) -> Self {
        let pages = mapping.length / PAGE;
        Self {
            mapping,
            process: Process::current(),
            lent: (0..pages.div_ceil(BITS)).map(|_| AtomicU64::new(0)).collect(),
            free_pages: AtomicUsize::new(pages),
            shares: (0..pages).map(|_| AtomicUsize::new(0)).collect(),
        }
    }

    pub(super) fn free_bytes(&self) -> usize {
        self.free_pages.load(Ordering::Relaxed) * PAGE
    }

    /// Lends the first free run of `count` pages. Two calls must not run at once.
    pub(super) fn lend(&self, count: usize) -> Option<Range<usize>> {
        if self.free_pages.load(Ordering::Relaxed) < count {
            return None;
        }
        let mut start = 0;
        loop {
            start = self.find(start..self.shares.len(), false)?;
            let run = start..start + count;
            if run.end > self.shares.len() {
                return None;
            }
            let Some(obstacle) = self.find(run.clone(), true) else {
                for (word, mask) in masks(run.clone()) {
                    self.lent[word].fetch_or(mask, Ordering::Relaxed);
                }
                self.free_pages.fetch_sub(count, Ordering::Relaxed);
                return Some(run);
            };
            start = obstacle;
        }
    }

    pub(super) fn take_back(&self, pages: Range<usize>) {
        self.free_pages.fetch_add(pages.len(), Ordering::Relaxed);
        for (word, mask) in masks(pages) {
            // Release pairs with the Acquire in `find`: the last holder's accesses come before
            // the next one's.
            self.lent[word].fetch_and(!mask, Ordering::Release);
        }
    }

    /// The first of `pages` that is lent, or that is not.
    fn find(&self, pages: Range<usize>, lent: bool) -> Option<usize> {
        masks(pages).find_map(|(word, mask)| {
            let bits = self.lent[word].load(Ordering::Acquire);
            let hits = mask & if lent { bits } else { !bits };
            (hits != 0).then(|| word * BITS + hits.trailing_zeros() as usize)
        })
    }
}

/// The words of a bitmap that `bits` touches, each with the mask of its part.
fn masks(bits: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let words = if bits.is_empty() { 0..0 } else { bits.start / BITS..bits.end.div_ceil(BITS) };
    words.map(move |word| {
        let low = bits.start.saturating_sub(word * BITS);
        let high = (bits.end - word * BITS).min(BITS);
        (word, (u64::MAX >> (BITS - (high - low))) << low)
    })
}
