//! Where a partition begins, conditions on where it ends, and its consumers' positions.

use barelog::{Batch, Error};
use barelog_nvme::sim::Fault;

use crate::rig::*;

fn positions(rig: &Rig) -> Vec<(String, u64)> {
    rig.positions(rig.existing_partition("log").unwrap()).unwrap()
}

#[test]
fn a_partition_begins_at_the_offset_that_it_was_made_with() {
    for restart in [Rig::crash, Rig::reopen] {
        let mut rig = Rig::new();
        let (_, made) = rig.create_partition("log", 1 << 40).unwrap();
        assert_eq!(made.offset(), 1 << 40);
        rig.wait_for(&made).unwrap();
        restart(&mut rig);
        assert_eq!(rig.bounds("log"), 1 << 40..1 << 40);
        assert_eq!(rig.send("log", &mixed(0..1))[0].offset(), 1 << 40);
    }
}

#[test]
fn a_purge_drops_what_is_in_flight_too_and_never_restarts_the_offsets() {
    for restart in [Rig::crash, Rig::reopen] {
        let mut rig = Rig::new();
        let log = rig.writer("log");
        rig.store("log", &mixed(0..5));
        rig.checkpoint().unwrap();
        rig.send("log", &mixed(5..10));
        rig.commit_batch(Batch::new().set_metadata(log, b"term", b"7").purge(log)).unwrap();
        restart(&mut rig);
        assert_eq!((rig.bounds("log"), rig.value("log", b"term")), (10..10, Some(b"7".into())));
        let log = rig.writer("log");
        rig.commit_batch(Batch::new().purge(log).truncate(log, 0)).unwrap();
        restart(&mut rig);
        assert_eq!(rig.send("log", &mixed(0..1))[0].offset(), 10);
    }
}

#[test]
fn a_condition_counts_what_is_in_flight_and_what_is_before_it_in_the_batch() {
    let mut rig = Rig::new();
    let log = rig.writer("log");
    rig.send("log", &mixed(0..3));
    let early = rig.submit(Batch::new().expect(log, 0).append(log, b"early"));
    assert!(matches!(early, Err(Error::WrongOffset { expected: 0, next: 3, .. })));
    let mut batch = Batch::new();
    batch.expect(log, 3).truncate(log, 1).expect(log, 1).append(log, b"new").expect(log, 2);
    rig.commit_batch(&mut batch).unwrap();
    assert_eq!(batch.offsets(log), Some(1..2));

    rig.settle();
    rig.commit_batch(Batch::new().expect(log, 2)).unwrap();
    rig.crash();
    rig.assert_holds("log", &[record(0, SMALL), b"new".into()]);
}

#[test]
fn a_batch_is_not_stored_if_what_met_its_condition_is_not() {
    let mut rig = Rig::new();
    let (log, state) = (rig.writer("log"), rig.writer("state"));
    rig.fail_nth(Io::Data, 0, Fault::FailBefore);
    rig.send("log", &records(0..1, LARGE));
    let outcome = rig.commit_batch(Batch::new().append(state, b"applied").expect(log, 1));
    assert!(matches!(outcome, Err(Error::NotStored(_))));
    rig.crash();
    rig.assert_holds("state", &[]);
}

#[test]
fn a_position_lasts_and_never_lies_beyond_the_durable_end() {
    let mut rig = Rig::new();
    let log = rig.writer("log");
    rig.store("log", &mixed(0..4));
    rig.send("log", &mixed(4..6));
    let ahead = rig.submit(Batch::new().set_position(log, "fast", 5));
    assert!(matches!(ahead, Err(Error::OutOfRange { offset: 5, end: 4, .. })));
    let mut batch = Batch::new();
    batch.set_position(log, "fast", 4).set_position(log, "slow", 1).set_position(log, "gone", 2);
    rig.commit_batch(&mut batch).unwrap();
    rig.checkpoint().unwrap();

    rig.commit_batch(Batch::new().remove_position(log, "gone").truncate(log, 3)).unwrap();
    for restart in [Rig::linger, Rig::crash, Rig::reopen] {
        restart(&mut rig);
        assert_eq!(positions(&rig), [("fast".into(), 3), ("slow".into(), 1)]);
        assert_eq!(rig.value("log", b"fast"), None, "positions are not the user's metadata");
    }
}

#[test]
fn a_partition_that_is_made_again_has_no_position_hold_or_policy_of_the_old_one() {
    for restart in [Rig::crash, Rig::reopen] {
        let mut rig = Rig::new();
        let (handle, old) = (rig.partition("log").unwrap(), rig.writer("log"));
        rig.store("log", &mixed(0..3));
        let mut batch = Batch::new();
        batch.set_position(old, "billing", 2).set_hold(old, "archive", 0);
        rig.commit_batch(batch.set_retention(old, barelog::Retention::default().max_bytes(0)))
            .unwrap();
        rig.checkpoint().unwrap();
        rig.run(|core| core.delete(&old)).unwrap();
        rig.store("log", &mixed(10..13));
        rig.checkpoint().unwrap();

        assert!(matches!(rig.position(handle, "billing"), Err(Error::StaleHandle)));
        let late = rig.submit(Batch::new().set_position(old, "billing", 3));
        assert!(matches!(late, Err(Error::StaleHandle)));
        restart(&mut rig);
        rig.pass(2);
        let new = rig.existing_partition("log").unwrap();
        assert_eq!((positions(&rig), rig.holds(new).unwrap()), (vec![], vec![]));
        rig.assert_holds("log", &mixed(10..13));
    }
}
