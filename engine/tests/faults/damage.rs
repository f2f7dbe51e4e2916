//! Rot and lost writes: the right bytes, or a report with the place.

use std::collections::HashSet;
use std::ops::Range;
use std::task::Poll;

use barelog::{Batch, Damage, Error, Options, Part, Retention};
use barelog_nvme::sim::Fault;
use barelog_nvme::{Action, Address, Extent};

use crate::rig::*;

type Harm = fn(&Rig, u64);
const HARMS: [Harm; 2] = [Rig::zero, Rig::flip];

fn lost(damage: &Damage) -> Range<u64> {
    damage.records.clone().expect("it names its records").1
}

/// A closed store whose "log" is one segment, and the two copies of that segment's index.
fn with_a_segment() -> (Rig, Vec<Vec<u8>>, [Extent; 2]) {
    let (mut rig, sent) = (Rig::new(), records(0..40, LARGE));
    rig.store("log", &sent);
    rig.heal();
    rig.close().unwrap();
    let [first, second, _, _] = rig.seen(Io::Data)[..] else { panic!("an index and a page") };
    (rig, sent, [first, second])
}

/// The same, open, with all of its records dropped by a trim that only the WAL holds.
fn with_a_trimmed_segment() -> (Rig, [Extent; 2]) {
    let (mut rig, _, copies) = with_a_segment();
    rig.open().unwrap();
    let writer = rig.writer("log");
    rig.run(|core| core.trim(&writer, 40)).unwrap();
    (rig, copies)
}

#[test]
fn damage_to_any_acknowledged_block_of_a_sealed_wal_refuses_the_open() {
    let mut rig = Rig::new();
    rig.store("log", &[record(0, SMALL), record(1, 10_000), record(2, LARGE), record(3, SMALL)]);
    let groups = rig.seen(Io::Wal);
    rig.settle();
    rig.cut_power();
    let intact = rig.image();
    for (group, harm) in groups.iter().flat_map(|group| HARMS.map(|harm| (group, harm))) {
        let blocks = (group.start.0..group.end().0).step_by(BLOCK as usize);
        for address in blocks.flat_map(|block| [block + 9, block + 55]) {
            harm(&rig, address);
            let damaged = rig.image();
            let damage = damage_of(rig.open());
            assert_eq!((damage.part, damage.bytes.start), (Part::Wal, group.start.0));
            assert!(damage.to_string().contains("salvage"));
            assert_eq!(damage_of(rig.verify()), damage);
            assert!(rig.image() == damaged, "a refused open changes nothing");
            rig.restore(&intact);
        }
    }
}

#[test]
fn a_wal_write_that_the_device_lost_is_reported() {
    let mut rig = Rig::new();
    rig.fail_nth(Io::Wal, 1, Fault::Lose);
    rig.store("log", &records(0..3, SMALL));
    let lost = rig.seen(Io::Wal)[1];
    rig.cut_power();
    assert_eq!(damage_of(rig.open()).bytes.start, lost.start.0);
}

#[test]
fn damage_to_the_last_records_after_a_clean_close_is_reported() {
    for harm in HARMS {
        let (mut rig, sent) = (Rig::new(), records(0..3, SMALL));
        rig.store("log", &sent);
        rig.close().unwrap();
        let (group, frames) = (rig.seen(Io::Wal)[2], rig.seen(Io::Data)[0]);
        // The close has moved them, so the WAL no longer matters.
        harm(&rig, group.start.0 + 60);
        rig.open_intact();
        rig.assert_holds("log", &sent);
        rig.close().unwrap();

        harm(&rig, frames.start.0 + 300);
        rig.open().unwrap();
        let (_, damage) = rig.scan("log");
        assert_eq!((lost(&damage[0]), damage[0].bytes.start), (0..3, frames.start.0));
    }
}

#[test]
fn a_lost_copy_of_the_superblock_or_the_catalog_is_repaired_by_the_open() {
    for (place, closes) in (0..4).flat_map(|place| [(place, true), (place, false)]) {
        let (mut rig, sent) = (Rig::new(), mixed(0..6));
        rig.store("log", &sent);
        rig.checkpoint().unwrap();
        let pages = rig.seen(Io::Data).into_iter().rev().take(2).map(|copy| copy.start.0);
        let address = SUPERBLOCKS.into_iter().chain(pages).nth(place).unwrap();
        if closes {
            rig.close().unwrap()
        } else {
            rig.cut_power()
        }
        rig.zero(address);

        rig.open().unwrap();
        let [damage] = &rig.recovery().damaged_copies[..] else { panic!("one copy is damaged") };
        assert!(damage.redundant && damage.bytes.start == address);
        rig.assert_holds("log", &sent);
        rig.cut_power();
        assert_eq!(rig.verify().unwrap().damage, []);
    }
}

