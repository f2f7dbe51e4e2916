//! Records of every size pass through a small WAL, within the memory budget and past the page cache.

use std::collections::VecDeque;
use std::io::{BufRead, BufWriter, Write};
use std::process::{self, Command};
use std::{fs, thread};

use barelog::limits::MAX_PAYLOAD;
use barelog::{Options, Store};

use crate::support::*;

const BUDGET: usize = 256 * MIB;
const QUICK: usize = 400 * MIB;
const FULL: usize = 5 << 30;

/// Lengths that add up to `total` or a little more. Each round has a run of small records that is
/// longer than the WAL, records of every order of magnitude, and three of the largest in a row.
fn lengths(total: usize) -> Vec<usize> {
    let (mut random, mut lengths) = (fastrand::Rng::with_seed(1), Vec::new());
    while lengths.iter().sum::<usize>() < total {
        lengths.extend((0..20_000).map(|_| random.usize(..2000)));
        lengths.extend((0..=26).map(|power| random.usize(..1 << power)));
        lengths.extend([MAX_PAYLOAD, MAX_PAYLOAD, MAX_PAYLOAD, 0]);
    }
    lengths
}

/// Calls `each` with the records in turn, all in one buffer.
fn for_each_record(lengths: &[usize], mut each: impl FnMut(&[u8])) {
    let mut record = Vec::with_capacity(MAX_PAYLOAD);
    for (seed, &length) in (0..).zip(lengths) {
        fill_with_noise(&mut record, seed, length);
        each(&record);
    }
}

#[track_caller]
fn assert_peak_memory(what: &str, process: u32, most: usize) {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak = peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10;
    eprintln!("{what}: peak RSS {} MiB", peak / MIB);
    assert!(peak <= most, "{what} took {} MiB", peak / MIB);
}

#[track_caller]
fn assert_not_cached(folder: &Folder) {
    let mut fincore = Command::new("fincore");
    Run::of(fincore.args(["-nro", "PAGES"]).arg(folder.path("s")), "").prints("0\n");
}

fn through_the_library(total: usize) {
    in_own_process(|| {
        let (folder, lengths) = (Folder::new(), lengths(total));
        eprintln!("{} records, {} MiB", lengths.len(), lengths.iter().sum::<usize>() / MIB);
        let store = Store::create(folder.path("s"), Options::default().wal_size(4 << 20)).unwrap();
        let (mut writer, mut tokens) = (store.partition("p").unwrap().writer(), VecDeque::new());
        for_each_record(&lengths, |record| {
            tokens.push_back(writer.append(record).unwrap());
            if tokens.len() > 4096 {
                tokens.pop_front().unwrap().wait().unwrap();
            }
        });
        tokens.into_iter().for_each(|token| token.wait().unwrap());
        // The test's own copy of a record is no part of the store's budget.
        assert_peak_memory("library, appending", process::id(), BUDGET + MAX_PAYLOAD);

        let mut records = store.partition("p").unwrap().read(..);
        for_each_record(&lengths, |record| assert!(*records.next().unwrap().unwrap() == *record));
        assert!(records.next().is_none());
        assert_peak_memory("library, then reading", process::id(), BUDGET + MAX_PAYLOAD);
        store.close().unwrap();
        assert_not_cached(&folder);
    });
}

fn through_the_command(total: usize) {
    let (folder, lengths) = (Folder::new(), lengths(total));
    folder.run("create s --wal-size 4MiB").succeeds();
    let mut append = folder.start("append s p --acks");
    let mut stdin = BufWriter::new(append.child.stdin.take().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| {
            for_each_record(&lengths, |record| {
                stdin.write_all(record).and_then(|()| stdin.write_all(b"\n")).unwrap();
            });
            stdin.flush().unwrap();
        });
        (0..lengths.len()).for_each(|offset| assert_eq!(append.line(), offset.to_string()));
    });
    assert_peak_memory("append", append.child.id(), BUDGET);
    drop(stdin);
    append.wait().prints("");

    let (mut read, mut line, mut left) = (folder.start("read s p"), Vec::new(), lengths.len());
    for_each_record(&lengths, |record| {
        // It cannot end before its last large record has been taken from the pipe.
        if left == 2 {
            assert_peak_memory("read", read.child.id(), BUDGET);
        }
        left -= 1;
        line.clear();
        read.stdout.read_until(b'\n', &mut line).unwrap();
        assert!(line.strip_suffix(b"\n") == Some(record));
    });
    read.finish().prints("");
    folder.run("verify s").succeeds();
    assert_not_cached(&folder);
}

#[test]
#[ignore = "needs fincore, and a file system with O_DIRECT"]
fn records_of_every_size_pass_through_the_library_within_the_budget() {
    through_the_library(QUICK);
}

#[test]
#[ignore = "needs fincore, and a file system with O_DIRECT"]
fn records_of_every_size_pass_through_the_command_within_the_budget() {
    through_the_command(QUICK);
}

#[test]
#[ignore = "writes 5 GiB"]
fn soak_five_gibibytes_pass_through_the_library_within_the_budget() {
    through_the_library(FULL);
}

#[test]
#[ignore = "writes 5 GiB"]
fn soak_five_gibibytes_pass_through_the_command_within_the_budget() {
    through_the_command(FULL);
}
