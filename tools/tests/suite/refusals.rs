//! What is not a usable store gets a message that names the cause, and not a byte is changed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use barelog::{Error, OpenError, Options, Store};
use barelog_nvme::{Address, Salt};

use crate::support::*;

const ON_A_PARTITION: [&str; 4] =
    ["read s p", "trim s p --before 1", "truncate s p --from 1", "delete s p"];

#[track_caller]
fn every_command_refuses(folder: &Folder, cause: &str) {
    folder.keeps("s", || {
        for arguments in ["append s p", "info s", "verify s", "checkpoint s"] {
            folder.feed(arguments, "a\n").fails(cause).names_once("s");
        }
        ON_A_PARTITION
            .iter()
            .for_each(|arguments| drop(folder.run(arguments).fails(cause).names_once("s")));
        folder.run("create s").ends_with(1);
    });
}

#[test]
fn a_file_that_holds_something_else_is_left_alone() {
    let folder = Folder::new();
    let data_at_the_end = [vec![0; 3 * MIB], b"tail".to_vec()].concat();
    for contents in [b"notes\n".to_vec(), noise(1, 3 * MIB), data_at_the_end] {
        folder.write("s", contents);
        every_command_refuses(&folder, "s: it is not a barelog store");
    }
    folder.run("create s").fails("--force");
    folder.run("create s --force --wal-size 1m").succeeds();
    folder.run("verify s").succeeds();
}

#[test]
fn a_directory_or_a_fifo_is_named_as_such() {
    let folder = Folder::new();
    folder.run("append . p").fails("is a directory");
    nix::unistd::mkfifo(&folder.path("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    folder.run("info fifo").fails("neither a file nor a block device");
}

#[test]
fn a_store_that_was_cut_short_is_left_alone() {
    let folder = Folder::with_numbers(1000);
    let whole = folder.read("s");
    for length in [whole.len() - 4096, MIB, 5000] {
        folder.write("s", &whole[..length]);
        every_command_refuses(&folder, "cut short");
    }
}

#[test]
fn a_newer_format_is_left_alone() {
    const VERSION: usize = 12;
    const FEATURES: usize = 17;
    let folder = Folder::with_numbers(3);
    let original = folder.read("s");
    // One copy is enough: an upgrade may have been cut between the two.
    for (field, copies) in [(VERSION, &[0, 65536][..]), (FEATURES, &[0, 65536]), (VERSION, &[0])] {
        let mut image = original.clone();
        for &start in copies {
            let copy = &mut image[start..start + 4096];
            copy[field] += 1;
            let salt = Salt(u64::from_le_bytes(copy[24..32].try_into().unwrap()));
            let checksum = salt.checksum(Address(start as u64), 0, &copy[VERSION..]);
            copy[8..VERSION].copy_from_slice(&checksum.to_le_bytes());
        }
        folder.write("s", image);
        every_command_refuses(&folder, "newer format");
    }
}

#[test]
fn a_missing_partition_is_named_and_not_made() {
    let folder = Folder::with_store();
    folder.keeps("s", || {
        for arguments in ON_A_PARTITION {
            folder.run(arguments).fails("there is no partition named \"p\"");
        }
        folder.run("read s s").fails("s: there is no partition named \"s\"");
    });
}

#[test]
fn a_missing_store_is_named_and_not_made() {
    let folder = Folder::new();
    for arguments in ON_A_PARTITION.into_iter().chain(["info s", "verify s", "checkpoint s"]) {
        folder.run(arguments).fails("\"s\" does not exist");
    }
    folder.run("append folder/s p").fails("\"folder\" does not exist");
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 0);
}

#[test]
fn a_mistyped_device_makes_no_file_under_dev() {
    let (folder, device) = (Folder::new(), "/dev/barelog-test-no-such-disk");
    assert!(!Path::new(device).exists());
    let runs = [format!("create {device} --force"), format!("append {device} p")]
        .map(|arguments| folder.run(&arguments));
    assert!(fs::remove_file(device).is_err(), "a file was made");
    runs.into_iter().for_each(|run| drop(run.fails("no file is made under /dev")));
}

#[test]
fn a_second_open_is_refused_here_elsewhere_and_through_links() {
    let folder = Folder::with_numbers(3);
    symlink("s", folder.path("symbolic")).unwrap();
    fs::hard_link(folder.path("s"), folder.path("hard")).unwrap();
    let store = Store::open(folder.path("s"), Options::default()).unwrap();
    for name in ["s", "symbolic", "hard"] {
        let second = Store::open(folder.path(name), Options::default());
        assert!(matches!(second, Err(Error::Open(why)) if matches!(*why, OpenError::Locked(_))));
    }
    // Those refusals closed descriptors of the file, which must not have dropped the lock.
    folder.keeps("s", || {
        for arguments in ["append s p", "checkpoint s"].iter().chain(&ON_A_PARTITION[1..]) {
            folder.run(arguments).fails("is locked").names_once("s");
        }
        folder.run("read s p").prints(numbers(0..3));
    });
    folder.run("create symbolic --force").fails("is locked");
    store.close().unwrap();
    folder.run("read symbolic p").prints(numbers(0..3));
}

#[test]
fn the_lock_goes_with_its_killed_owner() {
    let folder = Folder::with_store();
    let mut owner = folder.start("append s p --acks");
    owner.send("a\n");
    assert_eq!(owner.line(), "0");
    folder.run("append s p").fails("is locked");
    owner.child.kill().unwrap();
    folder.feed("append s p --acks", "b\n").prints("1\n");
}