#[test]
fn the_loss_of_both_copies_of_the_superblock_or_the_catalog_refuses_the_open() {
    for part in [Part::Superblock, Part::Catalog] {
        let mut rig = Rig::new();
        rig.store("log", &records(0..1, SMALL));
        rig.close().unwrap();
        let [_, first, second] = rig.seen(Io::Data)[..] else { panic!("a pack and a page") };
        let copies =
            if part == Part::Catalog { [first.start.0, second.start.0] } else { SUPERBLOCKS };
        copies.into_iter().for_each(|copy| rig.flip(copy + 30));
        let damage = damage_of(rig.open());
        assert!(damage.part == part && damage.bytes.contains(&copies[0]) && !damage.redundant);
    }
}

#[test]
fn a_lost_copy_of_an_index_is_repaired_once_it_is_read() {
    for copy in 0..2 {
        let (mut rig, sent, copies) = with_a_segment();
        rig.zero(copies[copy].start.0);
        let [damage] = &rig.verify().unwrap().damage[..] else { panic!("one copy is damaged") };
        assert!(damage.part == Part::Index && damage.redundant);

        rig.open().unwrap();
        rig.assert_holds("log", &sent);
        rig.poll();
        rig.settle();
        rig.cut_power();
        assert_eq!(rig.verify().unwrap().damage, []);
    }
}

#[test]
fn retention_by_size_and_age_gets_past_a_lost_index_and_so_does_a_reader() {
    for is_unreadable in [false, true] {
        let (mut rig, _, copies) = with_a_segment();
        copies.iter().for_each(|copy| rig.zero(copy.start.0));
        rig.open().unwrap();
        rig.disk.inject(move |request| {
            let bad = request.action == Action::Read && copies.contains(&request.extent);
            (bad && is_unreadable).then_some(Fault::FailBefore)
        });
        rig.pass(20);
        rig.store("log", &records(40..41, SMALL));
        // Both limits fall inside the segment.
        let retention = Retention::default().max_bytes(2 * BLOCK).max_age(10 * SECOND);
        let log = rig.writer("log");
        rig.commit_batch(Batch::new().set_retention(log, retention)).unwrap();
        rig.disk.advance(SECOND);

        let mut cursor = rig.cursor("log", ..);
        let answer = (0..100).find_map(|_| {
            rig.wait(SECOND / 100);
            let Poll::Ready(answer) = rig.read(&mut cursor) else { return None };
            answer
        });

        match answer.expect("the reader has its answer") {
            Err(Error::Damaged(damage)) if !is_unreadable => assert_eq!(lost(&damage), 0..40),
            Err(Error::Unreadable { offsets, .. }) if is_unreadable => assert_eq!(offsets, 0..40),
            other => panic!("{other:?}"),
        }
        rig.linger();
        assert!(rig.is_idle(), "the sweep has ended");
        assert_eq!(rig.bounds("log"), 0..41);
        rig.pass(11);
        assert_eq!(rig.bounds("log"), 41..41);
    }
}

#[test]
fn the_loss_of_a_whole_index_fails_its_records_and_not_their_trim() {
    let (mut rig, _, copies) = with_a_segment();
    copies.iter().for_each(|copy| rig.zero(copy.start.0));
    rig.open().unwrap();
    let later = mixed(40..43);
    rig.store("log", &later);
    let (found, damage) = rig.scan("log");
    assert_eq!((found.len(), damage[0].part, lost(&damage[0])), (3, Part::Index, 0..40));

    let writer = rig.writer("log");
    rig.run(|core| core.trim(&writer, 40)).unwrap();
    rig.close().unwrap();
    rig.open().unwrap();
    rig.assert_holds("log", &later);
}

#[test]
fn a_lost_write_over_the_same_offsets_does_not_bring_the_old_record_back() {
    for length in [SMALL, LARGE] {
        let mut rig = Rig::new();
        let writer = rig.writer("log");
        rig.store("log", &records(0..1, length));
        rig.checkpoint().unwrap();
        let old = rig.seen(Io::Data)[0];
        rig.run(|core| core.truncate(&writer, 0)).unwrap();
        rig.checkpoint().unwrap();

        rig.fail_nth(Io::Data, 0, Fault::Lose);
        rig.store("log", &records(1..2, length));
        rig.close().unwrap();
        assert_eq!(rig.seen(Io::Data)[0], old, "the extent is used again");
        rig.open().unwrap();
        let (found, damage) = rig.scan("log");
        assert_eq!((found.len(), lost(&damage[0]), damage[0].bytes.start), (0, 0..1, old.start.0));
    }
}

