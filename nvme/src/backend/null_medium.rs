//! The bytes of the null device and of the modelled drive.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crossbeam::utils::CachePadded;
use memmap2::{MmapMut, MmapOptions};

use crate::Extent;

pub(super) const SECTOR: usize = 4096;
/// Each region has a lock of its own, so that the queues of two slices copy at the same time.
const MOST_REGIONS: usize = 64;
const SMALLEST_REGION: usize = 256;

pub(super) struct Medium {
    regions: Vec<CachePadded<Mutex<Region>>>,
    region_sectors: usize,
}

struct Region {
    bytes: MmapMut,
    /// For each sector, 1 if `bytes` holds its last write.
    kept: MmapMut,
}

impl Medium {
    /// It takes memory only where it keeps a write.
    pub(super) fn new(sectors: usize) -> io::Result<Self> {
        let region_sectors = sectors.div_ceil(MOST_REGIONS).max(SMALLEST_REGION);
        let map = |length| MmapOptions::new().len(length).no_reserve_swap().map_anon();
        let region = |_| {
            let (bytes, kept) = (map(region_sectors * SECTOR)?, map(region_sectors)?);
            Ok(Mutex::new(Region { bytes, kept }).into())
        };
        let regions = (0..sectors.div_ceil(region_sectors)).map(region);
        Ok(Self { regions: regions.collect::<io::Result<_>>()?, region_sectors })
    }

    /// Calls `visit` for each region that `extent` touches, with the extent's sectors in that
    /// region, and their bytes in the transfer.
    fn each(&self, extent: Extent, mut visit: impl FnMut(&mut Region, Range<usize>, Range<usize>)) {
        let (first, end) = (extent.start.0 as usize / SECTOR, extent.end().0 as usize / SECTOR);
        let mut sector = first;
        while sector < end {
            let (index, within) = (sector / self.region_sectors, sector % self.region_sectors);
            let count = (end - sector).min(self.region_sectors - within);
            let mut region = self.regions[index].lock().unwrap_or_else(PoisonError::into_inner);
            let skip = (sector - first) * SECTOR;
            visit(&mut region, within..within + count, skip..skip + count * SECTOR);
            sector += count;
        }
    }

    /// Without `data`, the sectors read as zeros afterwards.
    pub(super) fn write(&self, extent: Extent, data: Option<&[u8]>) {
        self.each(extent, |region, sectors, part| {
            if let Some(data) = data {
                region.bytes[sectors.start * SECTOR..][..part.len()].copy_from_slice(&data[part]);
            }
            region.kept[sectors].fill(data.is_some().into());
        });
    }

    pub(super) fn read(&self, extent: Extent, data: &mut [u8]) {
        self.each(extent, |region, sectors, part| {
            for (sector, data) in sectors.zip(data[part].chunks_exact_mut(SECTOR)) {
                match region.kept[sector] {
                    0 => data.fill(0),
                    _ => data.copy_from_slice(&region.bytes[sector * SECTOR..][..SECTOR]),
                }
            }
        });
    }
}
