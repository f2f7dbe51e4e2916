//! Two queues of one device never have two writers.

use barelog::polled::Core;
use barelog::{Error, OpenError, Options, Result};
use barelog_nvme::sim::Disk;

use crate::backups::back_up;
use crate::rig::*;

#[track_caller]
fn assert_locked<T: std::fmt::Debug>(outcome: Result<T>) {
    let locked = matches!(&outcome, Err(Error::Open(why)) if matches!(**why, OpenError::Locked(_)));
    assert!(locked, "{outcome:?}");
}

#[test]
fn a_second_writer_on_a_sibling_queue_is_refused_as_locked() {
    let backup = back_up(&mut Rig::new());
    let (disk, options) = (Disk::new(orderly()), || Options::default().wal_size(1 << 20));
    let spare = disk.open().unwrap();
    let sibling = || spare.add_queue().unwrap();
    let mut first = Core::create(sibling(), options()).unwrap();
    let log = first.partition("log").and_then(|log| first.writer(log)).unwrap();
    first.append(&log, b"kept").and_then(|token| first.wait_for(&token)).unwrap();

    let force = || options().overwrite(true);
    assert_locked(Core::open(sibling(), options()));
    assert_locked(Core::open_or_create(sibling(), options()));
    assert_locked(Core::create(sibling(), force()));
    assert_locked(barelog::grow(sibling(), None, options()));
    assert_locked(barelog::restore(backup.open().unwrap(), sibling(), force(), |_| {}));

    first.close().unwrap();
    let second = Core::open(sibling(), options()).unwrap();
    assert_eq!(second.offsets(second.existing_partition("log").unwrap()).unwrap(), 0..1);
}
