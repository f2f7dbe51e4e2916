//! File systems that fill, that lack `O_DIRECT`, or that are in the way.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::process::Command;
use std::thread;
use std::time::Duration;

use barelog::polled::Core;
use barelog::{Error, Options};

use crate::support::disk::{Disk, Mount, make_ext4};
use crate::support::*;

/// Takes whatever room the file system has left.
fn add_ballast(mount: &Mount) {
    let mut ballast = File::create(mount.path("ballast")).unwrap();
    let full = io::copy(&mut io::repeat(1), &mut ballast).unwrap_err();
    assert_eq!(full.kind(), ErrorKind::StorageFull);
    ballast.sync_all().unwrap();
}

/// Appends to two partitions in turn until the store is full, and crashes. Returns their records.
fn fill_and_crash(mount: &Mount, length: usize) -> [Vec<Vec<u8>>; 2] {
    let mut core = Core::create(mount.path("s"), Options::default().wal_size(1 << 20)).unwrap();
    let writers = ["p", "q"].map(|name| writer_of(&mut core, name));
    let set = core.set_metadata(&writers[0], b"term", b"1").unwrap();
    core.wait_for(&set).unwrap();
    let (mut stored, mut tokens) = ([Vec::new(), Vec::new()], Vec::new());
    loop {
        let (record, turn) = (noise(tokens.len() as u64, length), tokens.len() % 2);
        match core.append(&writers[turn], &record) {
            Ok(token) => {
                tokens.push(token);
                stored[turn].push(record);
            }
            Err(Error::Busy(_)) => core.wait(Duration::from_millis(1)),
            Err(Error::Full) => break,
            Err(error) => panic!("{error}"),
        }
    }
    tokens.iter().for_each(|token| core.wait_for(token).unwrap());
    stored
}

#[test]
#[ignore = "needs root and a loop device"]
fn on_a_full_file_system_cutting_works_after_a_crash_and_appends_resume() {
    for length in [500, 300_000] {
        let folder = Folder::new();
        make_ext4(&folder.blank("image", 32 * MIB));
        let mount = Mount::new("ext4", "loop", folder.path("image"), folder.path("m"));
        let space = nix::sys::statvfs::statvfs(&mount.path(".")).unwrap();
        let beyond_wal = (space.blocks_available() * space.block_size()) as usize - MIB;
        let [p, q] = fill_and_crash(&mount, length);
        let held = (p.len() + q.len()) * length;
        assert!(held >= beyond_wal / 4 * 3, "full with {held} of {beyond_wal} bytes");
        add_ballast(&mount);

        folder.run("read m/s p --format raw").prints(p.concat());
        folder.feed("append m/s p", noise(0, MIB)).fails("the store is full");
        let mut core = Core::open(mount.path("s"), Options::default()).unwrap();
        let writer = writer_of(&mut core, "p");
        let set = core.set_metadata(&writer, b"term", b"2").unwrap();
        core.wait_for(&set).unwrap();
        drop(core);

        let (half, more) = (p.len() / 2, noise(0, held / 8));
        folder.run(&format!("trim m/s p --before {half}")).succeeds();
        folder.feed("append m/s p", &more).succeeds();
        folder.run("read m/s q --format raw").prints(q.concat());
        folder.run("delete m/s q").succeeds();
        folder.feed("append m/s new", numbers(0..1_000_000)).succeeds();
        folder.run("read m/s p --format raw").prints([p[half..].concat(), more].concat());
        folder.run("verify m/s").succeeds();
    }
}

