use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::Duration;

use barelog::{Deallocate, Options, Retention, Store, verify};

use crate::{contents, record, scratch, small};

const MIB: u64 = 1 << 20;

#[test]
fn a_file_gets_holes_only_on_request_and_fills_them_before_it_grows() {
    for deallocate in [false, true] {
        let (_folder, path) = scratch();
        let options = if deallocate { small().deallocate(Deallocate::Always) } else { small() };
        let store = Store::create(&path, options).unwrap();
        let mut writer = store.partition("log").unwrap().writer();
        let (length, taken) =
            (|| path.metadata().unwrap().len(), || path.metadata().unwrap().blocks() * 512);
        for number in 0..40 {
            writer.append(&record(number, MIB as usize)).unwrap().wait().unwrap();
        }
        writer.trim(39).unwrap().wait().unwrap();
        store.checkpoint().unwrap().wait().unwrap();
        let full_length = length();
        while deallocate && taken() > 10 * MIB {
            thread::sleep(Duration::from_millis(1));
        }
        assert!(taken() > 5 * MIB, "the WAL and the reserve stay");

        for number in 0..20 {
            writer.append(&record(number, MIB as usize)).unwrap().wait().unwrap();
        }
        store.close().unwrap();
        assert_eq!(length(), full_length);
        assert_eq!(taken() < length(), deallocate);
        let found = verify(&path, small(), |_| {}).unwrap();
        assert_eq!((found.records, found.damage), (21, vec![]));
    }
}

#[test]
fn the_space_of_trimmed_records_goes_back_to_the_file_system() {
    for deallocate in [Deallocate::Auto, Deallocate::Always] {
        let ((_folder, path), bytes) = (scratch(), record(0, MIB as usize));
        let store = Store::create(&path, Options::default().deallocate(deallocate)).unwrap();
        let log = store.partition("log").unwrap();
        let mut writer = log.writer();
        (0..200).for_each(|_| drop(writer.append(&bytes).unwrap()));
        writer.trim(195).unwrap().wait().unwrap();
        while path.metadata().unwrap().blocks() * 512 > 40 * MIB {
            thread::sleep(Duration::from_millis(10));
        }
        assert!(contents(&log) == vec![bytes; 5]);
    }
}

#[test]
fn records_that_pass_through_a_retention_need_a_bounded_file() {
    let ((_folder, path), bytes) = (scratch(), record(0, MIB as usize));
    let store = Store::create(&path, Options::default()).unwrap();
    let mut writer = store.partition("log").unwrap().writer();
    writer.set_retention(Retention::default().max_bytes(10 * MIB)).unwrap().wait().unwrap();
    for _ in 0..1200 {
        writer.append(&bytes).unwrap().wait().unwrap();
        assert!(path.metadata().unwrap().len() < 400 * MIB);
    }
}

#[test]
fn a_store_of_one_record_is_small() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, Options::default()).unwrap();
    store.partition("log").unwrap().writer().append(b"one").unwrap().wait().unwrap();
    assert!(store.metrics().unwrap().device_bytes_written < 2 * MIB);
    store.close().unwrap();
    assert!(path.metadata().unwrap().len() <= 4 * MIB);
}
