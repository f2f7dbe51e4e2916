//! The checks. Each opens the device for itself, and relies on nothing that an earlier one left.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use barelog_nvme::*;

use crate::device::{BLOCK, Device, MIB, extent, pattern};
use crate::target::Target;

/// Calls the macro of this name with the names of all checks.
#[macro_export]
macro_rules! with_check_names {
    ($callback:ident) => {
        $callback! {
            transfers_of_every_size_read_back,
            the_last_sector_is_usable,
            distant_addresses_hold_their_own_data,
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
    };
}

/// One thing that a device must do.
#[derive(Clone, Copy)]
pub struct Check {
    /// States the behaviour.
    pub name: &'static str,
    /// Panics if the target does not behave so.
    pub run: fn(&Target),
}

macro_rules! table {
    ($($name:ident,)*) => { &[$(Check { name: stringify!($name), run: $name },)*] };
}

/// All of them.
pub const CHECKS: &[Check] = with_check_names!(table);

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

/// A device that drops the high bits of an address, or has less room than it claims, fails this.
fn distant_addresses_hold_their_own_data(target: &Target) {
    let mut device = target.open();
    let size = device.queue.geometry().size as usize;
    let powers = (BLOCK.ilog2()..usize::BITS).map(|power| 1 << power);
    let places: Vec<usize> = powers.take_while(|at| at + BLOCK <= size).chain([0]).collect();
    for &at in &places {
        device.write_and_prove(at, &pattern(at as u64, BLOCK)).unwrap();
    }
    places.into_iter().for_each(|at| device.assert_holds(at, &pattern(at as u64, BLOCK)));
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

/// Checks that of the queues of one device, one at a time has the claim.
pub fn assert_siblings_share_one_claim(mut first: Queue) {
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
    assert!(error.to_string().contains(&format!("{name:?}")), "{error}");
    assert_eq!(error.device(), Some(name));
}

/// If the wake-up is lost, this sits for an hour.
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
