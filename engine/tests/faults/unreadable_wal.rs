//! An open passes over a block of the WAL that cannot be read only if no group can lie there.

use barelog::Error;
use barelog_nvme::sim::Fault;
use barelog_nvme::{Action, Address, Extent};

use crate::rig::*;

/// A crashed store, and where the groups in its WAL lie. The last is a seal.
fn crashed() -> (Rig, Vec<Extent>) {
    let mut rig = Rig::new();
    rig.store("log", &records(0..3, SMALL));
    rig.store("log", &records(3..4, 10_000));
    rig.settle();
    let groups = rig.seen(Io::Wal);
    rig.cut_power();
    (rig, groups)
}

fn spoil(rig: &Rig, address: u64, blocks: u64) {
    let bad = Extent::new(Address(address), blocks * BLOCK);
    rig.disk.inject(move |request| {
        (request.action == Action::Read && bad.overlaps(request.extent))
            .then_some(Fault::FailBefore)
    });
}

#[test]
fn a_block_that_was_never_used_does_not_keep_the_store_from_opening() {
    let end = crashed().1.last().unwrap().end().0;
    for (address, blocks) in
        [(end + 2 * BLOCK, 1), (WAL.start + (512 << 10), 9), (WAL.end - BLOCK, 1)]
    {
        let (mut rig, _) = crashed();
        spoil(&rig, address, blocks);
        rig.open().unwrap();
        assert_eq!(rig.bounds("log"), 0..4);
        let place = format!("{address}..{}", address + blocks * BLOCK);
        assert!(rig.notes().iter().any(|note| note.contains(&place)), "{:?}", rig.notes());
    }
}

#[test]
fn a_block_that_holds_a_group_or_could_hold_the_next_fails_the_open() {
    let (mut rig, groups) = crashed();
    for address in (WAL.start..=groups.last().unwrap().end().0).step_by(BLOCK as usize) {
        spoil(&rig, address, 1);
        assert!(matches!(rig.open_read_only(), Err(Error::Io(_))), "{address}");
    }
}

#[test]
fn an_unreadable_seal_behind_a_destroyed_block_fails_the_open() {
    let (mut rig, groups) = crashed();
    let ([.., last, seal], image) = (&groups[..], rig.image()) else { panic!() };
    for address in (WAL.start..last.end().0).step_by(BLOCK as usize) {
        for harm in [Rig::zero, Rig::flip] {
            rig.restore(&image);
            harm(&rig, address + 5);
            spoil(&rig, seal.start.0, 1);
            assert!(rig.open_read_only().is_err(), "{address}");
        }
    }
}
