//! Recovery from writes that nobody was told are durable.

use barelog::{Batch, Options};
use barelog_nvme::sim::Fault;
use barelog_nvme::{Address, Extent};

use crate::rig::*;

/// Sends each record as a group, and does not wait for it.
fn send_apart(rig: &mut Rig, records: &[Vec<u8>]) {
    for record in records.chunks(1) {
        rig.send("log", record);
        rig.linger();
    }
}

/// Group 1 never lands and group 2 does, so neither is acknowledged. Returns where group 1 goes.
fn lose_a_group_before_one_that_lands(rig: &mut Rig, sent: &[Vec<u8>]) -> Extent {
    rig.store("log", &sent[..1]);
    rig.fail_nth(Io::Wal, 0, Fault::Stall(SECOND));
    send_apart(rig, &sent[1..3]);
    let [lost, _] = rig.seen(Io::Wal)[..] else { panic!("two groups were to be in flight") };
    assert_eq!(rig.bounds("log"), 0..1);
    rig.cut_power();
    rig.zero(lost.start.0);
    lost
}

#[test]
fn any_subset_of_unacknowledged_sectors_leaves_whole_batches_and_what_was_cut_stays_cut() {
    let (mut cut, mut kept) = (0, 0);
    for (step, disk) in disks(120).enumerate() {
        let (mut rig, mut tokens) = (Rig::on(disk), Vec::new());
        let (p, q) = (rig.writer("p"), rig.writer("q"));
        let (mut for_p, for_q) = (mixed(0..16), records(100..108, 3000));
        rig.fail_step(step % 8, Fault::CutPower);
        for (two, one) in for_p.chunks(2).zip(&for_q) {
            let mut batch = Batch::new();
            tokens.extend(rig.submit(batch.append(p, &two[0]).append(q, one).append(p, &two[1])));
            (0..step % 5 + 1).for_each(|_| rig.poll());
        }
        let stored = acknowledged(&tokens);
        rig.crash();
        let batches = rig.assert_prefix("q", &for_q, stored);
        for_p.truncate(2 * batches);
        rig.assert_holds("p", &for_p);
        cut += usize::from(rig.recovery().torn_tail.is_some());
        kept += usize::from(batches > stored);

        for_p.extend(mixed(200..202));
        rig.store("p", &for_p[2 * batches..]);
        rig.crash();
        rig.assert_holds("p", &for_p);
        rig.assert_holds("q", &for_q[..batches]);
    }
    assert!(cut > 0 && kept > 0, "{cut} tails were cut, and {kept} kept");
}

#[test]
fn a_group_that_is_durable_before_its_predecessor_is_a_torn_tail() {
    let (mut rig, sent) = (Rig::new(), records(0..3, SMALL));
    let lost = lose_a_group_before_one_that_lands(&mut rig, &sent);
    rig.open_intact();
    let tail = rig.recovery().torn_tail.unwrap();
    assert_eq!((tail.address, tail.groups), (lost.start.0, 1));
    rig.assert_holds("log", &sent[..1]);
}

#[test]
fn the_successor_of_a_torn_group_does_not_follow_its_replacement() {
    let (mut rig, sent) = (Rig::new(), records(0..3, SMALL));
    let lost = lose_a_group_before_one_that_lands(&mut rig, &sent);
    rig.open_intact();
    rig.heal();
    rig.store("log", &records(9..10, SMALL));
    assert_eq!(rig.seen(Io::Wal), [lost]);
    rig.crash();
    rig.assert_holds("log", &[record(0, SMALL), record(9, SMALL)]);
}

#[test]
fn a_crash_at_any_step_of_recovery_loses_nothing() {
    for (disk, fault) in disks(6).zip([Fault::CutPower, Fault::CutPower, Fault::Kill].repeat(2)) {
        let (mut rig, sent) = (Rig::on(disk), mixed(0..8));
        rig.store("log", &sent[..3]);
        rig.checkpoint().unwrap();
        rig.store("log", &sent[3..]);
        rig.cut_power();
        let crashed = rig.image();
        for step in 0.. {
            rig.restore(&crashed);
            rig.fail_step(step, fault);
            if rig.open().is_ok() {
                assert!(step > 8, "recovery copies a body, and makes a checkpoint");
                break;
            }
            // And once more, from wherever that left it.
            rig.fail_step(step / 2, Fault::CutPower);
            let _ = rig.open();
            rig.crash();
            rig.assert_holds("log", &sent);
            rig.cut_power();
        }
    }
}

#[test]
fn a_reference_whose_body_did_not_land_is_a_torn_tail() {
    let (mut rig, sent) = (Rig::new(), records(0..2, LARGE));
    rig.store("log", &sent[..1]);
    rig.fail_nth(Io::Flush, 0, Fault::Stall(SECOND));
    send_apart(&mut rig, &sent[1..]);
    let (body, cached) = (rig.seen(Io::Data)[0], rig.image());
    rig.cut_power();
    for block in [body.start.0, body.start.0 + 9 * BLOCK, body.end().0 - BLOCK] {
        rig.restore(&cached);
        rig.zero(block);
        rig.open_intact();
        assert_eq!(rig.recovery().torn_tail.unwrap().groups, 1);
        rig.assert_holds("log", &sent[..1]);
        rig.cut_power();
    }
}

#[test]
fn a_reference_to_an_extent_that_holds_an_older_body_is_a_torn_tail() {
    let (mut rig, same) = (Rig::new(), records(0..1, LARGE));
    let writer = rig.writer("log");
    rig.store("log", &same);
    let old = rig.seen(Io::Data)[0];
    rig.run(|core| core.truncate(&writer, 0)).unwrap();
    rig.checkpoint().unwrap();

    // Even the offsets and the payload are the same.
    rig.inject(|io, _| match io {
        Io::Data => Some(Fault::Lose),
        Io::Flush => Some(Fault::Stall(SECOND)),
        _ => None,
    });
    send_apart(&mut rig, &same);
    assert_eq!(rig.seen(Io::Data), [old]);
    let cached = rig.image();
    rig.cut_power();
    rig.restore(&cached);
    rig.open_intact();
    assert_eq!(rig.recovery().torn_tail.unwrap().groups, 1);
    rig.assert_holds("log", &[]);
}

#[test]
fn a_huge_length_in_the_torn_tail_is_not_believed() {
    const ENTRY_BYTES: u64 = 44;
    let mut rig = Rig::with(orderly(), Options::default().memory_budget(4 << 20));
    let sent = records(0..2, SMALL);
    rig.store("log", &sent);
    let last = rig.seen(Io::Wal)[1];
    rig.cut_power();
    rig.disk.poke(Address(last.start.0 + ENTRY_BYTES), &u32::MAX.to_le_bytes());
    rig.open_intact();
    assert_eq!(rig.recovery().torn_tail.unwrap().address, last.start.0);
    assert!(rig.metrics().device_bytes_read < 2 * MIB as u64);
    rig.assert_holds("log", &sent[..1]);
}

#[test]
fn a_read_only_open_serves_the_tail_as_unconfirmed_and_writes_nothing() {
    let (mut rig, sent) = (Rig::new(), mixed(0..5));
    rig.store("log", &sent);
    rig.cut_power();
    let crashed = rig.image();
    rig.open_read_only().unwrap();
    assert_eq!((rig.recovery().groups, rig.recovery().unconfirmed_groups), (5, 1));
    rig.assert_holds("log", &sent);
    let writer = rig.writer("log");
    assert!(matches!(rig.append(&writer, b"no"), Err(barelog::Error::ReadOnly)));
    rig.close().unwrap();
    assert!(rig.image() == crashed);
}
