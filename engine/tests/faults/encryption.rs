//! An encrypted store shows nothing without its key, and survives what any store does.

use barelog::polled::Core;
use barelog::{Batch, Compression, Error, Key, KeyError, Options, Result, rekey, restore, salvage};
use barelog_nvme::sim::{Disk, Fault};
use barelog_nvme::{Address, Extent};

use crate::rig::*;

const NAME: &str = "confidential name";

fn key(byte: u8) -> Key {
    Key::new(&[byte; 32])
}

fn with_key(byte: u8) -> Options {
    Options::default().key(key(byte))
}

/// It has records in a segment, in a body, in a pack and in the WAL.
fn filled(options: Options) -> Rig {
    let mut rig = Rig::with(as_file(orderly()), options);
    let writer = rig.writer(NAME);
    let mut batch = Batch::new();
    batch.set_metadata(writer, b"confidential key", b"confidential value");
    rig.commit_batch(batch.set_hold(writer, "confidential hold", 0)).unwrap();
    rig.store(NAME, &text(0..10));
    rig.store_batch(NAME, &text(10..1000));
    rig.checkpoint().unwrap();
    rig.send(NAME, &text(1000..2000));
    rig.store(NAME, &text(2000..2010));
    rig
}

fn shows_anything(disk: &Disk) -> bool {
    let image = disk.peek(Extent::new(Address(0), disk.size()));
    image.windows(12).any(|bytes| bytes == b"confidential")
}

fn opens(disk: &Disk, options: Options) -> Result<()> {
    Core::open(disk.open()?, options.read_only(true)).map(drop)
}

#[test]
fn nothing_is_in_clear_in_a_store_its_backup_or_its_copies() {
    for (options, in_clear) in [(with_key(1), false), (Options::default(), true)] {
        let (mut rig, [backup, restored, salvaged]) =
            (filled(options.clone()), [(); 3].map(|()| blank_file()));
        assert_eq!(shows_anything(&rig.disk), in_clear);
        rig.crash();
        rig.run(Core::compact).unwrap();
        rig.snapshot().unwrap().backup(backup.open().unwrap(), |_| {}).unwrap();
        rig.close().unwrap();
        restore(backup.open().unwrap(), restored.open().unwrap(), options.clone(), |_| {}).unwrap();
        salvage(rig.disk.open().unwrap(), salvaged.open().unwrap(), options.clone(), |_| {})
            .unwrap();
        for disk in [&rig.disk, &backup, &restored, &salvaged] {
            assert_eq!(shows_anything(disk), in_clear);
        }
        for copy in [restored, salvaged] {
            Rig::of(copy, options.clone()).assert_holds(NAME, &text(0..2010));
        }
    }
}

#[test]
fn a_wrong_or_missing_or_needless_key_is_refused_with_nothing_written() {
    for (made, given, expected) in [
        (with_key(1), with_key(2), KeyError::Wrong),
        (with_key(1), Options::default(), KeyError::Missing),
        (Options::default(), with_key(1), KeyError::NotEncrypted),
    ] {
        let mut rig = filled(made);
        rig.kill();
        let (before, queue) = (rig.image(), || rig.disk.open().unwrap());
        for outcome in [
            Core::open(queue(), given.clone()).map(drop),
            Core::open_or_create(queue(), given.clone()).map(drop),
            barelog::verify(queue(), given.clone(), |_| {}).map(drop),
            barelog::compact(queue(), given.clone()).map(drop),
            barelog::grow(queue(), None, given.clone()).map(drop),
            rekey(queue(), key(3), given.clone()),
        ] {
            assert!(matches!(outcome, Err(Error::Key(found)) if found == expected), "{outcome:?}");
        }
        assert!(rig.image() == before);
    }
}

#[test]
fn a_change_of_key_that_is_cut_at_any_step_loses_nothing_and_can_be_finished() {
    let mut opened_by = Vec::new();
    for step in 0.. {
        let mut rig = filled(with_key(1));
        rig.close().unwrap();
        rig.fail_step(step, Fault::CutPower);
        let changed = rekey(rig.disk.open().unwrap(), key(2), with_key(1));
        let written = rig.seen(Io::Data).iter().map(|extent| extent.length).sum::<u64>();
        assert!(written <= 8 * BLOCK, "records were rewritten");
        rig.cut_power();
        let works = [1, 2].map(|byte| opens(&rig.disk, with_key(byte)).is_ok());
        assert_ne!(works, [false; 2], "step {step}");
        opened_by.push(works);

        rekey(rig.disk.open().unwrap(), key(2), with_key(1)).unwrap();
        assert!(matches!(opens(&rig.disk, with_key(1)), Err(Error::Key(KeyError::Wrong))));
        Rig::of(rig.disk.clone(), with_key(2)).assert_holds(NAME, &text(0..2010));
        if changed.is_ok() {
            break;
        }
    }
    assert!(opened_by[0] == [true, false] && opened_by.ends_with(&[[false, true]]));
}

