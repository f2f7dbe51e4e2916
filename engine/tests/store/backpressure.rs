use std::pin::Pin;
use std::thread;
use std::time::{Duration, Instant};

use barelog::{Batch, Error, Retention, Store};
use barelog_nvme::sim::{Config, Disk};

use crate::waiting::{FOR_EVER, Watch, cramped, crowd, gated};
use crate::{contents, record, small};

const A_MOMENT: Duration = Duration::from_millis(30);

#[test]
fn a_caller_gives_up_at_its_deadline_changes_nothing_and_leaves_the_line() {
    let (store, gate) = gated(cramped());
    let log = store.partition("log").unwrap();
    let (mut writer, closed) = (log.writer(), gate.lock().unwrap());
    let admitted = crowd(&mut writer).len();
    let mut batch = Batch::new();
    batch.append(&writer, &record(1, 5000));
    assert!(matches!(store.try_submit(&mut batch), Err(Error::Busy(_))));

    writer.set_timeout(Some(A_MOMENT));
    let began = Instant::now();
    let answers = [
        writer.append(&record(1, 5000)),
        writer.append(&record(1, 70_000)),
        store.submit_timeout(&mut batch, A_MOMENT),
    ];
    assert!(began.elapsed() >= 3 * A_MOMENT);
    assert!(answers.iter().all(|answer| matches!(answer, Err(Error::Busy(_)))), "{answers:?}");
    assert_eq!(log.next_offset().unwrap(), admitted as u64);
    assert!(store.metrics().unwrap().busy >= 5);

    drop(closed);
    store.submit_timeout(&mut batch, FOR_EVER).unwrap().wait().unwrap();
    assert_eq!(contents(&log).len(), admitted + 1);
}

#[test]
fn a_caller_behind_one_that_waits_for_ever_keeps_its_own_deadline() {
    let (store, gate) = gated(cramped());
    let log = store.partition("log").unwrap();
    thread::scope(|scope| {
        let (mut writer, _closed) = (log.writer(), gate.lock().unwrap());
        let admitted = crowd(&mut writer).len() as u64;
        let (busy, log) = (store.metrics().unwrap().busy, &log);
        scope.spawn(move || {
            let token = log.writer().append(&record(1, 5000)).unwrap();
            assert_eq!(token.offset(), admitted);
            token.wait().unwrap();
        });
        while store.metrics().unwrap().busy == busy {
            thread::yield_now();
        }
        writer.set_timeout(Some(A_MOMENT));
        assert!(matches!(writer.append(b""), Err(Error::Busy(_))));
    });
}

#[test]
fn a_token_outlasts_a_wait_that_times_out() {
    let (store, gate) = gated(cramped());
    let log = store.partition("log").unwrap();
    let closed = gate.lock().unwrap();
    let token = log.writer().append(b"slow").unwrap();

    assert!(token.wait_timeout(Duration::ZERO).is_none());
    assert_eq!((log.offsets().unwrap(), log.next_offset().unwrap()), (0..0, 1));
    drop(closed);
    token.wait().unwrap();
    assert_eq!(log.offsets().unwrap(), 0..1);
}

#[test]
fn room_is_pending_only_while_a_refusal_stands() {
    let (store, gate) = gated(cramped());
    let (mut writer, watch) = (store.partition("log").unwrap().writer(), Watch::new());
    assert!(Pin::new(&mut store.room()).poll(&mut watch.context()).is_ready());

    let closed = gate.lock().unwrap();
    let refused = |_| {
        crowd(&mut writer);
        let mut room = store.room();
        Pin::new(&mut room).poll(&mut watch.context()).is_pending().then_some(room)
    };
    // The partition's creation may have passed the gate, and its acknowledgement is worth a try.
    let mut room = (0..2).find_map(refused).unwrap();
    drop(closed);
    watch.await_wake();
    assert!(Pin::new(&mut room).poll(&mut watch.context()).is_ready());
}

#[test]
fn a_task_that_awaits_room_in_a_file_that_cannot_grow_hears_that_it_is_full() {
    for (length, retains) in [(3000, false), (100_000, false), (100_000, true)] {
        let mut file = Config::default();
        (file.size, file.grows_to) = (0, Some(7 << 20));
        let store = Store::create(Disk::new(file).open().unwrap(), small()).unwrap();
        let (mut writer, watch) = (store.partition("log").unwrap().writer(), Watch::new());
        if retains {
            drop(writer.set_hold("archiver", 0).unwrap());
            drop(writer.set_retention(Retention::default().max_bytes(0)).unwrap());
        }
        let bytes = record(0, length);
        while let answer @ (Ok(()) | Err(Error::Busy(_))) = writer.try_append(&bytes).map(drop) {
            let mut room = store.room();
            if answer.is_err() && Pin::new(&mut room).poll(&mut watch.context()).is_pending() {
                watch.await_wake();
            }
        }
        assert!(store.info().unwrap().used > 4 << 20);
        assert!(matches!(writer.append(&[0; 200_000]), Err(Error::Full)));
    }
}

#[test]
fn small_appends_that_do_not_wait_cannot_starve_a_large_one_that_does() {
    let (store, gate) = gated(cramped());
    let log = store.partition("log").unwrap();
    thread::scope(|scope| {
        let (mut writer, closed, watch) = (log.writer(), gate.lock().unwrap(), Watch::new());
        drop(writer.append(b"first").unwrap());
        let large = scope.spawn(|| log.writer().append(&record(1, 200_000)).unwrap().offset());
        while store.metrics().unwrap().busy == 0 {
            thread::yield_now();
        }
        let mut room = store.room();
        assert!(matches!(writer.try_append(b"small"), Err(Error::Busy(_))));
        drop(closed);
        if Pin::new(&mut room).poll(&mut watch.context()).is_pending() {
            watch.await_wake();
        }
        assert_eq!(large.join().unwrap(), 1);
    });
}
