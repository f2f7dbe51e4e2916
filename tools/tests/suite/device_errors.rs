//! Real EIO from a block device, and real 4 KiB sectors.

use std::fs::{self, File};
use std::io::Write;
use std::task::Poll;

use barelog::polled::{Core, Cursor};
use barelog::{Error, Options, Store};
use nix::sys::stat::Mode;

use crate::support::disk::Disk;
use crate::support::*;

/// The last field goes last: the disk is served from the folder.
struct Rig {
    disk: Disk,
    folder: Folder,
}

/// A store `s` on a faulty disk, with `numbers(0..3)` in partition `p`.
fn store_on_a_disk() -> Rig {
    let folder = Folder::new();
    let disk = Disk::new(&folder.blank("image", 16 * MIB), 512).linked_as(&folder.path("s"));
    folder.run("create s --wal-size 1MiB").succeeds();
    folder.feed("append s p", numbers(0..3)).succeeds();
    Rig { disk, folder }
}

/// A polled core writes only when the test tells it to, so a fault meets the write that it is for.
fn open(folder: &Folder) -> Core {
    Core::open(folder.path("s"), Options::default()).unwrap()
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_failed_wal_write_or_flush_is_unknown_and_halts_writes_but_not_reads() {
    for fault in ["write once", "write lasting", "flush once", "flush lasting"] {
        let Rig { disk, folder } = &mut store_on_a_disk();
        let mut core = open(folder);
        let writer = writer_of(&mut core, "p");
        append_durably(&mut core, &writer, b"3").unwrap();

        disk.fail(fault);
        let error = append_durably(&mut core, &writer, b"4").unwrap_err();
        assert!(error.is_unknown() && error.to_string().contains("os error 5"), "{fault}: {error}");
        disk.heal();
        assert!(matches!(core.append(&writer, b"refused"), Err(Error::Halted(_))), "{fault}");
        let mut cursor = Cursor::new(core.existing_partition("p").unwrap(), 3..);
        assert!(matches!(core.read(&mut cursor), Poll::Ready(Some(Ok(last))) if *last == *b"3"));
        assert!(core.close().is_err());

        folder.run("checkpoint s").succeeds();
        let end = folder.offsets("p").unwrap().end;
        assert!(end == 4 || (end == 5 && fault.starts_with("flush")), "{fault}: {end}");
        folder.run("read s p").prints(numbers(0..end));
        folder.run("verify s").succeeds();
    }
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_failed_body_write_is_not_stored_and_the_store_goes_on() {
    for fault in ["write once", "write lasting"] {
        let Rig { disk, folder } = &mut store_on_a_disk();
        let mut core = open(folder);
        let writer = writer_of(&mut core, "p");

        disk.fail(fault);
        let large = core.append(&writer, &noise(1, MIB)).unwrap();
        let behind_it = core.append(&writer, b"would leave a hole").unwrap();
        for token in [large, behind_it] {
            assert!(matches!(core.wait_for(&token), Err(Error::NotStored(_))), "{fault}");
        }
        disk.heal();
        assert!(matches!(core.append(&writer, b"unaware"), Err(Error::WriterStopped)));
        let resumed = writer_of(&mut core, "p");
        append_durably(&mut core, &resumed, &noise(2, MIB)).unwrap();
        drop(core);

        folder.run("read s p --format raw").prints([&b"012"[..], &noise(2, MIB)].concat());
        folder.run("verify s").succeeds();
    }
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_failed_checkpoint_keeps_the_wal() {
    for fault in ["write once", "write lasting", "flush once", "flush lasting"] {
        let Rig { disk, folder } = &mut store_on_a_disk();
        let mut core = open(folder);
        let writer = writer_of(&mut core, "p");
        for record in numbers(3..7).lines() {
            append_durably(&mut core, &writer, record.as_bytes()).unwrap();
        }
        // The seal is a WAL write, and is not to take the fault.
        while !core.is_idle() {
            core.wait(std::time::Duration::from_millis(10));
        }

        disk.fail(fault);
        let checkpoint = core.checkpoint().unwrap();
        assert!(core.wait_for(&checkpoint).is_err(), "{fault}");
        disk.heal();
        fs::copy(folder.path("image"), folder.path("crashed")).unwrap();
        folder.run("read crashed p").prints(numbers(0..7));

        // A failed flush voids what is unproven. After a failed write, the next try goes elsewhere.
        let again = core.checkpoint().and_then(|token| core.wait_for(&token));
        assert_eq!(again.is_ok(), fault.starts_with("write"), "{fault}: {again:?}");
        drop(core);
        folder.run("checkpoint s").succeeds();
        folder.run("read s p").prints(numbers(0..7));
        folder.run("verify s").succeeds();
    }
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn append_tells_not_stored_from_unknown_while_its_input_is_still_open() {
    for (fault, length, outcome) in [
        ("write lasting", 200_000, "0 records were stored, and the rest is not stored"),
        (
            "write lasting",
            10,
            "0 records were stored, and the outcome of those in flight is unknown",
        ),
        ("flush lasting", 10, "is unknown"),
    ] {
        let Rig { disk, folder } = &mut store_on_a_disk();
        nix::unistd::mkfifo(&folder.path("input"), Mode::S_IRWXU).unwrap();
        let mut append = folder.start("append s p input --acks");
        // This waits for the command, which opens its input after the store.
        let mut input = File::options().write(true).open(folder.path("input")).unwrap();
        disk.fail(fault);
        input.write_all(&[noise(1, length), vec![b'\n']].concat()).unwrap();
        assert!(append.wait().fails(outcome).says("Input/output error").stdout.is_empty());
        disk.heal();
        folder.run("read s p --count 3").prints(numbers(0..3));
        assert!(fault.starts_with("flush") || folder.offsets("p") == Some(0..3));
    }
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_failed_read_names_its_records_and_a_later_try_succeeds() {
    let Rig { disk, folder } = &mut store_on_a_disk();
    let body = noise(1, 2 * MIB);
    folder.feed("append s large", &body).succeeds();
    let place = place_of(&body[MIB..][..100], &folder.read("image"));

    disk.fail(&format!("read lasting {place}"));
    folder.run("read s large").fails("offsets 0..1 cannot be read").says("Input/output error");
    assert_eq!(
        folder.run("verify s --json").ends_with(3).json()["damage"][0]["partition"],
        "large"
    );
    folder.run("read s p").prints(numbers(0..3));

    let store = Store::open(folder.path("s"), Options::default()).unwrap();
    let large = store.partition("large").unwrap();
    disk.fail(&format!("read once {place}"));
    assert!(matches!(large.get(0), Err(Error::Unreadable { .. })));
    assert!(*large.get(0).unwrap().unwrap() == body);
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_wal_that_cannot_be_read_is_not_taken_for_a_torn_tail() {
    let Rig { disk, folder } = &mut store_on_a_disk();
    crash_after(folder, &[b"the last one"]);
    disk.fail(&format!("read lasting {}", place_of(b"the last one", &folder.read("image"))));
    folder.keeps("image", || drop(folder.run("checkpoint s").fails("Input/output error")));
    disk.heal();
    folder.run("read s p --from 3").prints("the last one\n");
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_store_moves_between_512_byte_and_4_kib_sectors() {
    for sizes in [[512, 4096, 512], [4096, 512, 4096]] {
        let (folder, mut expected) = (Folder::new(), Vec::new());
        let image = folder.blank("image", 16 * MIB);
        for (turn, sector_size) in (0..).zip(sizes) {
            let _disk = Disk::new(&image, sector_size).linked_as(&folder.path("s"));
            if turn == 0 {
                folder.run("create s").succeeds();
            }
            let (small, large) = (noise(turn, 777), noise(turn, MIB + 1));
            crash_after(&folder, &[&small, &large]);
            expected.extend([small, large].concat());
            folder.run("read s p --format raw").prints(&expected);
            folder.run("verify s").succeeds();
            fs::remove_file(folder.path("s")).unwrap();
        }
        folder.run("read image p --format raw").prints(&expected);
    }
}
