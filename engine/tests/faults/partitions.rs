//! Trimming, truncating and deleting, and readers that are caught by them.

use std::ops::Range;

use barelog::{Error, Resource};
use barelog_nvme::sim::Fault;

use crate::rig::*;

/// Checks the partition as it is, after a crash, and after a close.
#[track_caller]
fn assert_lasts(rig: &mut Rig, bounds: Range<u64>, expected: &[Vec<u8>]) {
    for restart in [Rig::crash, Rig::reopen, Rig::linger] {
        assert_eq!(rig.bounds("log"), bounds);
        rig.assert_holds("log", expected);
        restart(rig);
    }
}

/// Batches of three: two segments of 96 records each, then 12 that are stored, then 12 in the WAL.
fn with_segments() -> (Rig, Vec<Vec<u8>>) {
    let mut rig = Rig::with(orderly(), barelog::Options::default().body_threshold(1000));
    let length = |number: u64| if number % 6 < 3 { 500 } else { 20 };
    let sent: Vec<_> = (0..216).map(|number| record(number, length(number))).collect();
    let writer = rig.writer("log");
    for (batch, three) in (1..).zip(sent.chunks(3)) {
        rig.run(|core| core.append_many(&writer, three)).unwrap();
        if [32, 64, 68].contains(&batch) {
            rig.checkpoint().unwrap();
        }
    }
    (rig, sent)
}

const EDGES: [usize; 16] = [0, 1, 4, 95, 96, 97, 191, 192, 193, 202, 204, 205, 208, 210, 215, 216];

#[test]
fn a_partition_that_is_trimmed_empty_keeps_its_next_offset() {
    let mut rig = Rig::new();
    let writer = rig.writer("log");
    rig.send("log", &mixed(0..100));
    rig.run(|core| core.trim(&writer, 100)).unwrap();
    assert_lasts(&mut rig, 100..100, &[]);
    assert_eq!(rig.send("log", &mixed(0..1))[0].offset(), 100);
}

#[test]
fn a_trim_past_the_end_moves_the_end_and_no_truncation_goes_below_it() {
    let (mut rig, _) = with_segments();
    let writer = rig.writer("log");
    rig.run(|core| core.trim(&writer, 1000)).unwrap();
    rig.run(|core| core.trim(&writer, 5)).unwrap();
    rig.run(|core| core.truncate(&writer, 5)).unwrap();
    rig.store("log", &mixed(0..2));
    rig.run(|core| core.truncate(&writer, 2000)).unwrap();
    assert_lasts(&mut rig, 1000..1002, &mixed(0..2));
}

#[test]
fn a_trim_inside_a_batch_or_at_an_edge_leaves_exactly_the_rest() {
    for edge in EDGES {
        let (mut rig, sent) = with_segments();
        let writer = rig.writer("log");
        rig.run(|core| core.trim(&writer, edge as u64)).unwrap();
        assert_lasts(&mut rig, edge as u64..216, &sent[edge..]);
        if let Some(before) = (edge as u64).checked_sub(1) {
            let mut cursor = rig.cursor("log", before..);
            let refused = rig.next(&mut cursor).unwrap();
            assert!(matches!(refused, Err(Error::Trimmed { first, .. }) if first == before + 1));
        }
    }
}

#[test]
fn a_truncation_inside_a_batch_or_at_an_edge_leaves_exactly_the_rest() {
    for (edge, more) in EDGES.into_iter().flat_map(|edge| [(edge, 0), (edge, 2)]) {
        let (mut rig, mut sent) = with_segments();
        let writer = rig.writer("log");
        rig.run(|core| core.truncate(&writer, edge as u64)).unwrap();
        sent.splice(edge.., mixed(300..300 + more));
        rig.store("log", &sent[edge..]);
        assert_lasts(&mut rig, 0..sent.len() as u64, &sent);
    }
}

#[test]
fn a_crash_at_any_step_of_a_checkpoint_keeps_a_trim_and_a_truncation() {
    for step in 0.. {
        let (mut rig, sent) = with_segments();
        let writer = rig.writer("log");
        rig.run(|core| core.trim(&writer, 100)).unwrap();
        rig.run(|core| core.truncate(&writer, 208)).unwrap();
        rig.fail_step(step, Fault::CutPower);
        let done = rig.checkpoint().is_ok();
        rig.crash();
        assert_lasts(&mut rig, 100..208, &sent[100..208]);
        if done {
            break;
        }
    }
}

