//! What shares a barrier, what each limit stops, and the order in which tokens resolve.

use barelog::{Batch, Error, Options, Resource};
use barelog_nvme::sim::Fault;

use crate::rig::*;

/// A rig with room for many large appends, whose partition "log" exists.
fn roomy(options: Options) -> Rig {
    let mut disk = orderly();
    disk.size = 64 << 20;
    let mut rig = Rig::with(disk, options);
    rig.writer("log");
    rig.checkpoint().unwrap();
    rig.heal();
    rig
}

/// Queues the records together, and returns how many each group acknowledged.
fn groups_of(rig: &mut Rig, records: &[Vec<u8>]) -> Vec<usize> {
    // Each group is a little later than the one before, so that they resolve apart.
    rig.inject(|io, before| (io == Io::Wal).then(|| Fault::Stall(SECOND * (1 + before as u32))));
    let (tokens, mut sizes) = (rig.send("log", records), Vec::new());
    while let Some(next) = tokens.get(acknowledged(&tokens)) {
        rig.wait_for(next).unwrap();
        sizes.push(acknowledged(&tokens) - sizes.iter().sum::<usize>());
    }
    assert_eq!(rig.seen(Io::Wal).len(), sizes.len());
    sizes
}

#[test]
fn eight_appends_of_a_mebibyte_share_one_barrier() {
    let mut rig = roomy(Options::default());
    let before = rig.metrics();
    assert_eq!(groups_of(&mut rig, &records(0..8, MIB)), [8]);
    assert_eq!(rig.metrics().barriers - before.barriers, 1);
    assert_eq!(rig.metrics().wal_bytes - before.wal_bytes, BLOCK);
}

#[test]
fn nine_appends_of_a_mebibyte_are_groups_of_eight_and_one() {
    assert_eq!(groups_of(&mut roomy(Options::default()), &records(0..9, MIB)), [8, 1]);
}

#[test]
fn an_append_over_a_limit_of_a_group_goes_alone() {
    let sent = [record(0, MIB), record(1, 9 * MIB), record(2, MIB)];
    assert_eq!(groups_of(&mut roomy(Options::default()), &sent), [1, 1, 1]);

    let sent = [record(0, SMALL), record(1, 30_000), record(2, SMALL)];
    assert_eq!(groups_of(&mut roomy(Options::default().group_wal_extent(8192)), &sent), [1, 1, 1]);
}

#[test]
fn an_append_over_the_retained_capacity_is_admitted_alone() {
    let (mut rig, sent) = (roomy(Options::default().retained_capacity(1)), mixed(0..6));
    rig.store("log", &sent);
    rig.assert_holds("log", &sent);
}

#[test]
fn the_wal_extent_splits_small_appends_and_counts_no_body() {
    let mut rig = roomy(Options::default().group_wal_extent(4 * BLOCK));
    let sizes = groups_of(&mut rig, &records(0..9, 4000));
    assert!(sizes.len() == 3 && sizes.iter().all(|&size| size <= 4), "{sizes:?}");
    assert_eq!(groups_of(&mut rig, &records(0..8, MIB)), [8]);
}

#[test]
fn body_work_splits_bodies_and_counts_no_small_append() {
    let mut rig = roomy(Options::default().group_body_work(2 * LARGE as u64));
    assert_eq!(groups_of(&mut rig, &records(0..5, LARGE)), [2, 2, 1]);
    assert_eq!(groups_of(&mut rig, &records(0..50, 4000)), [50]);
}

