//! Under load a small record is written once, and is as safe as one in the WAL.

use barelog::{Error, Options};
use barelog_nvme::sim::{Config, Fault};

use crate::rig::*;

const LENGTH: usize = 256;

fn roomy(mut disk: Config) -> Rig {
    disk.size = 32 << 20;
    let mut rig = Rig::with(disk, Options::default());
    rig.store("log", &records(0..1, LENGTH));
    rig.settle();
    rig.heal();
    rig
}

#[test]
fn records_in_flight_together_are_written_once_on_one_partition_and_on_many() {
    for (partitions, most) in [(1, 1.15), (16, 1.3)] {
        let mut rig = roomy(orderly());
        let writers = Vec::from_iter((0..partitions).map(|number| rig.writer(&number.to_string())));
        let (before, sent) = (rig.metrics(), records(0..40 * 1024, LENGTH));
        for round in sent.chunks(1024) {
            for (record, writer) in round.iter().zip(writers.iter().cycle()) {
                drop(rig.insist(|core| core.append(writer, record)).unwrap());
            }
            rig.settle();
        }
        rig.checkpoint().unwrap();
        let written = rig.metrics().device_bytes_written - before.device_bytes_written;
        let ratio = written as f64 / (sent.len() * LENGTH) as f64;
        assert!(ratio < most, "{ratio} for {partitions} partitions");
        rig.crash();
        for number in 0..partitions {
            let own = Vec::from_iter(sent.iter().skip(number).step_by(partitions).cloned());
            rig.assert_holds(&number.to_string(), &own);
        }
    }
}

#[test]
fn a_lone_record_takes_one_write() {
    let mut rig = roomy(orderly());
    rig.store("log", &records(1..21, LENGTH));
    assert_eq!((rig.seen(Io::Wal).len(), rig.seen(Io::Data).len()), (20, 0));
}

#[test]
fn a_crash_at_any_step_of_a_packed_group_leaves_a_prefix_with_all_that_was_acknowledged() {
    let sent = records(0..2000, LENGTH);
    for disk in disks(8) {
        for (step, fault) in (0..6).flat_map(|step| [(step, Fault::CutPower), (step, Fault::Kill)])
        {
            let mut rig = roomy(disk.clone());
            rig.fail_step(step, fault);
            let (writer, mut tokens) = (rig.writer("log"), Vec::new());
            for round in sent[1..].chunks(1000) {
                tokens.extend(
                    round
                        .iter()
                        .map_while(|record| rig.insist(|core| core.append(&writer, record)).ok()),
                );
                rig.settle();
            }
            let least = 1 + acknowledged(&tokens);
            // What the first open serves, a power cut behind it must not take back.
            rig.kill();
            rig.open_intact();
            let served = rig.assert_prefix("log", &sent, least);
            rig.crash();
            rig.assert_holds("log", &sent[..served]);
        }
    }
}

#[test]
fn a_pack_whose_write_fails_is_never_acknowledged() {
    let (mut rig, sent) = (roomy(orderly()), records(0..1000, LENGTH));
    rig.fail_all(Io::Data, Fault::FailBefore);
    let tokens = rig.send("log", &sent[1..]);
    rig.settle();
    assert!(rig.metrics().packed_bytes > 0);
    assert!(matches!(tokens.last().unwrap().outcome(), Some(Err(Error::Unknown(_)))));
    rig.crash();
    assert!(rig.assert_prefix("log", &sent, 1 + acknowledged(&tokens)) < sent.len());
}

#[test]
fn damage_to_an_acknowledged_pack_is_reported_and_is_no_torn_tail() {
    let (mut rig, sent) = (roomy(orderly()), records(0..1000, LENGTH));
    rig.send("log", &sent[1..]);
    rig.settle();
    let pack = rig.seen(Io::Data)[0];
    rig.cut_power();
    rig.flip(pack.start.0 + 2 * BLOCK);
    rig.open().unwrap();
    let (found, damage) = rig.scan("log");
    assert_eq!((rig.bounds("log"), damage.len()), (0..1000, 1));
    assert!(found.len() > 700 && found.iter().all(|it| **it == sent[it.offset() as usize]));
}
