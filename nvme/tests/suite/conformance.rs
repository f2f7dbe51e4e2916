//! Runs the checks of `barelog-conformance` on files and simulated disks.

use std::time::Duration;

pub(crate) use barelog_conformance::Target;
use barelog_conformance::{CHECKS, assert_siblings_share_one_claim, with_check_names};
use barelog_nvme::*;

use crate::allocations::allocations_during;
use crate::support::*;

pub(crate) fn run_all(target: &Target) {
    for check in CHECKS {
        println!("{}", check.name);
        (check.run)(target);
    }
}

fn named(name: &str) -> fn(&Target) {
    CHECKS.iter().find(|check| check.name == name).unwrap().run
}

macro_rules! suite {
    ($($case:ident,)*) => {
        suite!(@on uring, |case| on_file(IoMode::Uring, case), $($case)*);
        suite!(@on sync, |case| on_file(IoMode::Sync, case), $($case)*);
        suite!(@on simulated, on_simulated_disks, $($case)*);
    };
    (@on $module:ident, $run:expr, $($case:ident)*) => {
        mod $module {
            use super::*;
            $(#[test] fn $case() { ($run)(named(stringify!($case))) })*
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

with_check_names!(suite);

/// One round of everything that a busy queue does.
pub(crate) fn mixed_round(Device { queue, pool }: &mut Device) {
    let barrier = queue.barrier(Priority::Foreground);
    let mut take = |length| pool.take(length).unwrap().unwrap();
    queue.submit(Command::write(Address(0), take(BLOCK)).under(&barrier));
    queue.submit(Command::write(Address(MIB as u64), take(8 * BLOCK)).durable().under(&barrier));
    queue.submit(Command::read(Address(2 * MIB as u64), take(12 * KIB)));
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
