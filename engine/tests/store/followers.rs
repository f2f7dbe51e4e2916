use std::task::Poll;
use std::thread;
use std::time::Duration;

use barelog::{Error, Partition, Record, Records, Result, Store};
use barelog_nvme::sim::{Disk, Fault};

use crate::waiting::{Watch, gated};
use crate::{record, scratch, small};

/// What a task that sleeps on `records` gets when `event` has woken it.
#[track_caller]
fn woken_by(records: &mut Records, event: impl FnOnce()) -> Result<Record> {
    let watch = Watch::new();
    assert!(records.poll_next(&mut watch.context()).is_pending());
    event();
    loop {
        watch.await_wake();
        if let Poll::Ready(next) = records.poll_next(&mut watch.context()) {
            return next.unwrap();
        }
    }
}

#[test]
fn a_follower_blocks_for_each_record_and_ends_with_its_range() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let log = store.partition("log").unwrap();
    let sent: Vec<_> =
        (0..40).map(|number| record(number, [10, 100_000][number as usize % 2])).collect();
    let tail = log.read(5..35).follow();
    let follower =
        thread::spawn(|| tail.map(|record| record.unwrap().to_vec()).collect::<Vec<_>>());
    sent.iter().for_each(|record| log.writer().append(record).unwrap().wait().unwrap());
    assert!(follower.join().unwrap() == sent[5..35]);
}

#[test]
fn a_follower_that_times_out_loses_nothing() {
    let (_folder, path) = scratch();
    let log = Store::create(&path, small()).unwrap().partition("log").unwrap();
    let mut tail = log.read(..).follow();
    assert!(tail.next_timeout(Duration::ZERO).is_pending());
    assert!(tail.next_timeout(Duration::from_millis(5)).is_pending());
    drop(log.writer().append(b"late").unwrap());
    assert!(
        matches!(tail.next_timeout(Duration::MAX), Poll::Ready(Some(Ok(found))) if *found == *b"late")
    );
}

#[test]
fn a_follower_is_woken_by_whatever_ends_its_partition_or_its_store() {
    type Case = (fn(&Disk, &Store, &Partition), fn(&Error) -> bool);
    let stale = |error: &Error| matches!(error, Error::StaleHandle);
    let cases: [Case; 6] = [
        (|_, _, log| drop(log.writer().delete().unwrap()), stale),
        (|_, _, log| drop(log.writer().install(9).unwrap().commit().unwrap()), stale),
        (
            |_, _, log| drop(log.writer().truncate(0).unwrap()),
            |error| matches!(error, Error::Truncated),
        ),
        (
            |_, _, log| drop(log.writer().trim(9).unwrap()),
            |error| matches!(error, Error::Trimmed { .. }),
        ),
        (|_, store, _| store.clone().close().unwrap(), |error| matches!(error, Error::Closed)),
        (
            |disk, store, _| {
                disk.inject(|_| Some(Fault::FailBefore));
                drop(store.partition("other"));
            },
            |error| matches!(error, Error::Halted(_)),
        ),
    ];
    for ((event, is_expected), in_flight) in
        cases.into_iter().flat_map(|case| [(case, false), (case, true)])
    {
        let disk = Disk::new(Default::default());
        let store = Store::create(disk.open().unwrap(), small()).unwrap();
        let log = store.partition("log").unwrap();
        log.writer().append(b"first").unwrap().wait().unwrap();
        let tail = log.read(1..).follow();
        let mut tail = if in_flight { tail.in_flight() } else { tail };
        let error = woken_by(&mut tail, || event(&disk, &store, &log)).unwrap_err();
        assert!(is_expected(&error), "{error}");
        assert!(tail.next().is_none());
    }
}

#[test]
fn an_idle_follower_is_not_woken_by_other_partitions() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let [log, other] = ["log", "other"].map(|name| store.partition(name).unwrap());
    store.checkpoint().unwrap().wait().unwrap();
    let (mut tail, mut neighbour, watch) =
        (log.read(..).follow().in_flight(), other.read(..).follow(), Watch::new());
    assert!(tail.poll_next(&mut watch.context()).is_pending());
    for length in [10, 100_000, 10] {
        woken_by(&mut neighbour, || drop(other.writer().append(&record(0, length)).unwrap()))
            .unwrap();
        store.checkpoint().unwrap().wait().unwrap();
    }
    assert!(!watch.was_woken());
    drop(log.writer().append(b"at last").unwrap());
    watch.await_wake();
}

#[test]
fn a_follower_in_flight_is_woken_before_the_device_has_done_anything() {
    let (store, gate) = gated(small());
    let log = store.partition("log").unwrap();
    let (mut eager, mut durable) = (log.read(..).follow().in_flight(), log.read(..).follow());
    let closed = gate.lock().unwrap();
    for sent in [record(0, 10), record(1, 100_000), record(2, 10)] {
        let found = woken_by(&mut eager, || drop(log.writer().append(&sent).unwrap()));
        assert!(*found.unwrap() == *sent);
    }
    assert!(*woken_by(&mut durable, || drop(closed)).unwrap() == *record(0, 10));
}

#[test]
fn a_follower_of_a_read_only_store_ends_with_the_records() {
    let (_folder, path) = scratch();
    let log = Store::create(&path, small()).unwrap().partition("log").unwrap();
    drop((log.writer().append(b"only").unwrap(), log));
    let store = Store::open(&path, small().read_only(true)).unwrap();
    assert_eq!(store.partition("log").unwrap().read(..).follow().count(), 1);
}
