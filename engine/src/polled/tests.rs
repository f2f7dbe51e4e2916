//! A store halts on a broken invariant, or an open or `verify` finds it. Only a test that reaches
//! inside the core can break one.

use std::time::{Duration, UNIX_EPOCH};

use barelog_nvme::Extent;
use barelog_nvme::sim::{Config, Disk};
use barelog_segments::{Offset, Timestamp};

use super::{Core, Writer};
use crate::change::Change;
use crate::write::Step;
use crate::{Batch, Error, Options, Part, Result, salvage, verify};

fn options() -> Options {
    Options::default().wal_size(1 << 20)
}

fn empty_store(disk: &Disk) -> (Core, Writer) {
    let mut core = Core::create(disk.open().unwrap(), options()).unwrap();
    let writer = core.partition("log").and_then(|log| core.writer(log)).unwrap();
    (core, writer)
}

fn store() -> (Core, Writer) {
    let (mut core, writer) = empty_store(&Disk::new(Config::default()));
    append(&mut core, &writer, 100).unwrap();
    (core, writer)
}

fn append(core: &mut Core, writer: &Writer, length: usize) -> Result<()> {
    core.append(writer, &vec![7; length]).and_then(|token| core.wait_for(&token))
}

#[track_caller]
fn assert_halted(core: &mut Core, writer: &Writer, words: &str) {
    let error = append(core, writer, 100).unwrap_err();
    assert!(matches!(error, Error::Halted(_)) && error.to_string().contains(words), "{error}");
}

#[test]
fn a_proven_group_that_cannot_be_applied_is_not_acknowledged() {
    let (mut core, writer) = store();
    core.partitions[writer.partition.id].durable.next = Offset(9);
    assert!(append(&mut core, &writer, 100).unwrap_err().is_unknown());
    assert_halted(&mut core, &writer, "cannot be applied");
}

#[test]
fn space_that_is_freed_twice_halts_the_store() {
    let (mut core, writer) = store();
    // Space counts as in use while it is being deallocated.
    while !core.is_idle() {
        core.wait(std::time::Duration::MAX);
    }
    core.storage.retire(vec![Extent::new(core.storage.space.area().start, 4096)]);
    core.poll();
    assert_halted(&mut core, &writer, "not in use");
}

#[test]
fn a_checkpoint_that_lacks_a_proof_halts_the_store() {
    let (mut core, writer) = store();
    append(&mut core, &writer, 70_000).unwrap();
    drop(core.writes.cut());
    core.checkpoint().and_then(|token| core.wait_for(&token)).unwrap_err();
    assert_halted(&mut core, &writer, "no proof covers");
}

#[test]
fn verify_finds_a_time_that_goes_back_and_a_salvage_mends_it() {
    for (is_closed, length) in [(false, 10), (false, 1 << 20), (true, 10), (true, 1 << 20)] {
        let [disk, copy] = [(); 2].map(|()| Disk::new(Config::default()));
        let (mut core, writer) = empty_store(&disk);
        for seconds in [5, 4, 6] {
            core.partitions[writer.partition.id].head.timestamp = Timestamp(0);
            let (mut batch, record) = (Batch::new(), vec![7; length]);
            batch.timestamp(UNIX_EPOCH + Duration::from_secs(seconds)).append(writer, &record);
            core.submit(&mut batch).and_then(|token| core.wait_for(&token)).unwrap();
        }
        if is_closed {
            core.close().unwrap()
        } else {
            disk.kill()
        }

        let found = verify(disk.open().unwrap(), options(), |_| {}).unwrap();
        let [damage] = &found.damage[..] else { panic!("{found:?}") };
        assert_eq!((found.records, &damage.records), (3, &Some(("log".into(), 1..2))));
        assert!(damage.to_string().contains("out of order"), "{damage}");

        salvage(disk.open().unwrap(), copy.open().unwrap(), options(), |_| {}).unwrap();
        let found = verify(copy.open().unwrap(), options(), |_| {}).unwrap();
        assert_eq!((found.records, found.damage), (3, vec![]));
    }
}

#[test]
fn an_entry_that_makes_a_partition_again_is_damage_and_a_salvage_passes_over_it() {
    for again in [Change::Stage { name: "log" }, Change::Create { name: "other" }] {
        let [disk, copy] = [(); 2].map(|()| Disk::new(Config::default()));
        let (mut core, writer) = empty_store(&disk);
        append(&mut core, &writer, 100).unwrap();
        let token = core.submit_steps(&mut [Step::of(writer, again)]).unwrap();
        core.wait_for(&token).unwrap_err();
        disk.kill();

        let refusal = Core::open(disk.open().unwrap(), options()).unwrap_err();
        assert!(matches!(&refusal, Error::Damaged(it) if it.part == Part::Wal), "{refusal:?}");

        salvage(disk.open().unwrap(), copy.open().unwrap(), options(), |_| {}).unwrap();
        let kept = Core::open(copy.open().unwrap(), options()).unwrap().info().partitions;
        assert!(matches!(&kept[..], [it] if it.name == "log" && it.next_offset == 1), "{kept:?}");
    }
}
