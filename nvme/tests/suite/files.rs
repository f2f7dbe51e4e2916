//! Opening, locking, creating and growing files.

use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Stdio;
use std::{env, fs};

use barelog_nvme::*;

use crate::support::*;

const MODES: [IoMode; 2] = [IoMode::Uring, IoMode::Sync];

fn open_path(path: &Path, change: impl FnOnce(&mut DeviceOptions)) -> Result<Queue, OpenError> {
    open(&Locator::Path(path.into()), &options(change))
}

fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().display().to_string())
        .collect()
}

#[test]
fn the_lock_holds_under_every_name_of_the_file() {
    let folder = scratch();
    let [path, soft, hard] =
        [image(&folder, "a"), folder.path().join("b"), folder.path().join("c")];
    symlink(&path, &soft).unwrap();
    fs::hard_link(&path, &hard).unwrap();
    let _held = open_path(&path, |_| {}).unwrap();
    for other in [soft, hard] {
        assert!(matches!(open_path(&other, |_| {}), Err(OpenError::Locked(_))));
    }
}

#[test]
fn readers_share_a_file_with_each_other_and_never_with_a_writer() {
    let folder = scratch();
    let path = image(&folder, "a");
    let reader = || open_path(&path, |options| options.read_only = true);
    let readers = [reader().unwrap(), reader().unwrap()];
    assert!(matches!(open_path(&path, |_| {}), Err(OpenError::Locked(_))));
    drop(readers);
    let _writer = open_path(&path, |_| {}).unwrap();
    assert!(matches!(reader(), Err(OpenError::Locked(_))));
}

/// In a child process, writes to the device until it is killed.
pub(crate) fn keep_writing_if_child() {
    let Some(locator) = env::var_os("BARELOG_VICTIM") else { return };
    let queue = open(&Locator::parse(locator).unwrap(), &DeviceOptions::default()).unwrap();
    let mut device = Device::from(queue);
    for round in 0.. {
        for index in 0..32 {
            let command = device.writing(index * 16 * BLOCK, &[0xdd; 16 * BLOCK]);
            device.queue.submit(command);
        }
        device.queue.poll();
        if round == 1 {
            println!("\nwriting");
        }
        device.drain();
    }
}

/// Has a child that writes to `locator` killed, and opens it at once.
pub(crate) fn assert_opens_after_a_kill(locator: &str) {
    let mut victim = child("BARELOG_VICTIM", locator).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "writing"));
    let reopen = || open(&Locator::parse(locator).unwrap(), &DeviceOptions::default());
    let second = reopen();
    victim.kill().unwrap();
    victim.wait().unwrap();
    assert!(matches!(second, Err(OpenError::Locked(_))), "{second:?}");

    let (mut device, bytes) = (Device::from(reopen().unwrap()), pattern(1, 2 * MIB));
    device.write_and_prove(0, &bytes).unwrap();
    device.assert_holds(0, &bytes);
}

#[test]
fn a_file_opens_at_once_after_its_owner_is_killed() {
    keep_writing_if_child();
    let folder = scratch();
    let path = image(&folder, "a");
    (0..3).for_each(|_| assert_opens_after_a_kill(path.to_str().unwrap()));
}

#[test]
fn what_is_no_device_is_refused_by_name() {
    let folder = scratch();
    let fifo = folder.path().join("fifo");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let message = |path: &Path| open_path(path, |_| {}).unwrap_err().to_string();
    assert!(message(folder.path()).contains("is a directory"));
    assert!(message(&fifo).contains("neither a file nor a block device"));
    assert!(message(&folder.path().join("missing")).contains("does not exist"));
}

