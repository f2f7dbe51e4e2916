//! A device that costs nothing, to measure the software above it. **It loses data by design.**
//!
//! Every transfer completes at the next poll, with no system call. The clock is the real one, and
//! there is no volatile cache, so a proof needs no flush.
//!
//! It keeps what a store reads back while it runs: plain writes of up to 128 KiB
//! (indexes, and the short tails of partitions), and durable ones as short in the first
//! 128 KiB (superblocks). All others, such as a WAL's groups and full packs of records, are
//! neither copied nor looked at, and their sectors then read as zeros. So a store runs on it for
//! ever, but cannot serve its old records.
//!
//! No [`Locator`](crate::Locator) names it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{ops::Range, slice};

use memmap2::{MmapMut, MmapOptions};

use crate::id::unique_id;
use crate::interface::{Backend, Finished, Transfer};
use crate::memory::PlainMemory;
use crate::queue::{Cache, Device, Parts};
use crate::{
    Action, BackendKind, DeviceOptions, Extent, Geometry, OpenError, Queue, SystemClock, Wakeup,
};

/// The longest write that is kept.
const LONGEST_KEPT: u64 = 128 << 10;
/// A durable write is kept only if it begins before this address.
const HEAD: u64 = 128 << 10;
const SECTOR: usize = 4096;

/// Makes a blank device of `size` bytes, which is gone with its last queue. It takes memory only
/// where it has kept a write.
pub fn open(size: u64, options: &DeviceOptions) -> Result<Queue, OpenError> {
    let sectors = usize::try_from(size).unwrap_or(usize::MAX) / SECTOR;
    let map = |length| {
        let mapped = MmapOptions::new().len(length).no_reserve_swap().map_anon();
        mapped.map_err(|error| OpenError::system("map a null device of that size", error))
    };
    let medium = Medium { bytes: map(sectors * SECTOR)?, kept: map(sectors)? };
    let geometry = Geometry {
        size: (sectors * SECTOR) as u64,
        trailing_data: false,
        sector_size: SECTOR as u32,
        write_unit: SECTOR as u32,
        // The queue splits no write, so no part of a long one passes for a short one.
        max_transfer: 1 << 31,
        max_write_zeroes: 0,
        max_deallocate: 0,
        depth: options.depth.clamp(1, usize::from(u16::MAX)),
        volatile_cache: false,
        native_fua: true,
        growable: false,
    };
    connect(Device::new("the null device"), Arc::new(Mutex::new(medium)), &geometry, options)
}

fn connect(
    device: Arc<Device>,
    medium: Arc<Mutex<Medium>>,
    geometry: &Geometry,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
    let done = Vec::with_capacity(geometry.depth);
    let parts = Parts {
        device: Arc::clone(&device),
        is_unlinked: None,
        kind: BackendKind::Null,
        backend: Box::new(Null { medium: Arc::clone(&medium), done }),
        geometry: *geometry,
        memory: Arc::new(PlainMemory),
        owner: unique_id(),
        needs_registration: false,
        cache: Cache::default(),
        clock: Arc::new(SystemClock::default()),
        wakeup: Wakeup::new(device.name())?,
        blocking: None,
        add_queue: Box::new(move |geometry, options| {
            connect(Arc::clone(&device), Arc::clone(&medium), geometry, options)
        }),
        notes: Vec::new(),
    };
    Ok(Queue::new(parts, options))
}

struct Medium {
    bytes: MmapMut,
    /// For each sector, 1 if `bytes` holds its last write.
    kept: MmapMut,
}

impl Medium {
    fn sectors(extent: Extent) -> Range<usize> {
        extent.start.0 as usize / SECTOR..extent.end().0 as usize / SECTOR
    }

    fn keep(&mut self, extent: Extent, data: &[u8]) {
        self.bytes[extent.start.0 as usize..][..data.len()].copy_from_slice(data);
        self.kept[Self::sectors(extent)].fill(1);
    }

    fn forget(&mut self, extent: Extent) {
        self.kept[Self::sectors(extent)].fill(0);
    }

    fn read(&self, extent: Extent, data: &mut [u8]) {
        for (sector, data) in Self::sectors(extent).zip(data.chunks_exact_mut(SECTOR)) {
            match self.kept[sector] {
                0 => data.fill(0),
                _ => data.copy_from_slice(&self.bytes[sector * SECTOR..][..SECTOR]),
            }
        }
    }
}

struct Null {
    medium: Arc<Mutex<Medium>>,
    done: Vec<Finished>,
}

impl Backend for Null {
    unsafe fn submit(&mut self, Transfer { id, action, extent, data, .. }: Transfer) {
        let mut medium = self.medium.lock().unwrap_or_else(PoisonError::into_inner);
        let length = extent.length as usize;
        let kept =
            extent.length <= LONGEST_KEPT && (action == Action::Write || extent.start.0 < HEAD);
        match action {
            // SAFETY: the caller vouches that a read's memory is this long, and ours alone.
            Action::Read => medium.read(extent, unsafe { slice::from_raw_parts_mut(data, length) }),
            Action::Write | Action::DurableWrite if kept => {
                // SAFETY: the caller vouches that a write's memory is this long, and stays as it is.
                medium.keep(extent, unsafe { slice::from_raw_parts(data, length) });
            }
            Action::Write | Action::DurableWrite => medium.forget(extent),
            Action::Flush | Action::Grow | Action::WriteZeroes | Action::Deallocate => {}
        }
        self.done.push(Finished { id, result: Ok(()) });
    }

    fn poll(&mut self, finished: &mut Vec<Finished>, timeout: Duration, wakeup: &Wakeup) {
        if self.done.is_empty() && !timeout.is_zero() {
            wakeup.sleep(timeout);
        }
        finished.append(&mut self.done);
    }

    /// Memory is touched only during `submit`.
    fn close(&mut self, _: bool) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Address, Command};

    #[test]
    fn only_short_plain_writes_read_back_and_nothing_older_shows_through() {
        let mut queue = open(1 << 20, &DeviceOptions::default()).unwrap();
        let mut pool = queue.pool(4 << 20);
        let (short, long) = (LONGEST_KEPT as usize, LONGEST_KEPT as usize + SECTOR);
        for (length, durable, expected) in
            [(short, false, 7), (long, false, 0), (SECTOR, false, 7), (SECTOR, true, 0)]
        {
            let mut buffer = pool.take_past_limit(length).unwrap();
            buffer.fill(7);
            let write = Command::write(Address(HEAD), buffer);
            queue.run(if durable { write.durable() } else { write }).unwrap();
            let mut buffer = pool.take_past_limit(length).unwrap();
            buffer.fill(1);
            let found = queue.run(Command::read(Address(HEAD), buffer)).unwrap().unwrap();
            assert!(found.iter().all(|&byte| byte == expected), "{length} {durable}");
        }
    }
}
