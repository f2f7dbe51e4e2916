//! Looking records up by time, and reading those that are in flight.

use std::time::{Duration, SystemTime};

use barelog::polled::Cursor;
use barelog::{Batch, Error, Options};
use barelog_nvme::sim::Fault;

use crate::rig::*;

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// Each six records share a time, and each three a batch.
fn time_of(offset: u64) -> u64 {
    10 + offset / 6 * 2
}

fn store_dated(rig: &mut Rig, offsets: std::ops::Range<u64>) {
    let log = rig.writer("log");
    for first in offsets.step_by(3) {
        let mut batch = Batch::new();
        batch.timestamp(at(time_of(first)));
        let three = records(first..first + 3, if first % 9 == 6 { 20 } else { 500 });
        three.iter().fold(&mut batch, |batch, record| batch.append(log, record));
        rig.commit_batch(&mut batch).unwrap();
    }
}

#[track_caller]
fn assert_every_time_is_found(rig: &mut Rig) {
    let log = rig.existing_partition("log").unwrap();
    for time in 0..100 {
        let expected = rig.bounds("log").find(|&offset| time_of(offset) >= time);
        let found = rig.next(&mut Cursor::since(log, at(time))).map(Result::unwrap);
        assert_eq!(
            found.map(|record| (record.offset(), record.timestamp())),
            expected.map(|offset| (offset, at(time_of(offset)))),
            "since {time}"
        );
    }
}

#[test]
fn a_time_is_found_in_every_layer_and_at_every_edge() {
    for (first, end) in [(0, 240), (4, 238), (99, 230), (100, 217), (150, 209), (1, 197), (2, 50)] {
        let mut rig = Rig::with(orderly(), Options::default().body_threshold(1000));
        // Two segments, stored spans, a layer that a slow checkpoint has frozen, and a live one.
        for offsets in [0..99, 99..201, 201..213] {
            store_dated(&mut rig, offsets);
            rig.checkpoint().unwrap();
        }
        store_dated(&mut rig, 213..225);
        rig.fail_nth(Io::Data, 0, Fault::Stall(20 * SECOND));
        let checkpoint = barelog::polled::Core::checkpoint(&mut rig).unwrap();
        rig.linger();
        store_dated(&mut rig, 225..240);
        let log = rig.writer("log");
        rig.commit_batch(Batch::new().trim(log, first).truncate(log, end)).unwrap();
        assert_every_time_is_found(&mut rig);
        assert!(checkpoint.outcome().is_none());
        for restart in [Rig::crash, Rig::reopen] {
            restart(&mut rig);
            assert_every_time_is_found(&mut rig);
        }
    }
}

#[test]
fn a_date_never_takes_a_partitions_time_back() {
    let mut rig = Rig::new();
    for (restart, date) in [(Rig::crash as fn(&mut Rig), 50), (Rig::reopen, 40), (Rig::linger, 30)]
    {
        let log = rig.writer("log");
        let mut batch = Batch::new();
        batch.timestamp(at(date)).append(log, b"one").timestamp(at(20)).append(log, b"two");
        rig.commit_batch(&mut batch).unwrap();
        restart(&mut rig);
    }
    let times: Vec<_> = rig.scan("log").0.iter().map(|record| record.timestamp()).collect();
    assert_eq!(times, [at(50); 6]);
}

#[test]
fn a_lookup_of_a_time_to_come_waits_for_it() {
    let mut rig = Rig::new();
    store_dated(&mut rig, 0..6);
    let mut cursor = Cursor::since(rig.existing_partition("log").unwrap(), at(time_of(12)));
    assert!(rig.next(&mut cursor).is_none());
    store_dated(&mut rig, 6..18);
    assert_eq!(rig.next(&mut cursor).unwrap().unwrap().offset(), 12);
}

fn rest_of(rig: &mut Rig, cursor: &mut Cursor) -> Vec<Vec<u8>> {
    std::iter::from_fn(|| rig.next(cursor)).map(|record| record.unwrap().to_vec()).collect()
}

#[test]
fn a_reader_that_asks_sees_small_records_and_bodies_at_each_stage_of_their_flight() {
    for stalled in [Io::Data, Io::Wal] {
        let (mut rig, sent) = (Rig::new(), mixed(0..12));
        rig.store("log", &sent[..3]);
        rig.fail_all(stalled, Fault::Stall(SECOND));
        let mut tail = rig.cursor("log", 3..).in_flight();
        for (index, record) in sent.iter().enumerate().skip(3) {
            rig.send("log", std::slice::from_ref(record));
            assert!(rest_of(&mut rig, &mut tail) == [record.clone()]);
            rig.linger();
            let mut whole = rig.cursor("log", ..).in_flight();
            assert!(rest_of(&mut rig, &mut whole) == sent[..=index]);
        }
        assert!(rig.contents("log").len() <= 4, "others see only what is durable");
        rig.settle();
        assert!(rig.next(&mut tail).is_none());
    }
}

