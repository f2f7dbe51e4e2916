//! Metadata, and batches that mix every kind of change across partitions.

use barelog::{Batch, Error, Options};
use barelog_nvme::sim::Fault;

use crate::rig::*;

#[test]
fn metadata_is_set_replaced_and_removed_through_every_layer() {
    let mut rig = Rig::new();
    let writer = rig.writer("log");
    for key in [b"a", b"b", b"c"] {
        rig.run(|core| core.set_metadata(&writer, key, b"old")).unwrap();
    }
    rig.checkpoint().unwrap();
    rig.run(|core| core.set_metadata(&writer, b"a", b"")).unwrap();
    let removal = rig.remove_metadata(&writer, b"b").unwrap();
    assert!(rig.value("log", b"b").is_some(), "only what is durable shows");
    rig.wait_for(&removal).unwrap();

    for restart in [Rig::crash, Rig::reopen, Rig::linger] {
        let all: Vec<_> =
            rig.all_metadata(rig.existing_partition("log").unwrap()).unwrap().collect();
        assert_eq!(all, [(&b"a"[..], &b""[..]), (b"c", b"old")]);
        restart(&mut rig);
    }
}

#[test]
fn a_mixed_batch_is_whole_or_absent_after_a_crash_at_any_step() {
    let (before, mut outcomes) = (mixed(0..4), [0, 0]);
    for (step, disk) in disks(60).enumerate() {
        let mut rig = Rig::on(disk);
        let names = ["cut", "trimmed", "deleted", "grown"];
        names.iter().for_each(|name| rig.store(name, &before));
        let [cut, trimmed, deleted, grown] = names.map(|name| rig.writer(name));
        let (mut batch, large, small) = (Batch::new(), record(8, LARGE), record(9, SMALL));
        batch.truncate(cut, 2).append(cut, &small).trim(trimmed, 3).delete(deleted);
        batch.append(grown, &large).set_metadata(grown, b"term", b"7").append(grown, &small);

        rig.fail_step(step % 6, Fault::CutPower);
        let stored = rig.run(|core| core.submit(&mut batch)).is_ok();
        assert_eq!((batch.offsets(cut), batch.offsets(grown)), (Some(2..3), Some(5..6)));
        let _ = rig.checkpoint();
        rig.crash();

        let whole = rig.value("grown", b"term").is_some();
        assert!(whole || !stored);
        let after = [
            [&before[..2], std::slice::from_ref(&small)].concat(),
            before[3..].to_vec(),
            Vec::new(),
            [&before[..], &[large, small]].concat(),
        ];
        for (name, after) in names.iter().zip(&after) {
            rig.assert_holds(name, if whole { after } else { &before });
        }
        assert_eq!(rig.existing_partition("deleted").is_err(), whole);
        outcomes[usize::from(whole)] += 1;
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 0, "{outcomes:?}");
}

#[test]
fn a_batch_whose_body_fails_changes_nothing() {
    let (mut rig, before) = (Rig::new(), mixed(0..3));
    rig.store("p", &before);
    rig.store("q", &before);
    let (p, q, mut batch) = (rig.writer("p"), rig.writer("q"), Batch::new());
    batch.truncate(p, 1).set_metadata(p, b"term", b"7").append(p, &record(9, LARGE)).delete(q);
    rig.fail_nth(Io::Data, 0, Fault::Tear);
    assert!(matches!(rig.run(|core| core.submit(&mut batch)), Err(Error::NotStored(_))));

    for name in ["p", "q"] {
        assert_eq!(rig.send(name, &mixed(3..4))[0].offset(), 3);
    }
    rig.reopen();
    rig.assert_holds("p", &mixed(0..4));
    rig.assert_holds("q", &mixed(0..4));
    assert_eq!(rig.value("p", b"term"), None);
}

#[test]
fn a_batch_that_goes_on_after_a_deletion_is_refused_whole() {
    let mut rig = Rig::new();
    let (p, q, mut batch) = (rig.writer("p"), rig.writer("q"), Batch::new());
    let free = rig.info().unused;
    batch.append(q, &record(0, LARGE)).delete(p).append(p, b"too late");
    assert!(matches!(rig.submit(&mut batch), Err(Error::StaleHandle)));
    assert_eq!(rig.info().unused, free);
    assert_eq!([p, q].map(|writer| rig.append(&writer, b"first").unwrap().offset()), [0, 0]);
}

#[test]
fn trimming_one_partition_of_a_batch_leaves_the_others_whole() {
    for checkpoints in [false, true] {
        let (mut rig, sent, mut batch) = (Rig::new(), mixed(0..3), Batch::new());
        let writers = ["p", "q", "r"].map(|name| rig.writer(name));
        for writer in writers {
            batch.append(writer, &sent[0]);
        }
        rig.run(|core| core.submit(&mut batch)).unwrap();
        if checkpoints {
            rig.checkpoint().unwrap();
        }
        rig.run(|core| core.trim(&writers[1], 1)).unwrap();
        rig.crash();
        // Whatever the trim has freed is used again.
        rig.store("q", &sent[1..]);
        rig.reopen();
        rig.assert_holds("p", &sent[..1]);
        rig.assert_holds("q", &sent[1..]);
        rig.assert_holds("r", &sent[..1]);
    }
}

#[test]
fn a_batch_of_very_many_shares_is_stored_even_if_they_outweigh_the_wal() {
    for length in [10, 1000] {
        let mut disk = orderly();
        disk.size = 64 << 20;
        let (mut rig, mut batch) = (Rig::with(disk, Options::default()), Batch::new());
        let sent = records(0..3000, length);
        for (name, record) in sent.iter().enumerate() {
            batch.append(rig.writer(&name.to_string()), record);
        }
        rig.run(|core| core.submit(&mut batch)).unwrap();
        rig.crash();
        for (name, record) in sent.chunks(1).enumerate() {
            rig.assert_holds(&name.to_string(), record);
        }
    }
}
