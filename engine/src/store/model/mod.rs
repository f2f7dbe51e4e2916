//! Model-checks how threads pass the work on: the shipping store, on a simulated disk, under
//! schedules that shuttle chooses. A failure prints the schedule that replays it.

use std::sync::atomic::Ordering::Relaxed;

use barelog_nvme::Action;
use barelog_nvme::sim::{Config, Disk, Fault};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Runner, future, thread};

use crate::{Batch, Error, Options, Partition, Records, Store};

const SCHEDULES: usize = 150;
const LARGE: usize = 5000;

/// Runs a story on a device that callers write to by blocking calls, as a file, and on one that
/// they poll, as an NVMe queue.
fn check(options: Options, story: fn(&Disk, &Store)) {
    for blocking_calls in [true, false] {
        let options =
            options.clone().wal_size(1 << 20).memory_budget(4 << 20).body_threshold(2000).seed(1);
        let run = move || {
            let mut config = Config::default();
            (config.size, config.blocking_calls, config.native_fua) =
                (2 << 20, blocking_calls, !blocking_calls);
            let disk = Disk::new(config);
            story(&disk, &Store::create(disk.open().unwrap(), options.clone()).unwrap());
        };
        let mut config = shuttle::Config::new();
        (config.stack_size, config.silence_warnings) = (1 << 20, true);
        Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), config.clone()).run(run.clone());
        Runner::new(PctScheduler::new_from_seed(1, 3, SCHEDULES), config).run(run);
    }
}

/// Runs `work` on three threads, each with its number.
fn on_threads(store: &Store, work: fn(u8, Partition)) -> impl FnOnce() + use<> {
    let partitions =
        [0, 1, 2].map(|number| (number, store.partition(&format!("{}", number % 2)).unwrap()));
    let threads =
        partitions.map(|(number, partition)| thread::spawn(move || work(number, partition)));
    move || threads.into_iter().for_each(|thread| thread.join().unwrap())
}

fn append_and_read(number: u8, partition: Partition) {
    let mut writer = partition.writer();
    for length in [10, if number == 0 { LARGE } else { 20 }, 30] {
        let token = writer.append(&vec![number; length]).unwrap();
        token.wait().unwrap();
        assert_eq!(*partition.get(token.offset()).unwrap().unwrap(), *vec![number; length]);
    }
}

#[test]
fn every_waiter_wakes_and_finds_its_record() {
    check(Options::default(), |_, store| on_threads(store, append_and_read)());
}

#[test]
fn waiters_go_on_beside_a_checkpoint() {
    check(Options::default(), |_, store| {
        let join = on_threads(store, append_and_read);
        store.checkpoint().unwrap().wait().unwrap();
        join();
    });
}

#[test]
fn callers_that_wait_for_admission_all_get_their_turn() {
    check(Options::default().retained_capacity(8192), |_, store| {
        on_threads(store, append_and_read)()
    });
}

#[test]
fn awaited_and_dropped_tokens_need_no_waiter() {
    check(Options::default(), |_, store| {
        on_threads(store, |number, partition| {
            let mut writer = partition.writer();
            drop(writer.append(&[number; LARGE]).unwrap());
            for _ in 0..2 {
                let token = writer.append(&[number]).unwrap();
                if number == 0 { token.wait().unwrap() } else { future::block_on(token).unwrap() }
            }
        })();
    });
}

#[test]
fn a_close_stores_all_that_was_admitted_and_refuses_the_rest() {
    check(Options::default(), |_, store| {
        let join = on_threads(store, |number, partition| {
            for length in [10, LARGE] {
                match partition.writer().append(&vec![number; length]) {
                    Ok(token) => token.wait().unwrap(),
                    Err(error) => assert!(matches!(error, Error::Closed), "{error}"),
                }
            }
        });
        store.clone().close().unwrap();
        join();
    });
}

#[test]
fn a_halt_reaches_every_waiter() {
    check(Options::default(), |disk, store| {
        let mut writes = 0;
        disk.inject(move |request| {
            writes += u32::from(request.action == Action::DurableWrite);
            (writes == 3).then_some(Fault::FailAfter)
        });
        on_threads(store, |number, partition| {
            let mut writer = partition.writer();
            let error = (0..)
                .find_map(|_| writer.append(&[number]).and_then(|token| token.wait()).err())
                .unwrap();
            assert!(matches!(error, Error::Unknown(_) | Error::Halted(_)), "{error}");
        })();
    });
}

/// Follows the six records of partition 0, which two of the three threads append.
fn follow(records: Records, awaits: bool) -> thread::JoinHandle<()> {
    let mut tail = records.follow();
    thread::spawn(move || {
        for offset in 0..6 {
            let next = if awaits { future::block_on(tail.next_async()) } else { tail.next() };
            assert_eq!(next.unwrap().unwrap().offset(), offset);
        }
    })
}

#[test]
fn followers_wake_for_every_record() {
    check(Options::default(), |_, store| {
        let log = store.partition("0").unwrap();
        let followers = [follow(log.read(..), false), follow(log.read(..).in_flight(), true)];
        on_threads(store, append_and_read)();
        followers.into_iter().for_each(|follower| follower.join().unwrap());
    });
}

#[test]
fn a_close_reaches_a_follower() {
    check(Options::default(), |_, store| {
        let log = store.partition("0").unwrap();
        let mut tail = log.read(..).follow();
        let follower = thread::spawn(move || tail.find_map(Result::err));
        drop(log.writer().append(&[0; LARGE]).unwrap());
        store.clone().close().unwrap();
        assert!(matches!(follower.join().unwrap(), Some(Error::Closed)));
    });
}

#[test]
fn tasks_that_await_room_all_get_their_turn() {
    check(Options::default().retained_capacity(8192), |_, store| {
        on_threads(store, |number, partition| {
            let mut writer = partition.writer();
            for length in [LARGE, 10] {
                while let Err(error) = writer.try_append(&vec![number; length]) {
                    assert!(matches!(error, Error::Busy(_)), "{error}");
                    future::block_on(super::Store(partition.store.clone()).room());
                }
            }
        })();
    });
}

#[test]
fn a_batch_behind_one_in_flight_is_not_left_for_its_caller_to_start() {
    check(Options::default(), |_, store| {
        let mut batch = Batch::new();
        batch.append(store.partition("0").unwrap().writer(), b"record");
        let [first, _second] = [(); 2].map(|()| store.submit(&mut batch).unwrap());
        assert!(!store.shared().unattended.load(Relaxed) || first.outcome().is_some());
    });
}

#[test]
fn a_group_that_waits_for_the_last_ones_waiters_is_written_if_they_never_come_back() {
    check(Options::default(), |_, store| {
        on_threads(store, |number, partition| {
            let mut writer = partition.writer();
            (0..=number).for_each(|_| writer.append(&[number]).unwrap().wait().unwrap());
        })();
    });
}
