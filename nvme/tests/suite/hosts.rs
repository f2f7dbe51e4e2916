//! Devices in a process that closes its standard streams, or forks.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, io, panic};

use barelog_nvme::*;

use crate::model::Model;
use crate::support::*;

const CLOSES_STREAMS: &str = "BARELOG_CLOSES_STREAMS";
const FORKS: &str = "BARELOG_FORKS";

fn open_device(locator: &str) -> Device {
    open(&Locator::parse(locator).unwrap(), &DeviceOptions::default()).unwrap().into()
}

fn exit(status: i32) -> ! {
    // SAFETY: it ends the process, and runs no handler of the test harness.
    unsafe { libc::_exit(status) }
}

/// In a child process of one of the assertions below, plays the host and never returns.
pub(crate) fn play_the_host_if_child() {
    if let Ok(locator) = env::var(CLOSES_STREAMS) {
        // SAFETY: nothing in this process owns these descriptors.
        (0..=2).for_each(|number| _ = unsafe { libc::close(number) });
        let mut device = open_device(&locator);
        device.write_and_prove(0, &[1; BLOCK]).unwrap();
        let target = |number| fs::read_link(format!("/proc/self/fd/{number}"));
        let is_ours = |number| target(number).is_ok_and(|path| path != *"/dev/null");
        let ours = (0..=2).filter(|&number| is_ours(number)).count();
        drop(device);
        exit(ours as i32);
    }
    if let Ok(locator) = env::var(FORKS) {
        let mut device = open_device(&locator);
        device.write_and_prove(0, &[1; BLOCK]).unwrap();
        // SAFETY: the child only uses the standard streams, which no other thread does.
        if unsafe { libc::fork() } == 0 {
            println!("\nforked");
            println!("{}", io::read_to_string(io::stdin()).unwrap());
            exit(0);
        }
        loop {
            device.write(BLOCK, &[2; BLOCK]).unwrap();
        }
    }
}

pub(crate) fn assert_standard_descriptors_are_avoided(locator: &str) {
    let output = child(CLOSES_STREAMS, locator).output().unwrap();
    assert_eq!(output.status.code(), Some(0), "so many of them are the device's");
}

pub(crate) fn assert_opens_after_a_fork_and_a_kill(locator: &str) {
    let mut owner =
        child(FORKS, locator).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = owner.stdin.take().unwrap();
    let mut output = BufReader::new(owner.stdout.take().unwrap());
    assert!(output.by_ref().lines().any(|line| line.unwrap() == "forked"));
    let second = open(&Locator::parse(locator).unwrap(), &DeviceOptions::default());
    owner.kill().unwrap();
    owner.wait().unwrap();
    assert!(matches!(second, Err(OpenError::Locked(_))), "{second:?}");

    open_device(locator).assert_holds(0, &[1; BLOCK]);
    input.write_all(b"still alive").unwrap();
    drop(input);
    assert!(io::read_to_string(output).unwrap().contains("still alive"));
}

fn on_a_file_and_a_controller(assertion: fn(&str)) {
    play_the_host_if_child();
    let (folder, model) = (scratch(), Model::new(|_| {}));
    assertion(&model.locator(1).to_string());
    assertion(image(&folder, "a").to_str().unwrap());
}

#[test]
fn no_descriptor_of_a_device_gets_the_number_of_a_closed_standard_stream() {
    on_a_file_and_a_controller(assert_standard_descriptors_are_avoided);
}

#[test]
fn a_forked_child_does_not_keep_the_device_of_an_owner_that_died() {
    on_a_file_and_a_controller(assert_opens_after_a_fork_and_a_kill);
}

/// What a child of `fork` may try with a device that has a write in flight under `barrier`.
fn use_in_a_child(mut device: Device, barrier: Barrier, unsent: Command, mut turn: Turn) {
    turn.run(Duration::from_secs(60));
    drop(turn);
    let completions = device.drain();
    assert_eq!(completions.len(), 1);
    let Device { queue, pool } = &mut device;
    let name = format!("{:?}", queue.name());
    let errors = [
        completions[0].result.unwrap_err().to_string(),
        queue.wait_for_proof(barrier).unwrap_err().to_string(),
        queue.run(unsent).unwrap_err().to_string(),
        queue.check_linked().unwrap_err().to_string(),
        queue.claim().unwrap_err().to_string(),
        queue.add_queue().unwrap_err().to_string(),
    ];
    for error in errors {
        assert!(error.starts_with(&format!("{name} was opened before a fork")), "{error}");
    }
    assert!(pool.take(BLOCK).unwrap_err().to_string().contains("before a fork"));

    // These may get the numbers that the device's descriptors had, and must survive its drop.
    let files: Vec<_> = (0..20).map(|_| fs::File::open("/dev/null").unwrap()).collect();
    drop((device, completions));
    assert!(files.iter().all(|file| file.metadata().is_ok()));
}

#[test]
fn a_queue_in_a_forked_child_is_refused_by_name_and_goes_on_in_the_parent() {
    const SHARES: &str = "BARELOG_SHARES";
    let Ok(locator) = env::var(SHARES) else {
        return on_a_file_and_a_controller(|locator| {
            let output = child(SHARES, locator).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        });
    };
    // SAFETY: the child uses no lock that another thread can hold.
    let with_handlers = || unsafe { libc::fork() };
    // SAFETY: the same. With no other flag and no stack, `clone` copies the process as `fork` does.
    let bare = || unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) as i32 };
    for (seed, fork) in (0..).zip::<[fn() -> i32; 2]>([with_handlers, bare]) {
        let (mut device, bytes) = (open_device(&locator), pattern(seed, MIB));
        let (sent, unsent) = (device.writing(0, &bytes), device.writing(0, &[9; BLOCK]));
        let (parent, barrier) = (Process::current(), device.guarded(sent));
        let turn = device.queue.begin_turn().unwrap();
        let child = fork();
        if child == 0 {
            let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
                assert!(!parent.is_current() && Process::current().is_current());
                use_in_a_child(device, barrier, unsent, turn);
            }));
            exit(outcome.is_err().into());
        }
        let mut status = -1;
        // SAFETY: `status` is valid for writing.
        assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        assert!(parent.is_current());
        device.queue.end_turn(turn);
        device.queue.wait_for_proof(barrier).unwrap();
        device.assert_holds(0, &bytes);
    }
}
