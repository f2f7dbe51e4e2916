//! A backup is one point in time, and is never shorter than the store without saying so.

use std::ops::Range;
use std::time::SystemTime;

use barelog::polled::Core;
use barelog::{BackupError, BackupInfo, Batch, Error, Options, Part, Result, Retention, restore};
use barelog_nvme::sim::{Disk, Fault};
use barelog_nvme::{Action, Address, Extent};

use crate::rig::*;

/// A partition's name, its offsets, each record's time and checksum, and its metadata.
type Dump = (String, Range<u64>, Vec<(SystemTime, u32)>, String);

pub(crate) fn dump(rig: &mut Rig) -> Vec<Dump> {
    let partitions = rig.info().partitions;
    let dump = |partition: barelog::PartitionInfo| {
        let (records, damage) = rig.scan(&partition.name);
        assert_eq!(damage, []);
        let records = records.iter().map(|found| (found.timestamp(), crc32c::crc32c(found)));
        let handle = rig.existing_partition(&partition.name).unwrap();
        let user = Vec::from_iter(rig.all_metadata(handle).unwrap());
        let marks = (rig.positions(handle).unwrap(), rig.holds(handle).unwrap());
        let metadata = format!("{user:?} {marks:?} {:?}", rig.retention(handle).unwrap());
        (partition.name, partition.first_offset..partition.next_offset, records.collect(), metadata)
    };
    partitions.into_iter().map(dump).collect()
}

/// A disk that behaves like a new file.
pub(crate) fn empty_file(seed: u64) -> Disk {
    let mut config = disks(seed + 1).last().unwrap();
    (config.size, config.grows_to, config.max_transfer) = (0, Some(64 << 20), 256 << 10);
    Disk::new(config)
}

/// Fills a store with a little of everything. Its records have about 23 KB each.
pub(crate) fn populate(rig: &mut Rig, records: u64) {
    rig.store("mixed", &mixed(0..records));
    rig.checkpoint().unwrap();
    let [mixed, empty, batch] = ["mixed", "empty", "batch"].map(|name| rig.writer(name));
    rig.run(|core| core.trim(&mixed, 2)).unwrap();
    let mut changes = Batch::new();
    changes.set_metadata(mixed, b"term", b"7").set_position(mixed, "reader", 4);
    changes
        .set_hold(mixed, "archiver", 3)
        .set_retention(mixed, Retention::default().max_bytes(1 << 40));
    rig.run(|core| core.submit(&mut changes)).unwrap();
    rig.run(|core| core.trim(&empty, 1 << 40)).unwrap();
    rig.run(|core| core.append_many(&batch, &[&b""[..], b"one", b"two"])).unwrap();
}

pub(crate) fn back_up(rig: &mut Rig) -> Disk {
    let file = empty_file(0);
    rig.checkpoint().unwrap();
    rig.snapshot().unwrap().backup(file.open().unwrap(), |_| {}).unwrap();
    file
}

pub(crate) fn restore_onto(rig: &mut Rig, file: &Disk) -> Result<BackupInfo> {
    restore(file.open()?, rig.disk.open()?, rig.options().overwrite(true), |_| {})
}

/// What a store that is restored from `file` holds.
fn restored(file: &Disk) -> Result<Vec<Dump>> {
    let mut rig = Rig::new();
    rig.close().unwrap();
    restore_onto(&mut rig, file)?;
    rig.open_intact();
    Ok(dump(&mut rig))
}

#[test]
fn a_snapshot_outlives_the_deletion_of_all_it_holds_and_the_reuse_of_all_space() {
    let (mut rig, file) = (Rig::new(), empty_file(0));
    populate(&mut rig, 120);
    rig.checkpoint().unwrap();
    let (expected, snapshot) = (dump(&mut rig), rig.snapshot().unwrap());
    let writer = rig.writer("mixed");
    rig.run(|core| core.delete(&writer)).unwrap();
    // Twice the disk. Only what the snapshot reaches is held, or this would not fit.
    for round in 0..16 {
        rig.store("churn", &records(round..round + 4, MIB / 2));
        let writer = rig.writer("churn");
        rig.run(|core| core.delete(&writer)).unwrap();
        rig.checkpoint().unwrap();
    }
    assert!((40 * LARGE as u64..3 << 20).contains(&rig.metrics().space.pinned));

    let info = snapshot.backup(file.open().unwrap(), |_| {}).unwrap();
    assert_eq!((info.partitions, info.records, info.store_id), (3, 121, rig.info().store_id));
    assert!(file.size() < info.bytes + 8192, "the backup is dense");
    assert_eq!(restored(&file).unwrap(), expected);
    rig.poll();
    assert_eq!(rig.metrics().space.pinned, 0);
    assert!(rig.info().used < 100_000);
    rig.crash();
}

#[test]
fn appends_take_the_space_of_slow_backups_which_fail_and_say_why() {
    let mut rig = Rig::with(orderly(), Options::default().max_size(8 << 20));
    let (writer, body) = (rig.writer("log"), record(0, LARGE));
    let append = |rig: &mut Rig| rig.run(|core| core.append(&writer, &body));
    while append(&mut rig).is_ok() {}
    let (running, unstarted) = (rig.snapshot().unwrap(), rig.snapshot().unwrap());
    let end = rig.bounds("log").end;
    assert!(matches!(append(&mut rig), Err(Error::Full)), "they hold nothing that is dropped");

    let (file, mut reports) = (empty_file(0), 0);
    let failed = running.backup(file.open().unwrap(), |_| {
        reports += 1;
        rig.run(|core| core.trim(&writer, end)).unwrap();
        (0..end / 2).for_each(|_| append(&mut rig).unwrap());
    });
    assert_eq!(reports, 1);
    for failed in [failed, unstarted.backup(empty_file(0).open().unwrap(), |_| {})] {
        let error = failed.unwrap_err();
        assert!(matches!(error, Error::Backup(_)), "{error}");
        assert!(error.to_string().contains("needed the space"), "{error}");
    }
    assert!(restored(&file).is_err());
    let expected = dump(&mut rig);
    assert_eq!(restored(&back_up(&mut rig)).unwrap(), expected);
}