#[test]
fn a_change_of_key_that_is_made_again_spares_the_copy_that_is_surely_on_the_medium() {
    for invalid in SUPERBLOCKS {
        let mut rig = filled(with_key(1));
        rig.close().unwrap();
        rig.flip(invalid + 200);
        // A cache may be all that has the first write, and nothing shows whether it is.
        rig.fail_nth(Io::Superblock, 1, Fault::FailBefore);
        rekey(rig.disk.open().unwrap(), key(2), with_key(1)).unwrap_err();
        assert_eq!(rig.seen(Io::Superblock)[0].start.0, invalid);
        rig.cut_power();
        assert!([1, 2].into_iter().all(|byte| opens(&rig.disk, with_key(byte)).is_ok()));

        rig.heal();
        rekey(rig.disk.open().unwrap(), key(2), with_key(1)).unwrap();
        assert_eq!(rig.seen(Io::Superblock)[0].start.0, invalid);
    }
}

/// How many blocks hold the data key as the store's first superblock wraps it.
fn count_wrapped(image: &[u8], superblock: &[u8]) -> usize {
    image.chunks(BLOCK as usize).filter(|block| block[32..104] == superblock[32..104]).count()
}

#[test]
fn a_change_of_key_leaves_no_mirror_under_the_old_key_after_a_compaction_was_cut_short() {
    for step in 0.. {
        let mut rig = Rig::unadjusted(as_file(orderly()), with_key(1).wal_size(3 << 20));
        rig.store("filler", &records(0..30, LARGE));
        rig.checkpoint().unwrap();
        let writer = rig.writer("filler");
        rig.commit_batch(Batch::new().purge(writer)).unwrap();
        rig.close().unwrap();
        let before = rig.image();
        assert!(count_wrapped(&before, &before) > 3);

        rig.fail_step(step, Fault::CutPower);
        let compacted = barelog::compact(rig.disk.open().unwrap(), with_key(1));
        rig.cut_power();
        rekey(rig.disk.open().unwrap(), key(2), with_key(1)).unwrap();
        assert_eq!(count_wrapped(&rig.image(), &before), 0, "step {step}");
        if compacted.is_ok() {
            break;
        }
    }
}

#[test]
fn the_mirrors_of_an_earlier_and_larger_store_hinder_no_change_of_key_and_no_salvage() {
    for earlier in [with_key(9), Options::default()] {
        let mut rig = Rig::with(as_file(orderly()), earlier);
        rig.store("filler", &records(0..60, LARGE));
        rig.close().unwrap();
        let options = with_key(1).wal_size(1 << 20).overwrite(true);
        Core::create(rig.disk.open().unwrap(), options).unwrap().close().unwrap();
        rekey(rig.disk.open().unwrap(), key(2), with_key(1)).unwrap();

        rig.disk.poke(Address(0), &[0; MIB]);
        let copy = blank_file();
        salvage(rig.disk.open().unwrap(), copy.open().unwrap(), with_key(2), |_| {}).unwrap();
        assert_eq!(
            Core::open(copy.open().unwrap(), with_key(2)).unwrap().info().partitions.len(),
            0
        );
    }
}

#[test]
fn a_store_whose_head_is_zeroed_is_salvaged_with_its_present_key_alone() {
    let mut rig = filled(with_key(1));
    rig.compress(NAME, Compression::Zstd);
    rig.store_batch(NAME, &text(2010..4000));
    rig.store("filler", &records(0..30, LARGE));
    rig.close().unwrap();
    rekey(rig.disk.open().unwrap(), key(2), with_key(1)).unwrap();
    rig.disk.poke(Address(0), &[0; MIB]);
    let copy = blank_file();
    let save = |options| salvage(rig.disk.open().unwrap(), copy.open().unwrap(), options, |_| {});
    assert!(matches!(save(with_key(1)), Err(Error::Key(KeyError::Wrong))));
    assert!(matches!(save(Options::default()), Err(Error::Key(KeyError::Missing))));
    assert_eq!(save(with_key(2)).unwrap().lost, []);
    Rig::of(copy, with_key(2)).assert_holds(NAME, &text(0..4000));
}

#[test]
fn a_flipped_bit_in_the_wrapped_key_of_one_copy_is_damage_that_is_repaired() {
    for address in SUPERBLOCKS {
        let mut rig = filled(with_key(1));
        rig.close().unwrap();
        rig.flip(address + 50);
        rig.open().unwrap();
        assert_eq!(rig.recovery().damaged_copies.len(), 1);
        rig.assert_holds(NAME, &text(0..2010));
    }
}

#[test]
fn a_key_is_never_printed() {
    let shown = format!("{:?}", with_key(0xab));
    assert!(shown.contains("Key") && !shown.contains("171") && !shown.contains("abab"), "{shown}");
}
