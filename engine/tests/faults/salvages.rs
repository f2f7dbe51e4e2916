//! A salvage keeps all that is intact, names what is not, and brings back nothing that was dropped.

use std::collections::{BTreeMap, HashMap};
use std::ops::{ControlFlow, Range};
use std::time::SystemTime;

use barelog::polled::Cursor;
use barelog::{Batch, Error, Options, Part, Result, Retention, Salvage, Structure};
use barelog_nvme::sim::{Disk, Fault};
use barelog_nvme::{Action, Address, Extent};

use crate::backups::{back_up, restore_onto};
use crate::rig::*;

const BODY: usize = 6000;
/// More than the headers before a batch's first record take, in a frame or in the WAL.
const FRAMING: u64 = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Held {
    pub(crate) offsets: Range<u64>,
    pub(crate) records: BTreeMap<u64, (SystemTime, Vec<u8>)>,
    lost: Vec<u64>,
    metadata: String,
}

pub(crate) fn held(rig: &mut Rig) -> BTreeMap<String, Held> {
    let partitions = rig.info().partitions;
    let held = |partition: barelog::PartitionInfo| {
        let (records, damage) = rig.scan(&partition.name);
        assert!(damage.iter().all(|damage| damage.part == Part::Lost), "{damage:?}");
        let lost = damage.into_iter().flat_map(|damage| damage.records.unwrap().1).collect();
        let records =
            records.iter().map(|it| (it.offset(), (it.timestamp(), it.to_vec()))).collect();
        let handle = rig.existing_partition(&partition.name).unwrap();
        let user = Vec::from_iter(rig.all_metadata(handle).unwrap());
        let marks = (rig.positions(handle).unwrap(), rig.holds(handle).unwrap());
        let metadata = format!("{user:?} {marks:?} {:?}", rig.retention(handle).unwrap());
        let offsets = partition.first_offset..partition.next_offset;
        (partition.name, Held { offsets, records, lost, metadata })
    };
    partitions.into_iter().map(held).collect()
}

fn small_rig() -> Rig {
    let mut config = orderly();
    config.size = WAL.end + (640 << 10);
    Rig::with(config, Options::default().body_threshold(BODY as u64))
}

/// A store with an index, packs, bodies and each way of dropping records, both before its last
/// checkpoint and in its WAL. Only the records of `pairs` share batches, two to each.
fn specimen() -> Rig {
    let mut rig = small_rig();
    let [log, small, pairs, gone, doomed, swapped] =
        ["log", "small", "pairs", "gone", "doomed", "swapped"].map(|name| rig.writer(name));
    let pair = |rig: &mut Rig, number: u64| {
        rig.insist(|core| core.append_many(&pairs, &records(number..number + 2, 700))).unwrap()
    };
    rig.store("log", &records(0..8, 700));
    rig.checkpoint().unwrap();
    rig.run(|core| core.truncate(&log, 3)).unwrap();
    for number in (100..134).step_by(2) {
        rig.send("log", &[record(number, BODY), record(number + 1, SMALL)]);
    }
    rig.send("small", &records(200..300, SMALL));
    (300..316).step_by(2).for_each(|number| drop(pair(&mut rig, number)));
    for (name, number) in [("gone", 400), ("doomed", 410), ("swapped", 420)] {
        rig.store(name, &records(number..number + 3, SMALL));
    }
    let mut marks = Batch::new();
    marks.set_metadata(small, b"term", b"7").set_position(small, "reader", 95);
    marks.set_hold(log, "archiver", 1).set_retention(log, Retention::default().max_bytes(1 << 40));
    rig.commit_batch(&mut marks).unwrap();
    // The large group below is to wrap around the ring.
    while rig.seen(Io::Wal).last().unwrap().end().0 < WAL.end - 5 * BLOCK {
        rig.run(|core| core.remove_metadata(&gone, b"nothing")).unwrap();
    }
    rig.checkpoint().unwrap();
    rig.run(|core| core.delete(&gone)).unwrap();
    rig.run(|core| core.trim(&small, 10)).unwrap();
    rig.checkpoint().unwrap();

    // One group of many blocks, with a truncation and the records that take its offsets.
    rig.send("small", &records(500..540, SMALL));
    (540..552).step_by(2).for_each(|number| drop(pair(&mut rig, number)));
    drop(rig.insist(|core| core.truncate(&small, 90)).unwrap());
    for key in [b"a", b"b", b"c", b"d", b"e"] {
        drop(
            rig.insist(|core| core.set_metadata(&log, key, &record(key[0].into(), 3000))).unwrap(),
        );
    }
    rig.send("small", &records(600..700, SMALL));
    rig.store("late", &records(700..703, 3000));
    rig.store("log", &[record(710, BODY), record(711, SMALL)]);
    rig.run(|core| core.trim(&log, 2)).unwrap();
    rig.run(|core| core.truncate(&pairs, 24)).unwrap();
    rig.run(|core| core.delete(&doomed)).unwrap();
    let old = rig.existing_partition("swapped").unwrap();
    let install = rig.begin_install(old, 50).unwrap();
    let new = barelog::polled::Core::writer(&rig, install.partition()).unwrap();
    rig.run(|core| core.append(&new, &record(720, SMALL))).unwrap();
    rig.run(|core| core.commit_install(&install, &new)).unwrap();
    assert!(matches!(rig.append(&swapped, b""), Err(Error::StaleHandle)));
    rig.run(|core| core.set_metadata(&log, b"vote", b"2")).unwrap();
    rig.settle();
    rig
}

