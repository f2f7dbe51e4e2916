//! Retention goes by a record's true age, also after a clock that ran ahead has pinned its time.

use std::time::{Duration, SystemTime};

use barelog::{Batch, Retention};

use crate::events::{assert_heard, heard, listen};
use crate::rig::*;

const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A partition that keeps `seconds`, and whose first record is dated ten years ahead.
fn pinned(seconds: u32) -> (Rig, SystemTime) {
    let mut rig = Rig::new();
    rig.store("now", &records(0..1, SMALL));
    let future = rig.scan("now").0[0].timestamp() + TEN_YEARS;
    let (log, retention) = (rig.writer("log"), Retention::default().max_age(seconds * SECOND));
    let mut batch = Batch::new();
    batch.timestamp(future).append(log, &record(0, SMALL)).set_retention(log, retention);
    rig.commit_batch(&mut batch).unwrap();
    (rig, future)
}

#[test]
fn records_after_one_from_the_future_expire_by_their_true_age() {
    for restart in [Rig::linger, Rig::crash, Rig::reopen] {
        let (mut rig, future) = pinned(35);
        for round in 0..3 {
            rig.store("log", &records(1 + 3 * round..4 + 3 * round, SMALL));
            rig.pass(10);
        }
        assert!(rig.scan("log").0.iter().all(|record| record.timestamp() == future));
        for first in [0, 4, 7, 10] {
            restart(&mut rig);
            rig.assert_holds("log", &records(first..10, SMALL));
            rig.pass(10);
        }
    }
}

#[test]
fn times_that_are_ahead_of_the_clock_are_warned_of_once_and_noted_at_each_open() {
    listen();
    let (mut rig, _) = pinned(1);
    rig.pass(2);
    assert_heard("WARN", "ahead of the clock");
    rig.store("log", &records(1..3, SMALL));
    rig.pass(3);
    assert_eq!(rig.bounds("log"), 3..3);
    assert!(!heard().contains("WARN"));
    rig.reopen();
    assert!(rig.notes().iter().any(|note| note.contains("\"log\"") && note.contains("ahead")));
}

#[test]
fn records_that_take_the_offsets_of_truncated_ones_do_not_take_their_age() {
    let (mut rig, _) = pinned(35);
    rig.store("log", &records(1..9, SMALL));
    rig.pass(30);
    let log = rig.writer("log");
    rig.run(|core| core.truncate(&log, 2)).unwrap();
    rig.store("log", &records(20..24, SMALL));
    rig.pass(15);
    rig.assert_holds("log", &records(20..24, SMALL));
    rig.pass(30);
    assert_eq!(rig.bounds("log"), 6..6);
}

#[test]
fn the_true_ages_of_a_busy_partition_behind_a_hold_take_bounded_space() {
    let (mut rig, _) = pinned(16);
    let log = rig.writer("log");
    rig.commit_batch(Batch::new().set_hold(log, "archive", 1)).unwrap();
    for number in 1..300 {
        rig.store("log", &[record(number, SMALL)]);
        rig.pass(1);
    }
    assert_eq!(rig.bounds("log"), 1..300);
    // The limit on metadata is 64 KiB, and this leaves 400 bytes of it.
    let mut batch = Batch::new();
    for key in 0..16 {
        batch.set_metadata(log, &[key], &[0; 4070]);
    }
    rig.commit_batch(batch.remove_hold(log, "archive")).unwrap();
    rig.pass(1);
    assert!((282..=286).contains(&rig.bounds("log").start), "{:?}", rig.bounds("log"));
}
