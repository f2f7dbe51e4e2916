//! Many partitions that each get a record now and then.

use barelog::Options;
use barelog_nvme::sim::Fault;

use crate::rig::*;

/// So many that one step of the file's growth is less than their data.
const PARTITIONS: u64 = 2000;
const RECORDS_EACH: u64 = 20;
const ROUNDS: usize = 50;
const LENGTH: usize = 256;

fn sent_to(partition: u64, count: u64) -> Vec<Vec<u8>> {
    records(partition * RECORDS_EACH..partition * RECORDS_EACH + count, LENGTH)
}

/// Appends the next record of each of these partitions, and makes a checkpoint.
fn round(rig: &mut Rig, partitions: impl IntoIterator<Item = u64>) {
    for partition in partitions {
        let name = partition.to_string();
        let handle = rig.insist(|core| core.partition(&name)).unwrap();
        let number = partition * RECORDS_EACH + rig.next_offset(handle).unwrap();
        rig.send(&name, &[record(number, LENGTH)]);
    }
    rig.checkpoint().unwrap();
}

#[test]
fn quiet_partitions_pin_no_wal_and_take_less_than_three_times_their_data() {
    let in_turn: Vec<_> = (0..PARTITIONS * RECORDS_EACH).map(|n| n % PARTITIONS).collect();
    let in_turn = in_turn.chunks(in_turn.len() / ROUNDS).map(<[u64]>::to_vec).collect();
    let (mut at_random, mut random) = (vec![Vec::new(); ROUNDS], fastrand::Rng::with_seed(1));
    for partition in 0..PARTITIONS {
        let rounds = random.choose_multiple(0..ROUNDS, RECORDS_EACH as usize);
        rounds.into_iter().for_each(|round| at_random[round].push(partition));
    }

    for rounds in [in_turn, at_random] {
        let mut file = orderly();
        (file.size, file.grows_to) = (0, Some(1 << 30));
        let mut rig = Rig::with(file, Options::default());
        for partitions in rounds {
            round(&mut rig, partitions);
            assert!(rig.metrics().space.wal <= BLOCK, "only a seal may follow a checkpoint");
        }
        let (space, data) = (rig.disk.size() - WAL.end, PARTITIONS * RECORDS_EACH * LENGTH as u64);
        assert!(space < 3 * data, "{data} bytes of records take {space}");
        let written = rig.metrics().device_bytes_written - rig.metrics().wal_bytes;
        assert!(written < 5 * data, "checkpoints wrote {written} bytes for {data}");
        rig.crash();
        for partition in 0..PARTITIONS {
            rig.assert_holds(&partition.to_string(), &sent_to(partition, RECORDS_EACH));
        }
    }
}

#[test]
fn tails_that_lie_side_by_side_are_read_together() {
    let mut rig = Rig::new();
    (0..3).for_each(|_| round(&mut rig, 0..PARTITIONS));
    round(&mut rig, (0..PARTITIONS).step_by(2));
    round(&mut rig, (1..PARTITIONS).step_by(2));
    rig.heal();
    round(&mut rig, 0..PARTITIONS);
    let reads = rig.seen(Io::Read).len() as u64;
    assert!((1..4 * PARTITIONS / 100).contains(&reads), "{reads} reads for four tails in each");
}

#[test]
fn tails_whose_read_fails_stay_where_they_are() {
    let mut rig = Rig::new();
    (0..4).for_each(|_| round(&mut rig, 0..PARTITIONS));
    rig.fail_nth(Io::Read, 1, Fault::FailBefore);
    round(&mut rig, 0..PARTITIONS);
    assert!(rig.seen(Io::Read).len() > 1);
    rig.crash();
    for partition in 0..PARTITIONS {
        rig.assert_holds(&partition.to_string(), &sent_to(partition, 5));
    }
}
