//! What a store tells its host: metrics, events, and what an open found.

use barelog::{Batch, Error, Retention};
use barelog_nvme::sim::Fault;

use crate::events::{assert_heard, heard, listen};
use crate::rig::*;

#[test]
fn metrics_add_up_to_what_the_disk_has_seen() {
    let mut rig = Rig::new();
    let log = rig.writer("log");
    rig.settle();
    rig.heal();
    let before = rig.metrics();
    rig.store("log", &mixed(0..9));
    assert!(rig.metrics().retained_bytes > 3 * LARGE as u64);
    rig.settle();
    rig.checkpoint().unwrap();
    rig.assert_holds("log", &mixed(0..9));

    let (after, info) = (rig.metrics(), rig.info());
    let bytes = |io| rig.seen(io).iter().map(|extent| extent.length).sum::<u64>();
    assert_eq!((after.appended_records, after.appended_bytes), (9, (6 * SMALL + 3 * LARGE) as u64));
    assert_eq!(after.groups - before.groups, 10, "one for each record, and a seal");
    assert_eq!(after.wal_bytes - before.wal_bytes, bytes(Io::Wal));
    assert_eq!(after.device_bytes_read - before.device_bytes_read, bytes(Io::Read));
    let written = bytes(Io::Wal) + bytes(Io::Data) + bytes(Io::Superblock) + bytes(Io::Mirror);
    assert_eq!(after.device_bytes_written - before.device_bytes_written, written);
    assert!(after.barriers - before.barriers >= 12 && after.write_amplification() > Some(1.0));
    assert_eq!(after.commit_latency.count - before.commit_latency.count, 9);
    assert_eq!(
        (after.checkpoints, after.checkpoint_latency.count),
        (before.checkpoints + 1, after.checkpoints)
    );

    let space = after.space;
    assert_eq!((space.wal, space.pinned, space.set_aside, after.retained_bytes), (0, 0, 0, 0));
    assert_eq!(
        (space.records + space.catalog, space.reserved + space.free),
        (info.used, info.unused)
    );
    assert!((after.appended_bytes..after.appended_bytes + 4 * BLOCK).contains(&space.records));

    rig.fail_nth(Io::Data, 0, Fault::FailBefore);
    rig.run(|core| core.append(&log, &record(0, LARGE))).unwrap_err();
    assert!(rig.metrics().space.set_aside >= LARGE as u64);
    assert_eq!(rig.metrics().space.records, space.records);
}

#[test]
fn a_stalled_disk_shows_as_pending_io_and_then_as_latency() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..9, SMALL));
    rig.settle();
    assert_eq!(rig.metrics().oldest_pending_io, None);
    rig.fail_nth(Io::Wal, 0, Fault::Stall(10 * SECOND));
    rig.send("log", &records(9..10, SMALL));
    rig.linger();
    rig.disk.advance(3 * SECOND);
    assert_eq!(rig.metrics().oldest_pending_io.map(|time| time.as_secs()), Some(3));

    rig.settle();
    let latency = rig.metrics().commit_latency;
    assert_eq!([latency.p50, latency.max, latency.total].map(|time| time.as_secs()), [0, 10, 10]);
    assert_eq!(rig.metrics().oldest_pending_io, None);
}

#[test]
fn a_subscriber_hears_of_each_event_in_a_stores_life() {
    listen();
    let mut rig = Rig::new();
    assert_heard("INFO", "the store is open");
    rig.store("log\n", &mixed(0..9));
    assert_eq!(heard(), "", "appends are silent");
    rig.checkpoint().unwrap();
    assert_heard("DEBUG", "a checkpoint is published");
    let log = rig.writer("log\n");
    rig.commit_batch(Batch::new().set_retention(log, Retention::default().max_bytes(0))).unwrap();
    rig.pass(1);
    assert_heard("DEBUG", r#"retention trims partition="log\n" before=9"#);

    rig.fail_nth(Io::Data, 0, Fault::FailBefore);
    rig.run(|core| core.append(&log, &record(0, LARGE))).unwrap_err();
    assert_heard("WARN", "a body is not stored");
    rig.fail_nth(Io::Wal, 0, Fault::FailBefore);
    rig.send("other", &mixed(0..1));
    rig.settle();
    assert_heard("ERROR", "the store halts");
}

#[test]
fn the_recovery_report_says_what_was_replayed_and_what_was_cut() {
    let mut rig = Rig::new();
    rig.store("log", &mixed(0..2));
    rig.crash();
    let found = rig.recovery().clone();
    assert_eq!((found.clean, found.groups, found.torn_tail), (false, 2, None));
    assert_eq!((found.unconfirmed_groups, found.unconfirmed_bodies), (1, 1));

    rig.heal();
    rig.store("log", &records(2..4, 3000));
    let last = rig.seen(Io::Wal)[1].start.0;
    rig.cut_power();
    rig.flip(last + 2000);
    rig.open().unwrap();
    let tail = rig.recovery().torn_tail.unwrap();
    assert_eq!((tail.address, tail.groups, tail.lacks_body), (last, 1, false));
    assert_eq!((rig.recovery().groups, rig.bounds("log")), (1, 0..3));

    rig.reopen();
    let found = rig.recovery();
    assert_eq!((found.clean, found.groups, found.torn_tail), (true, 0, None));
}

#[test]
fn a_read_only_open_applies_no_retention_discards_no_install_and_refuses_every_change() {
    let mut rig = Rig::new();
    let (partition, log) = (rig.partition("log").unwrap(), rig.writer("log"));
    let _staged = rig.begin_install(partition, 9).unwrap();
    rig.store("log", &mixed(0..3));
    let mut batch = Batch::new();
    batch.set_position(log, "a", 2).set_retention(log, Retention::default().max_age(5 * SECOND));
    rig.commit_batch(&mut batch).unwrap();
    rig.kill();
    let image = rig.image();

    rig.open_read_only().unwrap();
    rig.pass(10);
    rig.assert_holds("log", &mixed(0..3));
    let (partition, log) = (rig.partition("log").unwrap(), rig.writer("log"));
    assert_eq!(rig.position(partition, "a").unwrap(), Some(2));
    let answers = [
        rig.create_partition("new", 1).map(drop),
        rig.begin_install(partition, 1).map(drop),
        rig.reserve(&log, 1).map(drop),
        rig.submit(Batch::new().set_position(log, "a", 3)).map(drop),
        rig.checkpoint(),
    ];
    assert!(answers.iter().all(|answer| matches!(answer, Err(Error::ReadOnly))), "{answers:?}");
    rig.close().unwrap();
    assert!(rig.image() == image);
}
