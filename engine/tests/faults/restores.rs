//! A restore leaves the old store or the new one, never a mix.

use barelog::{BackupError, Batch, Error, Options, Retention, restore};
use barelog_nvme::sim::{Config, Disk, Fault};
use barelog_nvme::{Address, Extent};

use crate::backups::{back_up, dump, empty_file, populate, restore_onto};
use crate::rig::*;

const FAULTS: [Fault; 5] =
    [Fault::CutPower, Fault::Kill, Fault::FailBefore, Fault::Tear, Fault::ForgetCache];

/// A disk of 4 MiB with an old store, which has crashed, of this many records.
fn old_store(mut config: Config, records: u64) -> Rig {
    config.size = 4 << 20;
    let mut rig = Rig::on(config);
    rig.store("old", &mixed(1000..1000 + records));
    rig.checkpoint().unwrap();
    rig.store("mixed", &mixed(2000..2002));
    rig
}

/// Has each step of a restore fail in each way. Returns how often that left the old store, the
/// new one, and the mark of an unfinished restore.
fn fail_every_step(old_records: u64, new_records: u64) -> [u32; 3] {
    let mut source = Rig::new();
    populate(&mut source, new_records);
    let (file, new, mut seen) = (back_up(&mut source), dump(&mut source), [0; 3]);
    for (fault, config) in FAULTS.into_iter().zip(disks(5)) {
        let mut rig = old_store(config, old_records);
        let (old, old_id) = (dump(&mut rig), rig.info().store_id);
        rig.cut_power();
        let image = rig.image();
        for step in 0.. {
            rig.restore(&image);
            rig.fail_step(step, fault);
            let outcome = restore_onto(&mut rig, &file);
            let steps = [Io::Flush, Io::Superblock, Io::Mirror, Io::Wal, Io::Data]
                .map(|io| rig.seen(io).len());
            rig.cut_power();
            if matches!(rig.verify(), Err(Error::UnfinishedRestore)) {
                assert!(outcome.is_err() && matches!(rig.open(), Err(Error::UnfinishedRestore)));
                seen[2] += 1;
                continue;
            }
            rig.open_intact();
            let is_new = rig.info().store_id != old_id;
            assert!(!is_new || rig.info().store_id != source.info().store_id);
            assert_eq!(&dump(&mut rig), if is_new { &new } else { &old }, "{fault:?} at {step}");
            assert!(is_new || outcome.is_err());
            seen[usize::from(is_new)] += 1;
            rig.cut_power();
            if steps.iter().sum::<usize>() <= step {
                outcome.unwrap();
                break;
            }
        }
    }
    seen
}

#[test]
fn a_restore_beside_an_old_store_that_fails_at_any_step_leaves_one_of_the_two() {
    let [old, new, marked] = fail_every_step(9, 9);
    assert!(old > 50 && new > 5 && marked == 0, "{old} {new} {marked}");
}

#[test]
fn a_restore_with_no_room_for_both_stores_leaves_one_of_them_or_a_mark() {
    let [old, new, marked] = fail_every_step(90, 45);
    assert!(old > 5 && new >= 5 && marked > 50, "{old} {new} {marked}");
}

#[test]
fn a_restore_that_runs_out_of_room_beside_the_old_store_starts_again_in_its_place() {
    let (mut source, mut rig) = (Rig::new(), old_store(orderly(), 60));
    rig.checkpoint().unwrap();
    // The payload would fit, but not with the reserve that every store keeps.
    source.store("log", &records(0..1, rig.info().unused as usize - 20_000));
    let file = back_up(&mut source);
    rig.close().unwrap();
    restore_onto(&mut rig, &file).unwrap();
    rig.open_intact();
    assert_eq!(dump(&mut rig), dump(&mut source));
}

#[test]
fn a_store_that_does_not_open_is_restored_over_and_an_unfinished_restore_needs_no_overwrite() {
    let (mut source, mut rig) = (Rig::new(), old_store(orderly(), 3));
    populate(&mut source, 6);
    let file = back_up(&mut source);
    rig.close().unwrap();
    SUPERBLOCKS.into_iter().for_each(|copy| rig.flip(copy + 40));
    let gently = |rig: &mut Rig| {
        restore(file.open().unwrap(), rig.disk.open().unwrap(), rig.options(), |_| {})
    };
    assert!(matches!(gently(&mut rig), Err(Error::AlreadyAStore)));
    rig.fail_all(Io::Data, Fault::FailBefore);
    restore_onto(&mut rig, &file).unwrap_err();
    rig.heal();
    let reopened = barelog::polled::Core::open_or_create(rig.disk.open().unwrap(), rig.options());
    assert!(matches!(reopened, Err(Error::UnfinishedRestore)));
    gently(&mut rig).unwrap();
    rig.open_intact();
    assert_eq!(dump(&mut rig), dump(&mut source));
}