#[test]
fn a_partition_that_is_made_again_has_nothing_of_the_old_one() {
    for restart in [Rig::crash, Rig::reopen] {
        let (mut rig, _) = with_segments();
        let (handle, old) = (rig.partition("log").unwrap(), rig.writer("log"));
        let mut cursor = rig.cursor("log", ..);
        rig.run(|core| core.set_metadata(&old, b"term", b"7")).unwrap();
        let deleted = rig.delete(&old).unwrap();
        assert!(matches!(rig.append(&old, b"late"), Err(Error::StaleHandle)));
        assert!(matches!(rig.partition("log"), Err(Error::Busy(Resource::Partition))));
        rig.wait_for(&deleted).unwrap();

        rig.store("log", &mixed(300..303));
        for _ in 0..2 {
            assert!(matches!(rig.append(&old, b"late"), Err(Error::StaleHandle)));
            assert!(matches!(rig.offsets(handle), Err(Error::StaleHandle)));
            assert!(matches!(rig.next(&mut cursor), Some(Err(Error::StaleHandle))));
            rig.checkpoint().unwrap();
        }
        let new = rig.writer("log");
        restart(&mut rig);
        assert!(matches!(rig.append(&new, b"of another open"), Err(Error::StaleHandle)));
        assert_eq!(rig.value("log", b"term"), None);
        assert_lasts(&mut rig, 0..3, &mixed(300..303));
    }
}

#[test]
fn a_deletion_survives_a_crash_and_gives_all_space_back() {
    let (mut rig, _) = with_segments();
    let writer = rig.writer("log");
    rig.run(|core| core.delete(&writer)).unwrap();
    rig.crash();
    assert_eq!(rig.info().partitions, []);
    assert!(rig.info().used < BLOCK, "only the catalog is left");
}

#[test]
fn a_reader_whose_range_is_trimmed_and_reused_gets_its_own_bytes_or_trimmed() {
    for length in [3000, LARGE] {
        let (mut rig, sent) = (Rig::new(), records(0..40, length));
        let writer = rig.writer("log");
        rig.store("log", &sent);
        rig.checkpoint().unwrap();
        let (old, mut cursor) = (rig.seen(Io::Data), rig.cursor("log", ..));
        let first = rig.next(&mut cursor).unwrap().unwrap();

        rig.run(|core| core.trim(&writer, 40)).unwrap();
        rig.checkpoint().unwrap();
        rig.heal();
        rig.store("other", &records(100..140, length));
        rig.checkpoint().unwrap();
        assert!(rig.seen(Io::Data).iter().any(|new| new.overlaps(old[0])), "the space is reused");

        assert!(*first == *sent[0]);
        loop {
            match rig.next(&mut cursor).unwrap() {
                Ok(record) => assert!(*record == *sent[record.offset() as usize]),
                Err(error) => break assert!(matches!(error, Error::Trimmed { first: 40, .. })),
            }
        }
    }
}

#[test]
fn space_is_not_reused_under_a_slow_read() {
    let (mut rig, sent) = (Rig::new(), records(0..5, SMALL));
    rig.store("log", &sent[..1]);
    rig.checkpoint().unwrap();
    let mut cursor = rig.cursor("log", ..);
    rig.fail_nth(Io::Read, 0, Fault::Stall(SECOND));
    assert!(rig.read(&mut cursor).is_pending());
    // Each of these checkpoints moves the tail that is being read.
    for record in sent[1..].chunks(1) {
        rig.store("log", record);
        rig.checkpoint().unwrap();
    }
    for expected in &sent {
        assert!(*rig.next(&mut cursor).unwrap().unwrap() == **expected);
    }
}

#[test]
fn a_reader_hears_of_a_truncation_behind_it_and_follows_one_ahead_of_it() {
    let (mut rig, old, new) = (Rig::new(), records(0..6, LARGE), record(9, LARGE));
    let writer = rig.writer("log");
    rig.store("log", &old);
    let (mut early, mut late) = (rig.cursor("log", 2..), rig.cursor("log", 4..));
    rig.next(&mut early).unwrap().unwrap();
    rig.next(&mut late).unwrap().unwrap();
    rig.assert_holds("log", &old);

    rig.run(|core| core.truncate(&writer, 3)).unwrap();
    rig.store("log", &[new.clone(), new.clone(), new.clone()]);
    assert!(*rig.next(&mut early).unwrap().unwrap() == *new);
    assert!(matches!(rig.next(&mut late), Some(Err(Error::Truncated))));
}
