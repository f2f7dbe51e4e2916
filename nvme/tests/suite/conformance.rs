//! The cases that every back end must pass.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use barelog_nvme::*;

use crate::allocations::allocations_during;
use crate::support::*;

/// A device whose contents the cases may destroy.
pub(crate) enum Target {
    At(Locator, IoMode),
    Sim(sim::Disk),
}

impl Target {
    fn try_open(&self, change: impl FnOnce(&mut DeviceOptions)) -> Result<Queue, OpenError> {
        let mut options = options(change);
        options.punch_holes = true;
        match self {
            Self::At(locator, io) => {
                options.io = *io;
                open(locator, &options)
            }
            Self::Sim(disk) => disk.open_with(&options),
        }
    }

    fn open(&self) -> Device {
        self.try_open(|_| {}).unwrap().into()
    }
}

macro_rules! suite {
    ($($case:ident,)*) => {
        pub(crate) fn run_all(target: &Target) {
            $(println!("{}", stringify!($case)); $case(target);)*
        }
        suite!(@on uring, |case| on_file(IoMode::Uring, case), $($case)*);
        suite!(@on sync, |case| on_file(IoMode::Sync, case), $($case)*);
        suite!(@on simulated, on_simulated_disks, $($case)*);
    };
    (@on $module:ident, $run:expr, $($case:ident)*) => {
        mod $module {
            use super::*;
            $(#[test] fn $case() { ($run)(super::$case) })*
        }
    };
}

fn on_file(io: IoMode, case: fn(&Target)) {
    let folder = scratch();
    case(&Target::At(Locator::Path(image(&folder, "device")), io));
}

fn on_simulated_disks(case: fn(&Target)) {
    for (seed, sector_size, volatile_cache, native_fua) in
        [(1, 512, true, true), (2, 4096, true, false), (3, 512, false, true)]
    {
        let mut config = sim::Config::default();
        (config.seed, config.size, config.sector_size) = (seed, DEVICE_SIZE as u64, sector_size);
        (config.volatile_cache, config.native_fua) = (volatile_cache, native_fua);
        case(&Target::Sim(sim::Disk::new(config)));
    }
}

suite! {
    transfers_of_every_size_read_back,
    the_last_sector_is_usable,
    scattered_extents_map_to_one_buffer,
    each_command_completes_once_however_many_wait,
    a_queue_of_depth_one_works,
    a_submission_asks_for_a_poll,
    a_bad_command_fails_alone_and_returns_its_buffer,
    a_proof_names_its_writes_and_costs_one_flush_at_most,
    a_durable_write_is_proven_without_a_flush,
    proven_data_is_there_after_reopening,
    a_read_only_queue_changes_nothing,
    a_second_open_is_locked_out,
    a_buffer_outlives_its_queue_without_keeping_the_lock,
    dropping_a_busy_queue_lets_nothing_land_later,
    a_queue_moves_between_threads,
    added_queues_share_the_device_and_its_lock,
    one_queue_at_a_time_has_the_claim,
    an_error_names_its_device_even_after_the_close,
    a_wakeup_ends_an_idle_wait,
    zeroing_is_exact_or_refused,
    deallocation_spares_the_neighbours_or_is_refused,
    pools_grow_to_hundreds_of_megabytes,
}

fn transfers_of_every_size_read_back(target: &Target) {
    let mut device = target.open();
    let Geometry { sector_size, max_transfer, .. } = *device.queue.geometry();
    let (sector, longest) = (sector_size as usize, max_transfer as usize);
    // A PRP list begins past two pages, fills its page at 513, and is chained from 514.
    let pages = [1, 2, 3, 512, 513, 514, 515].map(|pages| pages * BLOCK);
    let edges = [sector, BLOCK + sector, 2 * BLOCK + sector, longest, longest + sector, 9 * MIB];
    for (index, length) in pages.into_iter().chain(edges).enumerate() {
        let (at, bytes) = (index * sector, pattern(index as u64, length));
        device.write(at, &bytes).unwrap();
        device.assert_holds(at, &bytes);
        device.assert_holds(at + length - sector, &bytes[length - sector..]);
    }
}

fn the_last_sector_is_usable(target: &Target) {
    let mut device = target.open();
    let Geometry { size, sector_size, .. } = *device.queue.geometry();
    let (at, bytes) = (size as usize - sector_size as usize, pattern(1, sector_size as usize));
    device.write(at, &bytes).unwrap();
    device.assert_holds(at, &bytes);
}

fn scattered_extents_map_to_one_buffer(target: &Target) {
    let mut device = target.open();
    let sector = device.queue.geometry().sector_size as usize;
    // After the first, each part begins inside a page wherever sectors are smaller than pages.
    let parts =
        [(8 * MIB, sector), (MIB, BLOCK), (0, 2 * BLOCK), (4 * MIB, 2 * MIB), (2 * MIB, sector)];
    let extents: Extents = parts.iter().map(|&(at, length)| extent(at, length)).collect();
    let bytes = pattern(2, parts.iter().map(|part| part.1).sum());
    let frozen = device.buffer(&bytes).freeze();
    device.queue.run(Command::write_extents(extents.clone(), frozen)).unwrap();

    let mut rest = &bytes[..];
    for (at, length) in parts {
        device.assert_holds(at, rest.split_off(..length).unwrap());
    }
    let buffer = device.buffer(&vec![0; bytes.len()]);
    assert!(*device.queue.run(Command::read_extents(extents, buffer)).unwrap().unwrap() == *bytes);
}

fn flood(mut device: Device, count: usize, seed: u64) {
    let bytes = pattern(seed, count * BLOCK);
    let mut waiting = HashSet::new();
    for (index, block) in bytes.chunks(BLOCK).enumerate() {
        let priority = [Priority::Urgent, Priority::Foreground, Priority::Normal][index % 3];
        let command = device.writing(index * BLOCK, block).tag(index as u64).priority(priority);
        assert!(waiting.insert((device.queue.submit(command), index as u64)));
    }
    for Completion { ticket, tag, result, buffer, .. } in device.drain() {
        assert!(waiting.remove(&(ticket, tag)));
        assert_eq!(result, Ok(()));
        assert!(*buffer.unwrap() == bytes[tag as usize * BLOCK..][..BLOCK]);
    }
    assert!(waiting.is_empty());
    device.assert_holds(0, &bytes);
}

fn each_command_completes_once_however_many_wait(target: &Target) {
    flood(target.open(), 1000, 3);
}

fn a_queue_of_depth_one_works(target: &Target) {
    flood(target.try_open(|options| options.depth = 1).unwrap().into(), 150, 4);
}

/// Whoever shares a queue among threads goes by this to wake the one that polls.
fn a_submission_asks_for_a_poll(target: &Target) {
    let mut device = target.open();
    let command = device.reading(0, BLOCK);
    device.queue.submit(command);
    assert!(device.queue.has_staged());
    device.queue.poll();
    assert!(!device.queue.has_staged());
}

fn a_bad_command_fails_alone_and_returns_its_buffer(target: &Target) {
    let mut device = target.open();
    let size = device.queue.geometry().size as usize;
    let bytes = pattern(5, BLOCK);
    let good = device.writing(0, &bytes);
    device.queue.submit(good);
    for (at, length) in
        [(1, BLOCK), (0, 100), (0, 0), (size, BLOCK), (size - BLOCK, 2 * BLOCK), (!0 << 12, BLOCK)]
    {
        let bad = device.writing(at, &vec![1; length]);
        device.queue.submit(bad.tag(if at > 1 { 2 } else { 1 }));
    }
    let completions = device.drain();
    assert_eq!(completions.len(), 7);
    for Completion { tag, result, buffer, .. } in completions {
        let status = result.map_err(|error| error.status);
        assert!(matches!(
            (tag, status),
            (0, Ok(())) | (1, Err(Status::Invalid(_))) | (2, Err(Status::OutOfRange))
        ));
        assert!(buffer.is_some());
    }
    device.assert_holds(0, &bytes);
}

fn a_proof_names_its_writes_and_costs_one_flush_at_most(target: &Target) {
    let mut device = target.open();
    let barrier = device.queue.barrier(Priority::Foreground);
    let written: Vec<_> = (0..8).map(|index| extent(2 * index * BLOCK, BLOCK)).collect();
    for place in &written {
        let command = device.writing(place.start.0 as usize, &pattern(6, BLOCK));
        device.queue.submit(command.under(&barrier));
    }
    let mut proven = device.queue.wait_for_proof(barrier).unwrap().extents().to_vec();
    proven.sort();
    assert_eq!(proven, written);
    assert_eq!(device.queue.counters().flushes, u64::from(device.queue.geometry().volatile_cache));
}

fn a_durable_write_is_proven_without_a_flush(target: &Target) {
    let mut device = target.open();
    let bytes = pattern(7, 3 * BLOCK);
    let command = device.writing(BLOCK, &bytes).durable();
    assert_eq!(device.prove(command).unwrap().extents(), [extent(BLOCK, bytes.len())]);
    assert_eq!(device.queue.counters().flushes, 0);
    device.assert_holds(BLOCK, &bytes);
}

fn proven_data_is_there_after_reopening(target: &Target) {
    let bytes = pattern(8, MIB);
    target.open().write_and_prove(MIB, &bytes).unwrap();
    target.open().assert_holds(MIB, &bytes);
}

fn a_read_only_queue_changes_nothing(target: &Target) {
    let bytes = pattern(9, BLOCK);
    target.open().write_and_prove(0, &bytes).unwrap();
    let mut device = Device::from(target.try_open(|options| options.read_only = true).unwrap());
    let place = extent(0, BLOCK);
    for command in
        [device.writing(0, &[0; BLOCK]), Command::write_zeroes(place), Command::deallocate(place)]
    {
        assert!(matches!(device.queue.run(command).unwrap_err().status, Status::Invalid(_)));
    }
    device.assert_holds(0, &bytes);
}

fn a_second_open_is_locked_out(target: &Target) {
    let mut first = target.open();
    assert!(matches!(target.try_open(|_| {}), Err(OpenError::Locked(_))));
    first.write_and_prove(0, &pattern(10, BLOCK)).unwrap();
}

fn a_buffer_outlives_its_queue_without_keeping_the_lock(target: &Target) {
    let bytes = pattern(11, BLOCK);
    let mut first = target.open();
    first.write(0, &bytes).unwrap();
    let command = first.reading(0, BLOCK);
    let kept = first.queue.run(command).unwrap().unwrap();
    let Device { queue, mut pool } = first;
    drop(queue);

    let mut second = target.open();
    second.write(0, &pattern(12, BLOCK)).unwrap();
    second.assert_holds(0, &pattern(12, BLOCK));
    assert!(*kept == *bytes);
    pool.take(8 * MIB).unwrap().unwrap().fill(1);
    // It either works on another queue or is refused; it never sends other bytes.
    match second.queue.run(Command::write(Address(0), kept)) {
        Ok(_) => second.assert_holds(0, &bytes),
        Err(error) => assert!(matches!(error.status, Status::Invalid(_))),
    }
}

fn dropping_a_busy_queue_lets_nothing_land_later(target: &Target) {
    let mut first = target.open();
    for index in 0..200 {
        let command = first.writing(index * BLOCK, &[1; BLOCK]);
        first.queue.submit(command);
    }
    first.queue.poll();
    drop(first);
    let (mut second, bytes) = (target.open(), pattern(13, 200 * BLOCK));
    second.write_and_prove(0, &bytes).unwrap();
    second.assert_holds(0, &bytes);
}

fn a_queue_moves_between_threads(target: &Target) {
    let mut device = target.open();
    let bytes = pattern(14, 32 * BLOCK);
    for (index, block) in bytes.chunks(BLOCK).enumerate() {
        let submit = || {
            let command = device.writing(index * BLOCK, block);
            device.queue.submit(command);
            device.queue.poll();
        };
        thread::scope(|scope| scope.spawn(submit).join().unwrap());
    }
    assert_eq!(device.drain().iter().map(|done| done.result).collect::<Vec<_>>(), [Ok(()); 32]);
    device.assert_holds(0, &bytes);
}

fn added_queues_share_the_device_and_its_lock(target: &Target) {
    let first = target.open();
    let mut others = Vec::new();
    while others.len() < 3 {
        match first.queue.add_queue() {
            Ok(queue) => others.push(Device::from(queue)),
            Err(error) => {
                assert!(error.to_string().contains("I/O queue pairs"), "{error}");
                break;
            }
        }
    }
    if others.is_empty() {
        others.push(first);
    } else {
        drop(first);
    }
    assert!(matches!(target.try_open(|_| {}), Err(OpenError::Locked(_))));
    let bytes = pattern(15, others.len() * 16 * BLOCK);
    let write = |index: usize, device: &mut Device| {
        for at in (16 * index..16 * (index + 1)).map(|block| block * BLOCK) {
            device.write_and_prove(at, &bytes[at..][..BLOCK]).unwrap();
        }
    };
    thread::scope(|scope| {
        for (index, device) in others.iter_mut().enumerate() {
            // Simulated time races ahead of a thread that the scheduler holds back.
            match target {
                Target::Sim(_) => write(index, device),
                Target::At(..) => drop(scope.spawn(move || write(index, device))),
            }
        }
    });
    drop(others);
    target.open().assert_holds(0, &bytes);
}

/// If the wake-up is lost, this sits for an hour.
fn assert_siblings_share_one_claim(mut first: Queue) {
    // Some controllers have a single queue pair.
    let mut second = match first.add_queue() {
        Ok(second) => second,
        Err(error) => return assert!(error.to_string().contains("queue pairs"), "{error}"),
    };
    second.claim().unwrap();
    second.claim().unwrap();
    let refused = first.claim().unwrap_err();
    assert!(matches!(&refused, OpenError::Locked(name) if name == first.name()), "{refused}");
    drop(first);
    let mut third = second.add_queue().unwrap();
    assert!(third.claim().is_err(), "a refused queue releases nothing");
    drop(second);
    third.claim().unwrap();
}

fn one_queue_at_a_time_has_the_claim(target: &Target) {
    assert_siblings_share_one_claim(target.open().queue);
}

fn an_error_names_its_device_even_after_the_close(target: &Target) {
    let name = match target {
        Target::At(Locator::Path(path), _) => path.display().to_string(),
        Target::At(locator, _) => locator.to_string(),
        Target::Sim(_) => "the simulated disk".into(),
    };
    let mut device = target.open();
    assert_eq!(device.queue.name(), name);
    device.queue.check_linked().unwrap();
    let end = device.queue.geometry().size as usize;
    let error = device.write_and_prove(end, &[1; BLOCK]).unwrap_err();
    drop(device);
    assert!(error.to_string().contains(&name), "{error}");
    assert_eq!(error.device(), Some(name));
}

fn a_wakeup_ends_an_idle_wait(target: &Target) {
    let mut device = target.open();
    let wakeup = device.queue.wakeup().clone();
    for head_start in [0, 20].map(Duration::from_millis) {
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(head_start);
                wakeup.wake();
            });
            device.queue.wait(Duration::from_secs(3600));
        });
    }
    assert!(device.drain().is_empty());
}