#[test]
fn a_bad_backup_or_one_too_large_is_refused_before_the_target_is_touched() {
    let (mut source, mut rig) = (Rig::new(), old_store(orderly(), 3));
    populate(&mut source, 141);
    let file = back_up(&mut source);
    let good = file.peek(Extent::new(Address(0), file.size()));
    rig.cut_power();
    let mut refusal = |bytes: &[u8]| {
        let mut config = orderly();
        config.size = bytes.len() as u64;
        let file = Disk::new(config);
        file.poke(Address(0), bytes);
        let error = restore_onto(&mut rig, &file).unwrap_err();
        assert!([Io::Superblock, Io::Wal, Io::Data].iter().all(|&io| rig.seen(io).is_empty()));
        error
    };
    assert!(matches!(refusal(&good), Error::Unsuitable(text) if text.contains("larger size")));
    let mut refusal = |bytes: &[u8]| match refusal(bytes) {
        Error::Backup(error) => error,
        other => panic!("{other}"),
    };
    for length in [512, MIB, MIB + 4096, 3 * MIB, good.len() - 512] {
        let error = refusal(&good[..length]);
        assert!(matches!(error, BackupError::CutShort { found, .. } if found == length as u64));
    }
    let changed = |at: usize, bits: u8| {
        let mut bytes = good.clone();
        bytes[at] ^= bits;
        bytes
    };
    for at in (MIB..MIB + 24).chain([8, 16, 20, MIB - 1, 2 * MIB + 5000, good.len() - 1]) {
        let error = refusal(&changed(at, 1));
        assert!(
            matches!(error, BackupError::Damaged { bytes, .. } if bytes.start == (at / MIB * MIB) as u64)
        );
    }
    let mut swapped = good.clone();
    swapped[MIB..3 * MIB].rotate_left(MIB);
    let error = refusal(&swapped);
    assert!(matches!(error, BackupError::Damaged { bytes, .. } if bytes == (1 << 20..2 << 20)));
    assert!(matches!(refusal(&changed(12, 2)), BackupError::NewerFormat { version: 3, .. }));
    assert_eq!(refusal(&changed(0, 1)), BackupError::NotABackup);
}

#[test]
fn a_restore_of_more_than_the_wal_and_the_memory_hold_onto_a_growing_disk_is_whole() {
    let mut source = Rig::new();
    for partition in 0..300 {
        source.send(&format!("p{partition}"), &records(partition..partition + 30, 500));
    }
    let file = back_up(&mut source);
    let mut rig = Rig::with(orderly(), Options::default().memory_budget(4 << 20));
    rig.close().unwrap();
    rig.disk = empty_file(1);
    assert_eq!(restore_onto(&mut rig, &file).unwrap().records, 9000);
    rig.crash();
    assert!(rig.recovery().clean);
    assert_eq!(dump(&mut rig), dump(&mut source));
}

#[test]
fn retention_trims_nothing_during_a_restore_and_applies_from_the_next_writable_open() {
    let (mut source, mut rig) = (Rig::new(), Rig::new());
    source.store("a", &mixed(0..6));
    // Enough comes after it for several checkpoints, each of which would set off a sweep.
    source.send("b", &records(0..4000, 500));
    let (mut policy, writer) = (Batch::new(), source.writer("a"));
    policy.set_retention(writer, Retention::default().max_age(3600 * SECOND));
    source.run(|core| core.submit(&mut policy)).unwrap();
    let file = back_up(&mut source);
    rig.close().unwrap();
    rig.disk.advance(7200 * SECOND);
    restore_onto(&mut rig, &file).unwrap();
    rig.open_read_only().unwrap();
    assert_eq!(dump(&mut rig), dump(&mut source));
    rig.crash();
    rig.poll();
    rig.settle();
    assert_eq!(rig.bounds("a"), 6..6);
}

#[test]
fn a_restored_partition_dates_no_record_before_those_that_were_trimmed() {
    let (mut source, mut rig) = (Rig::new(), Rig::new());
    source.disk.advance(7200 * SECOND);
    source.store("log", &records(0..1, SMALL));
    let (last, writer) = (source.scan("log").0[0].timestamp(), source.writer("log"));
    source.run(|core| core.trim(&writer, 1)).unwrap();
    rig.close().unwrap();
    restore_onto(&mut rig, &back_up(&mut source)).unwrap();
    rig.open_intact();
    rig.store("log", &records(1..2, SMALL));
    assert_eq!(rig.scan("log").0[0].timestamp(), last);
}

#[test]
fn the_backup_of_a_full_store_is_restored_onto_its_own_disk() {
    let small = [(10, 7, 400), (100, 1, 1), (100, 3000, 3), (1000, 60, 2), (5000, 4, 3)];
    for (length, batch, partitions) in small.into_iter().chain([(LARGE, 8, 3), (300_000, 1, 2)]) {
        let mut config = orderly();
        config.size = 4 << 20;
        let mut rig = Rig::on(config);
        let writers = Vec::from_iter((0..partitions).map(|name| rig.writer(&name.to_string())));
        // Smaller and smaller batches take the last of the space.
        for records in [batch, 1].map(|count| records(0..count, length)) {
            let mut append = |writer| rig.insist(|core| core.append_many(writer, &records));
            writers.iter().cycle().find(|writer| append(writer).is_err());
        }
        let (file, expected) = (back_up(&mut rig), dump(&mut rig));
        rig.close().unwrap();
        restore_onto(&mut rig, &file).unwrap();
        rig.open_intact();
        assert!(dump(&mut rig) == expected);
    }
}
