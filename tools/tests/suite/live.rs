//! The reading commands, beside a process that changes the store and is killed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, thread};

use barelog::{Compression, Error, Key, Options, Store, Token};
use fastrand::Rng;

use crate::support::disk::Disk;
use crate::support::*;

/// Tells the test's own program to be the owner of the store in this folder.
const OWNER: &str = "BARELOG_TEST_OWNER";

/// A line that only this offset and seed give.
fn line(offset: u64, seed: u64) -> Vec<u8> {
    let length = [10, 100, 100, 3000, 80_000][seed as usize % 5];
    let rest = noise(offset ^ seed, length / 2).repeat(2);
    [format!("{offset} {seed} ").into_bytes(), rest].concat()
}

/// Only ever appends to `steady`, and notes its durable end. Does all else to `busy`.
fn own(folder: &Path) -> barelog::Result<()> {
    let key = Key::read(folder.join("key")).ok();
    let options = key.into_iter().fold(Options::default(), Options::key);
    let store = Store::open(folder.join("s"), options.lock_timeout(Duration::from_secs(60)))?;
    let acknowledged = File::options().write(true).open(folder.join("end")).unwrap();
    let (steady, busy, mut random) =
        (store.partition("steady")?, store.partition("busy")?, Rng::new());
    let (mut to_steady, mut to_busy) = (steady.writer(), busy.writer());
    loop {
        let token = to_steady.append(&line(steady.next_offset()?, 0))?;
        token.wait()?;
        acknowledged.write_all_at(&token.offsets().end.to_le_bytes(), 0).unwrap();
        let offsets = busy.offsets()?;
        let within = random.u64(offsets.start..=offsets.end);
        let token: Token = match random.u8(..100) {
            _ if offsets.end - offsets.start > 200 => to_busy.trim(within)?,
            0..3 => to_busy.truncate(within)?,
            3 => to_busy.purge()?,
            4 => store.compact()?,
            5..8 => store.checkpoint()?,
            8 => {
                to_busy.set_compression([Compression::None, Compression::Lz4][random.usize(..2)])?
            }
            _ => {
                let new = (offsets.end..).take(random.usize(1..8));
                to_busy.append_many(&Vec::from_iter(new.map(|at| line(at, random.u64(..1000)))))?
            }
        };
        token.wait()?;
        thread::sleep(Duration::from_millis(2));
    }
}

/// Checks printed lines, and returns the offset after the last.
#[track_caller]
fn check_lines(printed: &[u8]) -> u64 {
    let mut next = None;
    for found in printed.split(|&byte| byte == b'\n').filter(|found| !found.is_empty()) {
        let mut words = found.split(|&byte| byte == b' ');
        let mut number = || str::from_utf8(words.next().unwrap()).unwrap().parse().unwrap();
        let (offset, seed) = (number(), number());
        assert!(found == line(offset, seed), "record {offset} is wrong");
        assert_eq!(next.replace(offset + 1).unwrap_or(offset), offset);
    }
    next.unwrap_or(0)
}

fn read_once(folder: &Folder, key: &str) {
    let run = |command: &str| folder.run(&format!("{command}{key}"));
    let acknowledged = || u64::from_le_bytes(folder.read("end").try_into().unwrap());

    let least = acknowledged();
    assert!(check_lines(&run("read s steady").succeeds().stdout) >= least);
    let read = run("read s busy");
    check_lines(&read.stdout);
    // It says so if the owner has dropped what it had yet to print.
    let is_told = ["trimmed", "truncated"].iter().any(|word| read.stderr.contains(word));
    assert!(read.status == Some(0) || (read.status == Some(1) && is_told), "{}", read.stderr);

    let least = acknowledged();
    let info = run("info s --json").succeeds().json();
    let steady = info["partitions"].as_array().unwrap().iter().find(|it| it["name"] == "steady");
    assert!(steady.unwrap()["next_offset"].as_u64() >= Some(least));

    let least = acknowledged();
    assert!(run("verify s --json").succeeds().json()["records"].as_u64() >= Some(least));
    let dumped = run("dump s").succeeds();
    assert!(!dumped.text().lines().any(|line| line.starts_with("damage")), "{}", dumped.text());

    let least = acknowledged();
    run("backup s b").succeeds();
    run("restore b r --force").succeeds();
    assert!(check_lines(&run("read r steady").succeeds().stdout) >= least);
    check_lines(&run("read r busy").succeeds().stdout);
}

