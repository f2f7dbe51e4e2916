//! The default WAL of a file begins small, grows with the load, and shrinks in a compaction.

use barelog::polled::Core;
use barelog::{Batch, Options};
use barelog_nvme::sim::{Config, Fault};

use crate::rig::*;

const SMALLEST: u64 = MIB as u64;

fn file(disk: Config) -> Rig {
    Rig::unadjusted(as_file(disk), Options::default())
}

#[test]
fn a_crash_at_any_step_of_a_growth_loses_nothing() {
    let sent = records(0..100, 30_000);
    for disk in disks(2) {
        for step in 0.. {
            let mut rig = file(disk.clone());
            let writer = rig.writer("log");
            rig.fail_step(step, Fault::CutPower);
            let stored = sent
                .iter()
                .take_while(|record| rig.run(|core| core.append(&writer, record)).is_ok())
                .count();
            let (is_through, wal) = (rig.disk.is_connected(), rig.info().wal);
            rig.crash();
            rig.assert_prefix("log", &sent, stored);
            if is_through {
                assert!(wal > SMALLEST && rig.info().wal >= wal);
                break;
            }
        }
    }
}

#[test]
fn a_batch_that_fits_only_a_larger_wal_waits_for_that_and_a_compaction_takes_it_back() {
    let (mut rig, mut batch) = (file(orderly()), Batch::new());
    assert_eq!((rig.info().wal, rig.info().wal_size), (SMALLEST, 64 * SMALLEST));
    let sent = records(0..100, 50_000);
    for (number, record) in sent.iter().enumerate() {
        batch.append(rig.writer(&number.to_string()), record);
    }
    rig.commit_batch(&mut batch).unwrap();
    assert!(rig.info().wal >= 8 * SMALLEST);
    rig.crash();

    rig.run(Core::compact).unwrap();
    assert_eq!(rig.info().wal, SMALLEST);
    assert!(rig.disk.size() < 7 * SMALLEST, "{:?}", rig.disk.size());
    rig.crash();
    for (number, record) in sent.into_iter().enumerate() {
        rig.assert_holds(&number.to_string(), &[record]);
    }
}

#[test]
fn a_file_whose_free_space_is_all_in_short_runs_grows_for_a_larger_wal() {
    let mut rig = file(orderly());
    for record in records(0..200, LARGE) {
        ["kept", "gone"]
            .into_iter()
            .for_each(|name| rig.store(name, std::slice::from_ref(&record)));
        // Time passes, so the WAL has no reason to grow yet.
        rig.disk.advance(SECOND);
    }
    let (gone, mut batch) = (rig.writer("gone"), Batch::new());
    rig.run(|core| core.delete(&gone)).unwrap();
    rig.checkpoint().unwrap();
    for (number, record) in records(0..100, 50_000).iter().enumerate() {
        batch.append(rig.writer(&number.to_string()), record);
    }
    rig.commit_batch(&mut batch).unwrap();
}

#[test]
fn a_wal_that_was_given_a_size_keeps_it() {
    let mut rig = Rig::with(as_file(orderly()), Options::default());
    rig.store("log", &records(0..200, 50_000));
    assert_eq!(rig.info().wal, SMALLEST);
}

#[test]
fn a_growth_does_not_take_the_space_that_a_recovery_needs() {
    for limit in (5600..7200).step_by(100) {
        let mut disk = as_file(orderly());
        disk.grows_to = Some(limit << 10);
        let mut rig = Rig::unadjusted(disk, Options::default().memory_budget(4 * SMALLEST));
        let gone = rig.writer("gone");
        while rig.info().wal == SMALLEST {
            rig.run(|core| core.append(&gone, &[7; 28_000])).unwrap();
        }
        while rig.run(|core| core.append(&gone, &[7; 3 * LARGE])).is_ok() {}
        rig.run(|core| core.delete(&gone)).unwrap();
        rig.checkpoint().unwrap();
        rig.settle();
        let stored = fill_wal(&mut rig, "log");
        // The slow write of the superblock does not land.
        let image = rig.image();
        rig.cut_power();
        rig.restore(&image);
        rig.open_intact();
        rig.assert_holds("log", &stored);
    }
}
