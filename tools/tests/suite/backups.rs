//! `backup`, `restore` and `read --since`.

use std::{env, fs, thread};

use barelog::{Options, Retention, Store};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde_json::json;

use crate::support::disk::Mount;
use crate::support::*;

#[test]
fn a_backup_of_a_crashed_store_is_restored_with_its_offsets_and_times() {
    for io in ["auto", "sync"] {
        let folder = Folder::with_numbers(1000);
        folder.run("trim s p --before 10").succeeds();
        crash_after(&folder, &[b"only in the WAL", &noise(1, 3 * MIB)]);
        folder.keeps("s", || drop(folder.run(&format!("backup s b --io {io}")).prints("")));
        folder.run(&format!("restore b t --io {io}")).prints("").says_nothing();
        folder.run("verify t").succeeds();
        folder.run("read t p --format json").prints(folder.run("read s p --format json").stdout);
        let [old, new] = ["s", "t"].map(|name| folder.run(&format!("info {name} --json")).json());
        for field in ["/wal_size", "/partitions/0/first_offset", "/partitions/0/next_offset"] {
            assert_eq!(new.pointer(field).unwrap(), old.pointer(field).unwrap());
        }
        assert_ne!(new["store_id"], old["store_id"]);
        folder.feed("append t p --acks", "next").prints("1002\n");
    }
}

#[test]
fn neither_command_destroys_what_it_was_not_told_to() {
    let folder = Folder::with_numbers(10);
    folder.run("backup s b").succeeds();
    folder.write("notes", "dear diary");
    for (name, arguments, message) in [
        ("s", "backup s s", "s: it holds something that a backup must not replace"),
        ("notes", "backup s notes", "notes: it holds something"),
        ("s", "backup b s", "\"b\": it is a backup, not a store"),
        ("s", "backup s -", "cannot go through a pipe"),
        ("s", "backup s missing/b", "\"missing\" does not exist"),
        ("s", "restore b s", "to replace it, add --force"),
        ("notes", "restore b notes", "notes: it holds other data"),
        ("b", "restore s b --force", "s: it is not a barelog backup"),
        ("b", "restore b b --force", "locked"),
        ("s", "restore missing s --force", "\"missing\" does not exist"),
        ("s", "restore b s --force --size 1MiB", "choose a larger size"),
    ] {
        folder.keeps(name, || drop(folder.run(arguments).fails(message)));
    }
    let owner = Store::open(folder.path("s"), Options::default()).unwrap();
    folder.keeps("s", || drop(folder.run("restore b s --force").fails("locked")));
    drop(owner);
    folder.run("restore b notes --force").succeeds();
    folder.run("read notes p").prints(numbers(0..10));
}

#[test]
fn a_backup_given_as_a_store_is_called_a_backup_and_restore_is_named() {
    let folder = Folder::with_numbers(10);
    folder.run("backup s b").succeeds();
    folder.keeps("b", || {
        for arguments in ["info b", "read b p", "verify b", "append b p", "dump b", "salvage b t"] {
            let run = folder.run(arguments).fails("it is a backup").says("`barelog restore`");
            assert!(!run.names_once("b").stderr.contains("--force"), "{arguments}");
        }
    });
}

#[test]
fn a_damaged_cut_or_newer_backup_makes_no_store() {
    let folder = Folder::with_numbers(10_000);
    folder.run("backup s b").succeeds();
    let good = folder.read("b");
    let change = |at: usize| folder.write("b", [&good[..at], &[9], &good[at + 1..]].concat());
    change(place_of(b"5000", &good));
    folder.run("restore b t").ends_with(3).says("b: the backup is damaged in bytes 0..");
    folder.write("b", &good[..good.len() - 1]);
    folder.run("restore b t").fails("b: the backup was cut short");
    change(12);
    folder.run("restore b t").fails("newer format (version 9)");
    folder.keeps("b", || drop(folder.run("backup s b").fails("newer format")));
    assert!(!folder.path("t").exists());
}

#[test]
fn damage_in_the_store_leaves_the_previous_backup_standing() {
    let folder = Folder::with_numbers(10_000);
    folder.run("backup s b").succeeds();
    let mut image = folder.read("s");
    let at = place_of(b"5000", &image);
    image[at] ^= 1;
    folder.write("s", image);
    folder.keeps("b", || drop(folder.run("backup s b").ends_with(3).says("partition \"p\"")));
    folder.run("restore b s --force").succeeds();
    folder.run("read s p").prints(numbers(0..10_000));
}

#[test]
#[ignore = "needs root"]
fn a_full_file_system_leaves_the_previous_backup_and_the_old_store_standing() {
    let folder = Folder::with_numbers(10);
    let _small = Mount::new("tmpfs", "size=8m", "none", folder.path("m"));
    folder.run("backup s m/b").succeeds();
    folder.run("restore m/b m/t").succeeds();
    folder.feed("append s p", noise(0, 9 * MIB)).succeeds();
    folder.keeps("m/b", || drop(folder.run("backup s m/b").fails("No space left")));
    folder.run("backup s b").succeeds();
    folder.keeps("m/t", || drop(folder.run("restore b m/t --force").fails("does not fit")));
    assert_eq!(fs::read_dir(folder.path("m")).unwrap().count(), 2);
}

