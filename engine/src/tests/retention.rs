//! Retention beside a caller who writes a group itself, with no sweep in between.

use std::time::Duration;

use barelog_nvme::Action;
use barelog_nvme::sim::{Config, Disk, Fault};

use crate::polled::Core;
use crate::{Batch, Options, Retention};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_policy_that_changes_during_a_slow_search_is_the_one_that_counts() {
    let disk = Disk::new(Config::default());
    let mut core = Core::create(disk.open().unwrap(), Options::default().seed(1)).unwrap();
    let (log, now) = (core.partition("log").unwrap(), core.queue().clock().now());
    let (writer, mut batch) = (core.writer(log).unwrap(), Batch::new());
    batch
        .timestamp(now - 100 * SECOND)
        .append(writer, b"older")
        .timestamp(now)
        .append(writer, b"newer");
    let _ = core.submit(&mut batch).unwrap();
    let checkpoint = core.checkpoint().unwrap();
    core.wait_for(&checkpoint).unwrap();

    disk.inject(|request| (request.action == Action::Read).then_some(Fault::Stall(5 * SECOND)));
    let keep = |core: &mut Core, age| {
        core.submit(Batch::new().set_retention(writer, Retention::default().max_age(age))).unwrap()
    };
    let _ = keep(&mut core, 50 * SECOND);
    while core.metrics().oldest_pending_io < Some(SECOND) {
        core.wait(SECOND);
    }
    let longer = keep(&mut core, 1000 * SECOND);
    while longer.outcome().is_none() {
        core.start();
        core.queue().wait(Duration::ZERO);
        core.collect();
    }
    while !core.is_idle() {
        core.wait(SECOND);
    }
    assert_eq!(core.offsets(log).unwrap(), 0..2);
}
