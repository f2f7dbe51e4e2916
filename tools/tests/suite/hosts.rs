//! A store in a program that forks, runs other programs, and starts and ends threads.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;
use std::{fs, panic, thread};

use barelog::{IoMode, Options, Store};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

use crate::support::disk::Disk;
use crate::support::*;

fn open(folder: &Folder) -> Store {
    Store::open(folder.path("s"), Options::default()).unwrap()
}

#[test]
fn a_forked_child_that_drops_the_store_leaves_it_to_its_parent() {
    in_own_process(|| {
        let folder = Folder::with_store();
        let store = open(&folder);
        let mut writer = store.partition("p").unwrap().writer();
        let records: Vec<_> = (0..20).map(|seed| noise(seed, MIB >> (seed % 2 * 12))).collect();
        for record in &records {
            let in_flight = writer.append(record).unwrap();
            // SAFETY: the child only drops handles, which the store allows, and then exits.
            match unsafe { fork() }.unwrap() {
                ForkResult::Child => {
                    drop((writer, store));
                    // SAFETY: it ends the process, and runs none of the parent's handlers.
                    unsafe { libc::_exit(0) }
                }
                ForkResult::Parent { child } => {
                    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
                }
            }
            in_flight.wait().unwrap();
        }
        folder.run("checkpoint s").fails("is locked");
        store.close().unwrap();
        folder.run("read s p --format raw").prints(records.concat());
    });
}

#[test]
fn a_forked_child_that_drops_a_polled_core_leaves_its_ring_alone() {
    in_own_process(|| {
        let folder = Folder::with_store();
        let mut core = barelog::polled::Core::open(folder.path("s"), Options::default()).unwrap();
        let writer = core.partition("p").and_then(|partition| core.writer(partition)).unwrap();
        // SAFETY: the child only drops the core, which that allows, and then exits.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            drop(core);
            // SAFETY: it ends the process, and runs none of the parent's handlers.
            unsafe { libc::_exit(0) }
        };
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        let token = core.append(&writer, b"after").unwrap();
        core.wait_for(&token).unwrap();
    });
}

/// Runs `body` in a forked child, which then exits.
fn in_child(body: impl FnOnce()) -> Pid {
    // SAFETY: the callers run in a process of their own, and the child touches no inherited lock.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        let failed = panic::catch_unwind(panic::AssertUnwindSafe(body)).is_err();
        // SAFETY: it ends the process, and runs none of the parent's handlers.
        unsafe { libc::_exit(failed.into()) }
    };
    child
}

/// A process that has the store open, and that has forked a worker which never uses it.
struct Owner {
    process: Pid,
    /// The owner answers on this, and after its death the worker does.
    socket: UnixStream,
}

impl Owner {
    /// Returns once "first" is durable. The owner submits "second" when it is next asked.
    fn start(folder: &Folder, io: IoMode) -> Self {
        let (socket, mut theirs) = UnixStream::pair().unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let process = in_child(|| {
            let store = Store::open(folder.path("s"), Options::default().io(io)).unwrap();
            let mut writer = store.partition("p").unwrap().writer();
            writer.append(b"first").unwrap().wait().unwrap();
            let (mut owner_is_gone, held) = std::io::pipe().unwrap();
            let mut held = Some(held);
            in_child(|| {
                held = None;
                owner_is_gone.read_to_end(&mut Vec::new()).unwrap();
                while theirs.read_exact(&mut [0]).is_ok() && theirs.write_all(b"w").is_ok() {}
            });
            for record in [None, Some(b"second")] {
                theirs.read_exact(&mut [0]).unwrap();
                let _token = record.map(|record| writer.append(record).unwrap());
                theirs.write_all(b"o").unwrap();
            }
            theirs.read_exact(&mut [0]).ok();
        });
        let mut owner = Self { process, socket };
        assert_eq!(owner.ask(), b'o');
        owner
    }

    fn ask(&mut self) -> u8 {
        let mut answer = [0];
        self.socket.write_all(b"?").and_then(|()| self.socket.read_exact(&mut answer)).unwrap();
        answer[0]
    }

    fn kill(&self) {
        // SAFETY: the call touches no memory, and the process is our child, not yet reaped.
        assert_eq!(unsafe { libc::kill(self.process.as_raw(), libc::SIGKILL) }, 0);
    }
}