/// Runs a command without data inside known bytes, and returns what is there afterwards.
fn between_neighbours(
    target: &Target,
    action: Action,
    make: fn(Extent) -> Command,
) -> Option<Vec<u8>> {
    let (mut device, bytes) = (target.open(), pattern(16, 4 * MIB));
    device.write(0, &bytes).unwrap();
    let inside = extent(BLOCK, bytes.len() - 2 * BLOCK);
    let outcome = device.prove(make(inside));
    device.assert_holds(0, &bytes[..BLOCK]);
    device.assert_holds(bytes.len() - BLOCK, &bytes[bytes.len() - BLOCK..]);
    if !device.queue.geometry().supports(action) {
        assert!(matches!(outcome.unwrap_err().status, Status::Invalid(_)));
        return None;
    }
    let covered = if action == Action::WriteZeroes { &[inside][..] } else { &[] };
    assert_eq!(outcome.unwrap().extents(), covered);
    assert_eq!(device.queue.counters().flushes, u64::from(device.queue.geometry().volatile_cache));
    let found = device.read(BLOCK, inside.length as usize).unwrap();
    device.write(0, &bytes).unwrap();
    device.assert_holds(0, &bytes);
    Some(found)
}

fn zeroing_is_exact_or_refused(target: &Target) {
    let found = between_neighbours(target, Action::WriteZeroes, Command::write_zeroes);
    assert!(found.unwrap_or_default().iter().all(|&byte| byte == 0));
}

