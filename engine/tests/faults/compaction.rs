//! A compaction wins space back, and loses nothing to a crash, a failed write or a reader.

use barelog::polled::Core;
use barelog::{Error, Info, Options};
use barelog_nvme::Action;
use barelog_nvme::sim::{Config, Fault};

use crate::rig::*;

const KEPT: [&str; 3] = ["a", "b", "c"];

fn kept(index: usize) -> Vec<Vec<u8>> {
    let first = 1000 * index as u64;
    (first..first + 48).map(|n| record(n, if n % 16 == 5 { LARGE } else { 700 })).collect()
}

/// A file whose live records lie in all of its length, between those of deleted partitions.
fn sparse(disk: Config) -> Rig {
    let mut rig = Rig::with(as_file(disk), Options::default());
    for round in 0..12 {
        for (index, name) in KEPT.into_iter().enumerate() {
            rig.send(name, &kept(index)[4 * round..][..4]);
            rig.send(&format!("{name} gone"), &[record(0, 3000), record(1, LARGE)]);
        }
        rig.checkpoint().unwrap();
    }
    for name in KEPT {
        let writer = rig.writer(&format!("{name} gone"));
        rig.run(|core| core.delete(&writer)).unwrap();
    }
    rig.checkpoint().unwrap();
    rig.settle();
    rig.heal();
    rig
}

#[track_caller]
fn assert_whole(rig: &mut Rig) {
    KEPT.into_iter().enumerate().for_each(|(index, name)| rig.assert_holds(name, &kept(index)));
    assert_adds_up(&rig.info());
}

#[track_caller]
fn assert_adds_up(info: &Info) {
    assert_eq!(info.superblocks + info.wal + info.used + info.dead + info.unused, info.size);
}

#[track_caller]
fn assert_compact(rig: &Rig) {
    let (size, used) = (rig.disk.size(), rig.info().used);
    assert!(size - WAL.end < used + (400 << 10), "{size} bytes hold {used}");
}

#[test]
fn a_file_is_cut_to_about_what_it_holds() {
    let mut rig = sparse(orderly());
    assert!(rig.disk.size() - WAL.end > 4 * rig.info().used);
    rig.run(Core::compact).unwrap();
    assert_compact(&rig);
    assert_whole(&mut rig);
    rig.crash();
    assert_compact(&rig);
    assert_whole(&mut rig);
}

#[test]
fn a_fault_at_any_step_loses_nothing_and_the_next_compaction_finishes() {
    let faults = [Fault::CutPower, Fault::Kill, Fault::FailAfter, Fault::Tear];
    for (disk, fault) in disks(8).zip(faults.into_iter().flat_map(|fault| [fault; 2])) {
        let mut undisturbed = sparse(disk.clone());
        undisturbed.run(Core::compact).unwrap();
        let kinds = [Io::Flush, Io::Grow, Io::Superblock, Io::Wal, Io::Mirror, Io::Data];
        let steps: usize = kinds.map(|kind| undisturbed.seen(kind).len()).iter().sum();
        assert!(steps > 15 && undisturbed.metrics().compacted_bytes > 0);
        for step in 0..steps {
            let mut rig = sparse(disk.clone());
            rig.fail_step(step, fault);
            let _ = rig.run(Core::compact);
            if fault == Fault::Kill {
                rig.kill()
            } else {
                rig.cut_power()
            }
            rig.open_intact();
            assert_whole(&mut rig);
            rig.run(Core::compact).unwrap();
            assert_compact(&rig);
            assert_whole(&mut rig);
        }
    }
}

#[test]
fn readers_and_writers_go_on_meanwhile() {
    let mut rig = sparse(disks(1).next().unwrap());
    let (token, late) = (rig.compact().unwrap(), records(5000..5100, 700));
    let (mut cursor, mut read) = (rig.cursor("b", ..), Vec::new());
    for record in &late {
        read.extend(rig.next(&mut cursor).map(|found| found.unwrap().to_vec()));
        rig.store("late", std::slice::from_ref(record));
    }
    rig.wait_for(&token).unwrap();
    assert!(read == kept(1) && rig.metrics().compacted_bytes > 0);
    rig.crash();
    assert_whole(&mut rig);
    rig.assert_holds("late", &late);
}

