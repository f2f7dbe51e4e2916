//! A disk that fills, has sectors of another size, or stops answering.

use barelog::polled::Core;
use barelog::{Error, Options, Resource};
use barelog_nvme::sim::{Config, Disk, Fault};
use barelog_nvme::{Address, Status};

use crate::rig::*;

const SIZE: u64 = 8 << 20;
const NAMES: [&str; 3] = ["a", "b", "c"];
const LENGTHS: [usize; 5] = [SMALL, 5000, 60_000, LARGE, 300_000];

/// A device, a file with a cap, and a file whose file system has no more than that.
fn small_disks() -> impl Iterator<Item = Rig> {
    disks(3).enumerate().map(|(kind, mut disk)| {
        let shapes = [(SIZE, None), (0, Some(2 * SIZE)), (0, Some(SIZE))];
        (disk.size, disk.grows_to) = shapes[kind];
        let options = Options::default();
        Rig::with(disk, if kind == 1 { options.max_size(SIZE) } else { options })
    })
}

/// Appends to the partitions in turn until the store is full, and returns how many it took.
fn fill(rig: &mut Rig, names: &[&str], length: usize) -> u64 {
    let writers: Vec<_> = names.iter().map(|name| rig.writer(name)).collect();
    for (count, writer) in (0..).zip(writers.iter().cycle()) {
        let next = record(count, length);
        match rig.insist(|core| core.append(writer, &next)) {
            Ok(_) if count % 50 == 0 => rig.poll(),
            Ok(_) => {}
            Err(Error::Full) => return count,
            Err(error) => panic!("{error}"),
        }
    }
    unreachable!()
}

#[track_caller]
fn assert_full_enough(count: u64, length: usize) {
    let share = (count * length as u64) as f64 / (SIZE - WAL.end) as f64;
    assert!(share >= 0.75, "records of {length} bytes fill {share:.2} of the space");
}

#[test]
fn a_full_disk_serves_reads_trims_deletions_and_metadata_after_a_crash_and_appends_resume() {
    for (mut rig, length) in LENGTHS.iter().flat_map(|&n| small_disks().map(move |rig| (rig, n))) {
        let count = fill(&mut rig, &NAMES, length);
        assert_full_enough(count, length);
        assert!(rig.disk.size() <= SIZE);
        rig.crash();
        for (first, name) in (0..).zip(NAMES) {
            let sent: Vec<_> = (first..count).step_by(3).map(|n| record(n, length)).collect();
            rig.assert_holds(name, &sent);
        }

        let [a, b, _] = NAMES.map(|name| rig.writer(name));
        rig.run(|core| core.set_metadata(&a, b"consumed", &record(0, 1000))).unwrap();
        rig.checkpoint().unwrap();
        rig.run(|core| core.trim(&a, count / 6)).unwrap();
        rig.run(|core| core.delete(&b)).unwrap();
        let resumed = fill(&mut rig, &["new"], length);
        assert!(resumed >= count * 2 / 5, "{resumed} of {count} records of {length} bytes");
        rig.crash();
        rig.assert_holds("new", &records(0..resumed, length));
    }
}

#[test]
fn recovery_has_the_space_that_it_needs_whenever_admission_has_none() {
    for (mut rig, length) in LENGTHS.iter().flat_map(|&n| small_disks().map(move |rig| (rig, n))) {
        let (mut writer, mut count, mut recovered) = (rig.writer("log"), 0, 0);
        loop {
            match rig.append(&writer, &record(count, length)) {
                Ok(_) => count += 1,
                Err(Error::Busy(Resource::Space)) if count > recovered => {
                    // All that was admitted is durable, and the last of it unconfirmed.
                    rig.fail_all(Io::Superblock, Fault::Stall(SECOND));
                    while rig.bounds("log").end < count {
                        rig.poll();
                    }
                    rig.crash();
                    (writer, recovered) = (rig.writer("log"), count);
                }
                Err(Error::Busy(_)) => rig.wait(SECOND),
                Err(error) => break assert!(matches!(error, Error::Full), "{error}"),
            }
        }
        assert_full_enough(count, length);
        rig.assert_holds("log", &records(0..count, length));
    }
}

#[test]
fn recovery_of_a_full_store_spends_nothing_on_long_tails() {
    let (names, sent) = (["a", "b", "c", "d", "e", "f", "g"], [record(0, 32_000), record(1, 9)]);
    for room in [40, 60] {
        let mut rig = small_disks().next().unwrap();
        names.iter().for_each(|name| rig.store(name, &sent[..1]));
        fill(&mut rig, &["ballast"], 5000);
        let ballast = rig.writer("ballast");
        rig.run(|core| core.trim(&ballast, room)).unwrap();
        rig.checkpoint().unwrap();

        names.iter().for_each(|name| rig.store(name, &sent[1..]));
        while let Ok(token) = rig.append(&ballast, &record(2, 5000)) {
            rig.wait_for(&token).unwrap();
        }
        rig.crash();
        names.iter().for_each(|name| rig.assert_holds(name, &sent));
    }
}

#[test]
fn space_where_writes_failed_is_used_again_before_the_store_is_full() {
    for mut rig in small_disks() {
        rig.fail_all(Io::Data, Fault::FailBefore);
        for _ in 0..50 {
            let writer = rig.writer("log");
            rig.run(|core| core.append(&writer, &record(0, LARGE))).unwrap_err();
        }
        rig.heal();
        assert_full_enough(fill(&mut rig, &["log"], LARGE), LARGE);
    }
}

