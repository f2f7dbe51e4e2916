//! Recovery that leaves the confirmed groups in the WAL, and copies only the others.

use barelog::{Error, Options, Part};
use barelog_nvme::sim::Fault;

use crate::rig::*;

/// Enough groups for a handover, of which the first hold bodies too.
fn history() -> Vec<Vec<u8>> {
    [mixed(0..6), records(6..30, SMALL)].concat()
}

#[track_caller]
fn open_by_handover(rig: &mut Rig) {
    rig.heal();
    rig.open_intact();
    assert_eq!(rig.metrics().checkpoints, 0);
}

#[test]
fn an_open_writes_only_the_unconfirmed_groups_and_an_append_waits_for_no_checkpoint() {
    let (mut rig, mut sent) = (Rig::new(), history());
    rig.store("log", &sent);
    rig.cut_power();
    open_by_handover(&mut rig);
    assert_eq!((rig.seen(Io::Wal).len(), rig.seen(Io::Data).len()), (1, 0));

    rig.fail_all(Io::Data, Fault::Stall(SECOND));
    sent.push(record(30, SMALL));
    rig.store("log", &sent[30..]);
    assert_eq!(rig.metrics().checkpoints, 0);
    rig.assert_holds("log", &sent);
    rig.crash();
    rig.assert_holds("log", &sent);
}

#[test]
fn a_checkpoint_follows_by_itself_so_the_next_crash_has_a_handover_too() {
    let (mut rig, mut sent) = (Rig::new(), Vec::new());
    // The ring wraps on the way.
    for _ in 0..10 {
        rig.store("log", &history());
        sent.extend(history());
        rig.cut_power();
        open_by_handover(&mut rig);
        rig.settle();
        assert_eq!(rig.metrics().checkpoints, 1);
    }
    rig.reopen();
    rig.assert_holds("log", &sent);
}

#[test]
fn a_group_that_only_the_cache_had_survives_a_power_cut_after_the_handover() {
    let (mut rig, sent) = (Rig::new(), history());
    rig.store("log", &sent[..29]);
    rig.fail_nth(Io::Wal, 0, Fault::ForgetCache);
    let token = rig.send("log", &sent[29..]).remove(0);
    assert!(rig.wait_for(&token).unwrap_err().is_unknown());
    rig.kill();
    open_by_handover(&mut rig);
    assert_eq!(rig.bounds("log"), 0..30);
    rig.crash();
    rig.assert_holds("log", &sent);
}

#[test]
fn a_body_that_only_the_cache_had_is_recovered_by_a_checkpoint() {
    let (mut rig, sent) = (Rig::new(), [history(), records(30..31, LARGE)].concat());
    rig.store("log", &sent[..30]);
    rig.fail_nth(Io::Flush, 0, Fault::ForgetCache);
    let token = rig.send("log", &sent[30..]).remove(0);
    assert!(rig.wait_for(&token).unwrap_err().is_unknown());
    rig.kill();
    rig.open_intact();
    assert_eq!((rig.recovery().unconfirmed_bodies, rig.metrics().checkpoints), (1, 1));
    rig.crash();
    rig.assert_holds("log", &sent);
}

#[test]
fn what_a_handover_cut_stays_cut() {
    let (mut rig, sent) = (Rig::new(), history());
    rig.store("log", &sent);
    rig.fail_nth(Io::Wal, 0, Fault::Stall(SECOND));
    for record in records(30..33, SMALL).chunks(1) {
        rig.send("log", record);
        rig.linger();
    }
    let lost = rig.seen(Io::Wal)[0];
    rig.cut_power();
    rig.zero(lost.start.0);
    open_by_handover(&mut rig);
    assert_eq!(rig.recovery().torn_tail.unwrap().groups, 2);
    rig.crash();
    assert_eq!(rig.recovery().torn_tail, None);
    rig.assert_holds("log", &sent);
}

#[test]
fn a_crash_at_any_step_of_a_handover_and_of_its_checkpoint_loses_nothing() {
    for (disk, fault) in disks(6).zip([Fault::CutPower, Fault::CutPower, Fault::Kill].repeat(2)) {
        let (mut rig, sent) = (Rig::on(disk), history());
        rig.store("log", &sent);
        rig.cut_power();
        let crashed = rig.image();
        for step in 0.. {
            rig.restore(&crashed);
            rig.fail_step(step, fault);
            if rig.open().is_ok() && rig.checkpoint().is_ok() {
                assert!(step > 8, "there are three pairs of superblocks, a copy and a catalog");
                break;
            }
            rig.crash();
            rig.assert_holds("log", &sent);
            rig.cut_power();
        }
    }
}

#[test]
fn damage_to_any_group_that_was_handed_over_refuses_the_open() {
    let (mut rig, sent) = (Rig::new(), history());
    rig.store("log", &sent);
    let mut groups = rig.seen(Io::Wal);
    rig.cut_power();
    open_by_handover(&mut rig);
    let original = groups.pop().unwrap();
    groups.extend(rig.seen(Io::Wal));
    rig.cut_power();
    let intact = rig.image();
    for group in groups {
        rig.zero(group.start.0);
        let damage = damage_of(rig.open());
        assert_eq!((damage.part, damage.bytes.start), (Part::Wal, group.start.0));
        rig.restore(&intact);
    }
    rig.zero(original.start.0);
    rig.open_intact();
    rig.assert_holds("log", &sent);
}

#[test]
fn a_wal_with_no_room_for_the_copies_is_recovered_by_a_checkpoint() {
    let (mut rig, sent) = (Rig::new(), records(0..(WAL.end - WAL.start) / BLOCK, SMALL));
    rig.fail_all(Io::Data, Fault::Stall(SECOND));
    rig.store("log", &sent);
    rig.crash();
    assert_eq!((rig.recovery().groups, rig.metrics().checkpoints), (sent.len() as u64, 1));
    rig.assert_holds("log", &sent);
}

#[test]
fn appends_after_a_handover_leave_the_space_that_the_replayed_records_need() {
    let options = Options::default().max_size(2 * MIB as u64).body_threshold(20_000);
    let (mut rig, mut sent) = (Rig::with(orderly(), options), records(0..50, 8000));
    rig.store("log", &sent);
    rig.cut_power();
    open_by_handover(&mut rig);

    let (writer, body) = (rig.writer("log"), record(50, 24_000));
    let reserved = rig.metrics().space.reserved;
    assert!(reserved > 50 * 8000, "{reserved} bytes are reserved");
    let refusal = loop {
        match rig.insist(|core| core.append(&writer, &body)) {
            Ok(_) => sent.push(body.clone()),
            Err(error) => break error,
        }
    };
    assert!(matches!(refusal, Error::Full), "{refusal}");
    rig.reopen();
    rig.assert_holds("log", &sent);
}
