use std::ops::Range;

use barelog_nvme::{Address, Extent};
use barelog_segments::{Space, Usage};
use proptest::prelude::*;

use crate::{BLOCK, place, seeded};

/// Small blocks, so that bytes often meet at their edges.
const TINY: usize = 4;
const START: usize = 2 * TINY;

#[derive(Clone, Debug)]
enum Call {
    Allocate(usize),
    Claim(Range<usize>),
    ClaimAll(Vec<Range<usize>>),
    Release(Range<usize>),
    Extend(usize),
}

fn call() -> impl Strategy<Value = Call> {
    let range = || (0..100_usize, 1..10_usize).prop_map(|(start, length)| start..start + length);
    prop_oneof![
        3 => (1..6_usize).prop_map(Call::Allocate),
        2 => range().prop_map(Call::Claim),
        4 => prop::collection::vec(range(), 0..3).prop_map(Call::ClaimAll),
        10 => range().prop_map(Call::Release),
        1 => (0..25_usize).prop_map(Call::Extend),
    ]
}

fn extent(range: &Range<usize>) -> Extent {
    Extent::new(Address(range.start as u64), range.len() as u64)
}

/// Turns a range of the bitmap over, if all of it is in the area and as `was` says.
fn turn(used: &mut [bool], range: Range<usize>, was: bool) -> bool {
    let bits = used.get_mut(range.clone()).filter(|_| range.start >= START);
    bits.filter(|bits| bits.iter().all(|&bit| bit == was)).map(|bits| bits.fill(!was)).is_some()
}

/// The lengths of the runs of unused blocks.
fn holes(used: &[bool]) -> Vec<usize> {
    let blocks: Vec<_> = used[START..].chunks(TINY).map(|block| block.contains(&true)).collect();
    blocks.split(|&used| used).map(<[bool]>::len).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn space_agrees_with_a_bitmap(calls in prop::collection::vec(call(), 0..200)) {
        let mut used = vec![false; 16 * TINY];
        let mut space = Space::new(extent(&(START..used.len())), TINY as u64);
        for call in calls {
            match call {
                Call::ClaimAll(ranges) => {
                    let (mut usage, mut after) = (Usage::default(), used.clone());
                    ranges.iter().for_each(|range| usage.add(extent(range)));
                    let bytes = |run: Extent| run.start.0 as usize..run.end().0 as usize;
                    let taken = usage.extents().find(|&run| !turn(&mut after, bytes(run), false));
                    assert_eq!(space.claim_all(&usage).err(), taken);
                    if taken.is_none() {
                        used = after;
                    }
                }
                Call::Allocate(blocks) => {
                    let (holes, place) = (holes(&used), space.allocate(blocks * TINY));
                    assert_eq!(place.is_some(), holes.iter().sum::<usize>() >= blocks);
                    let Some(place) = place else { continue };
                    assert_eq!(place.length(), blocks * TINY);
                    assert_eq!(place.extents().len() == 1, holes.iter().any(|&hole| hole >= blocks));
                    for part in place.extents() {
                        let (start, end) = (part.start.0 as usize, part.end().0 as usize);
                        assert!((start | end) % TINY == 0 && turn(&mut used, start..end, false));
                    }
                }
                Call::Claim(range) => {
                    assert_eq!(space.claim(extent(&range)), turn(&mut used, range, false));
                }
                Call::Release(range) => {
                    assert_eq!(space.release(extent(&range)), turn(&mut used, range, true));
                }
                Call::Extend(blocks) => {
                    space.extend_to(Address((blocks * TINY) as u64));
                    used.resize(used.len().max(blocks * TINY), false);
                }
            }
            assert_eq!(space.free() as usize, holes(&used).iter().sum::<usize>() * TINY);
            assert_eq!(space.used() as usize, used.iter().filter(|&&bit| bit).count());
        }
    }

    #[test]
    fn a_place_round_trips_and_its_parts_and_blocks_are_its_bytes(
        runs in prop::collection::vec((0..50_u64, 1..3_u64), 1..4),
        (skip, cut, from, length) in (0..2000_u64, 0..2000_u64, 0..9000_usize, 0..9000_usize),
    ) {
        let blocks: Vec<_> = runs.iter().map(|(at, count)| (at * BLOCK, count * BLOCK)).collect();
        let mut pairs = blocks.clone();
        pairs[0] = (pairs[0].0 + skip, pairs[0].1 - skip);
        pairs.last_mut().unwrap().1 -= cut;
        let place = place(&pairs).unwrap();
        assert_eq!(postcard::to_allocvec(&place), postcard::to_allocvec(&pairs));

        let addresses = pairs.iter().flat_map(|&(start, length)| start..start + length);
        let parts = place.parts(from..from + length).flat_map(|part| part.start.0..part.end().0);
        assert!(parts.eq(addresses.skip(from).take(length)));
        let (whole, begins) = place.blocks(BLOCK);
        assert!(whole.iter().map(|run| (run.start.0, run.length)).eq(blocks));
        assert_eq!(begins as u64, skip);
    }
}

#[test]
fn an_impossible_place_does_not_decode() {
    let (empty, huge, far) = ((BLOCK, 0), (BLOCK, 1 << 30), (u64::MAX, 1));
    for extents in
        [&[][..], &[empty], &[huge], &[far], &[(0, 1), (BLOCK, 1)], &[(0, BLOCK), (1, 1)]]
    {
        assert_eq!(place(extents), None, "{extents:?}");
    }
}
