//! What one slice's flushes and failures mean for the others, on each kind of cache.

use barelog_nvme::sim::Fault;
use barelog_nvme::{Barrier, Command, Priority, Status, Verdict};

use super::*;

const BYTES: [u8; 4096] = [7; 4096];
/// Whether there is a volatile cache, and whether a durable write passes it by.
const NO_CACHE: (bool, bool) = (false, false);
const FUA: (bool, bool) = (true, true);
const FLUSHES_ONLY: (bool, bool) = (true, false);

fn two_slices(cache: (bool, bool)) -> (Disk, Queue, Queue) {
    let mut config = orderly();
    (config.volatile_cache, config.native_fua) = cache;
    let disk = sliced(config);
    let [a, b] = ["a", "b"].map(|name| slice(&disk, name).unwrap());
    (disk, a, b)
}

fn submit(queue: &mut Queue, durable: bool) -> Barrier {
    let mut buffer = queue.pool(0).take_past_limit(BYTES.len()).unwrap();
    buffer.copy_from_slice(&BYTES);
    let (write, barrier) = (Command::write(Address(0), buffer), queue.barrier(Priority::Normal));
    queue.submit(if durable { write.durable() } else { write }.under(&barrier));
    barrier
}

/// Leaves a durable write of `queue` in the disk, and its end uncollected.
fn start_and_stop_polling(disk: &Disk, queue: &mut Queue) {
    disk.inject(|_| Some(Fault::CompleteLate(crate::rig::SECOND / 1000)));
    let barrier = submit(queue, true);
    queue.poll();
    queue.abandon(barrier);
    disk.heal();
    assert!(queue.is_busy());
}

fn fail_a_sync(disk: &Disk, queue: &mut Queue) {
    disk.inject(|_| Some(Fault::ForgetCache));
    let barrier = submit(queue, true);
    queue.wait_for_proof(barrier).unwrap_err();
    disk.heal();
}

#[test]
fn with_fua_or_without_a_cache_a_proof_waits_for_no_other_slice_and_needs_no_flush() {
    for cache in [NO_CACHE, FUA] {
        let (disk, mut a, mut b) = two_slices(cache);
        start_and_stop_polling(&disk, &mut a);
        let changes = changes_during(&disk, || {
            let barrier = submit(&mut b, false);
            b.poll();
            assert!(matches!(b.prove(barrier), Verdict::Proven(_)), "{cache:?}");
        });
        let write = if cache == FUA { Action::DurableWrite } else { Action::Write };
        assert_eq!(changes, [(write, Extent::new(Address(5 * MIB), 4096))]);
    }
}

#[test]
fn with_fua_or_without_a_cache_a_lost_cache_costs_another_slice_nothing() {
    for cache in [NO_CACHE, FUA] {
        let (disk, mut a, b) = two_slices(cache);
        let mut added = b.add_queue().unwrap();
        let barrier = submit(&mut added, false);
        added.poll();
        fail_a_sync(&disk, &mut a);
        added.wait_for_proof(barrier).unwrap();
        disk.cut_power();
        assert_eq!(disk.peek(Extent::new(Address(5 * MIB), 4096)), BYTES);
    }
}

#[test]
fn without_fua_a_failed_flush_voids_what_another_slice_has_not_proven() {
    let (disk, mut a, mut b) = two_slices(FLUSHES_ONLY);
    assert!(b.notes().concat().contains("wait for each other's flushes"));
    let barrier = submit(&mut b, false);
    b.poll();
    fail_a_sync(&disk, &mut a);
    assert_eq!(b.wait_for_proof(barrier).unwrap_err().status, Status::Voided);
    let later = submit(&mut b, false);
    b.wait_for_proof(later).unwrap();
}

#[test]
fn without_fua_a_proof_waits_for_a_slice_that_is_not_polled_and_fails_at_the_timeout() {
    let (disk, mut a, mut b) = two_slices(FLUSHES_ONLY);
    start_and_stop_polling(&disk, &mut a);
    let barrier = submit(&mut b, true);
    b.poll();
    let Verdict::Pending(barrier) = b.prove(barrier) else { panic!("it did not wait") };
    disk.advance(60 * crate::rig::SECOND);
    assert_eq!(b.wait_for_proof(barrier).unwrap_err().status, Status::TimedOut);
}

#[test]
fn a_failed_flush_under_one_store_loses_nothing_that_the_other_acknowledges() {
    for (seed, cache) in (0..12).zip([NO_CACHE, FUA, FLUSHES_ONLY].into_iter().cycle()) {
        let mut config = Config::default();
        (config.seed, config.volatile_cache, config.native_fua) = (seed, cache.0, cache.1);
        let disk = sliced(config);
        let mut logs = ["a", "b"].map(|name| {
            let mut log = Log::in_slice(&disk, name);
            log.store(b"first").unwrap();
            while !log.core.is_idle() {
                log.core.wait(crate::rig::SECOND);
            }
            log
        });
        disk.inject(|request| {
            let is_of_a =
                request.action == Action::DurableWrite && request.extent.start.0 < 5 * MIB;
            is_of_a.then_some(Fault::ForgetCache)
        });
        let records = [record(0, SMALL), record(1, LARGE)];
        let tokens = [0, 1]
            .map(|index| logs[index].core.append(&logs[index].writer, &records[index]).unwrap());
        while tokens.iter().any(|token| token.outcome().is_none()) {
            logs.iter_mut().rev().for_each(|log| log.core.poll());
        }
        let [of_a, of_b] = tokens.map(|token| token.outcome().unwrap());
        assert!(of_a.is_err_and(|error| error.is_unknown()));
        assert!(
            of_b.as_ref().err().is_none_or(|error| cache == FLUSHES_ONLY && error.is_unknown())
        );
        disk.heal();
        disk.cut_power();
        drop(logs);
        let kept = Log::in_slice(&disk, "b").records();
        assert!(kept[0] == b"first" && (of_b.is_err() || kept[1..] == records[1..]), "{seed}");
    }
}
