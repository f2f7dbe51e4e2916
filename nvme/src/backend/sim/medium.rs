//! The bytes of a simulated disk: its medium, and the cache in front of it.

use std::mem;
use std::ops::Range;

use fastrand::Rng;

use crate::{Address, Extent};

/// A write that the medium does not have.
struct Cached {
    /// The index of its request.
    request: u64,
    address: Address,
    bytes: Vec<u8>,
    /// How many requests had been made when it completed. Only later flushes must cover it.
    completed_at: Option<u64>,
    /// The cache believes that the medium has it.
    forgotten: bool,
    /// Where the medium has something newer.
    superseded: Vec<Extent>,
}

pub(super) struct Medium {
    bytes: Vec<u8>,
    /// The size that survives a power cut.
    durable_size: u64,
    sector_size: usize,
    /// Oldest first.
    cache: Vec<Cached>,
}

/// Copies whatever part of `source` overlaps `target`, each of which lies at its address.
fn overlay(target: &mut [u8], target_at: Address, source: &[u8], source_at: Address) {
    let start = target_at.max(source_at);
    let end = (target_at + target.len() as u64).min(source_at + source.len() as u64);
    if start < end {
        let within = |at: Address| -> Range<usize> { (start - at) as usize..(end - at) as usize };
        target[within(target_at)].copy_from_slice(&source[within(source_at)]);
    }
}

impl Medium {
    pub(super) fn new(size: u64, sector_size: u32) -> Self {
        let bytes = vec![0; size as usize];
        Self { bytes, durable_size: size, sector_size: sector_size as usize, cache: Vec::new() }
    }

    pub(super) fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub(super) fn grow(&mut self, size: u64) {
        self.bytes.resize(self.bytes.len().max(size as usize), 0);
    }

    pub(super) fn shrink(&mut self, size: u64) {
        self.bytes.truncate(size as usize);
        self.durable_size = self.durable_size.min(size);
        self.cache
            .iter_mut()
            .for_each(|write| write.bytes.truncate(size.saturating_sub(write.address.0) as usize));
        self.cache.retain(|write| !write.bytes.is_empty());
    }

    pub(super) fn read(&self, extent: Extent) -> Vec<u8> {
        let mut bytes = self.bytes[extent.start.0 as usize..extent.end().0 as usize].to_vec();
        for write in &self.cache {
            overlay(&mut bytes, extent.start, &write.bytes, write.address);
        }
        bytes
    }

    pub(super) fn write_to_cache(&mut self, request: u64, address: Address, bytes: Vec<u8>) {
        self.cache.push(Cached {
            request,
            address,
            bytes,
            completed_at: None,
            forgotten: false,
            superseded: Vec::new(),
        });
    }

    pub(super) fn write_through(&mut self, address: Address, bytes: &[u8]) {
        self.persist(address, bytes, self.cache.len());
    }

    /// Puts bytes on the medium. The `older` cached writes are superseded there, so they can
    /// neither undo nor tear them.
    fn persist(&mut self, address: Address, bytes: &[u8], older: usize) {
        overlay(&mut self.bytes, Address(0), bytes, address);
        let end = (address.0 + bytes.len() as u64).min(self.size());
        self.durable_size = self.durable_size.max(end);
        for write in &mut self.cache[..older] {
            overlay(&mut write.bytes, write.address, bytes, address);
            let extent = Extent::new(address, bytes.len() as u64);
            if extent.overlaps(Extent::new(write.address, write.bytes.len() as u64)) {
                write.superseded.push(extent);
            }
        }
    }

    pub(super) fn mark_completed(&mut self, request: u64, now: u64) {
        if let Some(write) = self.cache.iter_mut().rfind(|write| write.request == request) {
            write.completed_at = Some(now);
        }
    }

    /// Does the least that the flush with this index must, and also writes `own`, if given.
    pub(super) fn flush(&mut self, request: u64, own: Option<u64>) {
        let mut index = 0;
        while let Some(write) = self.cache.get(index) {
            let covered = own.map_or(write.completed_at.is_some_and(|at| at <= request), |own| {
                write.request == own
            });
            if covered && !write.forgotten {
                let write = self.cache.remove(index);
                self.persist(write.address, &write.bytes, index);
            } else {
                index += 1;
            }
        }
        if own.is_none() {
            self.durable_size = self.size();
        }
    }

    pub(super) fn forget_cache(&mut self) {
        self.cache.iter_mut().for_each(|write| write.forgotten = true);
    }

    /// Empties the cache. Any part of each write may have reached the medium before.
    pub(super) fn drop_cache(&mut self, random: &mut Rng) {
        for write in mem::take(&mut self.cache) {
            match random.u8(..3) {
                _ if write.forgotten => {}
                0 => self.write_through(write.address, &write.bytes),
                1 => self.tear(write.address, &write.bytes, &write.superseded, random),
                _ => {}
            }
        }
    }

    /// Puts some sectors of a write on the medium, and now and then garbage in one.
    pub(super) fn tear(
        &mut self,
        address: Address,
        bytes: &[u8],
        spared: &[Extent],
        random: &mut Rng,
    ) {
        let sectors = bytes.len() / self.sector_size;
        let (chance, garbled) = (random.u8(..), random.usize(..sectors * 4));
        for (index, sector) in bytes.chunks(self.sector_size).enumerate() {
            let at = address + (index * self.sector_size) as u64;
            if spared.iter().any(|extent| extent.overlaps(Extent::new(at, 1))) {
                continue;
            }
            if index == garbled {
                let mut garbage = vec![0; sector.len()];
                random.fill(&mut garbage);
                self.write_through(at, &garbage);
            } else if random.u8(..) < chance {
                self.write_through(at, sector);
            }
        }
    }

    pub(super) fn cut_power(&mut self, random: &mut Rng) {
        self.drop_cache(random);
        if random.bool() {
            self.bytes.truncate(self.durable_size as usize);
        }
        self.durable_size = self.size();
    }
}
