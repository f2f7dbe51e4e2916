//! Finds the moves that a cluster needs: first those that restore replicas, and then those that even
//! the shares out.

use std::collections::{BTreeMap, BTreeSet};

use super::{Duty, Host, Hosts, Placement, Presence, has_majority};
use crate::ids::{GroupId, Member};

/// The metadata outlives the loss of two of them.
const METADATA_VOTERS: usize = 5;

/// How many moves may be under way.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    in_all: usize,
    to_a_node: usize,
}

impl Limits {
    pub(crate) const USUAL: Self = Self { in_all: 256, to_a_node: 8 };
    pub(crate) const NONE: Self = Self { in_all: usize::MAX, to_a_node: usize::MAX };
}

#[derive(Debug, PartialEq)]
pub(crate) struct Move {
    pub(crate) group: GroupId,
    pub(crate) to: BTreeSet<Member>,
}

struct Planner<'a> {
    hosts: Hosts<'a>,
    replicas: usize,
    limits: Limits,
    moving: usize,
    incoming: BTreeMap<Member, usize>,
    moves: Vec<Move>,
}

/// The moves to begin now, at most one for each partition. Each makes at most one replica.
pub(crate) fn plan(
    hosts: Hosts<'_>,
    replicas: usize,
    partitions: &[(GroupId, &Placement)],
    limits: Limits,
) -> Vec<Move> {
    let mut planner = Planner::new(hosts, replicas, limits);
    // Only a group with a quorum can change its members. The others hold up no move.
    let is_live = |member| planner.hosts.get(member).presence.is_live();
    let mut movable = partitions.to_vec();
    movable.retain(|(_, placement)| has_majority(placement.established(), is_live));
    // Those with the fewest live replicas come first.
    movable.sort_by_cached_key(|(_, placement)| {
        placement.voters.iter().filter(|voter| is_live(voter.member)).count()
    });
    for (_, placement) in &movable {
        planner.moving += usize::from(placement.is_moving());
        placement
            .joining()
            .for_each(|replica| *planner.incoming.entry(replica.member).or_default() += 1);
    }

    let mut settled = Vec::new();
    for (group, placement) in movable {
        let members = placement.members();
        let may_begin = placement.is_moving() || planner.moving < limits.in_all;
        match may_begin.then(|| planner.repair(group, placement, &members)).flatten() {
            Some(to) => planner.begin(group, &members, to),
            // It follows the roster, which has just the members that it is to have.
            None if may_begin && placement.version < Placement::BASE_VERSION => {
                planner.begin(group, &members, members.clone())
            }
            None if placement.is_moving() => {}
            None => settled.push((group, members)),
        }
    }
    planner.balance(settled);
    planner.moves
}

/// The voters that the metadata should have next, if these will not do.
pub(crate) fn metadata_voters(
    mut hosts: Hosts<'_>,
    placement: &Placement,
) -> Option<BTreeSet<Member>> {
    // Every member has the metadata in any case, so a vote takes no room.
    hosts
        .0
        .values_mut()
        .filter(|host| host.presence.is_live())
        .for_each(|host| host.presence = Presence::Up);
    let voters = placement.members();
    // Two voters stop with either, so a draining node lends them a third vote.
    if hosts.0.values().filter(|host| host.duty == Duty::Active).count() == 2 {
        let draining = hosts.0.iter_mut().filter(|(_, host)| host.duty == Duty::Draining);
        if let Some((_, host)) = draining.max_by_key(|(member, _)| voters.contains(member)) {
            host.duty = Duty::Active;
        }
    }
    let may_vote = |(member, host): &(&Member, &Host<'_>)| {
        host.may_receive() || (host.duty == Duty::Active && voters.contains(member))
    };
    let count = hosts.0.iter().filter(may_vote).count().clamp(1, METADATA_VOTERS);
    Planner::new(hosts, count, Limits::NONE).repair(GroupId::METADATA, placement, &voters)
}

impl<'a> Planner<'a> {
    fn new(hosts: Hosts<'a>, replicas: usize, limits: Limits) -> Self {
        Self { hosts, replicas, limits, moving: 0, incoming: BTreeMap::new(), moves: Vec::new() }
    }

    fn begin(&mut self, group: GroupId, from: &BTreeSet<Member>, to: BTreeSet<Member>) {
        self.hosts.count_move(from, &to);
        to.difference(from).for_each(|&member| *self.incoming.entry(member).or_default() += 1);
        self.moving += 1;
        self.moves.push(Move { group, to });
    }

    fn has_slot(&self, member: Member) -> bool {
        self.incoming.get(&member).is_none_or(|&moves| moves < self.limits.to_a_node)
    }

