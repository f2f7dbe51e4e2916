//! `barelog slice`, and the other commands on slices.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::{Flock, FlockType, fcntl_getlk};
use serde_json::json;

use crate::support::disk::Disk;
use crate::support::*;

const SLICED: &str = "is divided into slices";

/// A folder whose file `d` has the slices `a` and `b`, each with a store.
fn with_slices() -> Folder {
    let folder = Folder::new();
    folder.blank("d", 24 * MIB);
    divide(&folder);
    folder
}

fn divide(folder: &Folder) {
    folder.run("slice create d a b --size 6m").succeeds();
    for name in ["a", "b"] {
        folder.run(&format!("create slice://{name}@d --wal-size 1m")).succeeds();
    }
}

/// A process that has the slice open, and has stored one line.
fn writer(folder: &Folder, name: &str) -> Running {
    let mut writer = folder.start(&format!("append slice://{name}@d p --acks"));
    writer.send(format!("{name}\n"));
    writer.line();
    writer
}

#[test]
fn slices_are_made_listed_and_removed_until_the_device_is_blank_again() {
    let folder = Folder::new();
    folder.blank("d", 24 * MIB);
    folder.run("slice list d").fails("has no slices").names_once("d");
    let made = folder.run("slice create d orders --size 5.5m --start 3m").succeeds();
    assert!(made.text().contains("5.00 MiB  slice://orders@d"), "{}", made.text());
    folder.run("slice create d a b").succeeds();
    let row = |name: &str, start: usize, size: usize| {
        let locator = format!("slice://{name}@d");
        json!({"name": name, "start": start * MIB, "size": size * MIB, "locator": locator})
    };
    let listed = folder.run("slice list d --json").succeeds().json();
    assert_eq!(listed, json!([row("orders", 3, 5), row("a", 8, 8), row("b", 16, 8)]));

    folder.run("create slice://a@d").succeeds();
    folder.keeps("d", || {
        folder.run("slice create d c --start 2m --size 2m").fails("overlap the slice \"orders\"");
        folder.run("slice create slice://a@d c").fails("name the whole device");
        folder.run("slice remove d a").fails("add --force").names_once("d");
        folder.run("slice remove d --all").fails("add --force");
        folder.run("slice remove d").ends_with(2);
        folder.run("info slice://c@d").fails("no slice named \"c\"");
        folder.run("info slice://b@d").fails("is blank").names_once("slice://b@d");
        folder.run("slice create missing a").fails("does not exist");
        folder.run("create slice://a@missing").fails("does not exist");
    });
    folder.run("slice remove d a --force").succeeds();
    folder.run("slice remove d --all").succeeds();
    folder.run("create d").succeeds();
    folder.keeps("d", || drop(folder.run("slice create d a").fails("add --force")));
    folder.run("slice create d a --force").succeeds();
}

#[test]
fn every_command_takes_a_slice_and_leaves_the_other_as_it_was() {
    let folder = with_slices();
    let other = || folder.read("d")[7 * MIB..].to_vec();
    let before = other();
    folder.feed("append slice://a@d p", numbers(0..100)).succeeds();
    for command in [
        "info @",
        "verify @",
        "checkpoint @",
        "trim @ p --before 10",
        "truncate @ p --from 90",
        "compact @",
        "upgrade @",
        "grow @",
        "dump @",
        "doctor @",
        "backup @ backup",
        "salvage @ saved",
        "delete @ p",
        "restore backup @ --force",
    ] {
        folder.run(&command.replace('@', "slice://a@d")).succeeds();
    }
    folder.run("read slice://a@d p").prints(numbers(10..90));
    folder.run("append slice://a@d p d").fails("the store itself");
    assert!(other() == before);
}

#[test]
fn a_file_with_slices_is_refused_as_a_whole_and_a_damaged_table_is_reported_as_damage() {
    let folder = with_slices();
    folder.run("backup slice://a@d backup").succeeds();
    folder.run("restore backup s").succeeds();
    folder.keeps("d", || {
        for command in [
            "info d",
            "append d p",
            "create d --force",
            "restore backup d --force",
            "salvage d saved",
            "salvage s d",
            "dump d",
            "compact d",
        ] {
            folder.run(command).fails(SLICED).says("slice://NAME@DEVICE");
        }
        folder.run("backup s d").ends_with(1);
    });
    let mut image = folder.read("d");
    folder.write("short", &image[..12 * MIB]);
    folder.run("info slice://b@short").fails("copy the device again");
    folder.run("info slice://a@short").succeeds();
    (image[4096], image[(64 << 10) + 4096]) = (0, 0);
    folder.write("d", image);
    folder.run("info slice://a@d").ends_with(3).says("both copies of its slice table");
}

/// The stories that hold for a file and for a block device, which is `d` in the folder.
fn processes_own_different_slices(folder: &Folder) {
    let (mut a, mut b) = (writer(folder, "a"), writer(folder, "b"));
    folder.run("append slice://a@d p").fails("is locked").names_once("slice://a@d");
    folder.run("read slice://a@d p").prints("a\n");
    folder.run("slice remove d a --force").fails("is locked");
    folder.run("slice remove d --all --force").fails("is locked");
    folder.run("create d --force").fails("is locked");
    folder.run("slice create d c").succeeds();
    folder.run("slice remove d c").succeeds();

    a.child.kill().unwrap();
    folder.feed("append slice://a@d p", "again\n").succeeds();
    folder.run("read slice://a@d p").prints("a\nagain\n");
    b.send("more\n");
    b.finish().succeeds();
    folder.run("read slice://b@d p").prints("b\nmore\n");
}

#[test]
fn on_a_file_processes_own_different_slices_and_never_the_same() {
    processes_own_different_slices(&with_slices());
}

#[test]
fn a_slice_and_a_writer_of_release_0_1_exclude_each_other() {
    // That release takes a write lock on the first two bytes, and knows no others.
    let lock = |file: &File| {
        let first_two = Flock { length: 2, ..FlockType::WriteLock.into() };
        fcntl_getlk(file, &first_two).unwrap()
    };
    let folder = with_slices();
    let file = File::options().read(true).write(true).open(folder.path("d")).unwrap();
    assert_eq!(lock(&file), None);
    let mut slice = writer(&folder, "a");
    assert!(lock(&file).is_some());
    slice.finish().succeeds();

    // An open of the whole device still locks as that release does.
    let whole = barelog::Locator::Path(folder.path("d"));
    let _whole = barelog::nvme::open(&whole, &Default::default()).unwrap();
    assert!(lock(&file).is_some_and(|held| held.typ == FlockType::WriteLock));
    folder.run("append slice://a@d p").fails("is locked");
}

#[test]
#[ignore = "needs root, for a loop device"]
fn on_a_block_device_processes_own_different_slices_and_other_users_stay_out() {
    let folder = Folder::new();
    let disk = Disk::new(&folder.blank("image", 24 * MIB), 4096).linked_as(&folder.path("d"));
    divide(&folder);
    processes_own_different_slices(&folder);

    // As a mount does.
    let claim = || File::options().read(true).custom_flags(libc::O_EXCL).open(&disk.device);
    let number = disk.device.metadata().unwrap().rdev();
    mknodat(CWD, folder.path("node"), FileType::BlockDevice, Mode::RUSR | Mode::WUSR, number)
        .unwrap();
    let mut slice = writer(&folder, "a");
    assert_eq!(claim().unwrap_err().raw_os_error(), Some(libc::EBUSY));
    folder.run("append slice://a@node p").fails("is in use");
    slice.finish().succeeds();
    let _mount = claim().unwrap();
    folder.run("append slice://a@d p").fails("is in use");
}
