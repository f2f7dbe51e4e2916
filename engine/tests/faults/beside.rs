//! A reader in another process, whose owner moves on in the middle of its calls.

use std::mem;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use barelog::polled::{Core, Cursor};
use barelog::{Error, Options, Record, Result, dump, verify};
use barelog_nvme::Queue;
use barelog_nvme::sim::{Disk, Fault};

use crate::rig::*;

fn beside(disk: &Disk) -> Queue {
    disk.open_beside_writer().unwrap()
}

fn open_beside(disk: &Disk) -> Core {
    Core::open(beside(disk), Options::default().read_only(true)).unwrap()
}

fn read_all(core: &mut Core, cursor: &mut Cursor) -> Result<Vec<Record>> {
    let mut found = Vec::new();
    loop {
        match core.read(cursor) {
            Poll::Pending => core.wait(SECOND),
            Poll::Ready(Some(record)) => found.push(record?),
            Poll::Ready(None) => return Ok(found),
        }
    }
}

fn cursor(core: &Core, name: &str) -> Cursor {
    Cursor::new(core.existing_partition(name).unwrap(), ..)
}

/// Lets 200 ms go by, in which both do what is due.
fn pass_a_moment(owner: &mut Rig, reader: &mut Core) {
    for _ in 0..40 {
        owner.disk.advance(Duration::from_millis(5));
        (0..3).for_each(|_| owner.poll());
        reader.poll();
    }
}

/// An owner that trims, compacts and overwrites its space before every `period`th read of a reader.
fn busy_owner(period: usize) -> Disk {
    let mut rig = Rig::on(as_file(orderly()));
    rig.store("moving", &mixed(0..12));
    rig.store("kept", &mixed(0..12));
    rig.checkpoint().unwrap();
    let (disk, mut turns) = (rig.disk.clone(), 0..20 * period);
    let rig = Arc::new(Mutex::new(rig));
    disk.interleave(move || {
        let mut rig = rig.lock().unwrap();
        if turns.next().is_some_and(|turn| turn % period == period - 1) {
            let (writer, end) = (rig.writer("moving"), rig.bounds("moving").end);
            rig.run(|core| core.trim(&writer, end - 3)).unwrap();
            rig.run(Core::compact).unwrap();
            rig.store("moving", &mixed(end..end + 9));
        }
        rig.poll();
    });
    disk
}

#[test]
fn space_that_is_reused_during_a_call_is_never_damage() {
    for period in 2..12 {
        let disk = busy_owner(period);
        let found = verify(beside(&disk), Options::default(), |_| {}).unwrap();
        assert!(found.damage.is_empty() && found.records >= 15, "{found:?}");

        let disk = busy_owner(period);
        dump(beside(&disk), Options::default(), |structure| {
            assert_ne!(structure.kind, "damage", "{structure:?}");
            ControlFlow::Continue(())
        })
        .unwrap();

        let mut reader = open_beside(&busy_owner(period));
        let mut kept = cursor(&reader, "kept");
        let found = read_all(&mut reader, &mut kept).unwrap();
        assert!(found.iter().map(|record| record.to_vec()).eq(mixed(0..12)));
    }
}

/// A restart makes the owner forget what it had kept for the reader.
#[test]
fn a_verification_is_right_if_the_owner_replaces_all_records_in_the_middle_of_it() {
    for restarts in [false, true] {
        let (mut rig, mut has_replaced) = (Rig::on(as_file(orderly())), false);
        rig.store("log", &records(0..100, LARGE));
        rig.reopen();
        let found = verify(beside(&rig.disk), Options::default(), |_| {
            if !mem::replace(&mut has_replaced, true) {
                let writer = rig.writer("log");
                rig.run(|core| core.trim(&writer, 100)).unwrap();
                rig.checkpoint().unwrap();
                if restarts {
                    rig.kill();
                    rig.open().unwrap();
                }
                rig.store("log", &records(100..250, LARGE));
                rig.settle();
            }
        });
        let found = found.unwrap();
        assert_eq!((found.damage, found.records), (vec![], if restarts { 150 } else { 100 }));
    }
}

