//! The calls that only the thread-safe handles have.

use std::io::IoSlice;
use std::time::{Duration, SystemTime};

use barelog::{Batch, Error, Partition, Store};

use crate::{contents, record, scratch, small};

#[test]
fn a_fetch_is_bounded_in_bytes_and_returns_at_least_one_record() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let log = store.partition("log").unwrap();
    for (number, length) in (0..).zip([5, 10, 10, 200_000, 0, 0, 0, 10]) {
        drop(log.writer().append(&record(number, length)).unwrap());
    }
    log.writer().trim(1).unwrap().wait().unwrap();
    for _ in ["from memory", "from the device"] {
        let cases = [
            (1, 0, 1..2),
            (1, 19, 1..2),
            (1, 20, 1..3),
            (1, 200_019, 1..3),
            (3, 1, 3..4),
            (4, 2, 4..6),
            (1, usize::MAX, 1..8),
            (8, 100, 0..0),
            (u64::MAX, 100, 0..0),
        ];
        for (offset, max_bytes, expected) in cases {
            let fetched = log.fetch(offset, max_bytes).unwrap();
            assert!(
                fetched.iter().map(|found| found.offset()).eq(expected),
                "{offset}, {max_bytes}"
            );
            assert!(fetched.iter().all(|found| **found == *record(found.offset(), found.len())));
        }
        assert!(matches!(log.fetch(0, 100), Err(Error::Trimmed { offset: 0, first: 1, .. })));
        store.checkpoint().unwrap().wait().unwrap();
    }
}

#[test]
fn a_vectored_a_conditional_and_a_reserved_append_store_the_same_bytes() {
    let (_folder, path) = scratch();
    let log = Store::create(&path, small()).unwrap().partition("log").unwrap();
    let (mut writer, mut sent) = (log.writer(), Vec::new());
    for length in [0, 300, 65_534, 200_000] {
        let (bytes, next) = (record(length as u64, length), sent.len() as u64);
        let (head, tail) = bytes.split_at(length / 3);
        drop(writer.append_vectored(&[head, &[], tail].map(IoSlice::new)).unwrap());
        let early = writer.append_at(next, &[&bytes]);
        assert!(matches!(early, Err(Error::WrongOffset { next: found, .. }) if found == next + 1));
        assert_eq!(writer.append_at(next + 1, &[&bytes]).unwrap().offsets(), next + 1..next + 2);
        let mut reservation = writer.reserve(length).unwrap();
        reservation.copy_from_slice(&bytes);
        writer.commit(&mut reservation).unwrap().wait().unwrap();
        sent.extend(vec![bytes; 3]);
    }
    assert!(contents(&log) == sent);
}

#[test]
fn the_offset_of_a_time_is_its_first_record_or_else_the_end() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let (log, made) = store.create_partition("log", 100).unwrap();
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    made.wait().unwrap();
    assert_eq!(log.offset_at(at(5)).unwrap(), 100);
    let mut batch = Batch::new();
    for seconds in [10, 20, 20, 30] {
        batch.timestamp(at(seconds)).append(log.writer(), b"event");
    }
    store.submit(&mut batch).unwrap().wait().unwrap();
    for _ in ["from memory", "from the device"] {
        let offsets = [0, 10, 11, 20, 30, 31].map(|seconds| log.offset_at(at(seconds)).unwrap());
        assert_eq!(offsets, [100, 100, 101, 101, 103, 104]);
        assert_eq!(log.read_since(at(20)).count(), 3);
        store.checkpoint().unwrap().wait().unwrap();
    }
}

#[test]
fn an_install_that_is_dropped_gives_its_space_back_and_one_that_is_committed_has_the_name() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small().max_size(4 << 20)).unwrap();
    let old = store.partition("log").unwrap();
    old.writer().append(b"old").unwrap().wait().unwrap();
    let filled = || {
        let mut install = old.writer().install(7).unwrap();
        drop(install.writer().append(&record(0, 500_000)).unwrap());
        install
    };
    // Together they are far more than the store holds.
    (0..20).for_each(|_| drop(filled()));
    assert_eq!(contents(&old), [b"old"]);

    let (new, token) = filled().commit().unwrap();
    token.wait().unwrap();
    assert!(matches!(old.offsets(), Err(Error::StaleHandle)));
    assert!(matches!(old.writer().append(b"late"), Err(Error::StaleHandle)));
    assert_eq!(
        store.partitions().unwrap().iter().map(Partition::name).collect::<Vec<_>>(),
        ["log"]
    );
    assert_eq!(new.offsets().unwrap(), 7..8);
    assert!(contents(&store.partition("log").unwrap()) == [record(0, 500_000)]);
}
