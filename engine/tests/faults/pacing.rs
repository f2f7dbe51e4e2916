//! Background work makes way for appends.

use std::time::Duration;

use barelog::polled::Core;
use barelog_nvme::sim::Fault;

use crate::rig::{Io, MIB, Rig, SECOND, SMALL, record, records};

/// The bytes that the device is given, of a record of 3 MiB, while no read ends.
fn asked_at_once(rig: &mut Rig, offset: u64) -> u64 {
    rig.fail_all(Io::Read, Fault::Stall(SECOND));
    let mut cursor = rig.cursor("old", offset..=offset);
    assert!(rig.read(&mut cursor).is_pending());
    rig.linger();
    let asked = rig.seen(Io::Read).iter().map(|extent| extent.length).sum();
    rig.heal();
    assert!(*rig.next(&mut cursor).unwrap().unwrap() == *record(offset, 3 * MIB));
    asked
}

#[test]
fn the_device_gets_few_reads_at_once_beside_appends_and_all_of_them_otherwise() {
    let mut rig = Rig::new();
    rig.store("old", &records(0..2, 3 * MIB));
    rig.store("new", &records(0..1, SMALL));
    assert_eq!(asked_at_once(&mut rig, 0), 128 << 10);
    rig.settle();
    assert!(asked_at_once(&mut rig, 1) > 3 * MIB as u64);
}

/// A store in which a checkpoint of two packs has begun by itself, after a slow second of appends.
fn checkpointing() -> Rig {
    let mut rig = Rig::new();
    for number in 0..16 {
        rig.disk.advance(Duration::from_millis(60));
        rig.store("log", &[record(number, 32_000)]);
    }
    rig
}

#[test]
fn a_checkpoint_rests_between_its_writes_unless_somebody_waits_for_it() {
    let mut rig = checkpointing();
    rig.linger();
    assert_eq!((rig.seen(Io::Data).len(), rig.metrics().checkpoints), (1, 0));
    rig.settle();
    assert_eq!(rig.metrics().checkpoints, 1);

    let mut rig = checkpointing();
    let token = Core::checkpoint(&mut rig).unwrap();
    rig.linger();
    token.outcome().unwrap().unwrap();
}
