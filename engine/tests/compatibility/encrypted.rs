//! The golden store that is encrypted and compresses, with a chain of its backups.

use std::fs;
use std::ops::Range;
use std::path::Path;

use barelog::{Compression, Key, Options, Store, restore_chain};

use crate::golden::{keep_if_asked, scratch, unpack_file};

const FILES: [&str; 3] = ["encrypted", "encrypted-full", "encrypted-incremental"];
const PARTITIONS: [(&str, Compression); 2] =
    [("lz4", Compression::Lz4), ("zstd", Compression::Zstd)];

fn options() -> Options {
    Options::default()
        .wal_size(1 << 20)
        .body_threshold(4000)
        .key(Key::new(b"the key of the golden store: 32B"))
}

fn records(offsets: Range<u64>) -> Vec<Vec<u8>> {
    offsets.map(|offset| format!("record {offset};").repeat(4).into()).collect()
}

/// The store is a copy of one that is open, so its last records are known only to its WAL.
fn write(folder: &Path) {
    let [crashed, full, incremental] = FILES.map(|name| folder.join(name));
    let store = Store::create(folder.join("open"), options()).unwrap();
    let append = |offsets: Range<u64>| {
        for (name, compression) in PARTITIONS {
            let mut writer = store.partition(name).unwrap().writer();
            drop(writer.set_compression(compression).unwrap());
            writer.append_many(&records(offsets.clone())).unwrap().wait().unwrap();
        }
    };
    append(0..100);
    store.backup(&full, |_| ()).unwrap();
    append(100..110);
    store.backup_since(&full, &incremental, |_| ()).unwrap();
    append(110..210);
    append(210..220);
    fs::copy(folder.join("open"), crashed).unwrap();
}

fn check(folder: &Path) {
    let [crashed, full, incremental] = FILES.map(|name| folder.join(name));
    restore_chain([full, incremental], folder.join("restored"), options(), |_| ()).unwrap();
    for (path, end) in [(crashed, 220), (folder.join("restored"), 110)] {
        let store = Store::open(&path, options()).unwrap();
        for (name, compression) in PARTITIONS {
            let partition = store.existing_partition(name).unwrap();
            assert_eq!(partition.compression().unwrap(), compression);
            assert!(partition.read(..).map(|record| record.unwrap().to_vec()).eq(records(0..end)));
        }
        let info = store.info().unwrap();
        assert!(info.encrypted && info.partitions.iter().all(|it| it.bytes < it.original_bytes));
        store.close().unwrap();
        assert_eq!(barelog::verify(&path, options(), |_| ()).unwrap().damage, []);
    }
}

#[test]
fn an_encrypted_store_that_compresses_and_its_chain_of_backups_open_whole() {
    let folder = scratch();
    FILES.into_iter().for_each(|name| unpack_file("format-1-features", name, folder.path()));
    check(folder.path());
}

#[test]
fn what_is_encrypted_today_holds_the_same() {
    let folder = scratch();
    write(folder.path());
    FILES.into_iter().for_each(|name| keep_if_asked(folder.path(), name));
    check(folder.path());
}

#[test]
fn a_store_of_format_1_compresses_only_once_it_is_upgraded() {
    let folder = scratch();
    unpack_file("format-1", "closed", folder.path());
    for upgrade in [false, true] {
        let store =
            Store::open(folder.path().join("closed"), Options::default().upgrade(upgrade)).unwrap();
        match store.partition("later").unwrap().writer().set_compression(Compression::Lz4) {
            Ok(token) => assert!(upgrade && token.wait().is_ok()),
            Err(error) => assert!(!upgrade && error.to_string().contains("upgrade"), "{error}"),
        }
        store.close().unwrap();
    }
}
