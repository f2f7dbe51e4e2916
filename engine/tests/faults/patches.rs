//! Records in the middle of a partition are mended or discarded, and a crash loses no others.

use std::ops::Range;

use barelog::{Compression, Error, Options, Part, Result};
use barelog_nvme::Action;
use barelog_nvme::sim::{Config, Fault};

use crate::rig::*;

const COUNT: u64 = 600;

fn log() -> Vec<Vec<u8>> {
    (0..COUNT).map(|number| record(number, if number % 10 == 9 { LARGE } else { 100 })).collect()
}

/// Its oldest spans are listed in a segment, and its newest in the catalog.
fn written(disk: Config, options: Options) -> Rig {
    let mut rig = Rig::with(disk, options);
    for part in log().chunks(550) {
        rig.store("log", part);
        rig.checkpoint().unwrap();
    }
    rig
}

/// Flips a bit in each copy of these records, and empties the caches.
fn rot(rig: &mut Rig, numbers: &[u64]) -> Vec<u64> {
    rig.close().unwrap();
    let (image, log) = (rig.image(), log());
    let is_copy = |bytes: &[u8]| numbers.iter().any(|&number| log[number as usize][..32] == *bytes);
    let places = (0..).zip(image.windows(32)).filter(|(_, bytes)| is_copy(bytes));
    let places: Vec<u64> = places.map(|(place, _)| place + 8).collect();
    places.iter().for_each(|&place| rig.flip(place));
    rig.open().unwrap();
    places
}

fn losses(rig: &mut Rig) -> Vec<(Part, Range<u64>)> {
    let (records, damage) = rig.scan("log");
    let log = log();
    assert!(records.iter().all(|record| **record == log[record.offset() as usize]));
    damage.into_iter().map(|damage| (damage.part, damage.records.unwrap().1)).collect()
}

fn mend(rig: &mut Rig, offsets: Range<u64>) -> Result<()> {
    let partition = rig.existing_partition("log").unwrap();
    let copies = &log()[offsets.start as usize..offsets.end as usize];
    rig.run(|core| core.mend(partition, offsets.start, copies))
}

fn discard(rig: &mut Rig, offsets: Range<u64>) -> Result<()> {
    let partition = rig.existing_partition("log").unwrap();
    rig.run(|core| core.discard(partition, offsets.clone()))
}

#[test]
fn copies_take_the_place_of_damaged_records_and_the_store_verifies() {
    for compression in [Compression::None, Compression::Lz4] {
        let mut rig = written(orderly(), Options::default());
        rig.compress("log", compression);
        rot(&mut rig, &[3, 19, 581, 599]);
        let lost = losses(&mut rig);
        assert_eq!(lost.len(), 4);
        lost.into_iter().for_each(|(_, offsets)| mend(&mut rig, offsets).unwrap());
        rig.assert_holds("log", &log());
        rig.crash();
        rig.assert_holds("log", &log());
    }
}

#[test]
fn a_mend_changes_no_record_that_is_intact() {
    let mut rig = written(orderly(), Options::default());
    let partition = rig.existing_partition("log").unwrap();
    rig.run(|core| core.mend(partition, 5, &["wrong"; 20])).unwrap();
    rig.assert_holds("log", &log());
}

#[test]
fn a_flipped_bit_costs_one_batch_on_request_and_a_mend_names_the_damage_beside_it() {
    let mut rig = written(as_file(orderly()), Options::default().checksum_each_batch(true));
    let writer = rig.writer("log");
    rig.run(|core| core.trim(&writer, 100)).unwrap();
    rig.run(barelog::polled::Core::compact).unwrap();
    assert!(rig.metrics().compacted_bytes > 0);
    rot(&mut rig, &[592, 594]);
    assert_eq!(losses(&mut rig), [(Part::Records, 592..593), (Part::Records, 594..595)]);

    assert_eq!(damage_of(mend(&mut rig, 592..593)).records.unwrap().1, 594..595);
    mend(&mut rig, 592..595).unwrap();
    assert_eq!(losses(&mut rig), []);
}

