use barelog_nvme::{Address, Command, Extent, Priority, Proof, Queue};
use barelog_segments::{Draft, Place, Unproven};

use crate::{BLOCK, disk, place};

fn blocks(first: u64, count: u64) -> Place {
    place(&[(first * BLOCK, count * BLOCK)]).unwrap()
}

fn write(queue: &mut Queue, place: &Place) -> Proof {
    let buffer = queue.pool(0).take_past_limit(place.length()).unwrap();
    let barrier = queue.barrier(Priority::Normal);
    queue.submit(Command::write(place.start(), buffer).under(&barrier));
    queue.wait_for_proof(barrier).unwrap()
}

#[test]
fn a_draft_is_refused_unless_the_proofs_of_all_its_writers_cover_it() {
    let (_, mut queue) = disk();
    let proofs = [blocks(1, 2), blocks(3, 1), blocks(4, 3)].map(|part| write(&mut queue, &part));
    let draft = || {
        let mut draft = Draft::default();
        draft.name(&blocks(2, 4));
        draft
    };
    draft().prove(&proofs).unwrap();

    let gap = |first, count| Unproven(Extent::new(Address(first * BLOCK), count * BLOCK));
    assert_eq!(draft().prove([]).unwrap_err(), gap(2, 4));
    assert_eq!(draft().prove(&proofs[1..]).unwrap_err(), gap(2, 1));
    assert_eq!(draft().prove([&proofs[0], &proofs[2]]).unwrap_err(), gap(3, 1));
    assert_eq!(draft().prove(&proofs[..2]).unwrap_err(), gap(4, 2));

    let mut attested = draft();
    attested.attest(&blocks(4, 1));
    assert_eq!(attested.prove(&proofs[..2]).unwrap_err(), gap(5, 1));
}

#[test]
fn a_proven_draft_cannot_be_had_without_proving_one() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