#[test]
fn a_damaged_body_fails_only_the_reads_of_its_batch() {
    for checkpoints in [false, true] {
        let (mut rig, sent) = (Rig::new(), records(0..6, LARGE));
        let writer = rig.writer("log");
        sent.chunks(2).for_each(|two| rig.run(|core| core.append_many(&writer, two)).unwrap());
        let body = rig.seen(Io::Data)[1];
        if checkpoints {
            rig.close().unwrap()
        } else {
            rig.cut_power()
        }
        rig.flip(body.start.0 + 5000);

        rig.open().unwrap();
        let (found, damage) = rig.scan("log");
        assert!(found.iter().map(|record| &**record).eq([0, 1, 4, 5].map(|at| &sent[at][..])));
        assert_eq!((lost(&damage[0]), damage[0].bytes.start), (2..4, body.start.0));
    }
}

#[test]
fn a_damaged_tail_is_not_carried_forward_under_a_new_checksum() {
    let (mut rig, sent) = (Rig::new(), records(0..2, SMALL));
    rig.store("log", &sent[..1]);
    rig.checkpoint().unwrap();
    rig.flip(rig.seen(Io::Data)[0].start.0 + 80);
    rig.store("log", &sent[1..]);
    rig.checkpoint().unwrap();
    let (found, damage) = rig.scan("log");
    assert!(*found[0] == *sent[1] && lost(&damage[0]) == (0..1));
}

#[test]
fn records_that_the_device_cannot_read_fail_for_as_long_as_it_cannot() {
    let (mut rig, sent) = (Rig::new(), records(0..3, LARGE));
    rig.store("log", &sent);
    let mut cursor = rig.cursor("log", 1..);
    rig.fail_all(Io::Read, Fault::FailBefore);
    let failed = rig.next(&mut cursor).unwrap();
    assert!(matches!(failed, Err(Error::Unreadable { offsets, .. }) if offsets == (1..2)));
    rig.heal();
    assert!(*rig.next(&mut cursor).unwrap().unwrap() == *sent[1]);
}

/// A partition's name and records.
type Named = (String, Vec<Vec<u8>>);

/// A closed store with a segment, bodies, packs, tails that share a block, and a catalog of a
/// snapshot in two pages and pages of changes.
fn with_one_of_everything() -> (Rig, Vec<Named>) {
    let mut disk = orderly();
    disk.size = 3 << 20;
    let mut rig = Rig::with(disk, Options::default().body_threshold(5000));
    let lengths = [SMALL, 6000, 0, 1500, 3000];
    let long: Vec<_> = (0..110).map(|n| record(n, lengths[n as usize % 5])).collect();
    let mut contents = vec![("long".to_string(), long)];
    contents.extend((0..4).map(|n| (format!("quiet {n}"), records(3 * n..3 * n + 3, SMALL))));
    for (name, _) in &contents {
        let (writer, mut batch) = (rig.writer(name), Batch::new());
        (0..13).for_each(|key| _ = batch.set_metadata(writer, &[key], &record(key.into(), 4000)));
        rig.run(|core| core.submit(&mut batch)).unwrap();
    }
    for (round, long) in [0..90, 90..100, 100..110].into_iter().enumerate() {
        rig.store("long", &contents[0].1[long]);
        contents[1..].iter().for_each(|(name, sent)| rig.store(name, &sent[round..=round]));
        rig.checkpoint().unwrap();
    }
    rig.close().unwrap();
    (rig, contents)
}

/// Reads everything, and returns the damage, which with the right records covers every offset.
fn read_back(rig: &mut Rig, contents: &[Named]) -> Vec<Damage> {
    rig.open_read_only().unwrap();
    let mut all = Vec::new();
    for (name, sent) in contents {
        let (found, damage) = rig.scan(name);
        assert!(found.iter().all(|record| **record == *sent[record.offset() as usize]));
        let mut offsets: Vec<_> = found.iter().map(barelog::Record::offset).collect();
        offsets.extend(damage.iter().flat_map(lost));
        offsets.sort_unstable();
        assert!(offsets.into_iter().eq(0..sent.len() as u64));
        assert!((0..13).all(|key| rig.value(name, &[key]) == Some(record(key.into(), 4000))));
        all.extend(damage);
    }
    rig.close().unwrap();
    all
}