#[test]
fn records_that_each_get_a_checkpoint_still_fill_three_quarters() {
    for length in [1500, 2100, 4100, 6000] {
        let (mut rig, mut count) = (small_disks().next().unwrap(), 0);
        let writer = rig.writer("log");
        while rig.run(|core| core.append(&writer, &record(count, length))).is_ok() {
            rig.checkpoint().unwrap();
            count += 1;
        }
        assert_full_enough(count, length);
        rig.crash();
        rig.assert_holds("log", &records(0..count, length));
    }
}

#[test]
fn a_full_store_takes_updates_of_its_metadata_for_ever() {
    let mut rig = small_disks().next().unwrap();
    // A snapshot of this catalog needs more than any other reserve leaves.
    for (name, key) in NAMES.iter().flat_map(|name| (0..15).map(move |key| (name, key))) {
        let writer = rig.writer(name);
        rig.run(|core| core.set_metadata(&writer, &[key], &record(0, 4000))).unwrap();
    }
    let writer = rig.writer("log");
    fill(&mut rig, &["log"], 5000);
    for round in 0..300 {
        rig.run(|core| core.set_metadata(&writer, b"consumed", &record(round, 4000))).unwrap();
        rig.run(|core| core.trim(&writer, round / 100)).unwrap();
        rig.checkpoint().unwrap();
    }
    rig.crash();
    assert_eq!(rig.value("log", b"consumed"), Some(record(299, 4000)));
}

#[test]
fn appends_resume_when_the_file_system_has_space_again() {
    let mut rig = small_disks().last().unwrap();
    let before = fill(&mut rig, &["log"], LARGE);
    rig.disk.set_growth_limit(2 * SIZE);
    rig.disk.advance(SECOND);
    assert!(fill(&mut rig, &["log"], LARGE) > before);
}

fn with_sectors(sector_size: u32) -> Config {
    let mut disk = orderly();
    disk.sector_size = sector_size;
    disk
}

#[test]
fn a_store_moves_to_sectors_up_to_its_block_size_and_is_refused_on_coarser_ones() {
    let (mut rig, sent) = (Rig::new(), mixed(0..5));
    rig.store("log", &sent);
    rig.cut_power();
    let image = rig.image();
    for sector_size in [4096, 8192, 128 << 10] {
        rig.disk = Disk::new(with_sectors(sector_size));
        rig.disk.poke(Address(0), &image);
        match rig.open() {
            Ok(()) if sector_size == 4096 => rig.assert_holds("log", &sent),
            Err(Error::Unsuitable(why)) if sector_size > 4096 => {
                assert!(why.contains(&sector_size.to_string()) && rig.image() == image, "{why}");
            }
            other => panic!("{other:?} with sectors of {sector_size}"),
        }
    }
}

#[test]
fn a_store_is_made_with_blocks_as_large_as_the_sectors_up_to_64_kib() {
    for sector_size in [16 << 10, 64 << 10] {
        let (mut rig, sent) = (Rig::on(with_sectors(sector_size)), mixed(0..9));
        assert_eq!(rig.info().block_size, sector_size);
        rig.store("log", &sent);
        rig.crash();
        rig.assert_holds("log", &sent);
    }
    let coarse = Disk::new(with_sectors(128 << 10)).open().unwrap();
    assert!(matches!(Core::create(coarse, Options::default()), Err(Error::Unsuitable(_))));
}

#[test]
fn a_controller_that_stops_or_resets_fails_every_token_and_close_returns() {
    let stop = (Fault::Stall(100_000 * SECOND), Status::TimedOut);
    for ((fault, status), step) in
        [stop, (Fault::Reset, Status::Reset)].into_iter().cycle().zip(0..12)
    {
        let (mut rig, sent) = (Rig::new(), mixed(0..6));
        rig.store("log", &sent[..3]);
        let clock = rig.disk.add_queue(&Default::default()).unwrap().clock();
        let (start, mut steps) = (clock.elapsed(), 0..);
        rig.inject(move |_, _| (steps.next() >= Some(step / 2)).then_some(fault));
        let tokens = rig.send("log", &sent[3..]);
        let checkpoint = rig.insist(Core::checkpoint).unwrap();

        assert!(matches!(rig.close(), Err(Error::Halted(cause)) if cause.status == status));
        assert!(clock.elapsed() - start < 31 * SECOND, "the deadline is 30 s");
        assert!(matches!(checkpoint.outcome(), Some(Err(_))));
        let stored = acknowledged(&tokens);
        for token in &tokens[stored..] {
            assert!(matches!(token.outcome(), Some(Err(Error::Unknown(_)))));
        }
        rig.crash();
        rig.assert_prefix("log", &sent, 3 + stored);
    }
}

#[test]
fn a_read_that_never_completes_fails_at_its_deadline() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..1, LARGE));
    rig.fail_all(Io::Read, Fault::Stall(100_000 * SECOND));
    let mut cursor = rig.cursor("log", ..);
    let failed = rig.next(&mut cursor).unwrap();
    assert!(
        matches!(failed, Err(Error::Unreadable { cause, .. }) if cause.status == Status::TimedOut)
    );
}
