//! Each limit is inclusive. What can never fit is refused at once, by name, and leaves no trace.

use barelog::limits::*;
use barelog::{Batch, Error, Options, Resource, Result};
use barelog_nvme::sim::Fault;

use crate::rig::*;

/// The limit that was passed, whose name must include `words`.
#[track_caller]
fn limit_of<T>(result: Result<T>, words: &str) -> usize {
    match result.map(drop) {
        Err(Error::TooLarge { what, size, limit, .. }) if what.contains(words) && size > limit => {
            limit as usize
        }
        other => panic!("the limit on {words} was expected, not {other:?}"),
    }
}

#[test]
fn the_largest_record_is_stored_and_a_larger_record_or_batch_is_refused() {
    let mut disk = orderly();
    disk.size = 140 << 20;
    let (mut rig, bytes) = (Rig::on(disk), record(0, MAX_PAYLOAD + 1));
    let (p, q) = (rig.writer("p"), rig.writer("q"));
    assert_eq!(limit_of(rig.append(&p, &bytes), "the record"), MAX_PAYLOAD);
    let (most, rest) = bytes.split_at(MAX_PAYLOAD - MIB);
    let refused = rig.submit(Batch::new().append(p, most).append(q, rest));
    assert_eq!(limit_of(refused, "the batch, in bytes"), MAX_PAYLOAD);

    let largest = [bytes[1..].to_vec()];
    rig.store("p", &largest);
    rig.crash();
    rig.assert_holds("p", &largest);
}

#[test]
fn a_batch_holds_a_limited_number_of_records() {
    let (mut rig, empty) = (Rig::new(), vec![[0_u8; 0]; MAX_RECORDS + 1]);
    let writer = rig.writer("log");
    assert_eq!(limit_of(rig.append_many(&writer, &empty), "in records"), MAX_RECORDS);
    rig.run(|core| core.append_many(&writer, &empty[1..])).unwrap();
    rig.cut_power();
    assert_eq!(rig.verify().unwrap().records, MAX_RECORDS as u64);
}

#[test]
fn a_name_has_1_to_255_bytes() {
    let (mut rig, longest) = (Rig::new(), "€".repeat(MAX_NAME / 3));
    assert!(matches!(rig.partition(""), Err(Error::EmptyName)));
    assert_eq!(limit_of(rig.partition(&format!("{longest}x")), "name"), MAX_NAME);
    rig.writer(&longest);
    rig.reopen();
    assert!(rig.info().partitions.iter().map(|found| &found.name).eq([&longest]));
}

#[test]
#[ignore = "slow: it makes a million partitions"]
fn a_store_holds_a_limited_number_of_partitions() {
    let mut disk = orderly();
    disk.size = 256 << 20;
    let mut rig = Rig::on(disk);
    let writers: Vec<_> = (0..MAX_PARTITIONS).map(|name| rig.writer(&name.to_string())).collect();
    assert_eq!(limit_of(rig.partition("one more"), "partitions"), MAX_PARTITIONS);
    rig.run(|core| core.delete(&writers[0])).unwrap();
    rig.store("one more", &mixed(0..1));
    rig.crash();
    assert_eq!(rig.info().partitions.len(), MAX_PARTITIONS);
}

#[test]
fn a_metadata_key_and_a_value_are_limited() {
    let (mut rig, bytes) = (Rig::new(), record(0, MAX_METADATA_VALUE + 1));
    let (writer, key) = (rig.writer("log"), &bytes[..MAX_NAME]);
    assert!(matches!(rig.set_metadata(&writer, b"", b""), Err(Error::EmptyName)));
    assert_eq!(limit_of(rig.set_metadata(&writer, &bytes[..=MAX_NAME], b""), "key"), MAX_NAME);
    assert_eq!(limit_of(rig.set_metadata(&writer, key, &bytes), "value"), MAX_METADATA_VALUE);
    rig.run(|core| core.set_metadata(&writer, key, &bytes[1..])).unwrap();
    rig.crash();
    assert_eq!(rig.value("log", key).unwrap(), bytes[1..]);
}

#[test]
fn a_partitions_metadata_is_limited_with_what_is_in_flight() {
    let (mut rig, value) = (Rig::new(), record(0, MAX_METADATA / 16 - 1));
    let writer = rig.writer("log");
    (0..16).for_each(|key| drop(rig.set_metadata(&writer, &[key], &value).unwrap()));
    assert!(matches!(rig.set_metadata(&writer, &[16], b""), Err(Error::Busy(Resource::Partition))));
    let refused = rig.run(|core| core.set_metadata(&writer, &[16], b""));
    assert_eq!(limit_of(refused, "the partition's metadata"), MAX_METADATA);

    rig.run(|core| core.set_metadata(&writer, &[0], &record(1, value.len()))).unwrap();
    rig.run(|core| core.remove_metadata(&writer, &[1])).unwrap();
    rig.run(|core| core.set_metadata(&writer, &[16], &value)).unwrap();
}