#[test]
#[ignore = "needs root and a loop device"]
fn appends_resume_without_a_reopen_when_the_file_system_has_room_again() {
    let folder = Folder::new();
    make_ext4(&folder.blank("image", 32 * MIB));
    let mount = Mount::new("ext4", "loop", folder.path("image"), folder.path("m"));
    let mut core = Core::create(mount.path("s"), Options::default().wal_size(1 << 20)).unwrap();
    let (writer, record) = (writer_of(&mut core, "p"), noise(1, 6 * MIB));
    add_ballast(&mount);
    assert!(matches!(append_durably(&mut core, &writer, &record), Err(Error::Full)));
    folder.run("create m/other").fails("no room");
    assert!(!mount.path("other").exists());

    fs::remove_file(mount.path("ballast")).unwrap();
    // The store asks a full file system again only a few times a second.
    let mut tries = (0..100).inspect(|_| thread::sleep(Duration::from_millis(100)));
    assert!(tries.any(|_| append_durably(&mut core, &writer, &record).is_ok()));
    core.close().unwrap();
    folder.run("read m/s p --format raw").prints(record);
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_device_with_a_file_system_is_left_alone_and_a_mounted_one_even_by_force() {
    let folder = Folder::new();
    make_ext4(&folder.blank("image", 16 * MIB));
    let disk = Disk::new(&folder.path("image"), 512).linked_as(&folder.path("s"));
    folder.keeps("image", || {
        folder.run("create s").fails("holds other data");
        let _mount = Mount::new("ext4", "ro", &disk.device, folder.path("m"));
        for arguments in ["create s", "create s --force", "append s p"] {
            folder.run(arguments).fails("it is mounted");
        }
        folder.run("info s").fails("not a barelog store");
    });
}

#[test]
#[ignore = "needs root to mount"]
fn in_memory_or_without_direct_io_it_works_and_says_what_that_means() {
    for (kind, meaning) in [("ramfs", "not a power cut"), ("tmpfs", "not a power cut")] {
        let folder = Folder::new();
        let _mount = Mount::new(kind, "rw", "none", folder.path("m"));
        let lines = [numbers(0..1000).as_bytes(), &noise(1, 3 * MIB), b"\n"].concat();
        for io in ["auto", "sync"] {
            folder.feed(&format!("append m/s {io} --io {io}"), &lines).succeeds().says(meaning);
            folder.run(&format!("read m/s {io} --io {io}")).prints(&lines).says(meaning);
        }
    }
}

#[test]
#[ignore = "needs root and a loop device"]
fn a_file_system_that_accepts_direct_io_and_buffers_anyway_gets_a_note() {
    for (mode, buffers) in [("journal", true), ("ordered", false)] {
        let folder = Folder::new();
        make_ext4(&folder.blank("image", 32 * MIB));
        let options = format!("loop,data={mode}");
        let _mount = Mount::new("ext4", &options, folder.path("image"), folder.path("m"));
        folder.run("create m/s --wal-size 1MiB").succeeds();
        let append = folder.feed("append m/s p", numbers(0..1000)).succeeds();
        for run in [append, folder.run("read m/s p").prints(numbers(0..1000))] {
            assert_eq!(run.stderr.contains("may see the cache"), buffers, "{mode}: {}", run.stderr);
        }
    }
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_file_on_fuse_gets_a_note() {
    let folder = Folder::with_numbers(10);
    // The rig serves its image through FUSE, as the file behind a loop device.
    let disk = Disk::new(&folder.path("s"), 512);
    let name = disk.device.file_name().unwrap().display();
    let export = fs::read_to_string(format!("/sys/block/{name}/loop/backing_file")).unwrap();
    std::os::unix::fs::symlink(export.trim_end(), folder.path("t")).unwrap();
    folder.run("read t p").prints(numbers(0..10)).says("on FUSE, whose server may buffer");
}

#[test]
#[ignore = "needs a C compiler"]
fn where_direct_io_needs_128_kib_of_alignment_it_works_and_says_how() {
    let folder = Folder::with_numbers(10);
    folder.write("shim.c", include_str!("coarse_alignment.c"));
    Run::of(&mut folder.shell("cc -shared -fPIC -o shim.so shim.c"), "").succeeds();
    let run = |arguments: &str, input: &[u8]| {
        Run::of(folder.command(arguments).env("LD_PRELOAD", folder.path("shim.so")), input)
    };
    run("read s p", b"").prints(numbers(0..10)).says("alignment of 128 KiB");
    let lines = [numbers(0..1000).as_bytes(), &noise(1, 3 * MIB), b"\n"].concat();
    run("append new p", &lines).succeeds().says("alignment of 128 KiB");
    run("read new p", b"").prints(&lines);
    folder.run("read new p").prints(&lines);
}

fn mount_btrfs(folder: &Folder) -> Mount {
    let image = folder.blank("image", 400 * MIB);
    Run::of(Command::new("mkfs.btrfs").arg("-q").arg(&image), "").succeeds();
    Mount::new("btrfs", "loop", image, folder.path("m"))
}

#[test]
#[ignore = "needs root, btrfs and a loop device"]
fn on_a_full_btrfs_a_trim_works_and_appends_resume() {
    const LENGTH: usize = 300_000;
    let folder = Folder::new();
    let mount = mount_btrfs(&folder);
    let [p, q] = fill_and_crash(&mount, LENGTH);
    add_ballast(&mount);

    let (half, more) = (p.len() / 2, noise(0, 8 * MIB));
    let trim = folder.run(&format!("trim m/s p --before {half}")).succeeds();
    assert!(!trim.stderr.contains("copy-on-write"), "{}", trim.stderr);
    folder.feed("append m/s p", &more).succeeds();
    folder.run("read m/s p --format raw").prints([p[half..].concat(), more].concat());
    folder.run("read m/s q --format raw").prints(q.concat());
}

#[test]
#[ignore = "needs root, btrfs and a loop device"]
fn a_copy_on_write_file_on_btrfs_gets_a_note_whose_remedy_works() {
    let folder = Folder::with_numbers(10);
    let mount = mount_btrfs(&folder);
    fs::write(mount.path("s"), folder.read("s")).unwrap();
    folder.feed("append m/s p", numbers(10..20)).succeeds().says("copy-on-write");

    folder.run("backup m/s b").succeeds();
    folder.run("restore b m/new").succeeds();
    folder.feed("append m/new p", numbers(20..30)).succeeds().says_nothing();
    folder.run("read m/new p").prints(numbers(0..30));
}