#[test]
fn a_backup_in_the_place_of_a_store_is_called_one() {
    let mut rig = Rig::new();
    let file = back_up(&mut rig);
    let (open, options) = (|| file.open().unwrap(), Options::default);
    for error in [
        Core::open(open(), options()).unwrap_err(),
        Core::open_or_create(open(), options()).unwrap_err(),
        Core::create(open(), options()).unwrap_err(),
        barelog::verify(open(), options(), |_| {}).unwrap_err(),
        barelog::salvage(open(), empty_file(0).open().unwrap(), options(), |_| {}).unwrap_err(),
    ] {
        let text = error.to_string();
        assert!(text.contains("is a backup") && text.contains("`barelog restore`"), "{text}");
    }
}

#[test]
fn a_crashed_store_and_a_halted_one_are_backed_up_with_what_only_their_wal_has() {
    for halts in [false, true] {
        let (mut rig, file) = (Rig::new(), empty_file(0));
        populate(&mut rig, 6);
        rig.store("mixed", &mixed(6..9));
        let expected = dump(&mut rig);
        if halts {
            rig.fail_nth(Io::Wal, 0, Fault::FailBefore);
            let writer = rig.writer("mixed");
            assert!(rig.run(|core| core.append(&writer, b"lost")).unwrap_err().is_unknown());
        } else {
            rig.cut_power();
            rig.open_read_only().unwrap();
        }
        let image = rig.image();
        rig.snapshot().unwrap().backup(file.open().unwrap(), |_| {}).unwrap();
        assert_eq!(restored(&file).unwrap(), expected);
        assert!(rig.image() == image);
    }
}

#[test]
fn a_halted_store_whose_last_group_has_rotted_is_not_backed_up_short() {
    let (mut rig, file) = (Rig::new(), empty_file(0));
    rig.store("log", &records(0..3, SMALL));
    let last = rig.seen(Io::Wal).pop().unwrap().start.0;
    rig.fail_nth(Io::Wal, 0, Fault::FailBefore);
    let writer = rig.writer("log");
    assert!(rig.run(|core| core.append(&writer, b"lost")).unwrap_err().is_unknown());
    rig.flip(last + 100);
    let damage = damage_of(rig.snapshot().unwrap().backup(file.open().unwrap(), |_| {}));
    assert_eq!(damage.bytes.start, last);
}

#[test]
fn a_backup_that_fails_at_any_step_says_so_and_one_that_succeeds_survives_a_power_cut() {
    let mut rig = Rig::new();
    populate(&mut rig, 60);
    rig.checkpoint().unwrap();
    let expected = dump(&mut rig);
    let faults = [Fault::CutPower, Fault::FailBefore, Fault::FailAfter, Fault::ForgetCache];
    for fault in faults.into_iter().chain([Fault::Lose]) {
        for step in 0.. {
            let (file, mut steps) = (empty_file(step), 0..);
            let (hit, was_hit) = std::sync::mpsc::channel();
            file.inject(move |request| {
                let counts = fault != Fault::Lose || request.action == Action::Write;
                (counts && steps.next() == Some(step))
                    .then(|| hit.send(()).map(|()| fault).unwrap())
            });
            let outcome = rig.snapshot().unwrap().backup(file.open().unwrap(), |_| {});
            assert_eq!(outcome.is_err(), was_hit.try_recv().is_ok(), "{fault:?} at step {step}");
            file.cut_power();
            file.heal();
            match restored(&file) {
                Ok(found) => assert_eq!(found, expected),
                Err(error) => assert!(outcome.is_err() && matches!(error, Error::Backup(_))),
            }
            if outcome.is_ok() {
                assert!(step >= 6);
                break;
            }
        }
    }
}

#[test]
fn damage_in_the_store_fails_the_backup_with_its_place() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..3, LARGE));
    let body = rig.seen(Io::Data)[1].start.0;
    rig.checkpoint().unwrap();
    rig.flip(body + 1000);
    let file = empty_file(0);
    let damage = damage_of(rig.snapshot().unwrap().backup(file.open().unwrap(), |_| {}));
    assert_eq!((damage.part, damage.records), (Part::Records, Some(("log".into(), 1..2))));
    assert!(damage.bytes.contains(&(body + 1000)));
}

#[test]
fn a_device_that_is_not_blank_takes_no_backup() {
    let (mut rig, mut other) = (Rig::new(), Rig::new());
    other.close().unwrap();
    for disk in [other.disk.clone(), back_up(&mut rig)] {
        let before = disk.peek(Extent::new(Address(0), disk.size()));
        let outcome = rig.snapshot().unwrap().backup(disk.open().unwrap(), |_| {});
        assert!(matches!(outcome, Err(Error::Backup(BackupError::Occupied))));
        assert!(disk.peek(Extent::new(Address(0), disk.size())) == before);
    }
}

#[test]
fn records_of_any_length_come_back_wherever_a_chunk_ends() {
    // The stream ends just before, at and just after the end of the first chunk.
    for length in (MIB - 110..MIB - 70).chain([3 * MIB]) {
        let mut rig = Rig::new();
        rig.store("log", &records(0..1, length));
        assert_eq!(restored(&back_up(&mut rig)).unwrap(), dump(&mut rig), "{length}");
    }
}
