//! The table survives crashes and damage, and a new slice is blank.

use barelog_nvme::sim::Fault;

use super::*;
use crate::rig::disks;

/// Runs `change` on a disk from `prepare`, once for each fault at each of its writes and flushes,
/// and has `check` look at what a power cut then leaves.
fn at_each_step(prepare: fn(Config) -> Disk, change: fn(&Disk) -> Result<()>, check: fn(&Disk)) {
    for config in disks(2) {
        let disk = prepare(config.clone());
        let steps = changes_during(&disk, || change(&disk).unwrap()).len();
        assert!(steps >= 2);
        let faults = [Fault::CutPower, Fault::Kill, Fault::Tear, Fault::ForgetCache];
        // Those in between only write more zeros.
        let chosen = (0..steps).filter(|step| *step < 4 || step + 5 >= steps);
        for (step, fault) in chosen.flat_map(|step| faults.map(|fault| (step, fault))) {
            let (disk, mut left) = (prepare(config.clone()), step + 1);
            disk.inject(move |request| {
                left = left.wrapping_sub(usize::from(request.action != Action::Read));
                (left == 0 && request.action != Action::Read).then_some(fault)
            });
            assert!(change(&disk).is_err(), "{fault:?} at {step}");
            disk.heal();
            disk.cut_power();
            check(&disk);
        }
    }
}

fn with_stores(config: Config) -> Disk {
    let disk = sliced(config);
    ["a", "b"].iter().for_each(|name| fill(&disk, name));
    disk
}

#[track_caller]
fn assert_blank(queue: Queue) {
    let opened = Core::open(queue, options());
    assert!(matches!(opened, Err(Error::Blank)), "{opened:?}");
}

#[test]
fn a_crash_while_slices_are_added_leaves_all_of_them_blank_or_none() {
    let prepare = |config| {
        let disk = with_stores(config);
        slices::remove(whole(&disk), "b", forced()).unwrap();
        disk
    };
    let add = |disk: &Disk| slices::create(whole(disk), &["c", "d"], sized(2), options()).map(drop);
    at_each_step(prepare, add, |disk| {
        let found = names(disk).unwrap();
        assert!(found == ["a"] || found == ["a", "c", "d"], "{found:?}");
        found[1..].iter().for_each(|name| assert_blank(slice(disk, name).unwrap()));
        assert_filled(disk, "a");
    });
}

#[test]
fn a_crash_during_a_change_that_begins_with_a_damaged_copy_loses_no_slice() {
    fn with_damage<const COPY: usize>(config: Config) -> Disk {
        let disk = with_stores(config);
        damage(&disk, COPY);
        disk
    }
    for prepare in [with_stores, with_damage::<0>, with_damage::<1>] {
        let remove = |disk: &Disk| slices::remove(whole(disk), "a", forced());
        at_each_step(prepare, remove, |disk| {
            let found = names(disk).unwrap();
            assert!(found == ["b"] || found == ["a", "b"], "{found:?}");
            found.iter().for_each(|name| assert_filled(disk, name));
        });
    }
}

#[test]
fn a_copy_that_only_the_cache_has_is_never_the_one_to_rely_on() {
    for seed in 0..16 {
        let mut config = orderly();
        config.seed = seed;
        let disk = with_stores(config);
        damage(&disk, seed as usize % 2);
        // The damaged copy now reads back whole, and stays damaged on the medium.
        for (name, fault) in [("a", Fault::ForgetCache), ("b", Fault::CutPower)] {
            disk.inject(move |request| request.action.is_write().then_some(fault));
            slices::remove(whole(&disk), name, forced()).unwrap_err();
        }
        disk.heal();
        assert!(names(&disk).is_ok(), "{seed}");
    }
}

#[test]
fn a_crash_while_a_store_gives_way_to_slices_leaves_that_store_whole_or_a_table() {
    let prepare = |config| {
        let disk = Disk::new(config);
        let mut log = Log::on(whole(&disk));
        log.store(b"old").unwrap();
        log.core.close().unwrap();
        disk
    };
    let divide = |disk: &Disk| slices::create(whole(disk), &["a"], sized(3), forced()).map(drop);
    at_each_step(prepare, divide, |disk| match Core::open(whole(disk), options()) {
        Ok(core) => {
            core.close().unwrap();
            assert_eq!(Log::on(whole(disk)).records(), [b"old"]);
        }
        refused => {
            assert_eq!(refusal(refused), SliceError::Sliced);
            names(disk).unwrap().iter().for_each(|name| assert_blank(slice(disk, name).unwrap()));
        }
    });
}

