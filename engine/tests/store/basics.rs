use std::future::Future;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};
use std::time::Duration;

use barelog::nvme::sim;
use barelog::{Error, IoMode, Options, Store, verify};

use crate::{contents, record, scratch, small};

#[test]
fn records_of_every_size_pass_through_a_small_wal_on_both_back_ends() {
    let lengths = [0, 1, 255, 4000, 4096, 65_532, 65_533, 65_536, 300_000, 3 << 20];
    for (writing, reading) in [(IoMode::Auto, IoMode::Sync), (IoMode::Sync, IoMode::Auto)] {
        let (_folder, path) = scratch();
        let mut records: Vec<_> = (0..200).map(|n| record(n, lengths[n as usize % 10])).collect();
        let store = Store::create(&path, small().io(writing)).unwrap();
        let log = store.partition("log").unwrap();
        let mut writer = log.writer();
        let tokens: Vec<_> = records.iter().map(|record| writer.append(record).unwrap()).collect();
        for (offset, token) in (0..).zip(tokens) {
            assert_eq!(token.offset(), offset);
            token.wait().unwrap();
        }
        // Large groups go past the WAL. These are written one by one, and are more than it holds.
        for number in 200..600 {
            records.push(record(number, lengths[number as usize % 5]));
            writer.append(&records[number as usize]).unwrap().wait().unwrap();
        }
        assert!(contents(&log) == records);
        assert!(store.metrics().unwrap().checkpoints > 0);
        store.close().unwrap();

        let found = verify(&path, Options::default(), |_| {}).unwrap();
        assert_eq!((found.records, found.damage), (600, vec![]));
        let store = Store::open(&path, Options::default().io(reading)).unwrap();
        assert!(store.recovery().clean);
        assert!(contents(&store.partition("log").unwrap()) == records);
    }
}

#[test]
fn many_threads_each_find_their_own_records_at_their_offsets() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    thread::scope(|scope| {
        for thread in 0..16 {
            let store = &store;
            scope.spawn(move || {
                let partition = store.partition(&format!("p{}", thread % 4)).unwrap();
                let mut writer = partition.writer();
                for n in 0..200 {
                    let bytes = record(thread << 32 | n, if n % 50 == 7 { 200_000 } else { 1000 });
                    let token = writer.append(&bytes).unwrap();
                    token.wait().unwrap();
                    assert!(*partition.get(token.offset()).unwrap().unwrap() == *bytes);
                }
            });
        }
    });
    let info = store.info().unwrap();
    assert_eq!(info.partitions.iter().map(|p| p.next_offset).collect::<Vec<_>>(), [800; 4]);
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (waker, mut future) = (Arc::new(Unpark(thread::current())).into(), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn a_token_can_be_polled_waited_for_or_awaited() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let log = store.partition("log").unwrap();
    let mut writer = log.writer();
    for length in [10, 100_000] {
        let polled = writer.append(&record(0, length)).unwrap();
        while polled.outcome().is_none() {
            thread::yield_now();
        }
        assert_eq!(log.offsets().unwrap().end, polled.offset() + 1);
        let timed = writer.append(&record(1, length)).unwrap();
        timed.wait_timeout(Duration::MAX).unwrap().unwrap();
        block_on(writer.append(&record(2, length)).unwrap()).unwrap();
        assert_eq!(log.offsets().unwrap().end, polled.offset() + 3);
    }
    block_on(store.checkpoint().unwrap()).unwrap();
    let seal = u64::from(store.info().unwrap().block_size);
    assert!(store.metrics().unwrap().retained_bytes <= seal, "only a seal came after the cut");
}

#[test]
fn a_token_that_is_only_held_or_is_dropped_still_gets_its_record_stored() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let log = store.partition("log").unwrap();
    let _held = log.writer().append(b"held").unwrap();
    while log.offsets().unwrap().end < 1 {
        thread::sleep(Duration::from_millis(1));
    }
    drop(log.writer().append(b"dropped").unwrap());
    drop((log, store));
    let store = Store::open(&path, small()).unwrap();
    assert_eq!(contents(&store.partition("log").unwrap()), [&b"held"[..], b"dropped"]);
}

#[test]
fn handles_of_a_closed_store_say_so_and_its_records_stay_readable() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let log = store.partition("log").unwrap();
    let mut writer = log.writer();
    let in_flight = writer.append(&record(1, 500_000)).unwrap();
    writer.append(b"kept").unwrap().wait().unwrap();
    let kept = log.get(1).unwrap().unwrap();
    store.close().unwrap();

    in_flight.wait().unwrap();
    assert!(matches!(writer.append(b"late"), Err(Error::Closed)));
    assert!(matches!(log.get(0), Err(Error::Closed)));
    let _reopened = Store::open(&path, small()).unwrap();
    assert_eq!(&*kept, b"kept");
}

#[test]
fn a_panic_on_the_stores_thread_fails_its_callers() {
    let disk = barelog_nvme::sim::Disk::new(Default::default());
    let store = Store::create(disk.open().unwrap(), small()).unwrap();
    store.partition("log").unwrap().writer().append(b"kept").unwrap().wait().unwrap();
    // Only the store's own thread writes a checkpoint.
    disk.inject(|request| {
        let in_checkpoint = request.action == barelog_nvme::Action::Write;
        assert!(!in_checkpoint || thread::panicking(), "a panic on purpose");
        None
    });
    assert!(matches!(store.checkpoint().unwrap().wait(), Err(Error::Closed)));
    assert!(matches!(store.partition("other"), Err(Error::Closed)));
    assert!(store.close().is_err());
}

#[test]
fn a_panic_in_the_middle_of_an_append_ends_the_store_as_a_crash_would() {
    /// It is measured first, and copied under the store's lock.
    struct Fickle(std::cell::Cell<bool>);
    impl AsRef<[u8]> for Fickle {
        fn as_ref(&self) -> &[u8] {
            assert!(!self.0.replace(true), "a panic on purpose");
            b"half made"
        }
    }

    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let mut writer = store.partition("log").unwrap().writer();
    writer.append(b"kept").unwrap().wait().unwrap();
    let append = || writer.append_many(&[Fickle(false.into())]);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(append)).is_err());
    assert!(matches!(writer.append(b"would leave a hole"), Err(Error::Closed)));
    assert!(store.close().is_err());
    let store = Store::open(&path, small()).unwrap();
    assert_eq!(contents(&store.partition("log").unwrap()), [b"kept"]);
}

#[test]
fn every_handle_that_closes_hears_that_the_close_failed() {
    let disk = sim::Disk::new(sim::Config::default());
    let store = Store::create(disk.open().unwrap(), small()).unwrap();
    disk.inject(|_| Some(sim::Fault::FailBefore));
    let [first, second] = [store.clone(), store].map(|handle| handle.close().unwrap_err());
    assert_eq!(first.to_string(), second.to_string());
}
