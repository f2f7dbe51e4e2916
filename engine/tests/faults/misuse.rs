//! Each misuse gets its own error, and changes nothing.

use barelog::limits::{MAX_METADATA_VALUE, MAX_PAYLOAD};
use barelog::polled::{Core, Cursor, Install, Partition, Writer};
use barelog::{Batch, Error, Options, Reservation, Retention};

use crate::rig::*;

/// All that a caller can learn of the store, and how much it has written.
fn state(rig: &mut Rig) -> String {
    rig.settle();
    let partitions: Vec<_> = rig
        .partitions()
        .map(|(_, found)| {
            let metadata: Vec<_> = rig.all_metadata(found).unwrap().collect();
            let marks = (rig.positions(found), rig.holds(found), rig.retention(found));
            (rig.next_offset(found), metadata, marks)
        })
        .collect();
    let metrics = rig.metrics();
    let counts = (metrics.appended_records, metrics.wal_bytes, metrics.device_bytes_written);
    format!("{:?} {partitions:?} {counts:?} {:?}", rig.info(), metrics.space)
}

/// Checks each row: a call, and the error that it gets.
macro_rules! refused {
    ($rig:ident, $($call:expr => $error:pat,)*) => {$({
        let before = state(&mut $rig);
        let answer = $call.map(drop);
        assert!(matches!(answer, Err($error)), "{}: {answer:?}", stringify!($call));
        assert_eq!(state(&mut $rig), before, "{}", stringify!($call));
    })*};
}

/// One handle of each kind.
fn handles(rig: &mut Rig, name: &str) -> (Partition, Writer, Install, Writer) {
    rig.store(name, &mixed(0..3));
    let partition = rig.existing_partition(name).unwrap();
    let install = rig.begin_install(partition, 0).unwrap();
    let staged = Core::writer(rig, install.partition()).unwrap();
    (partition, rig.writer(name), install, staged)
}

