//! Barriers and checkpoints: an error cannot get lost between a write and what relies on it.

use barelog::polled::Core;
use barelog::{Error, OpenError, Options};
use barelog_nvme::sim::Fault;

use crate::rig::*;

#[test]
fn failed_segment_write_keeps_the_wal() {
    let faults = [Fault::FailBefore, Fault::FailAfter, Fault::Tear];
    for (disk, fault) in disks(6).zip(faults.into_iter().cycle()) {
        let (mut rig, four) = (Rig::on(disk), records(0..4, SMALL));
        rig.store("log", &four);
        let retained = rig.metrics().retained_bytes;
        rig.fail_nth(Io::Data, 0, fault);
        let Err(Error::CheckpointFailed(cause)) = rig.checkpoint() else { panic!("it passed") };
        assert!(matches!(*cause, Error::Io(error) if error.extent == rig.seen(Io::Data)[0]));
        assert_eq!((rig.metrics().retained_bytes, rig.seen(Io::Superblock)), (retained, vec![]));

        rig.crash();
        assert_eq!(rig.recovery().groups, 4);
        rig.assert_holds("log", &four);
        rig.checkpoint().unwrap();
    }
}

#[test]
fn the_checkpoint_after_a_failed_one_writes_elsewhere() {
    let (mut rig, sent) = (Rig::new(), mixed(0..8));
    rig.store("log", &sent[..4]);
    rig.fail_nth(Io::Data, 0, Fault::Tear);
    rig.checkpoint().unwrap_err();
    let bad = rig.seen(Io::Data)[0];

    rig.heal();
    rig.store("log", &sent[4..]);
    rig.checkpoint().unwrap();
    assert!(!rig.seen(Io::Data).iter().any(|extent| extent.overlaps(bad)));
    assert_eq!(rig.metrics().retained_bytes, 0);
    rig.crash();
    rig.assert_holds("log", &sent);
}

#[test]
fn appends_hear_of_checkpoints_that_keep_failing_and_resume_after_them() {
    let mut rig = Rig::new();
    rig.fail_all(Io::Data, Fault::FailBefore);
    let (writer, mut sent) = (rig.writer("log"), Vec::new());
    let error = loop {
        let next = record(sent.len() as u64, 30_000);
        match rig.run(|core| core.append(&writer, &next)) {
            Ok(()) => sent.push(next),
            Err(error) => break error,
        }
        assert!(sent.len() * 30_000 < MIB, "the WAL was reclaimed");
    };
    assert!(matches!(error, Error::CheckpointFailed(_)), "{error}");

    rig.heal();
    rig.settle();
    sent.push(record(99, 30_000));
    rig.store("log", &sent[sent.len() - 1..]);
    rig.crash();
    rig.assert_holds("log", &sent);
}

