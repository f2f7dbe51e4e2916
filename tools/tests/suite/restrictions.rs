//! Machines that forbid io_uring or `RWF_DSYNC`, or limit locked memory or the size of files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, thread};

use barelog::{IoMode, Options, Store};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::support::*;

/// Small lines, and one that becomes a body.
fn mixed_lines() -> Vec<u8> {
    [numbers(0..1000).as_bytes(), &noise(1, 3 * MIB), b"\n"].concat()
}

/// Runs `body` while each of `calls` fails with `errno` if it matches `rules`, or if those are empty.
/// A filter binds the thread that applies it, and the threads and processes that this one starts.
fn refusing(calls: &[libc::c_long], rules: &[SeccompRule], errno: i32, body: impl FnOnce() + Send) {
    let rules = calls.iter().map(|&call| (call as _, rules.to_vec())).collect();
    let (refuse, machine) = (SeccompAction::Errno(errno as u32), env::consts::ARCH.try_into());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, machine.unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&program).unwrap();
            body();
        });
    });
}

fn without_io_uring(errno: i32, body: impl FnOnce() + Send) {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    refusing(&calls, &[], errno, body);
}

#[test]
fn a_key_file_that_cannot_be_made_durable_encrypts_nothing() {
    let folder = Folder::new();
    folder.write("key", "7".repeat(64));
    refusing(&[libc::SYS_fsync], &[], libc::EIO, || {
        folder.run("create s --key-file key").fails("cannot read a key");
    });
    assert!(!folder.path("s").exists());
    folder.write("zeros", "0".repeat(64));
    folder.run("create s --key-file zeros").fails("not all zeros");
}

/// As in gVisor, which has `pwritev2` and refuses its flag.
fn without_dsync(errno: i32, body: impl FnOnce() + Send) {
    let (flag, size) = (libc::RWF_DSYNC as u64, SeccompCmpArgLen::Dword);
    let has_flag = SeccompCondition::new(5, size, SeccompCmpOp::MaskedEq(flag), flag).unwrap();
    refusing(&[libc::SYS_pwritev2], &[SeccompRule::new(vec![has_flag]).unwrap()], errno, body);
}

#[test]
fn where_dsync_is_rejected_it_works_and_says_how() {
    for (errno, io) in [(libc::EOPNOTSUPP, "sync"), (libc::ENOSYS, "auto"), (libc::EPERM, "sync")] {
        without_dsync(errno, || {
            let folder = Folder::new();
            let append = folder.feed(&format!("append s p --io {io}"), mixed_lines());
            append.succeeds().says("a write and a flush");
            folder.run("read s p").prints(mixed_lines());
        });
    }
}

#[test]
fn where_dsync_is_rejected_a_durable_write_fails_with_its_flush() {
    use barelog_nvme::{Address, Command, DeviceOptions, Locator, Status};
    for io in [IoMode::Auto, IoMode::Sync] {
        let (folder, mut options) = (Folder::new(), DeviceOptions::default());
        options.io = io;
        let write = || {
            let locator = Locator::Path(folder.blank("device", MIB));
            let mut queue = barelog_nvme::open(&locator, &options).unwrap();
            let buffer = queue.pool(MIB).take_past_limit(4096).unwrap();
            let error = queue.run(Command::write(Address(0), buffer).durable()).unwrap_err();
            assert_eq!(error.status, Status::Os(libc::EIO));
        };
        without_dsync(libc::EOPNOTSUPP, || refusing(&[libc::SYS_fdatasync], &[], libc::EIO, write));
    }
}

#[test]
fn a_thread_that_enters_such_a_sandbox_after_the_open_goes_on_appending() {
    let folder = Folder::with_store();
    let store = Store::open(folder.path("s"), Options::default()).unwrap();
    let mut writer = store.partition("p").unwrap().writer();
    // A caller that waits for a single append makes the system call itself.
    without_dsync(libc::EOPNOTSUPP, || {
        for number in 0..100 {
            writer.append(number.to_string().as_bytes()).unwrap().wait().unwrap();
        }
    });
    store.close().unwrap();
    folder.run("read s p").prints(numbers(0..100));
}