fn deallocation_spares_the_neighbours_or_is_refused(target: &Target) {
    between_neighbours(target, Action::Deallocate, Command::deallocate);
}

fn pools_grow_to_hundreds_of_megabytes(target: &Target) {
    let mut device = target.open();
    let (mut pool, mut held) = (device.queue.pool(280 * MIB), Vec::new());
    while let Some(buffer) = pool.take(4 * MIB).unwrap() {
        held.push(buffer);
    }
    assert_eq!(held.len(), 70);
    for (index, mut buffer) in held.into_iter().enumerate() {
        buffer.truncate(BLOCK);
        buffer.fill(index as u8);
        device.queue.submit(Command::write(Address((index * BLOCK) as u64), buffer));
    }
    assert!(device.drain().iter().all(|done| done.result.is_ok()));
    device.assert_holds(0, &(0..70).flat_map(|index| [index; BLOCK]).collect::<Vec<u8>>());
}

/// One round of everything that a busy queue does.
pub(crate) fn mixed_round(Device { queue, pool }: &mut Device) {
    let barrier = queue.barrier(Priority::Foreground);
    let mut take = |length| pool.take(length).unwrap().unwrap();
    queue.submit(Command::write(Address(0), take(BLOCK)).under(&barrier));
    queue.submit(Command::write(Address(MIB as u64), take(8 * BLOCK)).durable().under(&barrier));
    queue.submit(Command::read(Address(2 * MIB as u64), take(3 * BLOCK)));
    queue.wait_for_proof(barrier).unwrap();
    loop {
        while let Some(completion) = queue.next_completion() {
            completion.result.unwrap();
        }
        if !queue.is_busy() {
            return;
        }
        queue.wait(Duration::from_secs(60));
    }
}

