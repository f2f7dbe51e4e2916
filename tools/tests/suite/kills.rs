//! `append --acks` is killed at random moments, and loses nothing that it acknowledged.

use std::io::Write;
use std::time::Duration;
use std::{fs, thread};

use barelog::{Error, Options, Store};
use fastrand::Rng;

use crate::support::*;

const STORES: u64 = 25;
const KILLS_EACH: u64 = 8;
const EARLY: u64 = 40;

/// The record that run `run` appends as its `index`th.
fn record(run: u64, index: u64) -> Vec<u8> {
    let seed = run << 32 | index;
    let mut random = Rng::with_seed(seed);
    let longest = match random.u32(..400) {
        0 => 6 * MIB,
        1..10 => 300_000,
        _ => 2000,
    };
    [format!("{run} ").into_bytes(), noise(seed, random.usize(..longest))].concat()
}

/// How often a kill came at each stage.
#[derive(Debug, Default)]
struct Reached {
    creation: u32,
    recovery: u32,
    appending: u32,
    acknowledged: u64,
    large_records: u64,
}

/// Starts an append, kills it, and returns the offsets that it acknowledged. It is not waited
/// for before `reopen`, as a supervisor might not.
fn append_and_kill<T>(
    folder: &Folder,
    run: u64,
    random: &mut Rng,
    reopen: impl FnOnce() -> T,
) -> (Vec<u64>, T) {
    let mut append =
        folder.start(&format!("append s p --acks --io {}", ["auto", "sync"][random.usize(..2)]));
    let mut stdin = append.child.stdin.take().unwrap();
    // Pauses make small batches, which go through the WAL.
    let pause = Duration::from_micros(random.choice([0, 0, 100]).unwrap());
    let feeder = thread::spawn(move || {
        for index in 0.. {
            if stdin.write_all(&[record(run, index), vec![b'\n']].concat()).is_err() {
                break;
            }
            thread::sleep(pause);
        }
    });
    let mut printed = String::new();
    if random.bool() {
        // On a busy machine no large record gets through in the moment before a kill, so some runs
        // wait for one that comes early.
        let large = (0..EARLY).find(|&index| record(run, index).len() > MIB);
        printed = (0..=large.unwrap_or(0)).map(|_| append.line() + "\n").collect();
        thread::sleep(Duration::from_micros(random.u64(..40_000)));
    } else {
        wait_until_it_has_a_file_in(folder, &mut append);
        thread::sleep(Duration::from_micros(random.u64(..40_000) >> random.u32(..6)));
    }
    append.child.kill().unwrap();
    let reopened = reopen();
    let end = append.wait();
    assert_eq!(end.status, None, "{}", end.stderr);
    feeder.join().unwrap();
    printed += end.text();
    let whole_lines = printed.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    (whole_lines.map(|line| line.parse().unwrap()).collect(), reopened)
}

fn wait_until_it_has_a_file_in(folder: &Folder, append: &mut Running) {
    let folder = folder.path(".").canonicalize().unwrap();
    let descriptors = format!("/proc/{}/fd", append.child.id());
    let is_ours =
        |entry: fs::DirEntry| entry.path().read_link().is_ok_and(|file| file.starts_with(&folder));
    while !fs::read_dir(&descriptors).unwrap().flatten().any(is_ours) {
        assert!(append.child.try_wait().unwrap().is_none(), "{:?}", append.wait());
        thread::sleep(Duration::from_micros(100));
    }
}

/// Asserts that the store holds a prefix of each run so far, and returns the last one's length.
fn check(store: &Store, earlier: &[(u64, u64)], run: u64, reached: &mut Reached) -> u64 {
    let mut records = match store.existing_partition("p") {
        Err(Error::NoSuchPartition(_)) => None,
        found => Some(found.unwrap().read(..)),
    };
    let mut records = records.iter_mut().flatten().map(Result::unwrap);
    for &(run, count) in earlier {
        for index in 0..count {
            assert!(*records.next().expect("a record is lost") == record(run, index));
        }
    }
    let mut count = 0;
    for found in records {
        assert!(*found == record(run, count), "record {count} of run {run} differs");
        reached.large_records += u64::from(found.len() > MIB);
        count += 1;
    }
    count
}

#[test]
fn two_hundred_kills_lose_no_acknowledged_record() {
    let (mut random, mut reached) = (Rng::with_seed(1), Reached::default());
    for number in 0..STORES {
        // Half of the stores are made by the append, and the others have a WAL that soon wraps.
        let folder = if number % 2 == 0 { Folder::new() } else { Folder::with_store() };
        let (mut runs, mut groups_to_replay) = (Vec::new(), 0);
        for run in number * KILLS_EACH..(number + 1) * KILLS_EACH {
            // A read-only open leaves the recovery to the next append.
            let reopen = || Store::open(folder.path("s"), Options::default().read_only(true));
            let (acks, store) = append_and_kill(&folder, run, &mut random, reopen);
            let first = runs.iter().map(|&(_, count)| count).sum::<u64>();
            assert!(acks.iter().copied().eq(first..first + acks.len() as u64));
            let store = match store {
                Err(Error::Open(why)) if matches!(*why, barelog::OpenError::NotFound(_)) => {
                    assert!(first == 0 && acks.is_empty(), "the store is gone");
                    reached.creation += 1;
                    continue;
                }
                store => store.unwrap(),
            };
            let count = check(&store, &runs, run, &mut reached);
            assert!(count >= acks.len() as u64, "run {run} kept {count} of {}", acks.len());
            runs.push((run, count));

            let groups = store.recovery().groups;
            reached.recovery += u32::from(count == 0 && groups > 0 && groups == groups_to_replay);
            reached.appending += u32::from(count > 0);
            reached.acknowledged += acks.len() as u64;
            groups_to_replay = groups;
        }
        folder.run("append s p").succeeds();
        folder.run("verify s").succeeds();
        assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 1, "a kill left a file");
    }
    eprintln!("{reached:?}");
    let Reached { creation, recovery, appending, large_records, .. } = reached;
    assert!(creation > 0 && recovery > 0 && appending > 0 && large_records > 0, "{reached:?}");
}