/// The owner is this test again, in a process of its own.
fn read_beside_owners(rounds: u32, prepare: impl FnOnce(&Folder) -> Option<Disk>) {
    if let Some(folder) = env::var_os(OWNER) {
        return own(folder.as_ref()).unwrap();
    }
    let (folder, name) = (Folder::new(), thread::current().name().unwrap().to_owned());
    let _disk = prepare(&folder);
    let key = if folder.path("key").exists() { " --key-file key" } else { "" };
    folder.write("end", [0; 8]);
    for command in ["create s --wal-size 1MiB", "append s steady", "append s busy"] {
        folder.run(&format!("{command}{key}")).succeeds();
    }
    let is_done = AtomicBool::new(false);
    let run_owners = || {
        while !is_done.load(Ordering::Relaxed) {
            let mut command = Command::new(env::current_exe().unwrap());
            command.args([&name, "--exact", "--include-ignored", "--nocapture"]);
            let command = command.env(OWNER, folder.path("")).stdout(Stdio::null());
            let mut owner = command.spawn().unwrap();
            thread::sleep(Duration::from_millis(fastrand::u64(50..1500)));
            assert!(owner.try_wait().unwrap().is_none(), "the owner has failed");
            owner.kill().unwrap();
            owner.wait().unwrap();
        }
    };
    thread::scope(|scope| {
        scope.spawn(run_owners);
        let read = scope.spawn(|| (0..rounds).for_each(|_| read_once(&folder, key))).join();
        is_done.store(true, Ordering::Relaxed);
        read.unwrap();
    });
    assert!(folder.read("end") != [0; 8], "no owner has appended");
}

fn encrypted_file(folder: &Folder) -> Option<Disk> {
    folder.write("key", "5".repeat(64));
    None
}

fn block_device(folder: &Folder) -> Option<Disk> {
    Some(Disk::new(&folder.blank("image", 64 * MIB), 512).linked_as(&folder.path("s")))
}

#[test]
fn reading_commands_are_right_beside_the_owner_of_an_encrypted_file() {
    read_beside_owners(12, encrypted_file);
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn reading_commands_are_right_beside_the_owner_of_a_block_device() {
    read_beside_owners(5, block_device);
}

#[test]
#[ignore = "takes minutes"]
fn soak_each_reading_command_is_right_200_times_beside_an_owner() {
    read_beside_owners(200, |_| None);
}

#[test]
#[ignore = "needs root and a loop device"]
fn an_open_store_takes_in_a_device_that_has_become_larger() {
    struct Loop(String);
    impl Drop for Loop {
        fn drop(&mut self) {
            Run::of(Command::new("losetup").args(["--detach", &self.0]), "");
        }
    }
    let folder = Folder::new();
    let image = folder.blank("image", 4 * MIB);
    let attached = Run::of(Command::new("losetup").args(["--find", "--show"]).arg(&image), "");
    let device = Loop(attached.succeeds().text().trim().into());
    let store = Store::create(&device.0, Options::default().wal_size(1 << 20)).unwrap();
    let (mut writer, record) = (store.partition("p").unwrap().writer(), noise(0, 6 * MIB));
    assert!(matches!(writer.append(&record), Err(Error::TooLarge { .. })));

    fs::OpenOptions::new().write(true).open(&image).unwrap().set_len(16 << 20).unwrap();
    Run::of(Command::new("losetup").args(["--set-capacity", &device.0]), "").succeeds();
    store.grow(None).unwrap().wait().unwrap();
    writer.append(&record).unwrap().wait().unwrap();
    folder.run(&format!("read {} p --format raw", device.0)).prints(&record);
    store.close().unwrap();
    folder.run(&format!("verify {}", device.0)).succeeds();
}
