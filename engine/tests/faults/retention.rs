//! The store trims by itself, and never what a hold or the policy keeps.

use barelog::{Batch, Error, Options, Retention};
use barelog_nvme::sim::Fault;

use crate::rig::*;

fn keep(rig: &mut Rig, retention: Retention) {
    let log = rig.writer("log");
    rig.commit_batch(Batch::new().set_retention(log, retention)).unwrap();
}

fn hold(rig: &mut Rig, name: &str, offset: u64) {
    let log = rig.writer("log");
    rig.commit_batch(Batch::new().set_hold(log, name, offset)).unwrap();
}

#[test]
fn a_limit_on_size_keeps_the_newest_records_in_whatever_layer_it_falls() {
    let mut rig = Rig::with(orderly(), Options::default().body_threshold(1000));
    // Two segments, four stored bodies, and four in the WAL.
    let sent = records(0..72, 4000);
    for part in [&sent[..32], &sent[32..64], &sent[64..68]] {
        rig.store("log", part);
        rig.checkpoint().unwrap();
    }
    rig.store("log", &sent[68..]);
    for kept in [72, 71, 41, 40, 39, 9, 8, 7, 4, 1, 0_u64] {
        // Each takes a block.
        let size = (kept * BLOCK).saturating_sub(kept % 2 * (BLOCK - 1));
        keep(&mut rig, Retention::default().max_bytes(size));
        rig.pass(2);
        assert_eq!(rig.bounds("log"), 72 - kept..72);
    }
}

#[test]
fn a_limit_on_age_drops_each_record_when_its_time_has_come() {
    for restart in [Rig::linger, Rig::crash, Rig::reopen] {
        let mut rig = Rig::new();
        keep(&mut rig, Retention::default().max_age(35 * SECOND));
        for round in 0..3 {
            rig.store("log", &mixed(3 * round..3 * round + 3));
            rig.pass(10);
        }
        for first in [0, 3, 6, 9] {
            restart(&mut rig);
            rig.assert_holds("log", &mixed(first..9));
            rig.pass(10);
        }
        assert_eq!(rig.send("log", &mixed(0..1))[0].offset(), 9);
    }
}

#[test]
fn retention_stops_at_the_lowest_hold_also_after_a_restart() {
    for restart in [Rig::crash, Rig::reopen] {
        let mut rig = Rig::new();
        rig.store("log", &mixed(0..9));
        hold(&mut rig, "archive", 2);
        hold(&mut rig, "replica", 5);
        keep(&mut rig, Retention::default().max_bytes(0).max_age(SECOND));
        let assert_first = |rig: &mut Rig, first| {
            restart(rig);
            rig.pass(3);
            rig.assert_holds("log", &mixed(first..9));
        };
        assert_first(&mut rig, 2);
        assert_eq!(rig.info().partitions[0].lowest_hold, Some(("archive".into(), 2)));
        hold(&mut rig, "archive", 7);
        assert_first(&mut rig, 5);
        let log = rig.writer("log");
        rig.commit_batch(Batch::new().remove_hold(log, "replica")).unwrap();
        assert_first(&mut rig, 7);
    }
}

#[test]
fn a_hold_or_a_policy_counts_from_its_admission() {
    for holds in [true, false] {
        let mut rig = Rig::new();
        keep(&mut rig, Retention::default().max_age(3 * SECOND));
        rig.store("log", &mixed(0..6));
        let (log, mut batch) = (rig.writer("log"), Batch::new());
        match holds {
            true => batch.set_hold(log, "archive", 0),
            false => batch.set_retention(log, Retention::default()),
        };
        rig.fail_nth(Io::Wal, 0, Fault::Stall(10 * SECOND));
        rig.commit_batch(&mut batch).unwrap();
        rig.pass(2);
        rig.assert_holds("log", &mixed(0..6));
    }
}