#[test]
fn one_failed_write_among_a_checkpoints_many_stops_it() {
    let sent = records(0..9, 40_000);
    // Two packs, and two copies of the catalog.
    for (disk, failing) in disks(16).zip((0..4).cycle()) {
        let mut rig = Rig::with(disk, seldom_packed());
        rig.store("log", &sent);
        rig.fail_nth(Io::Data, failing, Fault::FailBefore);
        rig.checkpoint().unwrap_err();
        assert_eq!(rig.seen(Io::Superblock), []);
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn a_second_writers_success_does_not_publish_the_first_ones_failure() {
    for disk in disks(8) {
        let (mut rig, before) = (Rig::on(disk), mixed(0..3));
        rig.store("log", &before);
        rig.fail_nth(Io::Data, 0, Fault::FailBefore);
        drop(rig.send("log", &records(3..4, LARGE)));
        let second = rig.send("log", &records(4..5, LARGE));
        rig.checkpoint().unwrap();
        assert!(matches!(second[0].outcome(), Some(Err(Error::NotStored(_)))));
        rig.crash();
        rig.assert_holds("log", &before);
    }
}

#[test]
fn a_flush_after_a_failed_one_proves_no_body() {
    for disk in disks(16) {
        let (mut rig, sent) = (Rig::on(disk), records(0..3, LARGE));
        rig.store("log", &sent[..1]);
        rig.fail_nth(Io::Flush, 0, Fault::DropCache);
        let tokens = rig.send("log", &sent[1..]);
        tokens.iter().for_each(|token| assert!(rig.wait_for(token).unwrap_err().is_unknown()));

        assert!(matches!(rig.checkpoint(), Err(Error::Halted(_))));
        rig.assert_holds("log", &sent[..1]);
        rig.crash();
        rig.assert_prefix("log", &sent, 1);
    }
}

#[test]
fn a_flush_after_a_failed_one_proves_no_checkpoint() {
    for disk in disks(8) {
        let (mut rig, sent) = (Rig::on(disk), mixed(0..4));
        rig.store("log", &sent);
        rig.fail_nth(Io::Flush, 0, Fault::DropCache);
        rig.checkpoint().unwrap_err();
        rig.checkpoint().unwrap_err();
        assert_eq!(rig.seen(Io::Superblock), []);
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn what_a_restart_reads_back_from_the_cache_survives_a_power_cut() {
    for (kind, length) in [(Io::Flush, LARGE), (Io::Wal, SMALL)] {
        let (mut rig, sent) = (Rig::new(), records(0..3, length));
        rig.store("log", &sent[..1]);
        rig.fail_nth(kind, 0, Fault::ForgetCache);
        let token = rig.send("log", &sent[1..2]).remove(0);
        assert!(rig.wait_for(&token).unwrap_err().is_unknown());

        rig.kill();
        rig.open_intact();
        rig.assert_holds("log", &sent[..2]);
        rig.store("log", &sent[2..]);
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn a_superblock_that_only_the_cache_has_frees_no_space() {
    for (disk, copy) in disks(8).zip([0, 0, 1, 1].into_iter().cycle()) {
        let (mut rig, sent) = (Rig::on(disk), mixed(0..9));
        rig.store("log", &sent[..3]);
        rig.checkpoint().unwrap();
        rig.store("log", &sent[3..6]);
        rig.fail_nth(Io::Superblock, copy, Fault::ForgetCache);
        rig.checkpoint().unwrap_err();

        rig.kill();
        rig.open_intact();
        rig.store("log", &sent[6..]);
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn a_flush_proves_nothing_while_one_that_overlaps_it_is_out() {
    let mut rig = Rig::new();
    rig.store("a", &records(0..1, SMALL));
    rig.fail_nth(Io::Flush, 0, Fault::Stall(SECOND));
    let checkpoint = rig.insist(Core::checkpoint).unwrap();
    rig.linger();
    let token = rig.send("b", &records(1..2, LARGE)).remove(0);
    rig.linger();
    assert_eq!(rig.seen(Io::Flush).len(), 2);
    assert!(token.outcome().is_none() && checkpoint.outcome().is_none());
    rig.wait_for(&token).unwrap();
}

#[test]
fn overlapping_flushes_of_which_one_fails_acknowledge_nothing_that_is_lost() {
    for (disk, failing) in disks(60).zip((0..3).cycle()) {
        let (mut rig, sent, mut tokens) = (Rig::on(disk), records(0..60, LARGE), Vec::new());
        let writer = rig.writer("log");
        rig.fail_nth(Io::Flush, failing, Fault::DropCache);
        for record in &sent {
            tokens.extend(rig.append(&writer, record));
            rig.poll();
        }
        rig.settle();
        let stored = acknowledged(&tokens);
        rig.crash();
        rig.assert_prefix("log", &sent, stored);
    }
}

#[test]
fn a_wal_write_that_lands_late_hits_nothing_acknowledged() {
    let (mut rig, mut sent) = (Rig::new(), records(0..2, SMALL));
    rig.store("log", &sent[..1]);
    rig.fail_nth(Io::Wal, 0, Fault::Stall(100 * SECOND));
    let late = rig.send("log", &sent[1..]).remove(0);
    assert!(rig.wait_for(&late).unwrap_err().is_unknown());
    let writer = rig.writer("log");
    assert!(matches!(rig.append(&writer, b"refused"), Err(Error::Halted(_))));
    rig.close().unwrap_err();

    let Err(Error::Open(error)) = rig.open() else { panic!("it opens under the write") };
    assert!(matches!(*error, OpenError::Locked(_)));
    rig.disk.advance(100 * SECOND);
    rig.open_intact();
    sent.push(record(2, SMALL));
    rig.store("log", &sent[2..]);
    rig.crash();
    rig.assert_holds("log", &sent);
}

#[test]
fn a_torn_superblock_and_then_a_power_cut_leave_a_valid_copy() {
    // Opening writes both copies, and so does its checkpoint.
    for (seed, disk) in disks(48).enumerate() {
        let (torn, cut) = (seed % 2, seed / 2 % 4);
        let (mut rig, sent) = (Rig::on(disk), mixed(0..6));
        rig.store("log", &sent[..3]);
        rig.checkpoint().unwrap();
        rig.store("log", &sent[3..]);
        rig.fail_nth(Io::Superblock, torn, Fault::Tear);
        rig.checkpoint().unwrap_err();
        rig.flip(rig.seen(Io::Superblock)[torn].start.0 + 40);

        rig.kill();
        rig.fail_nth(Io::Superblock, cut, Fault::CutPower);
        rig.open().unwrap_err();
        rig.zero(rig.seen(Io::Superblock)[cut].start.0);
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn nothing_is_released_before_the_second_superblock_copy() {
    let (mut rig, sent) = (Rig::new(), mixed(0..4));
    rig.store("log", &sent);
    rig.fail_nth(Io::Superblock, 1, Fault::Stall(SECOND));
    let checkpoint = rig.insist(Core::checkpoint).unwrap();
    rig.linger();
    assert_eq!(rig.seen(Io::Superblock).len(), 2);
    assert!(checkpoint.outcome().is_none() && rig.metrics().retained_bytes > 4 * BLOCK);
    rig.wait_for(&checkpoint).unwrap();
    assert!(rig.metrics().retained_bytes <= BLOCK, "only a seal came after the cut");
}

#[test]
fn space_that_a_superblock_copy_still_reaches_is_not_written() {
    for copy in 0..2 {
        let mut rig = Rig::with(orderly(), Options::default().body_threshold(1000));
        let (sent, blocks) = (records(0..2, SMALL), records(2..9, 2000));
        rig.store("log", &sent[..1]);
        rig.checkpoint().unwrap();
        let old = rig.seen(Io::Data);
        // This checkpoint moves the tail, and each body would fit where that was.
        rig.store("log", &sent[1..]);
        rig.fail_nth(Io::Superblock, copy, Fault::Stall(SECOND));
        let checkpoint = rig.insist(Core::checkpoint).unwrap();
        rig.linger();
        rig.send("other", &blocks);
        rig.linger();
        assert!(checkpoint.outcome().is_none() && rig.seen(Io::Data).len() > blocks.len());
        assert!(!rig.seen(Io::Data).iter().any(|new| old.contains(new)));
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn a_file_that_was_just_made_or_has_just_grown_keeps_what_was_acknowledged() {
    for (count, mut disk) in disks(12).enumerate() {
        (disk.size, disk.grows_to) = (0, Some(64 << 20));
        let (mut rig, sent) = (Rig::on(disk), records(0..count as u64, MIB));
        rig.store("log", &sent);
        assert_eq!(rig.seen(Io::Superblock), [], "no superblock knows of the growth");
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn a_checkpoint_spends_no_flush_and_no_write_on_what_is_proven() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..5, LARGE));
    rig.heal();
    rig.checkpoint().unwrap();
    // These are the catalog's.
    assert_eq!(rig.seen(Io::Data).iter().map(|write| write.length).sum::<u64>(), 2 * BLOCK);
    assert_eq!(rig.seen(Io::Flush).len(), 2, "one for those, and one for the mirrors");

    rig.heal();
    rig.checkpoint().unwrap();
    assert_eq!((rig.seen(Io::Data), rig.seen(Io::Flush).len()), (vec![], 1));
}

#[test]
fn a_slow_checkpoint_never_undoes_a_later_one() {
    for (kind, nth) in [(Io::Data, 0), (Io::Flush, 0), (Io::Superblock, 0), (Io::Superblock, 1)] {
        let (mut rig, sent) = (Rig::new(), records(0..4, SMALL));
        rig.store("log", &sent[..2]);
        rig.fail_nth(kind, nth, Fault::Stall(SECOND));
        let slow = rig.insist(Core::checkpoint).unwrap();
        rig.linger();
        rig.store("log", &sent[2..]);
        assert!(slow.outcome().is_none(), "appends do not wait for a checkpoint");
        rig.checkpoint().unwrap();
        assert!(matches!(slow.outcome(), Some(Ok(()))));

        rig.settle();
        rig.crash();
        assert_eq!(rig.recovery().groups, 0);
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn a_quiet_partition_does_not_pin_the_wal() {
    let mut disk = orderly();
    disk.size = 32 << 20;
    let (mut rig, one, flood) = (Rig::on(disk), records(0..1, SMALL), records(1..2100, 10_000));
    rig.store("quiet", &one);
    rig.store("busy", &flood);
    rig.settle();
    assert!(rig.metrics().wal_bytes > 20 * MIB as u64);
    rig.assert_holds("quiet", &one);
    rig.crash();
    rig.assert_holds("quiet", &one);
    rig.assert_holds("busy", &flood);
}