#[test]
fn a_damaged_span_is_not_given_a_new_checksum() {
    let mut rig = sparse(orderly());
    let (image, last) = (rig.image(), kept(2).swap_remove(37));
    rig.flip(image.windows(64).rposition(|bytes| bytes == &last[100..164]).unwrap() as u64);
    let before = rig.scan("c");
    rig.run(Core::compact).unwrap();
    let after = rig.scan("c");
    assert_eq!((after.0.len(), after.1.len()), (before.0.len(), 1));
    assert!(after.0.iter().all(|found| **found == kept(2)[found.offset() as usize]));
}

#[test]
fn a_store_whose_partitions_take_turns_is_full_only_when_most_of_it_is_live() {
    let mut disk = orderly();
    disk.size = 24 << 20;
    let mut rig = Rig::with(disk, Options::default());
    let writers = Vec::from_iter((0..200).map(|number| rig.writer(&number.to_string())));
    let mut rounds = 0;
    'filling: loop {
        let bytes = record(rounds, 200);
        for writer in &writers {
            match rig.insist(|core| core.append(writer, &bytes)) {
                Err(Error::Full) => break 'filling,
                admitted => drop(admitted.unwrap()),
            }
        }
        rig.poll();
        rounds += 1;
        if rounds % 50 == 0 {
            for writer in writers.iter().step_by(2) {
                drop(rig.insist(|core| core.trim(writer, rounds)).unwrap());
            }
        }
    }
    rig.settle();
    let info = rig.info();
    assert_adds_up(&info);
    let count: u64 = info.partitions.iter().map(|it| it.next_offset - it.first_offset).sum();
    let share = (200 * count) as f64 / (info.size - WAL.end) as f64;
    assert!(share > 0.8, "{share} is live, {} used, {} dead", info.used, info.dead);

    rig.run(Core::compact).unwrap();
    rig.crash();
    rig.assert_holds("199", &records(0..rounds, 200));
}

#[test]
fn a_file_that_was_trimmed_shrinks_by_itself() {
    let mut rig = Rig::with(as_file(orderly()), Options::default());
    let sent = records(0..60, MIB);
    rig.store("log", &sent);
    let writer = rig.writer("log");
    rig.run(|core| core.trim(&writer, 58)).unwrap();
    rig.pass(8);
    assert!(rig.disk.size() < 8 << 20, "{}", rig.disk.size());
    rig.crash();
    rig.assert_holds("log", &sent[58..]);
}

#[test]
fn a_compaction_ends_although_more_than_one_checkpoint_could_move_is_unreadable() {
    let mut rig = Rig::with(as_file(orderly()), Options::default());
    rig.store("log", &records(0..100, MIB));
    let writer = rig.writer("log");
    rig.run(|core| core.trim(&writer, 60)).unwrap();
    rig.checkpoint().unwrap();
    rig.disk.inject(|request| {
        let is_body = request.action == Action::Read && request.extent.length > 100_000;
        is_body.then_some(Fault::FailBefore)
    });
    let token = rig.compact().unwrap();
    while token.outcome().is_none() {
        assert!(rig.metrics().checkpoints < 50);
        rig.wait(SECOND);
    }
    rig.crash();
    rig.assert_holds("log", &records(60..100, MIB));
}

#[test]
fn nothing_moves_by_itself_while_a_backup_runs() {
    let mut rig = Rig::with(as_file(orderly()), Options::default());
    rig.store("log", &records(0..60, MIB));
    let writer = rig.writer("log");
    rig.run(|core| core.trim(&writer, 58)).unwrap();
    rig.checkpoint().unwrap();
    let snapshot = rig.snapshot().unwrap();
    rig.pass(8);
    assert_eq!(rig.metrics().compacted_bytes, 0);
    drop(snapshot);
    rig.pass(8);
    assert!(rig.metrics().compacted_bytes > 0);
}
