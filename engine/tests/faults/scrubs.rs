//! A scrub finds what the device has lost, and mends what has a second copy.

use std::time::Duration;

use barelog::{Error, Options, Part, Scrub};
use barelog_nvme::Action;
use barelog_nvme::sim::Fault;

use crate::rig::*;

fn scrub(rig: &mut Rig) -> Scrub {
    let token = rig.scrub();
    rig.wait_for(&token).unwrap();
    rig.last_scrub().unwrap().clone()
}

/// A store with 40 bodies in one segment. Returns where each body is, and then the two copies of
/// the index and the two of the catalog.
fn one_segment(options: Options) -> (Rig, Vec<u64>) {
    let mut rig = Rig::with(orderly(), options);
    rig.store("log", &records(0..40, LARGE));
    rig.checkpoint().unwrap();
    let places: Vec<_> = rig.seen(Io::Data).iter().map(|write| write.start.0).collect();
    assert_eq!(places.len(), 44);
    (rig, places)
}

#[test]
fn a_scrub_finds_damage_that_the_caches_hide_and_goes_on_past_it() {
    let (mut rig, places) = one_segment(Options::default());
    rig.assert_holds("log", &records(0..40, LARGE));
    rig.flip(places[3] + 500);
    let unreadable = places[30];
    rig.disk.inject(move |request| {
        let hit = (request.extent.start.0..request.extent.end().0).contains(&unreadable);
        (request.action == Action::Read && hit).then_some(Fault::FailBefore)
    });
    let found = scrub(&mut rig);
    let lost: Vec<_> =
        found.damage.iter().map(|damage| damage.records.clone().unwrap().1).collect();
    assert_eq!(lost, [3..4, 30..31]);
    assert_eq!((found.partitions, found.records, found.bytes), (1, 38, 38 * LARGE as u64));

    rig.heal();
    rig.assert_holds("log", &records(0..40, LARGE));
    assert_eq!(rig.seen(Io::Read), [], "the readers' cache is as it was");
}

#[test]
fn a_scrub_has_each_lost_copy_of_metadata_written_again() {
    for copy in 0..2 {
        let (mut rig, places) = one_segment(Options::default());
        rig.assert_holds("log", &records(0..40, LARGE));
        for place in [SUPERBLOCKS[copy], places[40 + copy], places[42 + copy]] {
            rig.zero(place);
        }
        rig.heal();
        let found = scrub(&mut rig).damage;
        let parts: Vec<_> = found.iter().map(|damage| (damage.part, damage.redundant)).collect();
        assert_eq!(parts, [(Part::Superblock, true), (Part::Catalog, true), (Part::Index, true)]);
        let first_written = rig.seen(Io::Superblock)[0].start.0;
        assert_eq!(first_written, SUPERBLOCKS[copy], "the good copy must not be risked first");
        assert_eq!(scrub(&mut rig).damage, []);
        rig.cut_power();
        assert_eq!(rig.verify().unwrap().damage, []);
    }
}

#[test]
fn a_scrub_mends_the_superblocks_before_it_reads_the_records() {
    let (mut rig, _) = one_segment(Options::default().scrub_rate(100_000));
    SUPERBLOCKS.into_iter().for_each(|copy| rig.zero(copy));
    let token = rig.scrub();
    while rig.metrics().checkpoints < 2 {
        rig.wait(SECOND);
    }
    let read: u64 = rig.seen(Io::Read).iter().map(|extent| extent.length).sum();
    assert!(token.outcome().is_none() && read < 20 * LARGE as u64, "{read} bytes were read first");
    rig.crash();
}

#[test]
fn a_scrub_of_a_read_only_store_reports_and_writes_nothing() {
    let (mut rig, places) = one_segment(Options::default());
    rig.store("log", &mixed(0..3));
    rig.cut_power();
    rig.open_read_only().unwrap();
    rig.zero(places[41]);
    let image = rig.image();
    let found = scrub(&mut rig);
    assert_eq!((found.records, found.damage.len()), (43, 1));
    assert!(rig.image() == image);
}

#[test]
fn a_scrub_ends_the_need_for_a_wal_that_has_rotted() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..3, SMALL));
    rig.settle();
    rig.zero(WAL.start + BLOCK);
    scrub(&mut rig);
    rig.crash();
    rig.assert_holds("log", &records(0..3, SMALL));
}

#[test]
fn changes_under_a_scrub_are_not_taken_for_damage() {
    for config in disks(4) {
        let mut random = fastrand::Rng::with_seed(config.seed);
        let (mut rig, mut passes) = (Rig::with(config, Options::default().scrub_rate(1 << 30)), 0);
        let mut token = rig.scrub();
        for round in 0..400 {
            let name = ["a", "b"][random.usize(..2)];
            let (writer, bounds) = (rig.writer(name), rig.bounds(name));
            let offset = random.u64(bounds.start..=bounds.end);
            match random.u32(..20) {
                0 => rig.run(|core| core.delete(&writer)).unwrap(),
                1..3 => rig.run(|core| core.truncate(&writer, offset)).unwrap(),
                3..6 => rig.checkpoint().unwrap(),
                _ if bounds.end - bounds.start > 90 => {
                    rig.run(|core| core.trim(&writer, offset)).unwrap();
                }
                _ => drop(rig.send(name, &mixed(round..round + 12))),
            }
            if let Some(outcome) = token.outcome() {
                outcome.unwrap();
                assert_eq!(rig.last_scrub().unwrap().damage, []);
                (token, passes) = (rig.scrub(), passes + 1);
            }
        }
        assert!(passes > 2, "{passes}");
    }
}

#[test]
fn a_scrub_keeps_to_its_rate() {
    let (mut rig, _) = one_segment(Options::default().scrub_rate(100_000));
    let clock = rig.disk.add_queue(&Default::default()).unwrap().clock();
    let began = clock.elapsed();
    scrub(&mut rig);
    // 2.8 MB, in simulated time.
    assert!((26..31).contains(&(clock.elapsed() - began).as_secs()), "{:?}", clock.elapsed());
}

#[test]
fn a_store_scrubs_itself_at_its_interval_and_by_default_never() {
    let hour = Duration::from_secs(3600);
    let pass_time = |rig: &mut Rig, time| {
        rig.disk.advance(time);
        (0..1000).for_each(|_| rig.wait(Duration::from_millis(1)));
    };
    let (mut rig, _) = one_segment(Options::default());
    rig.heal();
    pass_time(&mut rig, 1000 * hour);
    assert!(rig.last_scrub().is_none() && rig.seen(Io::Read).is_empty());

    let (mut rig, places) = one_segment(Options::default().scrub_interval(hour));
    pass_time(&mut rig, hour / 2);
    assert!(rig.is_idle() && rig.last_scrub().is_none());
    pass_time(&mut rig, hour / 2);
    rig.flip(places[7] + 500);
    pass_time(&mut rig, hour / 2);
    assert_eq!(rig.last_scrub().unwrap().records, 40);
    pass_time(&mut rig, hour / 2);
    assert_eq!(rig.last_scrub().unwrap().records, 39);
}

#[test]
fn a_scrub_that_cannot_finish_fails_its_token() {
    let (mut rig, _) = one_segment(Options::default());
    rig.fail_nth(Io::Read, 8, Fault::Reset);
    let token = rig.scrub();
    assert!(rig.wait_for(&token).is_err() && rig.last_scrub().is_none());
    let token = rig.scrub();
    rig.kill();
    assert!(matches!(token.outcome(), Some(Err(Error::Closed))));
}
