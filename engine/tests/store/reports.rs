//! Errors and notes say which store they are about, and what was not as asked.

use std::fs;
use std::os::unix::fs::FileExt;

use barelog::nvme::sim::{Config, Disk, Fault};
use barelog::{Error, Options, Store};

use crate::{record, scratch, small};

#[test]
fn a_size_that_differs_from_the_stores_is_noted_with_both_values() {
    let (_folder, path) = scratch();
    let made = || small().max_size(8 << 20);
    let usual = Store::create(&path, made()).unwrap().notes().to_vec();
    for same in [made(), Options::default(), made().wal_size((1 << 20) + 100)] {
        assert_eq!(Store::open_or_create(&path, same).unwrap().notes(), usual);
    }
    let store = Store::open_or_create(&path, made().wal_size(2 << 20).max_size(9 << 20)).unwrap();
    for words in [["wal_size", "2097152", "1048576"], ["max_size", "9437184", "8388608"]] {
        let has_all = |note: &String| words.iter().all(|word| note.contains(word));
        assert!(store.notes().iter().any(has_all), "{:?}", store.notes());
    }
}

#[test]
fn an_error_about_a_device_names_it() {
    let (_folder, path) = scratch();
    let names_it = |error: Error| {
        assert_eq!(error.to_string().matches(path.to_str().unwrap()).count(), 1, "{error}");
    };
    names_it(Store::create(&path, small().max_size(4096)).unwrap_err());
    let (store, body) = (Store::create(&path, small()).unwrap(), record(0, 100_000));
    store.partition("log").unwrap().writer().append(&body).unwrap().wait().unwrap();
    store.close().unwrap();
    names_it(barelog::grow(&path, Some(1 << 30), small()).unwrap_err());

    let (image, file) =
        (fs::read(&path).unwrap(), fs::File::options().write(true).open(&path).unwrap());
    let start = image.windows(64).position(|bytes| bytes == &body[..64]).unwrap();
    file.write_all_at(b"rot", start as u64).unwrap();
    let store = Store::open(&path, small()).unwrap();
    names_it(store.partition("log").unwrap().get(0).unwrap_err());
    names_it(store.backup(path.with_file_name("backup"), |_| {}).unwrap_err());
    drop(store);
    file.set_len(1 << 20).unwrap();
    names_it(Store::open(&path, small()).unwrap_err());
    [40, 65_576].into_iter().for_each(|at| file.write_all_at(b"rot", at).unwrap());
    names_it(Store::open(&path, small()).unwrap_err());
}

#[test]
fn a_writer_of_a_halted_store_cannot_resume() {
    let disk = Disk::new(Config::default());
    let store = Store::create(disk.open().unwrap(), small()).unwrap();
    let mut writer = store.partition("log").unwrap().writer();
    writer.append(b"stored").unwrap().wait().unwrap();
    disk.inject(|_| Some(Fault::FailAfter));
    writer.append(b"unknown").and_then(|token| token.wait()).unwrap_err();
    let error = writer.resume().unwrap_err();
    assert!(matches!(error, Error::Halted(_)), "{error}");
    assert!(error.to_string().contains("the simulated disk"), "{error}");
}