#[test]
fn retained_capacity_says_busy_and_splits_no_group() {
    for (length, capacity) in [(4000, 3 * BLOCK), (LARGE, 3 * 18 * BLOCK + 3 * BLOCK)] {
        let mut rig = roomy(Options::default().retained_capacity(capacity));
        let (writer, sent) = (rig.writer("log"), records(0..4, length));
        let tokens = rig.send("log", &sent[..3]);
        let refused = rig.append(&writer, &sent[3]);
        assert!(matches!(refused, Err(Error::Busy(Resource::RetainedCapacity))), "{refused:?}");
        rig.wait_for(&tokens[2]).unwrap();
        assert_eq!(rig.seen(Io::Wal).len(), 1);

        rig.store("log", &sent[3..]);
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn metadata_waits_behind_a_slow_body_and_other_partitions_do_not() {
    for crashes in [false, true] {
        let (mut rig, slow, other) = (Rig::new(), records(0..1, LARGE), mixed(0..3));
        let writer = rig.writer("log");
        rig.fail_nth(Io::Data, 0, Fault::Stall(SECOND));
        let body = rig.send("log", &slow).remove(0);
        let change = rig.set_metadata(&writer, b"term", b"7").unwrap();
        rig.poll();
        rig.store("other", &other);
        assert!(body.outcome().is_none() && change.outcome().is_none());

        if !crashes {
            rig.wait_for(&change).unwrap();
            assert!(matches!(body.outcome(), Some(Ok(()))));
        }
        rig.crash();
        let stored = rig.assert_prefix("log", &slow, usize::from(!crashes));
        assert_eq!(rig.value("log", b"term").is_some(), !crashes && stored == 1);
        rig.assert_holds("other", &other);
    }
}

#[test]
fn a_failed_body_takes_along_what_is_behind_it_in_any_partition() {
    for (disk, fault) in disks(9).zip([Fault::FailBefore, Fault::FailAfter, Fault::Tear].repeat(3))
    {
        let (mut rig, first) = (Rig::on(disk), records(0..1, SMALL));
        let (p, q) = (rig.writer("p"), rig.writer("q"));
        rig.store("q", &first);
        rig.fail_nth(Io::Data, 0, fault);
        let tokens = [
            rig.append(&p, &record(1, LARGE)).unwrap(),
            rig.submit(Batch::new().append(p, b"for p").append(q, b"for q")).unwrap(),
            rig.append(&q, b"behind the batch").unwrap(),
        ];
        rig.store("r", &first);
        for token in &tokens {
            assert!(matches!(rig.wait_for(token), Err(Error::NotStored(_))));
        }

        rig.settle();
        rig.crash();
        rig.assert_holds("p", &[]);
        rig.assert_holds("q", &first);
        rig.assert_holds("r", &first);
    }
}

#[test]
fn a_stopped_writer_refuses_changes_and_a_new_one_continues_with_no_hole() {
    let (mut rig, sent) = (Rig::new(), mixed(0..5));
    rig.store("log", &sent[..1]);
    let (stopped, other) = (rig.writer("log"), rig.writer("other"));
    rig.fail_nth(Io::Data, 0, Fault::Tear);
    let failed = rig.append(&stopped, &record(99, LARGE)).unwrap();
    let error = rig.wait_for(&failed).unwrap_err();
    assert!(matches!(error, Error::NotStored(cause) if cause.extent == rig.seen(Io::Data)[0]));

    assert!(matches!(rig.append(&stopped, b"a hole"), Err(Error::WriterStopped)));
    assert!(matches!(rig.trim(&stopped, 1), Err(Error::WriterStopped)));
    let refused = rig.submit(Batch::new().append(other, b"a half").append(stopped, b"a hole"));
    assert!(matches!(refused, Err(Error::WriterStopped)));

    let resumed = rig.send("log", &sent[1..]);
    assert_eq!(resumed[0].offset(), failed.offset());
    rig.wait_for(&resumed[3]).unwrap();
    assert!(matches!(failed.outcome(), Some(Err(Error::NotStored(_)))));
    assert!(matches!(rig.append(&stopped, b"a hole"), Err(Error::WriterStopped)));
    rig.crash();
    rig.assert_holds("log", &sent);
    rig.assert_holds("other", &[]);
}

#[test]
fn a_writer_that_resumed_too_soon_is_stopped_again_by_an_earlier_body() {
    let mut rig = Rig::new();
    let writer = rig.writer("log");
    // The first body is two transfers: one fails, and the other holds the news back.
    let faults = [Fault::Stall(SECOND), Fault::FailBefore, Fault::FailBefore];
    rig.inject(move |io, before| faults.get(before).copied().filter(|_| io == Io::Data));
    let mut tokens = vec![rig.append(&writer, &record(0, MIB + 1)).unwrap()];
    rig.poll();
    tokens.push(rig.append(&writer, &record(1, LARGE)).unwrap());
    rig.linger();
    assert!(matches!(rig.append(&writer, b"stopped"), Err(Error::WriterStopped)));
    tokens.extend(rig.send("log", &records(2..3, SMALL)));
    assert_eq!(tokens[2].offset(), 1);

    for token in &tokens {
        assert!(matches!(rig.wait_for(token), Err(Error::NotStored(_))));
    }
    rig.store("log", &records(3..4, SMALL));
    rig.crash();
    rig.assert_holds("log", &records(3..4, SMALL));
}

#[test]
fn no_old_completion_acknowledges_a_record_that_replaces_it() {
    for length in [SMALL, LARGE] {
        let (mut rig, old, new) = (Rig::new(), records(0..11, length), record(66, length));
        let writer = rig.writer("log");
        let kind = if length == SMALL { Io::Wal } else { Io::Data };
        let tokens = rig.send("log", &old);
        rig.fail_all(kind, Fault::Stall(SECOND));
        rig.poll();
        rig.fail_all(kind, Fault::Stall(5 * SECOND));
        let truncated = rig.truncate(&writer, 6).unwrap();
        let replacement = rig.append(&writer, &new).unwrap();
        assert_eq!(replacement.offset(), tokens[6].offset());

        rig.wait_for(&tokens[10]).unwrap();
        rig.linger();
        assert!(replacement.outcome().is_none());
        rig.wait_for(&replacement).unwrap();
        assert!(matches!(truncated.outcome(), Some(Ok(()))));
        rig.crash();
        rig.assert_holds("log", &[&old[..6], &[new]].concat());
    }
}