#[test]
fn each_misuse_gets_its_typed_error_and_changes_nothing() {
    let options = Options::default().memory_budget(4 << 20);
    let (mut rig, mut other) = (Rig::with(orderly(), options), Rig::new());
    // Each open of a rig has the next seed.
    (0..3).for_each(|_| other.reopen());
    let (of_other_store, of_earlier_open) = (handles(&mut other, "log"), handles(&mut rig, "log"));
    rig.reopen();
    let (deleted, replaced) = (handles(&mut rig, "deleted"), handles(&mut rig, "replaced"));
    rig.run(|core| core.delete(&deleted.1)).unwrap();
    rig.run(|core| core.commit_install(&replaced.2, &replaced.3)).unwrap();
    let (partition, log) = (rig.partition("log").unwrap(), rig.writer("log"));
    rig.commit_batch(Batch::new().trim(log, 1).set_position(log, "a", 2).set_hold(log, "b", 1))
        .unwrap();

    // What comes before the misuse in a batch must not be stored either.
    let batch = || {
        let mut batch = Batch::new();
        batch
            .append(log, &record(7, LARGE))
            .set_metadata(log, b"key", b"value")
            .append(log, b"small");
        batch
    };
    let mut unused = rig.reserve(&log, LARGE).unwrap();
    let mut foreign: Reservation = other.reserve(&of_other_store.1, LARGE).unwrap();
    for (stale, writer, install, staged) in [of_other_store, of_earlier_open, deleted, replaced] {
        refused! { rig,
            Core::writer(&rig, stale) => Error::StaleHandle,
            rig.offsets(stale) => Error::StaleHandle,
            rig.metadata(stale, b"key") => Error::StaleHandle,
            rig.position(stale, "a") => Error::StaleHandle,
            rig.next(&mut Cursor::new(stale, ..)).unwrap() => Error::StaleHandle,
            rig.next(&mut Cursor::new(stale, ..).in_flight()).unwrap() => Error::StaleHandle,
            rig.begin_install(stale, 0) => Error::StaleHandle,
            rig.commit_install(&install, &staged) => Error::StaleHandle,
            rig.append(&writer, b"small") => Error::StaleHandle,
            rig.append(&writer, &record(0, LARGE)) => Error::StaleHandle,
            rig.reserve(&writer, 1) => Error::StaleHandle,
            rig.commit(&writer, &mut unused) => Error::StaleHandle,
            rig.trim(&writer, 3) => Error::StaleHandle,
            rig.truncate(&writer, 0) => Error::StaleHandle,
            rig.delete(&writer) => Error::StaleHandle,
            rig.submit(batch().purge(writer)) => Error::StaleHandle,
            rig.submit(batch().expect(writer, 3)) => Error::StaleHandle,
            rig.submit(batch().set_hold(writer, "b", 3)) => Error::StaleHandle,
            rig.submit(batch().set_retention(writer, Retention::default().max_bytes(0))) => Error::StaleHandle,
        }
    }

    let [mut used_small, mut used_body] = [SMALL, LARGE].map(|length| {
        let (used, writer) = (rig.writer("used"), &log);
        let mut reservation = rig.reserve(writer, length).unwrap();
        rig.run(|core| core.commit(&used, &mut reservation)).unwrap();
        reservation
    });
    let install = rig.begin_install(partition, 0).unwrap();
    let (long, huge) = ("n".repeat(256), vec![0; 3 * MIB]);
    refused! { rig,
        rig.commit(&log, &mut used_small) => Error::StaleHandle,
        rig.commit(&log, &mut used_body) => Error::StaleHandle,
        rig.commit(&log, &mut foreign) => Error::StaleHandle,
        rig.commit_install(&install, &log) => Error::StaleHandle,
        rig.begin_install(install.partition(), 0) => Error::StaleHandle,

        rig.next(&mut Cursor::new(partition, 0..)).unwrap() => Error::Trimmed { offset: 0, first: 1, .. },
        rig.submit(batch().set_hold(log, "b", 0)) => Error::Trimmed { offset: 0, first: 1, .. },
        rig.submit(batch().set_position(log, "a", 4)) => Error::OutOfRange { offset: 4, end: 3, .. },
        rig.submit(batch().truncate(log, 1).set_position(log, "a", 2)) => Error::OutOfRange { .. },
        rig.submit(batch().set_position(log, "a", u64::MAX)) => Error::OutOfRange { .. },
        rig.submit(batch().set_hold(log, "b", u64::MAX)) => Error::TooLarge { .. },
        rig.submit(batch().trim(log, u64::MAX)) => Error::TooLarge { .. },
        rig.create_partition("new", u64::MAX) => Error::TooLarge { .. },
        rig.begin_install(partition, u64::MAX) => Error::TooLarge { .. },

        rig.submit(Batch::new().expect(log, 2).append(log, b"late")) => Error::WrongOffset { expected: 2, next: 3, .. },
        rig.submit(batch().expect(log, 3)) => Error::WrongOffset { expected: 3, next: 5, .. },
        rig.submit(batch().purge(log).expect(log, u64::MAX)) => Error::WrongOffset { .. },

        rig.partition("") => Error::EmptyName,
        rig.create_partition(&long, 7) => Error::TooLarge { .. },
        rig.create_partition("log", 7) => Error::PartitionExists(_),
        rig.existing_partition("deleted") => Error::NoSuchPartition(_),
        rig.submit(batch().set_metadata(log, b"", b"value")) => Error::EmptyName,
        rig.submit(batch().set_position(log, "", 1)) => Error::EmptyName,
        rig.submit(batch().remove_hold(log, "")) => Error::EmptyName,
        rig.submit(batch().set_position(log, &long, 1)) => Error::TooLarge { .. },
        rig.submit(batch().set_hold(log, &long, 1)) => Error::TooLarge { .. },

        rig.submit(batch().set_metadata(log, b"key", &huge[..=MAX_METADATA_VALUE])) => Error::TooLarge { .. },
        rig.submit(batch().append(log, &huge)) => Error::TooLarge { .. },
        rig.reserve(&log, huge.len()) => Error::TooLarge { .. },
        rig.reserve(&log, MAX_PAYLOAD + 1) => Error::TooLarge { .. },
        rig.reserve(&log, usize::MAX) => Error::TooLarge { .. },
    }

    rig.run(|core| core.commit(&log, &mut unused)).unwrap();
    rig.crash();
    assert_eq!(rig.bounds("log"), 1..4);
}