#[test]
fn a_durable_write_that_fails_for_its_data_is_not_taken_for_such_a_sandbox() {
    use barelog_nvme::{Address, Command, DeviceOptions, Locator, Status};
    // Only a write at this address fails, as if the medium had refused it.
    let at = SeccompCondition::new(3, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, 4096).unwrap();
    let rules = [SeccompRule::new(vec![at]).unwrap()];
    refusing(&[libc::SYS_pwritev2], &rules, libc::EOPNOTSUPP, || {
        let (folder, mut options) = (Folder::new(), DeviceOptions::default());
        options.io = IoMode::Sync;
        let locator = Locator::Path(folder.blank("device", MIB));
        let mut queue = barelog_nvme::open(&locator, &options).unwrap();
        let buffer = queue.pool(MIB).take_past_limit(4096).unwrap();
        let error = queue.run(Command::write(Address(4096), buffer).durable()).unwrap_err();
        assert_eq!(error.status, Status::Os(libc::EOPNOTSUPP));
    });
}

#[test]
fn where_io_uring_is_forbidden_it_works_and_says_how() {
    for (errno, cause) in [(libc::EPERM, "not permitted"), (libc::ENOSYS, "not implemented")] {
        without_io_uring(errno, || {
            let folder = Folder::with_store();
            folder.feed("append s p", mixed_lines()).succeeds().says("sync back end").says(cause);
            folder.run("read s p").prints(mixed_lines()).says("sync back end");
            assert_eq!(folder.run("info s --json").json()["backend"], "sync");
            assert!(!folder.run("info s --io sync").succeeds().stderr.contains("io_uring"));
        });
    }
}

#[test]
fn a_back_end_that_was_asked_for_is_never_replaced() {
    let folder = Folder::with_numbers(3);
    for errno in [libc::EPERM, libc::ENOSYS] {
        without_io_uring(errno, || {
            for arguments in ["append s p", "read s p", "append new p"] {
                let run = || folder.feed(&format!("{arguments} --io uring"), "a\n");
                folder.keeps("s", || drop(run().fails("io_uring was asked for")));
            }
        });
    }
    assert!(!folder.path("new").exists());
}

#[test]
fn with_little_lockable_memory_it_works_and_says_how() {
    const NOBODY: u32 = 65534;
    // Root is not held to the limit, and another user may not reach the build's folder.
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    Run::of(Command::new("install").arg(PROGRAM).arg(folder.path()), "").succeeds();
    let limited = |arguments: &str, input: &[u8]| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -l 64 && exec ./barelog {arguments}")]);
        if nix::unistd::geteuid().is_root() {
            shell.uid(NOBODY).gid(NOBODY);
        }
        Run::of(shell.current_dir(&folder), input)
    };
    let run = limited("append s p", &mixed_lines()).succeeds();
    // The ring itself may count against the limit.
    assert!(run.stderr.contains("ulimit -l") || run.stderr.contains("sync back end"), "{run:?}");
    limited("read s p", b"").prints(mixed_lines());
}

#[test]
fn the_limit_on_file_size_is_a_full_disk_and_not_a_signal() {
    let folder = Folder::with_store();
    // POSIX counts this limit in units of 512 bytes.
    let limited = |arguments: &str, input: String| {
        Run::of(&mut folder.shell(&format!("ulimit -f 8192 && exec $0 {arguments}")), input)
    };
    limited("append s p", numbers(0..2_000_000)).fails("the store is full");
    let stored = folder.offsets("p").unwrap().end;
    assert!(stored > 300_000, "only {stored}");
    folder.run("read s p").prints(numbers(0..stored));
    limited("delete s p", String::new()).succeeds();
    limited("append s p", numbers(0..100_000)).succeeds();

    let mut tighter = folder.shell("ulimit -f 2048 && exec $0 append new p");
    Run::of(&mut tighter, "").fails("no room for a new store");
    assert!(!folder.path("new").exists());
}