#[test]
fn retention_does_not_pass_a_truncation_in_flight() {
    let mut rig = Rig::new();
    keep(&mut rig, Retention::default().max_age(3 * SECOND));
    rig.store("log", &mixed(0..6));
    let log = rig.writer("log");
    rig.fail_nth(Io::Wal, 0, Fault::Stall(10 * SECOND));
    rig.run(|core| core.truncate(&log, 2)).unwrap();
    rig.settle();
    assert_eq!(rig.bounds("log"), 2..2);
}

#[test]
fn a_store_is_not_full_while_retention_has_something_to_drop() {
    let mut rig = Rig::with(orderly(), Options::default().max_size(3 * MIB as u64));
    let (log, bytes) = (rig.writer("log"), record(0, LARGE));
    hold(&mut rig, "archive", 0);
    keep(&mut rig, Retention::default().max_bytes(0));
    let refusal = (0..100).find_map(|_| rig.run(|core| core.append(&log, &bytes)).err());
    assert!(matches!(refusal, Some(Error::Full)), "{refusal:?}");

    rig.commit_batch(Batch::new().remove_hold(log, "archive")).unwrap();
    rig.run(|core| core.append(&log, &bytes)).unwrap();
    assert!(rig.bounds("log").start > 0);
}

#[test]
fn a_store_with_nothing_to_drop_does_no_io() {
    let mut rig = Rig::new();
    rig.store("log", &mixed(0..6));
    keep(&mut rig, Retention::default().max_age(1000 * SECOND).max_bytes(1 << 30));
    rig.checkpoint().unwrap();
    rig.pass(2);
    rig.heal();
    rig.pass(20);
    assert_eq!([Io::Read, Io::Wal, Io::Data].map(|io| rig.seen(io).len()), [0; 3]);
}

#[test]
fn a_limit_on_size_reads_no_index_that_a_truncation_hides() {
    let mut rig = Rig::with(orderly(), Options::default().body_threshold(1000));
    for segment in records(0..96, 4000).chunks(32) {
        rig.store("log", segment);
        rig.checkpoint().unwrap();
    }
    let log = rig.writer("log");
    rig.run(|core| core.truncate(&log, 32)).unwrap();
    rig.heal();
    keep(&mut rig, Retention::default().max_bytes(1 << 30));
    rig.pass(2);
    assert_eq!((rig.seen(Io::Read), rig.bounds("log")), (vec![], 0..32));
}

#[test]
fn a_limit_on_size_counts_no_truncated_record_of_a_segment_whose_index_is_lost() {
    for is_checkpointed in [false, true] {
        let mut rig = Rig::with(orderly(), Options::default().body_threshold(1000));
        let sent = records(0..64, 4000);
        rig.store("log", &sent[..32]);
        rig.checkpoint().unwrap();
        rig.store("log", &sent[32..]);
        rig.heal();
        rig.close().unwrap();
        rig.seen(Io::Data)[..2].iter().for_each(|copy| rig.zero(copy.start.0));
        rig.open().unwrap();
        let log = rig.writer("log");
        rig.run(|core| core.truncate(&log, 33)).unwrap();
        if is_checkpointed {
            rig.checkpoint().unwrap();
        }

        keep(&mut rig, Retention::default().max_bytes(25 * BLOCK));
        rig.pass(2);

        // What is left of the second segment cannot be read, and counts for nothing.
        assert_eq!(rig.bounds("log"), 7..33);
    }
}

#[test]
fn retention_writes_no_group_until_the_recovery_is_published() {
    let mut rig = Rig::new();
    let writer = rig.writer("log");
    let mut batch = Batch::new();
    batch.append(writer, b"old").set_retention(writer, Retention::default().max_bytes(0));
    rig.run(|core| core.submit(&mut batch)).unwrap();
    rig.cut_power();
    rig.open().unwrap();
    assert_eq!((rig.seen(Io::Wal), rig.bounds("log")), (vec![], 0..1));
    rig.poll();
    rig.settle();
    assert_eq!(rig.bounds("log"), 1..1);
}
