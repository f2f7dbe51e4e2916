//! Backups, restores and scrubs of a store that is in use.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use barelog::{BackupError, Batch, Error, OpenError, Store, restore};

use crate::{contents, record, scratch, small};

#[test]
fn a_live_backup_is_one_point_in_time_after_all_that_was_acknowledged() {
    let (folder, path) = scratch();
    let [file, copy] = ["backup", "copy"].map(|name| folder.path().join(name));
    let store = Store::create(&path, small()).unwrap();
    let length = |number| if number % 4 == 0 { 100_000 } else { 300 };
    let (acknowledged, done) = (AtomicU64::new(0), AtomicBool::new(false));
    let wait_for = |count| {
        while acknowledged.load(SeqCst) < count {
            thread::sleep(std::time::Duration::from_millis(1));
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            let writers = ["a", "b"].map(|name| store.partition(name).unwrap().writer());
            for number in (0..3000).take_while(|_| !done.load(SeqCst)) {
                let mut batch = Batch::new();
                for writer in &writers {
                    batch.append(writer, &record(number, length(number)));
                    batch.trim(writer, number.saturating_sub(59));
                }
                store.submit(&mut batch).unwrap().wait().unwrap();
                if number % 16 == 0 {
                    drop(store.checkpoint().unwrap());
                }
                acknowledged.store(number + 1, SeqCst);
            }
            acknowledged.store(u64::MAX, SeqCst);
        });
        wait_for(70);
        let (before, mut held) = (acknowledged.load(SeqCst), None);
        // At the first chunk, the backup waits until all that it is to copy has been trimmed.
        let outcome = store.backup(&file, |_| {
            held.get_or_insert_with(|| {
                wait_for(acknowledged.load(SeqCst).saturating_add(120));
                store.metrics().unwrap().space.pinned
            });
        });
        let scrub = store.scrub();
        done.store(true, SeqCst);
        assert_eq!((outcome.unwrap().records, scrub.unwrap().damage), (120, vec![]));
        assert!(held > Some(2 << 20), "{held:?}");
        assert_eq!(store.metrics().unwrap().space.pinned, 0);

        restore(&file, &copy, small(), |_| {}).unwrap();
        let copy = Store::open(&copy, small()).unwrap();
        let [a, b] = ["a", "b"].map(|name| copy.existing_partition(name).unwrap());
        let offsets = a.offsets().unwrap();
        assert!(offsets.end >= before && b.offsets().unwrap() == offsets);
        let expected: Vec<_> = offsets.map(|number| record(number, length(number))).collect();
        assert!(contents(&a) == expected && contents(&b) == expected);
    });
}

#[test]
fn a_backup_replaces_only_a_backup_and_keeps_its_link_and_permissions() {
    let (folder, path) = scratch();
    let [file, link, notes] = ["backup", "link", "notes"].map(|name| folder.path().join(name));
    let store = Store::create(&path, small()).unwrap();
    fs::write(&notes, "dear diary").unwrap();
    for taken in [&path, &notes] {
        assert!(matches!(store.backup(taken, |_| {}), Err(Error::Backup(BackupError::Occupied))));
    }
    let late = store.backup(&file, |_| fs::write(&file, "came meanwhile").unwrap());
    assert!(matches!(late, Err(Error::Backup(BackupError::Occupied))));
    assert_eq!(fs::read_to_string(&file).unwrap(), "came meanwhile");

    fs::write(&file, "").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    symlink(&file, &link).unwrap();
    store.backup(&file, |_| {}).unwrap();
    let first = fs::read(&file).unwrap();
    store.partition("new").unwrap();
    store.backup(&link, |_| assert!(fs::read(&file).unwrap() == first)).unwrap();
    assert!(link.is_symlink() && fs::read(&file).unwrap() != first);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);
}

#[test]
fn a_restore_replaces_a_file_only_when_told_to_and_only_at_its_end() {
    let (folder, path) = scratch();
    let file = folder.path().join("backup");
    let store = Store::create(&path, small()).unwrap();
    let mut writer = store.partition("log").unwrap().writer();
    writer.append(b"kept").unwrap().wait().unwrap();
    store.backup(&file, |_| {}).unwrap();
    writer.append(b"later").unwrap().wait().unwrap();
    for locked in [&path, &file] {
        let refused = restore(&file, locked, small().overwrite(true), |_| {});
        assert!(matches!(refused, Err(Error::Open(why)) if matches!(*why, OpenError::Locked(_))));
    }
    store.close().unwrap();
    assert!(matches!(restore(&file, &path, small(), |_| {}), Err(Error::AlreadyAStore)));

    let (old, mut passes) = (fs::read(&path).unwrap(), Vec::new());
    let watch = |progress: barelog::Progress| {
        assert!(fs::read(&path).unwrap() == old);
        passes.push(progress.verifying);
    };
    restore(&file, &path, small().overwrite(true), watch).unwrap();
    assert_eq!(passes, [true, false]);
    let store = Store::open(&path, small()).unwrap();
    assert_eq!(contents(&store.existing_partition("log").unwrap()), [b"kept"]);
}

#[test]
fn a_restore_spares_a_store_that_has_taken_its_targets_name_meanwhile() {
    let (folder, path) = scratch();
    let [file, moved] = ["backup", "moved"].map(|name| folder.path().join(name));
    let old = Store::create(&path, small()).unwrap();
    old.partition("log").unwrap().writer().append(b"old").unwrap().wait().unwrap();
    old.backup(&file, |_| {}).unwrap();
    old.close().unwrap();

    let mut live = None;
    let restored = restore(&file, &path, small().overwrite(true), |progress| {
        if !progress.verifying && live.is_none() {
            fs::rename(&path, &moved).unwrap();
            live = Some(Store::create(&path, small()).unwrap());
        }
    });
    assert!(matches!(restored, Err(Error::Open(why)) if matches!(*why, OpenError::Exists(_))));
    live.take().unwrap().partition("log").unwrap().writer().append(b"new").unwrap().wait().unwrap();
    assert_eq!(contents(&Store::open(&path, small()).unwrap().partition("log").unwrap()), [b"new"]);
}

#[test]
fn a_store_that_nobody_calls_wakes_for_its_scrub() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small()).unwrap();
    store.partition("log").unwrap().writer().append(b"kept").unwrap().wait().unwrap();
    store.close().unwrap();
    let pause = std::time::Duration::from_millis(20);
    let store = Store::open(&path, small().read_only(true).scrub_interval(pause)).unwrap();
    let report = (0..3000).find_map(|_| {
        thread::sleep(pause);
        store.last_scrub().unwrap()
    });
    assert_eq!(report.unwrap().records, 1);
}
