//! A device that costs nothing, to measure the software above it. **It loses data by design.**
//!
//! Every transfer completes at the next poll, with no system call. The clock is the real one, and
//! there is no volatile cache, so a proof needs no flush.
//!
//! It keeps what a store reads back while it runs: plain writes of up to 128 KiB
//! (indexes, and the short tails of partitions), and durable ones as short in the first
//! 128 KiB (superblocks, also those of slices). All others, such as a WAL's groups and full packs of records, are
//! neither copied nor looked at, and their sectors then read as zeros. So a store runs on it for
//! ever, but cannot serve its old records.
//!
//! [`open_modelled`] gives the same device the timing of a fast drive, and lets it keep every write.
//!
//! No [`Locator`](crate::Locator) names either.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{collections::VecDeque, hint, slice};

use crossbeam::utils::CachePadded;

use super::null_medium::{Medium, SECTOR};
use super::timing::Link;
pub use super::timing::Model;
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
/// Or if it is a superblock as near to where a slice may begin.
const SLICE_ALIGNMENT: u64 = 1 << 20;
const SUPERBLOCK: &[u8] = b"barelog\0";

/// Makes a blank device of `size` bytes, which is gone with its last queue. It takes memory only
/// where it has kept a write.
pub fn open(size: u64, options: &DeviceOptions) -> Result<Queue, OpenError> {
    create(size, None, options)
}

/// Makes a blank device as [`open`] does, whose transfers take the time that `model` gives them.
///
/// It is polled as the userspace NVMe driver is: a wait spins while a transfer is in flight, and
/// sleeps otherwise. All of its queues share the bandwidth.
pub fn open_modelled(
    size: u64,
    model: &Model,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
    create(size, Some(model), options)
}

fn create(size: u64, model: Option<&Model>, options: &DeviceOptions) -> Result<Queue, OpenError> {
    let sectors = usize::try_from(size).unwrap_or(usize::MAX) / SECTOR;
    let medium = Medium::new(sectors)
        .map_err(|error| OpenError::system("map a null device of that size", error))?;
    let drive = Drive {
        medium,
        lossy: model.is_none_or(|model| model.lossy),
        link: model.map(|model| Mutex::new(Link::new(model, SECTOR as u64)).into()),
    };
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
        write_through: false,
        growable: false,
        io_boundary: 0,
    };
    let name = if model.is_some() { "the modelled drive" } else { "the null device" };
    connect(Device::new(name), Arc::new(drive), &geometry, options)
}

fn connect(
    device: Arc<Device>,
    drive: Arc<Drive>,
    geometry: &Geometry,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
    let (done, in_flight) =
        (Vec::with_capacity(geometry.depth), VecDeque::with_capacity(geometry.depth));
    let parts = Parts {
        device: Arc::clone(&device),
        is_unlinked: None,
        neighbours: None,
        kind: BackendKind::Null,
        backend: Box::new(Null { drive: Arc::clone(&drive), done, in_flight }),
        geometry: *geometry,
        memory: Arc::new(PlainMemory),
        owner: unique_id(),
        needs_registration: false,
        cache: Cache::default(),
        clock: Arc::new(SystemClock::default()),
        wakeup: Wakeup::new(device.name())?,
        blocking: None,
        add_queue: Box::new(move |geometry, options| {
            connect(Arc::clone(&device), Arc::clone(&drive), geometry, options)
        }),
        notes: Vec::new(),
    };
    Ok(Queue::new(parts, options))
}

/// What all the queues of one device share.
struct Drive {
    medium: Medium,
    /// Whether it keeps only short writes.
    lossy: bool,
    /// `None` if transfers take no time.
    link: Option<CachePadded<Mutex<Link>>>,
}

impl Drive {
    fn keeps(&self, action: Action, extent: Extent, data: &[u8]) -> bool {
        let is_superblock = || {
            extent.start.0 < HEAD
                || (extent.start.0 % SLICE_ALIGNMENT < HEAD && data.starts_with(SUPERBLOCK))
        };
        !self.lossy || extent.length <= LONGEST_KEPT && (action == Action::Write || is_superblock())
    }
}

struct Null {
    drive: Arc<Drive>,
    done: Vec<Finished>,
    /// A modelled drive's transfers, each with the time of its end, in that order.
    in_flight: VecDeque<(Instant, Finished)>,
}

impl Null {
    /// Spins until a transfer ends, for at most `timeout`, or until `wakeup`.
    fn await_transfers(&mut self, timeout: Duration, wakeup: &Wakeup) {
        let began = Instant::now();
        let mut now = began;
        loop {
            while let Some((_, ended)) = self.in_flight.pop_front_if(|(end, _)| *end <= now) {
                self.done.push(ended);
            }
            if !self.done.is_empty() || now - began >= timeout || wakeup.take() {
                return;
            }
            hint::spin_loop();
            now = Instant::now();
        }
    }
}