#[test]
fn without_nameless_files_both_commands_work_and_a_failure_leaves_nothing_behind() {
    let flag = libc::O_TMPFILE as u64;
    let asks =
        SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag);
    let rules = [(libc::SYS_openat as _, vec![SeccompRule::new(vec![asks.unwrap()]).unwrap()])];
    let (refuse, machine) =
        (SeccompAction::Errno(libc::EOPNOTSUPP as u32), env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refuse, machine).unwrap();
    // A filter binds the thread that applies it, and the processes that this thread starts.
    let restricted = thread::spawn(|| {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        let folder = Folder::with_store();
        for count in [10, 20] {
            folder.feed("append s p", numbers(count - 10..count)).succeeds();
            folder.run("backup s b").succeeds();
            folder.run("restore b t --force").succeeds();
            folder.run("read t p").prints(numbers(0..count));
        }
        folder.keeps("t", || drop(folder.run("restore b t --force --size 1k").fails("larger")));
        let files = || fs::read_dir(folder.path("")).unwrap().count();
        let store = Store::open(folder.path("s"), Options::default()).unwrap();
        store.backup(folder.path("b"), |_| assert_eq!(files(), 4)).unwrap();
        assert_eq!(files(), 3);
    });
    restricted.join().unwrap();
}

#[test]
fn a_restore_says_when_it_drops_a_cap() {
    let folder = Folder::new();
    folder.run("create s --size 8MiB").succeeds();
    folder.run("backup s b").succeeds();
    folder.run("restore b t").succeeds().says("the original was capped at 8388608 bytes");
    folder.run("restore b u --size 8MiB").succeeds().says_nothing();
    assert_eq!(folder.run("info u --json").json()["max_size"], 8 << 20);
}

#[test]
fn since_leaves_out_the_older_records() {
    let folder = Folder::with_numbers(3);
    folder.feed("append s p", numbers(3..6)).succeeds();
    let fourth = folder.run("read s p --from 3 --count 1 --format json").json();
    let since = format!("read s p --since {}", fourth["timestamp"].as_str().unwrap());
    folder.run(&since).prints(numbers(3..6));
    folder.run(&format!("{since} --from 1 --count 2")).prints(numbers(3..5));
    folder.run(&format!("{since} --from 5")).prints("5\n");
    folder.run("read s p --since 1day").prints(numbers(0..6));
    folder.run("read s p --since 1900-01-01").prints(numbers(0..6));
    folder.run("read s p --since 9999-01-01").prints("");
    folder.run("read s p --since soon").ends_with(2).says("write it like");
}

#[test]
fn info_shows_the_positions_holds_and_retention_that_a_restore_brings_back() {
    let folder = Folder::with_numbers(10);
    let store = Store::open(folder.path("s"), Options::default()).unwrap();
    let mut writer = store.partition("p").unwrap().writer();
    drop((writer.set_position("reader", 7).unwrap(), writer.set_hold("archiver", 2).unwrap()));
    let hour = std::time::Duration::from_secs(3600);
    drop(writer.set_retention(Retention::default().max_age(hour)).unwrap());
    store.backup(folder.path("b"), |_| {}).unwrap();
    folder.run("restore b t").succeeds();
    let expected = json!([{
        "name": "p", "first_offset": 0, "next_offset": 10, "bytes": 66, "lowest_hold": "archiver",
        "positions": {"reader": 7}, "holds": {"archiver": 2},
        "retention": {"max_age_seconds": 3600.0, "max_bytes": null},
        "original_bytes": 66, "compression": "none",
    }]);
    assert_eq!(folder.run("info t --json").json()["partitions"], expected);
    assert!(folder.run("info t").text().ends_with("66 B  by hold \"archiver\" at 2, for 1h  p\n"));
}

#[test]
fn an_incremental_backup_holds_what_is_new_and_a_restore_names_a_missing_link() {
    let folder = Folder::with_numbers(100_000);
    folder.run("backup s monday").succeeds();
    for (day, base, from) in [("tuesday", "monday", 100_000), ("friday", "tuesday", 100_010)] {
        folder.feed("append s p", numbers(from..from + 10)).succeeds();
        let made = folder.run(&format!("backup s {day} --since {base} --json")).succeeds().json();
        assert_eq!(made["records"], 10);
        assert!(folder.read(day).len() < folder.read("monday").len() / 10);
    }
    folder
        .keeps("monday", || drop(folder.run("backup s monday --since friday").fails("untouched")));
    folder.run("restore monday friday r").fails("link of the chain is missing").says("tuesday");
    assert!(!folder.path("r").exists());
    folder.run("restore friday monday tuesday r").succeeds();
    folder.run("read r p").prints(numbers(0..100_020));
}
