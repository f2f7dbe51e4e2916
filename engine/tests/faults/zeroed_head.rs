//! A store whose start was overwritten is refused untouched, and a salvage finds the rest.

use std::collections::BTreeMap;

use barelog::polled::Core;
use barelog::{Batch, Deallocate, Options, Part, Salvage};
use barelog_nvme::sim::{Disk, Fault};
use barelog_nvme::{Address, Extent};

use crate::backups::back_up;
use crate::rig::*;
use crate::salvages::{Held, held};

const WAL_SIZE: u64 = 2 << 20;

/// A store with several checkpoints behind it, whose WAL has wrapped, and whose last groups lie
/// beyond the first MiB.
fn lived_in() -> Rig {
    let mut rig = Rig::new();
    rig.cut_power();
    let options = Options::default().wal_size(WAL_SIZE).deallocate(Deallocate::Never);
    Core::create(rig.disk.open().unwrap(), options.overwrite(true).seed(99))
        .unwrap()
        .close()
        .unwrap();
    rig.open().unwrap();
    let [log, gone] = ["log", "gone"].map(|name| rig.writer(name));
    rig.store("gone", &records(0..5, SMALL));
    for round in 0..4 {
        rig.store("log", &mixed(30 * round..30 * round + 30));
        rig.store("small", &records(170 * round..170 * round + 170, SMALL));
        rig.checkpoint().unwrap();
        rig.pass(1);
    }
    rig.commit_batch(Batch::new().delete(gone).trim(log, 7).set_metadata(log, b"term", b"7"))
        .unwrap();
    rig.checkpoint().unwrap();
    rig.store("log", &mixed(200..206));
    rig.store("late", &records(0..5, SMALL));
    rig.settle();
    rig
}

fn overwrite_head(rig: &Rig, length: u64, byte: u8) {
    rig.disk.poke(Address(0), &vec![byte; length as usize]);
}

/// Leaves the device as if it had never had a superblock, as in a store of release 0.1.
fn destroy_every_superblock(rig: &Rig) {
    for (block, bytes) in (0..).zip(rig.image().chunks(BLOCK as usize)) {
        if bytes.starts_with(b"barelog\0") {
            rig.zero(block * BLOCK);
        }
    }
}

fn salvage(rig: &mut Rig) -> (Salvage, BTreeMap<String, Held>) {
    let (image, mut new) = (rig.image(), Rig::new());
    new.cut_power();
    new.disk = Disk::new(orderly());
    let (from, to) = (rig.disk.open().unwrap(), new.disk.open().unwrap());
    let report = barelog::salvage(from, to, new.options(), |_| {}).unwrap();
    assert!(rig.image() == image);
    new.open_intact();
    (report, held(&mut new))
}

#[test]
fn a_store_whose_head_is_zeroed_is_refused_as_damaged_and_untouched() {
    let backup = back_up(&mut Rig::new());
    for (length, mirrors) in
        [(128 << 10, true), (1 << 20, true), (1 << 20, false), (3 << 20, false)]
    {
        let mut rig = lived_in();
        rig.close().unwrap();
        overwrite_head(&rig, length, 0);
        if !mirrors {
            destroy_every_superblock(&rig);
        }
        let (image, options) = (rig.image(), rig.options());
        let disk = || rig.disk.open().unwrap();
        for refusal in [
            damage_of(Core::open(disk(), options.clone())),
            damage_of(Core::open_or_create(disk(), options.clone())),
            damage_of(Core::create(disk(), options.clone())),
            damage_of(barelog::restore(backup.open().unwrap(), disk(), options.clone(), |_| {})),
        ] {
            assert_eq!((refusal.part, refusal.redundant), (Part::Superblock, false));
            assert!(refusal.to_string().contains("`barelog salvage`"), "{refusal}");
        }
        assert!(rig.image() == image);
        rig.create();
    }
}

#[test]
fn a_device_with_other_data_between_blank_ends_is_still_blank() {
    let disk = Disk::new(orderly());
    disk.poke(Address(1 << 20), &record(1, 14 * MIB));
    Core::create(disk.open().unwrap(), Options::default()).unwrap();
}

