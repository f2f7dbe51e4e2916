//! A store halts on a broken invariant. Only a test that reaches inside the core can break one.

use barelog_nvme::Extent;
use barelog_nvme::sim::{Config, Disk};
use barelog_segments::Offset;

use super::{Core, Writer};
use crate::{Error, Options, Result};

fn store() -> (Core, Writer) {
    let (disk, options) = (Disk::new(Config::default()), Options::default().wal_size(1 << 20));
    let mut core = Core::create(disk.open().unwrap(), options).unwrap();
    let writer = core.partition("log").and_then(|log| core.writer(log)).unwrap();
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