/// The simulator is exempt: it keeps a copy of each write.
pub(crate) fn assert_steady_state_allocates_nothing(target: &Target) {
    let mut device = target.open();
    mixed_round(&mut device);
    assert_eq!(allocations_during(|| (0..100).for_each(|_| mixed_round(&mut device))), 0);
}

#[test]
fn a_steady_state_on_a_file_allocates_nothing() {
    on_file(IoMode::Uring, assert_steady_state_allocates_nothing);
    on_file(IoMode::Sync, assert_steady_state_allocates_nothing);
}

#[test]
fn queues_on_the_null_device_share_one_claim() {
    assert_siblings_share_one_claim(null::open(MIB as u64, &DeviceOptions::default()).unwrap());
}

#[test]
fn a_claim_outlasts_its_queue_while_a_write_can_land_and_ends_with_a_kill() {
    let disk = sim::Disk::new(sim::Config::default());
    let mut first = Device::from(disk.open().unwrap());
    let mut second = disk.add_queue(&DeviceOptions::default()).unwrap();
    first.queue.claim().unwrap();
    disk.inject(|_| Some(sim::Fault::Stall(Duration::from_secs(3600))));
    assert_eq!(first.write(0, &[1; BLOCK]).unwrap_err().status, Status::TimedOut);
    drop(first);
    assert!(matches!(second.claim(), Err(OpenError::Locked(_))));
    disk.kill();
    disk.open().unwrap().claim().unwrap();
}

#[test]
fn the_simulated_disk_can_lose_its_name() {
    let disk = sim::Disk::new(sim::Config::default());
    let mut device = Device::from(disk.open().unwrap());
    disk.unlink();
    assert_eq!(device.queue.check_linked().unwrap_err().status, Status::Unlinked);
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
}
