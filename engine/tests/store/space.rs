use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::Duration;

use barelog::{Store, verify};

use crate::{record, scratch, small};

const MIB: u64 = 1 << 20;

#[test]
fn a_file_gets_holes_only_on_request_and_fills_them_before_it_grows() {
    for deallocate in [false, true] {
        let (_folder, path) = scratch();
        let options =
            if deallocate { small().deallocate(barelog::Deallocate::Always) } else { small() };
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