#[test]
fn a_reader_whose_records_were_overwritten_says_trimmed_and_not_damaged() {
    let mut rig = Rig::on(as_file(orderly()));
    rig.store("log", &records(0..20, LARGE));
    rig.reopen();
    let (mut reader, writer) = (open_beside(&rig.disk), rig.writer("log"));
    reader.poll();
    rig.run(|core| core.trim(&writer, 20)).unwrap();
    rig.checkpoint().unwrap();
    rig.store("log", &records(20..100, LARGE));
    let mut log = cursor(&reader, "log");
    assert!(matches!(read_all(&mut reader, &mut log), Err(Error::Trimmed { first: 20, .. })));
}

#[test]
fn real_damage_is_reported_beside_an_owner() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..3, LARGE));
    rig.checkpoint().unwrap();
    rig.flip(rig.seen(Io::Data)[1].start.0 + 1000);
    let mut reader = open_beside(&rig.disk);
    rig.store("other", &mixed(0..3));
    rig.checkpoint().unwrap();
    let mut log = cursor(&reader, "log");
    assert_eq!(damage_of(read_all(&mut reader, &mut log)).records, Some(("log".into(), 1..2)));
    assert_eq!(verify(beside(&rig.disk), Options::default(), |_| {}).unwrap().damage.len(), 1);
}

#[test]
fn a_record_shows_within_200_ms_also_after_a_kill_and_a_close() {
    let mut rig = Rig::new();
    rig.store("log", &mixed(0..1));
    rig.settle();
    let mut reader = open_beside(&rig.disk);
    let mut log = cursor(&reader, "log");
    assert_eq!(read_all(&mut reader, &mut log).unwrap().len(), 1);
    for number in 1..10 {
        match number % 3 {
            0 => rig.kill(),
            1 => rig.close().unwrap(),
            _ => {}
        }
        if number % 3 < 2 {
            reader.wait(SECOND);
            rig.open().unwrap();
        }
        rig.store("log", &mixed(number..number + 1));
        pass_a_moment(&mut rig, &mut reader);
        let found = read_all(&mut reader, &mut log).unwrap();
        assert!(found.iter().map(|record| record.to_vec()).eq(mixed(number..number + 1)));
    }
}

#[test]
fn a_group_that_is_written_but_not_acknowledged_does_not_show() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..1, SMALL));
    rig.settle();
    let mut reader = open_beside(&rig.disk);
    rig.fail_all(Io::Wal, Fault::CompleteLate(10 * SECOND));
    let token = rig.send("log", &records(1..2, SMALL)).remove(0);
    pass_a_moment(&mut rig, &mut reader);
    assert!(token.outcome().is_none() && rig.seen(Io::Wal).len() == 1);
    for mut reader in [reader, open_beside(&rig.disk)] {
        let mut log = cursor(&reader, "log");
        assert_eq!(read_all(&mut reader, &mut log).unwrap().len(), 1);
    }
}

#[test]
fn a_follower_is_told_of_a_truncation_below_it_even_if_it_has_missed_that() {
    for checkpoints in [0, 3] {
        let mut rig = Rig::new();
        rig.store("log", &records(0..5, SMALL));
        rig.settle();
        let (mut reader, writer) = (open_beside(&rig.disk), rig.writer("log"));
        let mut log = cursor(&reader, "log");
        assert_eq!(read_all(&mut reader, &mut log).unwrap().len(), 5);
        rig.run(|core| core.truncate(&writer, 3)).unwrap();
        rig.store("log", &records(10..20, SMALL));
        for _ in 0..checkpoints {
            rig.store("filler", &records(0..200, 3000));
            rig.checkpoint().unwrap();
        }
        pass_a_moment(&mut rig, &mut reader);
        assert!(matches!(read_all(&mut reader, &mut log), Err(Error::Truncated)));
    }
}

#[test]
fn it_sees_the_last_records_of_a_wal_that_was_too_full_for_a_seal() {
    let mut owner = Rig::on(orderly());
    owner.store("log", &records(0..1, SMALL));
    let mut reader = open_beside(&owner.disk);
    let count = 1 + fill_wal(&mut owner, "log").len();
    (0..60).for_each(|_| pass_a_moment(&mut owner, &mut reader));
    let mut all = cursor(&reader, "log");
    assert_eq!(read_all(&mut reader, &mut all).unwrap().len(), count);
}
