//! The rules by which a barrier yields a proof, on the simulator.

use std::time::Duration;

use barelog_nvme::sim::{Config, Disk, Fault};
use barelog_nvme::*;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);
const EIO: Status = Status::Os(libc::EIO);

fn disk(change: impl FnOnce(&mut Config)) -> (Disk, Device) {
    let mut config = Config::default();
    config.size = MIB as u64;
    change(&mut config);
    let disk = Disk::new(config);
    let device = disk.open().unwrap().into();
    (disk, device)
}

/// Gives the next transfers of one kind these faults, in turn.
fn inject<const N: usize>(disk: &Disk, action: Action, faults: [Fault; N]) {
    let mut faults = faults.into_iter();
    disk.inject(move |request| (request.action == action).then(|| faults.next())?);
}

/// A barrier whose one plain write has completed, and is in the cache.
fn cached(device: &mut Device, block: usize) -> Barrier {
    let command = device.writing(block * BLOCK, &[block as u8 + 1; BLOCK]);
    let barrier = device.guarded(command);
    assert!(device.drain().iter().all(|done| done.result.is_ok()));
    barrier
}

/// Polls for a simulated millisecond, during which there must be no verdict.
#[track_caller]
fn still_pending(device: &mut Device, mut barrier: Barrier) -> Barrier {
    for _ in 0..100 {
        device.queue.poll();
        let Verdict::Pending(again) = device.queue.prove(barrier) else { panic!("decided early") };
        barrier = again;
    }
    barrier
}

fn failure(device: &mut Device, barrier: Barrier) -> (Action, Status) {
    let error = device.queue.wait_for_proof(barrier).unwrap_err();
    (error.action, error.status)
}

#[test]
fn one_failed_write_denies_the_proof_of_its_barrier_alone() {
    let (disk, mut device) = disk(|_| {});
    let (other, barrier) = (cached(&mut device, 9), cached(&mut device, 0));
    inject(&disk, Action::Write, [Fault::FailBefore]);
    for block in 1..4 {
        let command = device.writing(block * BLOCK, &[1; BLOCK]);
        device.queue.submit(command.under(&barrier));
    }
    let error = device.queue.wait_for_proof(barrier).unwrap_err();
    assert_eq!((error.extent, error.status), (extent(BLOCK, BLOCK), EIO));
    device.queue.wait_for_proof(other).unwrap();
}

#[test]
fn a_failed_flush_voids_earlier_writes_and_no_later_flush_brings_them_back() {
    let (disk, mut device) = disk(|_| {});
    let barrier = cached(&mut device, 0);
    inject(&disk, Action::Flush, [Fault::DropCache]);
    device.queue.run(Command::flush()).unwrap_err();
    device.queue.run(Command::flush()).unwrap();
    assert_eq!(failure(&mut device, barrier), (Action::Flush, EIO));
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
}

#[test]
fn a_failed_durable_write_or_a_reset_voids_earlier_writes() {
    for (fault, status) in [(Fault::ForgetCache, EIO), (Fault::Reset, Status::Reset)] {
        let (disk, mut device) = disk(|_| {});
        let barrier = cached(&mut device, 0);
        inject(&disk, Action::DurableWrite, [fault]);
        let command = device.writing(BLOCK, &[1; BLOCK]).durable();
        device.queue.run(command).unwrap_err();
        assert_eq!(failure(&mut device, barrier), (Action::DurableWrite, status));
    }
}

#[test]
fn a_proof_waits_for_an_overlapping_flush_and_fails_with_it() {
    let (disk, mut device) = disk(|_| {});
    let barrier = cached(&mut device, 0);
    inject(&disk, Action::Flush, [Fault::Stall(SECOND)]);
    device.queue.submit(Command::flush());
    device.queue.poll();
    device.queue.run(Command::flush()).unwrap();
    let barrier = still_pending(&mut device, barrier);
    inject(&disk, Action::Read, [Fault::Reset]);
    device.read(0, BLOCK).unwrap_err();
    assert_eq!(failure(&mut device, barrier).1, Status::Reset);
}

#[test]
fn a_proof_waits_for_another_queues_overlapping_flush() {
    let (disk, mut device) = disk(|config| config.reorders = false);
    let mut other = Device::from(device.queue.add_queue().unwrap());
    let barrier = cached(&mut device, 0);
    inject(&disk, Action::Flush, [Fault::CompleteLate(SECOND)]);
    other.queue.submit(Command::flush());
    other.queue.poll();
    let barrier = still_pending(&mut device, barrier);
    other.drain();
    device.queue.wait_for_proof(barrier).unwrap();
}

#[test]
fn a_failed_flush_on_another_queue_voids_this_ones_writes() {
    let (disk, mut device) = disk(|_| {});
    let mut other = Device::from(device.queue.add_queue().unwrap());
    let barrier = cached(&mut device, 0);
    inject(&disk, Action::Flush, [Fault::DropCache]);
    other.queue.run(Command::flush()).unwrap_err();
    assert_eq!(failure(&mut device, barrier).1, Status::Voided);
}

#[test]
fn a_queue_that_never_polls_its_flush_cannot_hold_a_proof_up_for_ever() {
    let (disk, mut device) = disk(|_| {});
    let mut other = Device::from(device.queue.add_queue().unwrap());
    let barrier = cached(&mut device, 0);
    inject(&disk, Action::Flush, [Fault::CompleteLate(SECOND)]);
    other.queue.submit(Command::flush());
    other.queue.poll();
    assert_eq!(failure(&mut device, barrier).1, Status::TimedOut);
}

