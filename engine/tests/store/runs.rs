//! Threads that append small records to one partition, past the store's lock.

use std::thread;

use barelog::{Options, Store};

use crate::{contents, record, scratch};

/// In tmpfs the callers make the writes themselves, so the runs change hands far more often.
#[test]
fn each_record_is_at_the_offset_of_its_token_on_a_disk_and_in_tmpfs() {
    for folder in [scratch().0, tempfile::tempdir_in("/dev/shm").unwrap()] {
        let path = folder.path().join("store");
        let store = Store::create(&path, Options::default()).unwrap();
        let log = store.partition("log").unwrap();
        let append = |thread: u64| {
            let (mut writer, mut sent) = (log.writer(), Vec::new());
            for number in thread << 32..(thread << 32) + 10_000 {
                let bytes =
                    record(number, if number % 997 == 0 { 70_000 } else { number as usize % 400 });
                let token = writer.append(&bytes).unwrap();
                sent.push((token.offset(), bytes));
                if number % (1 << (4 + 2 * thread)) == 0 {
                    token.wait().unwrap();
                    assert!(log.offsets().unwrap().end > token.offset());
                }
                if number % 1500 == 0 {
                    drop(writer.set_metadata(b"key", b"value").unwrap());
                }
            }
            writer.set_metadata(b"key", b"last").unwrap().wait().unwrap();
            assert!(sent.is_sorted_by_key(|(offset, _)| *offset));
            sent
        };
        let mut sent: Vec<_> = thread::scope(|scope| {
            let threads = [0, 1, 2, 3].map(|thread| scope.spawn(move || append(thread)));
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        sent.sort_unstable();
        assert!(sent.iter().map(|(offset, _)| *offset).eq(0..40_000));
        let sent = Vec::from_iter(sent.into_iter().map(|(_, bytes)| bytes));
        assert!(contents(&log) == sent);

        store.close().unwrap();
        let store = Store::open(&path, Options::default()).unwrap();
        assert!(contents(&store.partition("log").unwrap()) == sent);
    }
}

#[test]
fn a_close_stores_the_records_that_nobody_waited_for() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, Options::default()).unwrap();
    let (mut writer, sent) = (store.partition("log").unwrap().writer(), vec![record(0, 100); 5000]);
    let tokens = Vec::from_iter(sent.iter().map(|bytes| writer.append(bytes).unwrap()));
    store.close().unwrap();
    assert!(tokens.iter().all(|token| token.wait().is_ok()));
    assert!(matches!(writer.append(b"late"), Err(barelog::Error::Closed)));
    let store = Store::open(&path, Options::default()).unwrap();
    assert!(contents(&store.partition("log").unwrap()) == sent);
}