#[test]
fn a_salvage_after_the_head_is_overwritten_brings_back_all_under_its_names() {
    for (closes, mirrors, byte) in (0..8).map(|bits| (bits & 1 > 0, bits & 2 > 0, (bits & 4) as u8))
    {
        let mut rig = lived_in();
        let expected = held(&mut rig);
        if closes {
            rig.close().unwrap()
        } else {
            rig.cut_power()
        }
        overwrite_head(&rig, if closes { WAL.start + WAL_SIZE } else { 1 << 20 }, byte);
        if !mirrors {
            destroy_every_superblock(&rig);
        }
        let (report, found) = salvage(&mut rig);
        assert!(found == expected, "closes {closes}, mirrors {mirrors}: {report:?}");
        // Only a mirror can show that the store was closed, and which catalog was its last.
        assert_eq!(report.is_complete(), closes && mirrors, "{report:?}");
        assert_eq!(report.may_hold_dropped, !(closes && mirrors));
    }
}

#[test]
fn groups_that_were_overwritten_with_the_head_are_reported_and_undo_nothing() {
    for mirrors in [true, false] {
        let mut rig = lived_in();
        // The newest groups come to lie in the first MiB, and those beyond it are old.
        while rig.seen(Io::Wal).last().unwrap().start.0 > 512 << 10 {
            rig.store("small", &records(0..1, SMALL));
        }
        rig.checkpoint().unwrap();
        let expected = held(&mut rig);
        rig.store("small", &records(0..3, SMALL));
        rig.cut_power();
        overwrite_head(&rig, 1 << 20, 0);
        if !mirrors {
            destroy_every_superblock(&rig);
        }
        let (report, found) = salvage(&mut rig);
        assert!(found == expected, "{report:?}");
        assert!(report.uncertain_ends.contains(&("small".into(), expected["small"].offsets.end)));
    }
}

#[test]
fn the_second_half_of_a_store_is_enough_to_find_the_records_in_it() {
    let mut config = orderly();
    (config.size, config.grows_to) = (0, Some(64 << 20));
    let mut rig = Rig::on(config);
    rig.store("log", &records(0..150, LARGE));
    rig.close().unwrap();
    let half = rig.disk.size() / 2 / BLOCK * BLOCK;
    overwrite_head(&rig, half, 0);
    let rest = rig.disk.peek(Extent::between(Address(half), Address(rig.disk.size())));
    assert!(rest.chunks(BLOCK as usize).any(|block| block.starts_with(b"barelog\0")));

    let (report, found) = salvage(&mut rig);
    let kept: BTreeMap<_, _> = found.values().flat_map(|held| &held.records).collect();
    assert!(kept.len() as u64 >= 150 - half / LARGE as u64, "{} kept: {report:?}", kept.len());
    assert!(kept.iter().all(|(offset, (_, bytes))| *bytes == record(**offset, LARGE)));
}

#[test]
fn a_store_that_never_had_a_checkpoint_is_salvaged_from_its_wal_alone() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..100, SMALL));
    rig.cut_power();
    overwrite_head(&rig, WAL.start + 30 * BLOCK, 0);
    destroy_every_superblock(&rig);
    let (report, found) = salvage(&mut rig);
    let kept = &found["unnamed-0"].records;
    assert!(kept.keys().copied().eq(30..100), "{report:?}");
    assert!(kept.iter().all(|(offset, (_, bytes))| *bytes == record(*offset, SMALL)));
}

#[test]
fn a_damaged_header_at_the_start_does_not_hide_the_rest_of_a_store_without_superblocks() {
    // Its checksum, open, position and sequence.
    for byte in [4, 8, 16, 24] {
        let mut rig = Rig::new();
        rig.store("log", &records(0..100, SMALL));
        rig.cut_power();
        let first = WAL.start + 30 * BLOCK;
        overwrite_head(&rig, first, 0);
        destroy_every_superblock(&rig);
        let at = Address(first + byte);
        rig.disk.poke(at, &[rig.disk.peek(Extent::new(at, 1))[0] ^ 1]);
        let (report, found) = salvage(&mut rig);
        let kept = &found["unnamed-0"].records;
        assert!((31..100).all(|offset| kept.contains_key(&offset)), "{report:?}");
    }
}

#[test]
fn a_bad_block_under_a_mirror_does_not_stop_the_store() {
    let mut rig = Rig::new();
    rig.fail_all(Io::Mirror, Fault::FailBefore);
    rig.store("log", &mixed(0..6));
    rig.checkpoint().unwrap();
    rig.reopen();
    assert!(!rig.seen(Io::Mirror).is_empty());
    rig.assert_holds("log", &mixed(0..6));
}
