//! What a careless host does around a store: it deletes its file, or forks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};
use std::{fs, thread};

use barelog::polled::{Core, Cursor};
use barelog::{Error, IoMode, Result, Store};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, alarm, fork};

use crate::{contents, record, scratch, small};

/// Far more than the second that is promised, since the machine may be busy.
const PATIENCE: Duration = Duration::from_secs(20);

#[test]
fn a_store_whose_file_is_deleted_halts_and_can_still_be_read_and_backed_up() {
    for io in [IoMode::Uring, IoMode::Sync] {
        let (folder, path) = scratch();
        let store = Store::create(&path, small().io(io)).unwrap();
        let log = store.partition("log").unwrap();
        let (mut writer, deadline) = (log.writer(), Instant::now() + PATIENCE);
        writer.append(&record(0, 100_000)).unwrap().wait().unwrap();
        fs::remove_file(&path).unwrap();
        while writer.append(b"more").and_then(|token| token.wait()).is_ok() {
            assert!(Instant::now() < deadline, "appends are still acknowledged");
            thread::sleep(Duration::from_millis(5));
        }
        let error = writer.append(b"refused").unwrap_err();
        assert!(matches!(error, Error::Halted(_)), "{error}");
        for words in ["deleted", "back it up", "store.barelog"] {
            assert!(error.to_string().contains(words), "{error}");
        }

        let (kept, backup) = (contents(&log), folder.path().join("backup"));
        assert_eq!(kept[0], record(0, 100_000));
        store.backup(&backup, |_| {}).unwrap();
        barelog::restore(&backup, &path, small(), |_| {}).unwrap();
        let restored = Store::open(&path, small()).unwrap();
        assert!(contents(&restored.partition("log").unwrap()).starts_with(&kept));
    }
}

#[test]
fn an_idle_store_notices_that_its_file_is_replaced_and_so_does_a_close() {
    let (folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let mut tail = store.partition("log").unwrap().read(..).follow();
    thread::sleep(Duration::from_millis(300));
    fs::write(folder.path().join("other"), b"").unwrap();
    fs::rename(folder.path().join("other"), &path).unwrap();
    let next = tail.next_timeout(PATIENCE);
    assert!(matches!(next, std::task::Poll::Ready(Some(Err(Error::Halted(_))))), "{next:?}");

    let store = Store::create(&path, small()).unwrap();
    fs::remove_file(&path).unwrap();
    assert!(matches!(store.close(), Err(Error::Halted(_))));
}

#[test]
fn a_store_whose_file_is_only_renamed_goes_on() {
    let (folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    fs::rename(&path, folder.path().join("moved")).unwrap();
    thread::sleep(Duration::from_millis(1200));
    store.partition("log").unwrap().writer().append(b"kept").unwrap().wait().unwrap();
    store.close().unwrap();
}

fn in_a_child(story: impl FnOnce()) {
    // SAFETY: the child runs the story on its one thread, and ends without returning to the test
    // harness. glibc's allocator stays usable across a fork.
    match unsafe { fork() }.unwrap() {
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None).unwrap(), WaitStatus::Exited(child, 0));
        }
        ForkResult::Child => {
            alarm::set(PATIENCE.as_secs() as u32);
            let failed = catch_unwind(AssertUnwindSafe(story)).is_err();
            // SAFETY: it only ends the process.
            unsafe { nix::libc::_exit(failed.into()) }
        }
    }
}

#[track_caller]
fn assert_forked<T>(outcome: Result<T>) {
    assert!(outcome.is_err_and(|error| error.to_string().contains("fork")));
}

#[test]
fn each_call_in_a_forked_child_is_refused_by_name_and_the_parent_goes_on() {
    let (folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    let log = store.partition("log").unwrap();
    let mut writer = log.writer();
    writer.append_many(&["one", "two", "three"]).unwrap().wait().unwrap();
    let (mut reader, mut room) = (log.read(..), writer.reserve(100).unwrap());
    reader.next().unwrap().unwrap();
    let mut core = Core::create(folder.path().join("polled"), small()).unwrap();
    let polled = core.partition("log").unwrap();
    let polled_writer = core.writer(polled).unwrap();
    let in_flight = core.append(&polled_writer, b"in flight").unwrap();

    in_a_child(|| {
        assert_forked(writer.append(b"from the child"));
        assert_forked(writer.append(&record(0, 100_000)));
        assert_forked(writer.commit(&mut room));
        assert_forked(reader.next().unwrap());
        assert_forked(log.get(0));
        assert_forked(store.partition("other"));
        assert_forked(store.info());
        assert_forked(store.eventfd());
        assert_forked(store.backup(folder.path().join("backup"), |_| {}));
        assert_forked(store.clone().close());
        assert_forked(core.append(&polled_writer, b"from the child"));
        assert_forked(core.wait_for(&in_flight));
        assert_forked(core.snapshot());
        let std::task::Poll::Ready(Some(read)) = core.read(&mut Cursor::new(polled, ..)) else {
            panic!("the read is not refused");
        };
        assert_forked(read);
        core.poll();
        Store::create(folder.path().join("the child's own"), small()).unwrap().close().unwrap();
    });

    writer.append(b"four").unwrap().wait().unwrap();
    assert_eq!(reader.count(), 3);
    core.wait_for(&in_flight).unwrap();
}
