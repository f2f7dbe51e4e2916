use super::*;

fn members(nodes: &[u64]) -> BTreeSet<Member> {
    nodes.iter().map(|&node| Member { node, store: 0 }).collect()
}

fn incarnation_on(placement: &Placement, node: u64) -> Option<u64> {
    placement.replica_on(Member { node, store: 0 }).map(|replica| replica.incarnation)
}

#[test]
fn a_replica_that_comes_back_is_new_only_if_the_old_one_was_given_up() {
    let moving = Placement::new(1, members(&[1, 2, 3])).moved_to(2, &members(&[1, 2, 4]));

    let turned_back = moving.moved_to(3, &members(&[1, 2, 3]));
    let returned = moving.settled(3).moved_to(4, &members(&[1, 2, 3]));

    assert_eq!([3, 4].map(|node| incarnation_on(&turned_back, node)), [Some(1), Some(2)]);
    assert_eq!(incarnation_on(&turned_back.settled(4), 4), None);
    assert_eq!(incarnation_on(&returned, 3), Some(4));
}