impl Backend for Null {
    unsafe fn submit(&mut self, Transfer { id, action, extent, data, .. }: Transfer) {
        let (Drive { medium, link, .. }, length) = (&*self.drive, extent.length as usize);
        // The transfer's time runs from before the copy, which stands for the drive's own work.
        let moved = if data.is_null() { 0 } else { extent.length };
        let end = link.as_ref().map(|link| {
            let now = Instant::now();
            link.lock().unwrap_or_else(PoisonError::into_inner).schedule(now, moved)
        });
        match action {
            // SAFETY: the caller vouches that a read's memory is this long, and ours alone.
            Action::Read => medium.read(extent, unsafe { slice::from_raw_parts_mut(data, length) }),
            Action::Write | Action::DurableWrite => {
                // SAFETY: the caller vouches that a write's memory is this long, and stays as it is.
                let data = unsafe { slice::from_raw_parts(data, length) };
                medium.write(extent, self.drive.keeps(action, extent, data).then_some(data));
            }
            Action::Flush
            | Action::Grow
            | Action::Shrink
            | Action::WriteZeroes
            | Action::Deallocate => {}
        }
        let finished = Finished { id, result: Ok(()) };
        match end {
            Some(end) => self.in_flight.push_back((end, finished)),
            None => self.done.push(finished),
        }
    }

    fn poll(&mut self, finished: &mut Vec<Finished>, timeout: Duration, wakeup: &Wakeup) {
        if !self.in_flight.is_empty() {
            self.await_transfers(timeout, wakeup);
        } else if self.done.is_empty() && !timeout.is_zero() {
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
    use crate::{Address, Command, Priority};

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

    fn modelled(model: Model) -> Queue {
        open_modelled(4 << 20, &model, &DeviceOptions::default()).unwrap()
    }

    fn write(queue: &mut Queue, start: usize, length: usize) -> Command {
        let mut buffer = queue.pool(4 << 20).take_past_limit(length).unwrap();
        buffer.fill(7);
        Command::write(Address(start as u64), buffer)
    }

    #[test]
    fn a_modelled_drive_keeps_writes_of_any_length_unless_it_is_lossy() {
        for (lossy, length, durable, expected) in [
            (false, SECTOR, true, 7),
            (false, 1 << 20, true, 7),
            (false, 1 << 20, false, 7),
            (true, 1 << 20, false, 0),
        ] {
            let mut queue = modelled(Model { lossy, ..Model::default() });
            let write = write(&mut queue, HEAD as usize, length);
            queue.run(if durable { write.durable() } else { write }).unwrap();
            let buffer = queue.pool(4 << 20).take_past_limit(length).unwrap();
            let found = queue.run(Command::read(Address(HEAD), buffer)).unwrap().unwrap();
            assert!(found.iter().all(|&byte| byte == expected), "{lossy} {length} {durable}");
        }
    }

    #[test]
    fn a_proof_on_a_modelled_drive_waits_for_the_latency_and_for_the_bandwidth() {
        let least = Duration::from_millis(10);
        for model in [
            Model { latency: least, ..Model::default() },
            Model { bandwidth: 100 << 20, ..Model::default() },
        ] {
            let (mut queue, began) = (modelled(model), Instant::now());
            assert!(!queue.geometry().volatile_cache);
            let barrier = queue.barrier(Priority::Normal);
            for index in 0..4 {
                let write = write(&mut queue, index << 18, 1 << 18);
                queue.submit(write.under(&barrier));
            }
            queue.wait_for_proof(barrier).unwrap();
            assert!(began.elapsed() >= least, "{model:?}");
        }
    }

    #[test]
    fn a_timeout_or_a_wakeup_ends_the_spin_before_the_transfer_ends() {
        let drive = Drive { medium: Medium::new(1).unwrap(), lossy: true, link: None };
        let distant = Instant::now() + Duration::from_secs(3600);
        let in_flight = [(distant, Finished { id: 0, result: Ok(()) })].into();
        let mut null = Null { drive: drive.into(), done: Vec::new(), in_flight };
        let (wakeup, mut finished) = (Wakeup::new("test").unwrap(), Vec::new());
        null.poll(&mut finished, Duration::from_millis(1), &wakeup);
        wakeup.wake();
        null.poll(&mut finished, Duration::MAX, &wakeup);
        assert!(finished.is_empty());
    }
}