#[test]
fn records_that_cannot_be_read_are_mended_elsewhere() {
    let mut rig = written(orderly(), Options::default());
    let place = rot(&mut rig, &[19])[0];
    rig.disk.inject(move |request| {
        let hit = (request.extent.start.0..request.extent.end().0).contains(&place);
        (request.action == Action::Read && hit).then_some(Fault::FailBefore)
    });
    mend(&mut rig, 19..20).unwrap();
    rig.heal();
    assert_eq!(losses(&mut rig), []);
}

#[test]
fn a_discard_frees_its_space_and_keeps_the_offsets() {
    let mut rig = written(orderly(), Options::default());
    let before = rig.info().used;
    discard(&mut rig, 15..300).unwrap();
    discard(&mut rig, 15..595).unwrap();
    assert!(rig.info().used < before / 10);
    rig.crash();
    let lost = losses(&mut rig);
    assert!(lost.iter().all(|(part, _)| *part == Part::Lost));
    assert!(lost.into_iter().flat_map(|(_, offsets)| offsets).eq(15..595));
    assert_eq!(rig.bounds("log"), 0..COUNT);
}

#[test]
fn a_discard_reaches_records_that_are_still_in_the_wal_and_spares_those_that_replace_them() {
    let mut rig = Rig::new();
    rig.store("log", &log()[..20]);
    discard(&mut rig, 2..5).unwrap();
    assert_eq!(losses(&mut rig), [(Part::Lost, 2..5)]);

    let (partition, writer) = (rig.existing_partition("log").unwrap(), rig.writer("log"));
    drop(rig.truncate(&writer, 10).unwrap());
    rig.send("log", &log()[10..20]);
    let token = rig.discard(partition, 10..20).unwrap();
    assert!(matches!(rig.wait_for(&token), Err(Error::Truncated)));
    assert_eq!(losses(&mut rig), [(Part::Lost, 2..5)]);
}

#[test]
fn a_fault_at_any_step_of_a_mend_loses_nothing_more_and_the_next_one_finishes() {
    let damaged = |disk: &Config| {
        let mut rig = written(disk.clone(), Options::default());
        rot(&mut rig, &[19]);
        rig.heal();
        rig
    };
    let faults = [Fault::CutPower, Fault::Kill, Fault::FailAfter, Fault::Tear];
    for (disk, fault) in disks(4).zip(faults) {
        let mut undisturbed = damaged(&disk);
        mend(&mut undisturbed, 19..20).unwrap();
        let kinds = [Io::Flush, Io::Superblock, Io::Wal, Io::Mirror, Io::Data];
        let steps: usize = kinds.map(|kind| undisturbed.seen(kind).len()).iter().sum();
        assert!(steps > 5);
        for step in 0..steps {
            let mut rig = damaged(&disk);
            rig.fail_step(step, fault);
            let is_mended = mend(&mut rig, 19..20).is_ok();
            rig.cut_power();
            rig.heal();
            rig.open().unwrap();
            let lost = losses(&mut rig);
            assert!(lost.is_empty() || (!is_mended && lost == [(Part::Records, 19..20)]));
            mend(&mut rig, 19..20).unwrap();
            rig.crash();
            rig.assert_holds("log", &log());
        }
    }
}

#[test]
fn a_mend_fills_in_part_of_a_range_that_is_lost() {
    let mut rig = written(orderly(), Options::default());
    discard(&mut rig, 10..20).unwrap();

    mend(&mut rig, 13..15).unwrap();

    assert!(
        losses(&mut rig).into_iter().flat_map(|(_, offsets)| offsets).eq((10..13).chain(15..20))
    );
    mend(&mut rig, 5..25).unwrap();
    assert_eq!(losses(&mut rig), []);
}