#[test]
fn a_batch_counts_each_metadata_key_once() {
    let (mut rig, value, mut batch) = (Rig::new(), record(0, MAX_METADATA / 16 - 1), Batch::new());
    let writer = rig.writer("log");
    (0..17).for_each(|key| _ = batch.set_metadata(writer, &[key], &value));
    let refused = rig.run(|core| core.submit(&mut batch));
    assert_eq!(limit_of(refused, "the partition's metadata"), MAX_METADATA);

    batch.clear();
    (0..16).chain(0..16).for_each(|key| _ = batch.set_metadata(writer, &[key], &value));
    rig.run(|core| core.submit(&mut batch)).unwrap();
    assert_eq!(rig.value("log", &[15]), Some(value));
}

#[test]
fn offsets_end_at_the_largest_signed_number() {
    let (mut rig, end) = (Rig::new(), i64::MAX as u64);
    let writer = rig.writer("log");
    limit_of(rig.trim(&writer, end + 1), "the offset");
    rig.run(|core| core.trim(&writer, end - 1)).unwrap();
    limit_of(rig.append_many(&writer, &["one", "two"]), "the offset");
    rig.store("log", &mixed(0..1));
    limit_of(rig.append(&writer, b"one more"), "the offset");
    rig.crash();
    rig.reopen();
    rig.assert_holds("log", &mixed(0..1));
}

#[test]
fn a_batch_must_fit_the_memory_budget() {
    let mut rig = Rig::with(orderly(), Options::default().memory_budget(4 << 20));
    let writer = rig.writer("log");
    assert_eq!(limit_of(rig.append(&writer, &record(0, 2 * MIB)), "memory budget"), 2 * MIB);
    let nearly = records(0..3, 2 * MIB - SMALL);
    rig.store("log", &nearly);
    rig.assert_holds("log", &nearly);
}

#[test]
fn a_batch_must_fit_the_wal() {
    let (mut rig, mut batch) = (Rig::new(), Batch::new());
    let writer = rig.writer("log");
    for offset in 0..30_000 {
        batch.append(writer, b"0123456789").trim(writer, offset);
    }
    assert!(limit_of(rig.submit(&mut batch), "the WAL") < MIB / 2);
    assert_eq!(rig.append(&writer, b"first").unwrap().offset(), 0);
}

#[test]
fn a_record_must_fit_the_store_and_none_is_busy_or_full_for_ever() {
    let mut disk = orderly();
    disk.size = 4 << 20;
    let mut rig = Rig::on(disk);
    let writer = rig.writer("log");
    limit_of(rig.append(&writer, &record(0, 3 * MIB)), "space");
    let mut length = 3 * MIB / 2;
    while let Err(error) = rig.run(|core| core.append(&writer, &vec![0; length])) {
        assert!(
            matches!(error, Error::TooLarge { .. }),
            "{length} bytes in an empty store: {error}"
        );
        length -= 2000;
    }
    assert!(length > MIB);
}

#[test]
fn a_slow_device_is_backpressure() {
    let mut rig = Rig::with(orderly(), Options::default().memory_budget(4 << 20));
    let (writer, sent) = (rig.writer("log"), records(0..60, LARGE));
    rig.fail_all(Io::Data, Fault::Stall(SECOND));
    let admitted = sent.iter().take_while(|record| rig.append(&writer, record).is_ok()).count();
    assert!((MIB..2 * MIB).contains(&(admitted * LARGE)));
    assert!(matches!(rig.append(&writer, &sent[admitted]), Err(Error::Busy(Resource::Memory))));
    rig.send("log", &sent[admitted..]);
    rig.settle();
    rig.assert_holds("log", &sent);
}

#[test]
fn records_that_a_reader_keeps_do_not_stop_appends() {
    let mut rig = Rig::with(orderly(), Options::default().memory_budget(4 << 20));
    let (sent, mut kept) = (records(0..200, 30_000), Vec::new());
    for (offset, record) in (0..).zip(sent.chunks(1)) {
        rig.store("log", record);
        let mut cursor = rig.cursor("log", offset..);
        kept.push(rig.next(&mut cursor).unwrap().unwrap());
    }
    assert!(kept.iter().map(|record| &**record).eq(sent.iter().map(Vec::as_slice)));
}