fn structures(rig: &mut Rig) -> Vec<Structure> {
    let mut all = Vec::new();
    let keep = |structure| {
        all.push(structure);
        ControlFlow::Continue(())
    };
    barelog::dump(rig.disk.open().unwrap(), rig.options(), keep).unwrap();
    all
}

fn places(rig: &mut Rig, kind: &str, text: &str) -> Vec<Range<u64>> {
    let wanted = |found: &Structure| found.kind == kind && found.text.contains(text);
    structures(rig).into_iter().filter(wanted).map(|found| found.bytes[0].clone()).collect()
}

/// Salvages onto a new rig, which is then open.
fn salvage(rig: &mut Rig, unreadable: Option<u64>, new: &mut Rig) -> Result<Salvage> {
    let bad = unreadable.map(|block| Extent::new(Address(block), BLOCK));
    rig.disk.inject(move |request| {
        assert_eq!(request.action, Action::Read);
        bad.filter(|bad| bad.overlaps(request.extent)).map(|_| Fault::FailBefore)
    });
    new.cut_power();
    let mut config = orderly();
    config.size = WAL.end + (2 << 20);
    new.disk = Disk::new(config);
    let salvage = barelog::salvage(rig.disk.open()?, new.disk.open()?, new.options(), |_| {});
    rig.heal();
    salvage.and_then(|salvage| new.open().map(|()| salvage))
}