#[test]
fn a_flush_sent_before_a_write_completed_does_not_cover_it() {
    let (disk, mut device) = disk(|_| {});
    inject(&disk, Action::Write, [Fault::CompleteLate(SECOND)]);
    let command = device.writing(0, &[1; BLOCK]);
    let barrier = device.guarded(command);
    device.queue.run(Command::flush()).unwrap();
    device.queue.wait_for_proof(barrier).unwrap();
    assert_eq!(device.queue.counters().flushes, 2);
}

#[test]
fn a_durable_write_covers_no_other_write() {
    let (_disk, mut device) = disk(|_| {});
    let barrier = cached(&mut device, 0);
    let command = device.writing(BLOCK, &[1; BLOCK]).durable();
    device.prove(command).unwrap();
    device.queue.wait_for_proof(barrier).unwrap();
    assert_eq!(device.queue.counters().flushes, 1);
}

#[test]
fn data_that_a_flush_has_covered_costs_no_second_one() {
    let (_disk, mut device) = disk(|_| {});
    for barrier in [0, 1, 2].map(|block| cached(&mut device, block)) {
        device.queue.wait_for_proof(barrier).unwrap();
    }
    assert_eq!(device.queue.counters().flushes, 1);
}

#[test]
fn a_write_that_times_out_keeps_its_buffer_and_the_lock_until_it_lands() {
    let (disk, mut device) = disk(|_| {});
    let mut pool = device.queue.pool(MIB / 4);
    let mut buffer = pool.take(MIB / 4).unwrap().unwrap();
    buffer.fill(7);
    inject(&disk, Action::Write, [Fault::Stall(100 * SECOND)]);
    let barrier = device.guarded(Command::write(Address(0), buffer));
    assert_eq!(failure(&mut device, barrier), (Action::Write, Status::TimedOut));
    assert!(device.queue.next_completion().unwrap().buffer.is_none());
    assert!(pool.take(BLOCK).unwrap().is_none());

    drop(device);
    assert!(matches!(disk.open(), Err(OpenError::Locked(_))));
    disk.advance(100 * SECOND);
    Device::from(disk.open().unwrap()).assert_holds(0, &[7; BLOCK]);
}

#[test]
fn a_late_completion_frees_the_buffer_and_is_not_delivered_again() {
    let (disk, mut device) = disk(|_| {});
    let mut pool = device.queue.pool(MIB / 4);
    inject(&disk, Action::Read, [Fault::Stall(100 * SECOND)]);
    let read = Command::read(Address(0), pool.take(MIB / 4).unwrap().unwrap());
    assert_eq!(device.queue.run(read).unwrap_err().status, Status::TimedOut);
    (0..100).for_each(|_| device.queue.wait(10 * SECOND));
    assert!(device.queue.next_completion().is_none());
    assert!(pool.take(MIB / 4).unwrap().is_some());
}

#[test]
fn nothing_is_proven_while_an_overdue_flush_could_still_drop_the_cache() {
    let (disk, mut device) = disk(|_| {});
    inject(&disk, Action::Flush, [Fault::Stall(1000 * SECOND)]);
    assert_eq!(device.queue.run(Command::flush()).unwrap_err().status, Status::TimedOut);
    assert_eq!(device.write_and_prove(0, &[1; BLOCK]).unwrap_err().status, Status::TimedOut);
}

#[test]
fn a_barrier_works_on_its_own_queue_only() {
    let ((_one, mut device), (_other, mut stranger)) = (disk(|_| {}), disk(|_| {}));
    let (barrier, _same_slot) = (cached(&mut device, 0), cached(&mut stranger, 0));
    let command = stranger.writing(0, &[1; BLOCK]).under(&barrier);
    assert!(matches!(stranger.queue.run(command).unwrap_err().status, Status::Invalid(_)));
    assert!(matches!(failure(&mut stranger, barrier).1, Status::Invalid(_)));
}

/// Random writes, flushes and faults on two queues, then a power cut.
#[test]
fn whatever_was_proven_survives_a_power_cut() {
    let (mut proofs, mut failures) = (0, 0);
    for seed in 0..400 {
        let (disk, first) = disk(|config| (config.seed, config.native_fua) = (seed, seed % 2 == 0));
        let second = Device::from(first.queue.add_queue().unwrap());
        let (mut random, mut dice) =
            (fastrand::Rng::with_seed(seed), fastrand::Rng::with_seed(!seed));
        disk.inject(move |_| {
            let faults = [Fault::DropCache, Fault::ForgetCache, Fault::Tear, Fault::FailAfter];
            faults.get(dice.usize(..40)).copied()
        });
        let (mut queues, mut proven) = ([(first, Vec::new()), (second, Vec::new())], Vec::new());
        for block in 0..200 {
            let (device, barriers) = &mut queues[random.usize(..2)];
            let write = device.writing(block * BLOCK, &[block as u8 + 1; BLOCK]);
            match random.u8(..8) {
                0 => drop(device.queue.submit(Command::flush())),
                1 => barriers.push(device.guarded(write.durable())),
                2 | 3 => barriers.push(device.guarded(write)),
                _ => device.queue.poll(),
            }
            for barrier in std::mem::take(barriers) {
                match device.queue.prove(barrier) {
                    Verdict::Pending(again) => barriers.push(again),
                    Verdict::Proven(proof) => proven.extend_from_slice(proof.extents()),
                    Verdict::Failed(_) => failures += 1,
                }
            }
        }
        disk.cut_power();
        for place in proven {
            let expected = [(place.start.0 as usize / BLOCK) as u8 + 1; BLOCK];
            assert!(disk.peek(place) == expected, "seed {seed}: {place} was proven and is lost");
            proofs += 1;
        }
    }
    assert!(proofs > 1000 && failures > 1000, "{proofs} proofs and {failures} failures");
}
