//! A store in a program that forks, runs other programs, and starts and ends threads.

use std::process::Command;
use std::{fs, thread};

use barelog::{Options, Store};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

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
        folder.run("info s").fails("is locked");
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
            token.wait_timeout(std::time::Duration::from_micros(20));
            token
        };
        thread::scope(|scope| scope.spawn(submit).join().unwrap())
    };
    let tokens: Vec<_> = records.iter().map(append_and_exit).collect();
    tokens.iter().for_each(|token| token.wait().unwrap());
    store.close().unwrap();
    folder.run("read s p --format raw").prints(records.concat());
}