/// For each record, the bytes of the image that hold its batch or the reference to it.
fn whereabouts(
    rig: &mut Rig,
    model: &BTreeMap<String, Held>,
) -> HashMap<(String, u64), Vec<Range<u64>>> {
    let (image, mut starts) = (rig.image(), HashMap::<_, Vec<_>>::new());
    for (at, window) in image.windows(16).enumerate().filter(|(_, window)| window != &[0; 16]) {
        starts.entry(window).or_default().push(at as u64);
    }
    let (structures, mut found) = (structures(rig), HashMap::<_, Vec<_>>::new());
    for (name, held) in model {
        for (&offset, (_, bytes)) in &held.records {
            let (length, tail) = (bytes.len() as u64, &bytes[bytes.len() - 16..]);
            // It may be split between two extents.
            let from_end = starts[tail].iter().map(|at| at + 16 - length);
            let copies = starts[&bytes[..16]].iter().copied().chain(from_end);
            let mut places = Vec::from_iter(copies.map(|at| at - FRAMING..at + length));
            let is_its =
                |entry: &Structure| entry.bytes.iter().any(|body| body.contains(&starts[tail][0]));
            if let Some(entry) = structures.iter().position(|it| it.kind == "entry" && is_its(it)) {
                places.extend(
                    structures[..entry]
                        .iter()
                        .rfind(|it| it.kind == "group")
                        .unwrap()
                        .bytes
                        .clone(),
                );
            }
            for of in [offset, offset ^ u64::from(name == "pairs")] {
                found.entry((name.clone(), of)).or_default().extend(places.clone());
            }
        }
    }
    found
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ruin {
    Zeros,
    Garbage,
    Unreadable,
}

fn destroy_each_block(closed: bool, ruin: Ruin) {
    let (mut rig, mut new) = (specimen(), small_rig());
    let model = held(&mut rig);
    assert_eq!(Vec::from_iter(model.keys()), ["late", "log", "pairs", "small", "swapped"]);
    if closed {
        rig.close().unwrap()
    } else {
        rig.cut_power()
    }
    let wraps = |found: &Structure| found.kind == "group" && found.bytes.len() == 2;
    assert!(closed || structures(&mut rig).iter().any(wraps));
    let (whereabouts, image) = (whereabouts(&mut rig, &model), rig.image());
    let (mut lossy, mut with_orphans) = (0, 0);
    for (block, old) in (0..).step_by(BLOCK as usize).zip(image.chunks(BLOCK as usize)) {
        match ruin {
            Ruin::Zeros if old.iter().all(|&byte| byte == 0) => continue,
            Ruin::Zeros => rig.zero(block),
            Ruin::Garbage => rig.disk.poke(Address(block), &record(block + 1000, old.len())),
            Ruin::Unreadable => {}
        }
        let report =
            salvage(&mut rig, (ruin == Ruin::Unreadable).then_some(block), &mut new).unwrap();
        rig.disk.poke(Address(block), old);
        let (mut found, context) = (held(&mut new), format!("block {block}: {report:?}"));
        for orphan in &report.unconfirmed {
            assert_eq!(found.remove(&orphan.copy).unwrap().offsets, orphan.offsets, "{context}");
        }
        assert!(found.keys().eq(model.keys()), "{:?} in {context}", found.keys());
        let in_live_wal = report.damage.iter().any(|damage| damage.part == Part::Wal);
        assert!(
            !report.may_hold_dropped || (ruin == Ruin::Unreadable && WAL.contains(&block)),
            "{context}"
        );
        for ((name, found), expected) in found.iter().zip(model.values()) {
            let is_right = |(offset, record)| expected.records.get(offset) == Some(record);
            assert!(found.records.iter().all(is_right), "{name} has a wrong record in {context}");
            let named =
                report.lost.iter().filter(|(of, _)| of == name).flat_map(|lost| lost.1.clone());
            assert!(named.eq(found.lost.iter().copied()), "{name} in {context}");
            let uncertain = report.uncertain_ends.contains(&(name.clone(), found.offsets.end));
            assert_eq!(found.offsets.start, expected.offsets.start, "{name} in {context}");
            assert!(found.offsets.end <= expected.offsets.end, "{name} in {context}");
            assert!(found.offsets.end == expected.offsets.end || uncertain, "{name} in {context}");
            assert!(found.metadata == expected.metadata || in_live_wal, "{name} in {context}");
            for offset in expected.offsets.clone().filter(|it| !found.records.contains_key(it)) {
                let was_hit = |place: &Range<u64>| place.start < block + BLOCK && block < place.end;
                let hit = whereabouts[&(name.clone(), offset)].iter().any(was_hit);
                assert!(hit, "{name} lost {offset} needlessly in {context}");
            }
        }
        assert!(found == model || !report.is_complete(), "{context}");
        lossy += u32::from(found != model);
        with_orphans += u32::from(!report.unconfirmed.is_empty());
    }
    assert!(lossy > 40 && (closed || with_orphans > 0), "{lossy} {with_orphans}");
}

#[test]
fn any_zeroed_block_costs_only_the_batches_that_it_held() {
    [true, false].into_iter().for_each(|closed| destroy_each_block(closed, Ruin::Zeros));
}

#[test]
fn any_block_of_garbage_costs_only_the_batches_that_it_held() {
    [true, false].into_iter().for_each(|closed| destroy_each_block(closed, Ruin::Garbage));
}

#[test]
fn any_unreadable_block_costs_only_the_batches_that_it_held() {
    destroy_each_block(false, Ruin::Unreadable);
}

#[test]
fn a_lost_index_is_rebuilt_from_its_frames_without_the_truncated_ones() {
    let (mut rig, mut new) = (specimen(), small_rig());
    let model = held(&mut rig);
    rig.close().unwrap();
    let copies = places(&mut rig, "index", "");
    assert_eq!(copies.len(), 2);
    copies.iter().for_each(|copy| rig.zero(copy.start));
    assert_eq!(rig.verify().unwrap().damage[0].part, Part::Index);
    assert!(salvage(&mut rig, None, &mut new).unwrap().is_complete());
    assert!(held(&mut new) == model);
}

#[test]
fn without_an_index_and_the_frame_after_a_truncation_no_frame_is_taken_for_current() {
    let (mut rig, mut new) = (specimen(), small_rig());
    rig.close().unwrap();
    let replacement = places(&mut rig, "span", "offsets 3..4,").remove(0);
    places(&mut rig, "index", "")
        .iter()
        .chain([&replacement])
        .for_each(|place| rig.zero(place.start));
    let report = salvage(&mut rig, None, &mut new).unwrap();
    assert_eq!(report.lost, [("log".to_owned(), 2..37)]);
    let found = held(&mut new);
    let orphans = report.unconfirmed.iter().flat_map(|orphan| found[&orphan.copy].records.values());
    let orphans = Vec::from_iter(orphans.map(|(_, bytes)| bytes));
    assert!(orphans.contains(&&record(3, 700)) && orphans.contains(&&record(102, BODY)));
}

#[test]
fn without_a_catalog_every_frame_is_found_and_kept_apart() {
    let (mut rig, mut new) = (specimen(), small_rig());
    let model = held(&mut rig);
    rig.close().unwrap();
    places(&mut rig, "catalog", "").iter().for_each(|copy| rig.zero(copy.start));
    assert!(rig.open().unwrap_err().to_string().contains("`barelog salvage`"));
    let report = salvage(&mut rig, None, &mut new).unwrap();
    let found = held(&mut new);
    assert!(!report.is_complete() && report.records == 0);
    assert!(found.keys().all(|name| report.unconfirmed.iter().any(|orphan| orphan.copy == *name)));
    for (offset, record) in model.values().flat_map(|held| &held.records) {
        assert!(found.values().any(|copy| copy.records.get(offset) == Some(record)), "{offset}");
    }
}

#[test]
fn the_pages_after_a_lost_one_and_the_wal_still_confirm_their_records() {
    let (mut rig, mut new) = (specimen(), small_rig());
    let model = held(&mut rig);
    rig.cut_power();
    places(&mut rig, "catalog", "page 0").iter().for_each(|copy| rig.zero(copy.start));
    salvage(&mut rig, None, &mut new).unwrap();
    let found = held(&mut new);
    assert!(found["late"] == model["late"] && found["unnamed-1"].records == model["small"].records);
}

#[test]
fn a_hole_that_took_a_truncation_and_its_echo_is_reported() {
    let (mut rig, mut new) = (small_rig(), small_rig());
    rig.store("log", &records(0..4, SMALL));
    let writer = rig.writer("log");
    rig.run(|core| core.truncate(&writer, 2)).unwrap();
    rig.store("other", &records(4..7, SMALL));
    rig.settle();
    rig.cut_power();
    let groups = places(&mut rig, "group", "");
    rig.zero(groups[4].start);
    assert!(rig.open().unwrap_err().to_string().contains("`barelog salvage`"));
    assert!(!salvage(&mut rig, None, &mut new).unwrap().may_hold_dropped);
    assert_eq!(new.bounds("log"), 0..2);
    rig.zero(groups[5].start);
    assert!(salvage(&mut rig, None, &mut new).unwrap().may_hold_dropped);
}

#[test]
fn metadata_that_a_lost_removal_leaves_over_the_limit_does_not_stop_a_salvage() {
    let (mut rig, mut new) = (small_rig(), small_rig());
    let writer = rig.writer("log");
    let set = |rig: &mut Rig, key| {
        rig.run(|core| core.set_metadata(&writer, &[key], &[7; 4000])).unwrap()
    };
    (0..16).for_each(|key| set(&mut rig, key));
    rig.checkpoint().unwrap();
    rig.run(|core| core.remove_metadata(&writer, &[0])).unwrap();
    set(&mut rig, 16);
    rig.settle();
    rig.cut_power();
    let removal = places(&mut rig, "group", "").remove(0);
    rig.zero(removal.start);
    assert!(!salvage(&mut rig, None, &mut new).unwrap().is_complete());
    assert_eq!(new.all_metadata(new.existing_partition("log").unwrap()).unwrap().count(), 16);
}

#[test]
fn of_a_group_that_a_handover_copied_either_copy_will_do() {
    let (mut rig, mut new) = (Rig::new(), small_rig());
    rig.store("log", &records(0..30, 5000));
    rig.crash();
    rig.kill();
    assert_eq!(places(&mut rig, "superblock", "handover").len(), 2);
    let groups = places(&mut rig, "group", "");
    assert_eq!(groups.len(), 31);
    for copy in &groups[29..] {
        assert!(salvage(&mut rig, Some(copy.start), &mut new).unwrap().is_complete());
        new.assert_holds("log", &records(0..30, 5000));
    }
}

#[test]
fn a_file_that_was_cut_short_is_salvaged_also_without_a_superblock() {
    let (mut rig, mut new) = (small_rig(), small_rig());
    rig.store("log", &records(0..2, SMALL));
    rig.cut_power();
    let (image, mut config) = (rig.image(), orderly());
    config.size = WAL.start + 8 * BLOCK;
    rig.disk = Disk::new(config);
    rig.restore(&image[..rig.disk.size() as usize]);
    assert!(matches!(rig.open(), Err(Error::CutShort { .. })));
    salvage(&mut rig, None, &mut new).unwrap();
    new.assert_holds("log", &records(0..2, SMALL));
    SUPERBLOCKS.into_iter().for_each(|copy| rig.flip(copy + 40));
    assert_eq!(salvage(&mut rig, None, &mut new).unwrap().damage[0].part, Part::Superblock);
    new.assert_holds("log", &records(0..2, SMALL));
}

#[test]
fn a_wal_that_is_replayed_from_before_its_checkpoint_leaves_a_name_to_its_last_holder() {
    for is_installed in [false, true] {
        let (mut rig, mut new) = (small_rig(), small_rig());
        for _ in 0..2 {
            let writer = rig.writer("log");
            rig.settle();
            if is_installed {
                let old = rig.existing_partition("log").unwrap();
                let install = rig.begin_install(old, 0).unwrap();
                let writer = barelog::polled::Core::writer(&rig, install.partition()).unwrap();
                rig.run(|core| core.commit_install(&install, &writer)).unwrap();
            } else {
                rig.run(|core| core.delete(&writer)).unwrap();
            }
        }
        rig.writer("log");
        rig.settle();
        rig.checkpoint().unwrap();
        rig.store("log", &records(0..3, SMALL));
        rig.settle();
        let mirrors = rig.seen(Io::Mirror).into_iter().map(|mirror| mirror.start.0);
        rig.cut_power();
        mirrors.chain(SUPERBLOCKS).for_each(|copy| rig.zero(copy));

        salvage(&mut rig, None, &mut new).unwrap();

        assert_eq!(Vec::from_iter(held(&mut new).into_keys()), ["log"]);
        new.assert_holds("log", &records(0..3, SMALL));
    }
}

#[test]
fn a_salvage_never_overwrites() {
    let (mut rig, mut other) = (specimen(), specimen());
    rig.cut_power();
    other.cut_power();
    let (before, options) = (other.image(), other.options().overwrite(true));
    let refused =
        barelog::salvage(rig.disk.open().unwrap(), other.disk.open().unwrap(), options, |_| {});
    assert!(matches!(refused, Err(Error::Unsuitable(_))) && other.image() == before);
}

#[test]
fn a_lost_range_outlives_checkpoints_crashes_trims_backups_and_further_salvages() {
    let (mut rig, mut new) = (small_rig(), small_rig());
    let writer = rig.writer("log");
    rig.store("log", &records(0..2, SMALL));
    rig.run(|core| core.append_many(&writer, &records(2..102, SMALL))).unwrap();
    rig.store("log", &records(102..104, SMALL));
    rig.close().unwrap();
    let body = places(&mut rig, "span", "offsets 2..102").remove(0);
    rig.zero(body.start + BLOCK);
    assert_eq!(salvage(&mut rig, None, &mut new).unwrap().lost, [("log".to_owned(), 2..102)]);
    let assert_lost = |rig: &mut Rig, lost: Range<u64>, records: usize| {
        let found = held(rig).remove("log").unwrap();
        assert_eq!((found.lost, found.records.len()), (Vec::from_iter(lost.clone()), records));
        rig.crash();
        rig.close().unwrap();
        let found = rig.verify().unwrap();
        assert_eq!((found.damage, found.lost), (vec![], vec![("log".to_owned(), lost)]));
        rig.open().unwrap();
    };
    assert_lost(&mut new, 2..102, 4);
    let scrub = new.scrub();
    new.wait_for(&scrub).unwrap();
    assert_eq!(new.last_scrub().unwrap().damage, []);

    // The next checkpoint carries the span with the lost range forward.
    new.store("log", &records(104..105, SMALL));
    let writer = new.writer("log");
    new.run(|core| core.trim(&writer, 50)).unwrap();
    assert_lost(&mut new, 50..102, 3);
    restore_onto(&mut rig, &back_up(&mut new)).unwrap();
    rig.open_intact();
    assert_eq!(held(&mut rig), held(&mut new));
    let after = rig.scan("log").0[0].timestamp();
    let mut since = Cursor::since(rig.existing_partition("log").unwrap(), after);
    assert_eq!(damage_of(rig.next(&mut since).unwrap()).part, Part::Lost);

    let writer = rig.writer("log");
    rig.run(|core| core.truncate(&writer, 60)).unwrap();
    rig.store("log", &records(200..201, SMALL));
    assert_lost(&mut rig, 50..60, 1);
    rig.close().unwrap();
    assert_eq!(salvage(&mut rig, None, &mut new).unwrap().lost, [("log".to_owned(), 50..60)]);
    assert_lost(&mut new, 50..60, 1);
}

#[test]
fn a_lost_range_of_a_million_records_is_one_range() {
    let (mut rig, mut new) = (Rig::new(), small_rig());
    let writer = rig.writer("log");
    rig.run(|core| core.append_many(&writer, &[[0_u8; 0]; 1 << 20])).unwrap();
    rig.store("log", &records(0..1, SMALL));
    rig.close().unwrap();
    let body = places(&mut rig, "span", "offsets 0..").remove(0);
    rig.zero(body.start);
    salvage(&mut rig, None, &mut new).unwrap();
    new.close().unwrap();
    let found = new.verify().unwrap();
    assert_eq!((found.lost, found.records), (vec![("log".to_owned(), 0..1 << 20)], 1));
}