#[test]
fn harm_to_any_block_of_a_closed_store_gives_the_right_data_or_a_report_with_its_place() {
    let (mut rig, contents) = with_one_of_everything();
    let (image, mut random) = (rig.image(), fastrand::Rng::with_seed(1));
    let (mut parts, mut pages) = (HashSet::new(), HashSet::new());
    for (start, block) in (0..).step_by(BLOCK as usize).zip(image.chunks(BLOCK as usize)) {
        // A flip aims at what the block holds. One that holds nothing cannot be zeroed.
        let filled = block.iter().rposition(|&byte| byte != 0);
        for harm in &HARMS[usize::from(filled.is_none())..] {
            harm(&rig, start + random.u64(..=filled.unwrap_or(4095) as u64));
            let read = read_back(&mut rig, &contents);
            let verified = rig.verify().unwrap().damage;
            for damage in &verified {
                let here = damage.bytes.start < start + BLOCK && start < damage.bytes.end;
                assert!(here, "the block at {start} is harmed, and there is {damage}");
                assert_eq!(damage.redundant, damage.part != Part::Records, "{damage}");
                parts.insert(damage.part.to_string());
                pages.extend((damage.part == Part::Catalog).then_some(damage.bytes.start));
            }
            assert!(verified.iter().filter(|damage| !damage.redundant).eq(&read));
            rig.disk.poke(Address(start), block);
        }
    }
    assert_eq!(parts, ["superblock", "catalog", "index", "records"].map(String::from).into());
    assert!(pages.len() >= 2 * 3, "{} copies of pages", pages.len());
}

#[test]
fn the_failed_reads_of_one_index_do_not_cost_another_its_space() {
    let mut rig = Rig::new();
    ["a", "b"].into_iter().for_each(|name| rig.store(name, &records(0..40, LARGE)));
    rig.reopen();
    for writer in ["a", "b"].map(|name| rig.writer(name)) {
        rig.run(|core| core.trim(&writer, 40)).unwrap();
    }
    rig.fail_all(Io::Read, Fault::FailBefore);
    (0..3).for_each(|_| assert!(matches!(rig.checkpoint(), Err(Error::CheckpointFailed(_)))));
    rig.heal();
    rig.reopen();
    assert!(rig.info().used < LARGE as u64, "{} bytes are in use", rig.info().used);
}

#[test]
fn an_index_that_stays_unreadable_holds_checkpoints_up_only_for_a_while() {
    let (mut rig, ..) = with_a_segment();
    rig.open().unwrap();
    let writer = rig.writer("log");
    rig.run(|core| core.trim(&writer, 40)).unwrap();
    rig.fail_all(Io::Read, Fault::FailBefore);
    assert_eq!([(); 4].map(|()| rig.checkpoint().is_ok()), [false, false, false, true]);
}

#[test]
fn an_unreadable_index_under_a_replayed_trim_does_not_keep_the_store_from_opening() {
    let (mut rig, copies) = with_a_trimmed_segment();
    rig.store("log", &mixed(40..43));
    rig.cut_power();
    rig.disk.inject(move |request| {
        let bad = request.action == Action::Read && copies.contains(&request.extent);
        bad.then_some(Fault::FailBefore)
    });
    rig.open().unwrap();
    rig.assert_holds("log", &mixed(40..43));
}

#[test]
fn verify_reports_an_index_whose_one_intact_copy_makes_no_sense() {
    /// Flipping these bits anywhere leaves a CRC-32C as it is.
    const POLYNOMIAL: [u8; 5] = [0xf1, 0x76, 0xec, 0x05, 0x01];
    let (mut rig, copies) = with_a_trimmed_segment();
    rig.cut_power();
    rig.zero(copies[0].start.0);
    let mut forged = rig.disk.peek(copies[1]);
    forged.iter_mut().zip(POLYNOMIAL).for_each(|(byte, bits)| *byte ^= bits);
    rig.disk.poke(copies[1].start, &forged);

    let found = rig.verify().unwrap().damage;

    let parts: Vec<_> = found.iter().map(|damage| (damage.part, damage.redundant)).collect();
    assert_eq!(parts, [(Part::Index, true), (Part::Index, false)]);
}

#[test]
fn verify_reports_a_lost_index_whose_records_only_the_wal_has_dropped() {
    let (mut rig, copies) = with_a_trimmed_segment();
    rig.cut_power();
    copies.iter().for_each(|copy| rig.zero(copy.start.0));

    let found = rig.verify().unwrap();

    let [damage] = &found.damage[..] else { panic!("{found:?}") };
    assert_eq!((damage.part, damage.bytes.start), (Part::Index, copies[0].start.0));
    assert!(!damage.redundant && damage.records.is_none());
}