#[test]
fn a_new_file_has_its_name_only_once_it_is_linked_and_is_locked_by_then() {
    for io in MODES {
        let (folder, bytes) = (scratch(), pattern(1, MIB));
        let path = folder.path().join("new");
        let (queue, new) = create_file(&path, &options(|options| options.io = io)).unwrap();
        let mut device = Device::from(queue);
        assert_eq!(device.write(0, &bytes).unwrap_err().status, Status::OutOfRange);
        device.prove(Command::grow(extent(0, MIB))).unwrap();
        assert_eq!(device.queue.geometry().size, MIB as u64);
        device.write_and_prove(0, &bytes).unwrap();
        assert!(names_in(folder.path()).is_empty());

        new.link().unwrap();
        assert!(matches!(open_path(&path, |_| {}), Err(OpenError::Locked(_))));
        assert!(fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn a_file_shrinks_and_grows_again_on_a_disk_and_in_tmpfs() {
    let in_memory = (tempfile::tempdir_in("/dev/shm").unwrap(), IoMode::Auto);
    for (folder, io) in MODES.map(|io| (scratch(), io)).into_iter().chain([in_memory]) {
        let (path, bytes) = (folder.path().join("file"), pattern(1, 2 * MIB));
        fs::write(&path, &bytes).unwrap();
        let mut queue = open_path(&path, |options| options.io = io).unwrap();
        let sibling = queue.add_queue().unwrap();
        queue.claim().unwrap();
        queue.run(Command::shrink(extent(MIB, MIB))).unwrap();
        assert!(fs::read(&path).unwrap() == bytes[..MIB]);
        drop(queue);

        let mut device = Device::from(sibling);
        device.queue.claim().unwrap();
        assert_eq!(device.write(MIB, &bytes[MIB..]).unwrap_err().status, Status::OutOfRange);
        device.prove(Command::grow(extent(MIB, MIB))).unwrap();
        device.write_and_prove(MIB, &bytes[MIB..]).unwrap();
        assert!(fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn a_new_file_that_is_not_linked_leaves_nothing() {
    let folder = scratch();
    drop(create_file(&folder.path().join("new"), &DeviceOptions::default()).unwrap());
    assert!(names_in(folder.path()).is_empty());
}

#[test]
fn creating_never_replaces_a_file() {
    let folder = scratch();
    let path = folder.path().join("new");
    let create = || create_file(&path, &DeviceOptions::default());
    let (_queue, new) = create().unwrap();
    fs::write(&path, "first").unwrap();
    assert!(matches!(new.link(), Err(OpenError::Exists(_))));
    assert!(matches!(create(), Err(OpenError::Exists(_))));
    assert_eq!(fs::read(&path).unwrap(), b"first");
}

#[test]
fn a_mistyped_device_is_not_created() {
    let error = create_file(Path::new("/dev/barelog-no-such-drive"), &DeviceOptions::default());
    assert!(error.unwrap_err().to_string().contains("no file is made under /dev"));
}

#[test]
fn the_limit_on_file_size_is_a_full_disk_and_not_a_signal() {
    let Some(folder) = env::var_os("BARELOG_LIMITED") else {
        let folder = scratch();
        let output = child("BARELOG_LIMITED", folder.path()).output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    };
    use nix::sys::resource::{Resource, setrlimit};
    setrlimit(Resource::RLIMIT_FSIZE, MIB as u64, MIB as u64).unwrap();
    for io in MODES {
        let path = Path::new(&folder).join("new");
        let (mut queue, _new) = create_file(&path, &options(|options| options.io = io)).unwrap();
        queue.run(Command::grow(extent(0, MIB))).unwrap();
        assert!(queue.run(Command::grow(extent(MIB, MIB))).unwrap_err().status.is_out_of_space());
    }
}

#[test]
fn holes_are_punched_in_a_file_only_on_request() {
    for (io, punch_holes) in MODES.into_iter().flat_map(|io| [(io, false), (io, true)]) {
        let folder = scratch();
        let path = image(&folder, "a");
        let queue =
            open_path(&path, |options| (options.io, options.punch_holes) = (io, punch_holes));
        let mut device = Device::from(queue.unwrap());
        device.write_and_prove(0, &pattern(1, MIB)).unwrap();
        assert_eq!(device.prove(Command::deallocate(extent(0, MIB))).is_ok(), punch_holes);
        assert_eq!(path.metadata().unwrap().blocks() * 512 < MIB as u64, punch_holes);
        assert_eq!(device.queue.geometry().supports(Action::WriteZeroes), punch_holes);
    }
}

#[test]
fn a_lone_awaited_write_can_be_a_plain_system_call() {
    let folder = scratch();
    let mut device = Device::from(open_path(&image(&folder, "a"), |_| {}).unwrap());
    let barrier = device.queue.barrier(Priority::Urgent);
    let command = device.writing(0, &pattern(1, BLOCK)).durable().under(&barrier);
    device.queue.submit(command);
    let mut call = device.queue.begin_blocking_call().unwrap();
    call.run();
    device.queue.end_blocking_call(call);
    assert!(matches!(device.queue.prove(barrier), Verdict::Proven(_)));
    device.assert_holds(0, &pattern(1, BLOCK));
}

#[test]
fn a_flush_that_outlives_its_queue_voids_every_later_write_of_the_others() {
    let folder = scratch();
    let mut stays = open_path(&image(&folder, "a"), |_| {}).unwrap();
    let mut leaves = stays.add_queue().unwrap();
    leaves.submit(Command::flush().priority(Priority::Urgent));
    let turn = leaves.begin_turn().unwrap();
    drop(leaves);

    let (barrier, buffer) = (stays.barrier(Priority::Normal), stays.pool(MIB).take(BLOCK));
    stays.submit(Command::write(Address(0), buffer.unwrap().unwrap()).under(&barrier));
    assert_eq!(stays.wait_for_proof(barrier).unwrap_err().status, Status::Voided);
    drop(turn);
}

#[test]
fn a_buffer_in_a_turn_that_outlives_its_queue_is_never_lent_again() {
    let folder = scratch();
    let mut queue = open_path(&image(&folder, "a"), |_| {}).unwrap();
    let mut pool = queue.pool(MIB);
    queue.submit(Command::read(Address(0), pool.take(MIB).unwrap().unwrap()));
    let mut turn = queue.begin_turn().unwrap();
    drop(queue);
    assert!(pool.take(BLOCK).unwrap().is_none());
    turn.run(std::time::Duration::ZERO);
}

#[test]
fn a_file_is_unlinked_once_its_last_name_is_gone_and_can_still_be_read() {
    let folder = scratch();
    let [path, moved, hard] =
        [image(&folder, "a"), folder.path().join("b"), folder.path().join("c")];
    let mut device = Device::from(open_path(&path, |_| {}).unwrap());
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
    fs::rename(&path, &moved).unwrap();
    fs::hard_link(&moved, &hard).unwrap();
    fs::remove_file(&moved).unwrap();
    device.queue.check_linked().unwrap();

    fs::rename(image(&folder, "other"), &hard).unwrap();
    let error = device.queue.check_linked().unwrap_err();
    assert!(error.to_string().starts_with(&format!("{path:?} was deleted or replaced")), "{error}");
    assert_eq!(device.queue.add_queue().unwrap().check_linked(), Err(error));
    device.assert_holds(0, &[1; BLOCK]);
}

#[test]
fn a_file_has_no_name_to_lose_until_it_gets_one() {
    let folder = scratch();
    let nameless = tempfile::tempfile_in(&folder).unwrap();
    let by_descriptor = format!("/proc/self/fd/{}", nameless.as_raw_fd());
    open_path(Path::new(&by_descriptor), |_| {}).unwrap().check_linked().unwrap();

    let path = folder.path().join("new");
    let (queue, new) = create_file(&path, &DeviceOptions::default()).unwrap();
    queue.check_linked().unwrap();
    new.link().unwrap();
    fs::remove_file(&path).unwrap();
    assert_eq!(queue.check_linked().unwrap_err().status, Status::Unlinked);
}

#[test]
fn the_next_claim_sees_how_far_the_last_writer_grew_the_file() {
    let folder = scratch();
    let mut first = open_path(&image(&folder, "a"), |_| {}).unwrap();
    let mut second = first.add_queue().unwrap();
    first.claim().unwrap();
    first.run(Command::grow(extent(DEVICE_SIZE, MIB))).unwrap();
    drop(first);
    second.claim().unwrap();
    assert_eq!(second.geometry().size as usize, DEVICE_SIZE + MIB);
}