#[test]
fn a_reader_in_flight_sees_what_follows_a_truncation_in_flight_from_any_offset() {
    for length in [SMALL, LARGE] {
        let mut rig = Rig::new();
        let log = rig.writer("log");
        let mut sent = records(0..10, SMALL);
        rig.store("log", &sent[..4]);
        let _ = rig.append_many(&log, &sent[4..]).unwrap();
        for from in [5, 2] {
            let _ = rig.truncate(&log, from).unwrap();
            let new = records(100 * from..100 * from + 6, length);
            rig.send("log", &new);
            sent.splice(from as usize.., new);
            for offset in 0..=sent.len() {
                let mut cursor = rig.cursor("log", offset as u64..).in_flight();
                assert!(rest_of(&mut rig, &mut cursor) == sent[offset..], "from {offset}");
            }
        }
    }
}

#[test]
fn a_reader_hears_that_records_it_has_seen_in_flight_are_truncated_or_not_stored() {
    for fails in [false, true] {
        let mut rig = Rig::new();
        let log = rig.writer("log");
        rig.store("log", &mixed(0..1));
        let [mut ahead, mut behind] = [(); 2].map(|()| rig.cursor("log", ..).in_flight());
        assert_eq!(rest_of(&mut rig, &mut behind).len(), 1);
        rig.send("log", &mixed(1..3));
        assert_eq!(rest_of(&mut rig, &mut ahead).len(), 3);
        if fails {
            rig.fail_nth(Io::Data, 0, Fault::FailBefore);
            rig.settle();
        } else {
            let _ = rig.truncate(&log, 1).unwrap();
        }
        rig.send("log", &mixed(10..14));
        assert!(matches!(rig.next(&mut ahead), Some(Err(Error::Truncated))));
        assert!(rest_of(&mut rig, &mut behind) == mixed(10..14));
    }
}

#[test]
fn a_reader_that_has_read_ahead_gets_no_record_that_is_truncated_or_deleted() {
    for (from_device, in_flight) in [(false, false), (true, false), (false, true)] {
        let mut rig = Rig::new();
        let log = rig.writer("log");
        rig.run(|core| core.append_many(&log, &records(0..500, SMALL))).unwrap();
        if from_device {
            rig.checkpoint().unwrap();
        }
        let [mut passed, mut before, mut last] = [10, 2, 1].map(|count| {
            let cursor = rig.cursor("log", ..);
            let mut cursor = if in_flight { cursor.in_flight() } else { cursor };
            (0..count).for_each(|_| drop(rig.next(&mut cursor).unwrap().unwrap()));
            cursor
        });
        rig.run(|core| core.truncate(&log, 5)).unwrap();
        rig.store("log", &records(900..902, SMALL));
        assert!(matches!(rig.next(&mut passed), Some(Err(Error::Truncated))));
        let rest = std::iter::from_fn(|| rig.next(&mut before)).map(|it| it.unwrap().to_vec());
        assert!(rest.eq([2, 3, 4, 900, 901].map(|number| record(number, SMALL))));

        rig.next(&mut last).unwrap().unwrap();
        rig.run(|core| core.delete(&log)).unwrap();
        assert!(matches!(rig.next(&mut last), Some(Err(Error::StaleHandle))));
    }
}

#[test]
fn a_detached_record_is_the_same_and_keeps_no_buffer() {
    let mut rig = Rig::new();
    rig.store("log", &mixed(0..3));
    rig.checkpoint().unwrap();
    for shared in rig.scan("log").0 {
        let own = shared.clone().detach();
        assert_eq!(
            (own.offset(), own.timestamp(), &*own),
            (shared.offset(), shared.timestamp(), &*shared)
        );
        // It is an allocation of the record's own length, and no part of the store's memory.
        let copy = allocation_counter::measure(|| std::mem::forget(shared.clone().detach()));
        assert!((0..64).contains(&(copy.bytes_current - own.len() as i64)), "{copy:?}");
        assert_ne!(own.as_ptr(), shared.as_ptr());
    }
}