    /// The members that a partition should have instead of these, for a reason other than the shares.
    fn repair(
        &self,
        group: GroupId,
        placement: &Placement,
        members: &BTreeSet<Member>,
    ) -> Option<BTreeSet<Member>> {
        let hosts = &self.hosts;
        let is_new = |member| placement.joining().any(|replica| replica.member == member);
        let cannot_join = |member| {
            let host = hosts.get(member);
            host.duty != Duty::Active || !matches!(host.presence, Presence::Up | Presence::Away)
        };
        if placement.joining().any(|replica| cannot_join(replica.member)) {
            return Some(placement.previous.iter().map(|replica| replica.member).collect());
        }
        let worst = hosts.worst(group, members, is_new)?;
        let mut rest = members.clone();
        rest.remove(&worst);
        if members.len() > self.replicas {
            while rest.len() > self.replicas {
                rest.remove(&hosts.worst(group, &rest, is_new)?);
            }
            return Some(rest);
        }

        let receives = |member| !members.contains(&member) && hosts.get(member).may_receive();
        // A move waits for the best member to have a slot, or another would have to follow it.
        let joined =
            |others: &BTreeSet<Member>, best| self.has_slot(best).then(|| others | &[best].into());
        if !hosts.get(worst).may_keep() {
            return match hosts.best(group, &rest, receives) {
                Some(best) => joined(&rest, best),
                None => (!hosts.0.contains_key(&worst)).then_some(rest),
            };
        }
        if placement.is_moving() {
            return None;
        }
        if members.len() < self.replicas {
            return joined(members, hosts.best(group, members, receives)?);
        }
        let crowded = members
            .iter()
            .copied()
            .max_by_key(|&member| (hosts.in_zone_of(member, members), hosts.get(member).load))?;
        let neighbours = Some(hosts.in_zone_of(crowded, members)).filter(|&count| count > 0)?;
        let rest = members - &[crowded].into();
        joined(
            &rest,
            hosts
                .best(group, &rest, receives)
                .filter(|&best| hosts.in_zone_of(best, &rest) < neighbours)?,
        )
    }

    /// Moves replicas from the member with the most to that with the least, while they differ by two
    /// and the zones allow it.
    fn balance(&mut self, mut settled: Vec<(GroupId, BTreeSet<Member>)>) {
        let is_well = |&member: &Member| {
            self.hosts.get(member).may_keep() && self.hosts.get(member).presence.is_live()
        };
        settled
            .retain(|(_, members)| members.len() == self.replicas && members.iter().all(is_well));
        let mut held: BTreeMap<Member, Vec<usize>> = BTreeMap::new();
        for (place, (_, members)) in settled.iter().enumerate() {
            members.iter().for_each(|&member| held.entry(member).or_default().push(place));
        }
        // For each pair of members, how many of the source's partitions have been ruled out.
        let mut passed: BTreeMap<(Member, Member), usize> = BTreeMap::new();
        while self.moving < self.limits.in_all {
            let mut by_load: Vec<_> =
                self.hosts.0.iter().map(|(&member, host)| (host.load, member)).collect();
            by_load.sort();
            let targets =
                by_load.iter().filter(|(_, member)| self.hosts.get(*member).may_receive());
            let mut pairs = targets.flat_map(|&(least, to)| {
                by_load
                    .iter()
                    .rev()
                    .take_while(move |(load, _)| *load >= least + 2)
                    .map(move |&(_, from)| (from, to))
            });
            let found = pairs.find_map(|(from, to)| {
                let (candidates, passed) =
                    (held.get(&from)?, passed.entry((from, to)).or_default());
                *passed += candidates[*passed..]
                    .iter()
                    .take_while(|&&place| !self.may_swap(&settled[place].1, from, to))
                    .count();
                Some((*candidates.get(*passed)?, from, to))
            });
            let Some((place, from, to)) = found.filter(|&(.., to)| self.has_slot(to)) else {
                return;
            };
            let members = std::mem::take(&mut settled[place].1);
            self.begin(settled[place].0, &members, &members ^ &[from, to].into());
        }
    }

    fn may_swap(&self, members: &BTreeSet<Member>, from: Member, to: Member) -> bool {
        let hosts = &self.hosts;
        let shares_zone =
            hosts.get(from).zone.is_some() && hosts.get(from).zone == hosts.get(to).zone;
        members.contains(&from)
            && !members.contains(&to)
            && (shares_zone || hosts.in_zone_of(to, members) <= hosts.in_zone_of(from, members))
    }
}