#[test]
fn a_removal_of_all_slices_that_is_cut_short_keeps_them_all_or_none_and_can_be_finished() {
    let remove = |disk: &Disk| slices::remove_all(whole(disk), forced());
    at_each_step(with_stores, remove, |disk| match names(disk) {
        Ok(found) => {
            assert!(found.is_empty() || found == ["a", "b"], "{found:?}");
            found.iter().for_each(|name| assert_filled(disk, name));
            slices::remove_all(whole(disk), forced()).unwrap();
            assert_blank(whole(disk));
        }
        // The very last write was torn.
        gone => {
            if refusal(gone) == SliceError::Damaged {
                slices::remove_all(whole(disk), forced()).unwrap();
            }
            Core::create(whole(disk), forced()).unwrap();
        }
    });
}

#[test]
fn a_slice_that_one_copy_lists_is_in_both_before_it_gets_a_store() {
    for lost in 0..2 {
        let disk = sliced(orderly());
        let mut table_writes = 0;
        disk.inject(move |request| {
            table_writes += u32::from(request.action.is_write() && request.extent.start.0 < MIB);
            (table_writes == 2).then_some(Fault::FailBefore)
        });
        slices::create(whole(&disk), &["c"], sized(4), options()).unwrap_err();
        disk.heal();
        fill(&disk, "c");
        damage(&disk, lost);
        assert_filled(&disk, "c");
    }
}

#[test]
fn one_damaged_copy_is_noted_by_a_reader_and_repaired_by_a_writer() {
    let mut read_only = DeviceOptions::default();
    read_only.read_only = true;
    let disk = with_stores(orderly());
    for copy in [0, 1, 1, 0] {
        damage(&disk, copy);
        let changes = changes_during(&disk, || {
            let reader = slices::open(&disk.add_queue(&read_only).unwrap(), "a").unwrap();
            assert!(reader.notes().concat().contains("a writable open of any slice repairs it"));
        });
        assert_eq!(changes, []);
        assert!(slice(&disk, "b").unwrap().notes().concat().contains("it is repaired now"));
        assert_eq!(slice(&disk, "b").unwrap().notes(), [""; 0]);
    }
    assert_filled(&disk, "a");
}

#[test]
fn a_copy_on_a_bad_sector_costs_no_store_and_the_device_still_counts_as_sliced() {
    for copy in SUPERBLOCKS {
        let disk = with_stores(orderly());
        disk.inject(move |request| {
            (request.extent.length > 0 && request.extent.start.0 == copy)
                .then_some(Fault::FailBefore)
        });
        assert!(slice(&disk, "a").unwrap().notes().concat().contains("move the stores"));
        assert_filled(&disk, "a");
        assert_eq!(refusal(Core::create(whole(&disk), forced())), SliceError::Sliced);
    }
}

#[test]
fn a_new_slice_shows_nothing_of_the_store_that_lay_in_its_place() {
    let mut config = orderly();
    // Large enough for mirrors and records beyond what is zeroed as a whole.
    config.size = 140 * MIB;
    let disk = Disk::new(config);
    slices::create(whole(&disk), &["old"], Layout::default(), options()).unwrap();
    let mut log = Log::in_slice(&disk, "old");
    let large = record(0, MIB as usize);
    (0..90).for_each(|_| log.store(&large).unwrap());
    log.core.close().unwrap();

    slices::remove(whole(&disk), "old", forced()).unwrap();
    slices::create(whole(&disk), &["old"], Layout::default(), options()).unwrap();
    disk.cut_power();
    assert_blank(slice(&disk, "old").unwrap());
    let saved = Disk::new(orderly()).open().unwrap();
    let salvage = barelog::salvage(slice(&disk, "old").unwrap(), saved, options(), |_| {});
    assert!(matches!(salvage, Err(Error::Blank)), "{salvage:?}");

    fill(&disk, "old");
    slices::remove_all(whole(&disk), forced()).unwrap();
    assert_blank(whole(&disk));
}