impl Drop for Owner {
    /// Ends the worker.
    fn drop(&mut self) {
        self.socket.shutdown(std::net::Shutdown::Both).unwrap();
    }
}

#[test]
fn a_forked_child_does_not_keep_the_lock_of_an_owner_that_died() {
    in_own_process(|| {
        for io in [IoMode::Auto, IoMode::Sync] {
            let folder = Folder::with_store();
            let mut owner = Owner::start(&folder, io);
            folder.run("checkpoint s").fails("is locked");
            owner.kill();
            waitpid(owner.process, None).unwrap();
            folder.feed("append s p", "next\n").succeeds();
            folder.run("read s p").prints("first\nnext\n");
            assert_eq!(owner.ask(), b'w', "the child lived all along");
        }
    });
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn after_a_fork_the_next_open_still_waits_for_the_last_write_of_an_owner_that_died() {
    in_own_process(|| {
        for io in [IoMode::Auto, IoMode::Sync] {
            let folder = Folder::new();
            let mut disk =
                Disk::new(&folder.blank("image", 32 * MIB), 512).linked_as(&folder.path("s"));
            folder.run("create s --wal-size 1MiB").succeeds();
            let name = disk.device.file_name().unwrap().display().to_string();
            let writes_in_flight = || {
                let counts = fs::read_to_string(format!("/sys/block/{name}/inflight")).unwrap();
                counts.split_whitespace().last() != Some("0")
            };
            let mut owner = Owner::start(&folder, io);
            disk.stall();
            owner.ask();
            let mut tries = (0..1000).inspect(|_| thread::sleep(Duration::from_millis(10)));
            let stalled = tries.any(|_| writes_in_flight());
            owner.kill();
            // An open that got the lock would wait for the disk, so the disk is healed meanwhile.
            let early = thread::scope(|scope| {
                let impatient = Options::default().timeout(Duration::from_millis(500));
                let early = scope.spawn(|| Store::open(folder.path("s"), impatient).map(drop));
                (0..1000)
                    .take_while(|_| !early.is_finished())
                    .for_each(|_| thread::sleep(Duration::from_millis(10)));
                disk.heal();
                early.join().unwrap()
            });
            waitpid(owner.process, None).unwrap();
            assert!(stalled, "the owner's write never reached the disk");
            assert!(early.unwrap_err().to_string().contains("is locked"));

            folder.feed("append s p", "next\n").succeeds();
            folder.run("read s p").prints("first\nsecond\nnext\n");
            assert_eq!(owner.ask(), b'w', "the child lived all along");
        }
    });
}

#[test]
fn a_program_that_the_host_runs_inherits_nothing_of_the_store() {
    let folder = Folder::with_store();
    let store = open(&folder);
    let mut child = Running::start(&mut Command::new("cat"));
    child.send("started\n");
    child.line();
    for descriptor in fs::read_dir(format!("/proc/{}/fd", child.child.id())).unwrap() {
        let name = fs::read_link(descriptor.unwrap().path()).unwrap().display().to_string();
        assert!(!name.ends_with("/s") && !name.contains("io_uring"), "{name}");
    }
    store.partition("p").unwrap().writer().append(b"a").unwrap().wait().unwrap();
    store.close().unwrap();
    folder.run("read s p").prints("a\n");
    child.finish().succeeds();
}

#[test]
fn an_append_outlives_the_thread_that_made_it() {
    let folder = Folder::with_store();
    let store = open(&folder);
    let partition = store.partition("p").unwrap();
    let records: Vec<_> = (0..100).map(|seed| noise(seed, MIB >> (seed % 3 * 6))).collect();
    let append_and_exit = |record: &Vec<u8>| {
        let submit = || {
            let token = partition.writer().append(record).unwrap();
            // This starts the write, and is too short to see it end.
            token.wait_timeout(Duration::from_micros(20));
            token
        };
        thread::scope(|scope| scope.spawn(submit).join().unwrap())
    };
    let tokens: Vec<_> = records.iter().map(append_and_exit).collect();
    tokens.iter().for_each(|token| token.wait().unwrap());
    store.close().unwrap();
    folder.run("read s p --format raw").prints(records.concat());
}
