//! Ranks the members for a replica: by their health, then by their zone, and then by how many they have.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Duty, Presence};
use crate::ids::{GroupId, Member};

/// The members of the roster.
pub(crate) struct Hosts<'a>(pub(crate) BTreeMap<Member, Host<'a>>);

#[derive(Clone, Copy)]
pub(crate) struct Host<'a> {
    pub(crate) zone: Option<&'a str>,
    pub(crate) duty: Duty,
    pub(crate) presence: Presence,
    /// How many partitions it has, or is to get.
    pub(crate) load: usize,
}

impl Host<'_> {
    pub(super) fn may_keep(&self) -> bool {
        self.duty == Duty::Active && self.presence != Presence::Dead
    }

    pub(crate) fn may_receive(&self) -> bool {
        self.duty == Duty::Active && self.presence == Presence::Up
    }
}

impl<'a> Hosts<'a> {
    /// A store that is not in the roster is as good as dead.
    pub(crate) fn get(&self, member: Member) -> Host<'a> {
        let gone = Host { zone: None, duty: Duty::Leaving, presence: Presence::Dead, load: 0 };
        self.0.get(&member).copied().unwrap_or(gone)
    }

    /// The members for a new partition. It takes unfit ones if there are no others.
    pub(crate) fn choose(&self, group: GroupId, count: usize) -> BTreeSet<Member> {
        let mut chosen = BTreeSet::new();
        for _ in 0..count {
            chosen.extend(self.best(group, &chosen, |_| true));
        }
        chosen
    }

    /// The best of the allowed members to join these.
    pub(super) fn best(
        &self,
        group: GroupId,
        others: &BTreeSet<Member>,
        allows: impl Fn(Member) -> bool,
    ) -> Option<Member> {
        let candidates =
            self.0.iter().filter(|(member, _)| !others.contains(member) && allows(**member));
        let rank = |(&member, host): (&Member, &Host<'_>)| {
            let fitness =
                (host.duty != Duty::Active, host.presence, self.in_zone_of(member, others));
            (fitness, host.load, tie_break(group, member), member)
        };
        candidates.map(rank).min().map(|(.., member)| member)
    }

    /// The one of these members that should go first.
    pub(super) fn worst(
        &self,
        group: GroupId,
        members: &BTreeSet<Member>,
        is_new: impl Fn(Member) -> bool,
    ) -> Option<Member> {
        members.iter().copied().max_by_key(|&member| {
            let host = self.get(member);
            let unfitness =
                (!self.0.contains_key(&member), !host.may_keep(), is_new(member), host.presence);
            (unfitness, self.in_zone_of(member, members), host.load, tie_break(group, member))
        })
    }

    /// How many of the other members share its zone. A node without a zone shares none.
    pub(super) fn in_zone_of(&self, member: Member, members: &BTreeSet<Member>) -> usize {
        let Some(zone) = self.get(member).zone else { return 0 };
        members
            .iter()
            .filter(|&&other| other != member && self.get(other).zone == Some(zone))
            .count()
    }

    pub(super) fn count_move(&mut self, from: &BTreeSet<Member>, to: &BTreeSet<Member>) {
        for member in from.symmetric_difference(to) {
            if let Some(host) = self.0.get_mut(member) {
                host.load =
                    if to.contains(member) { host.load + 1 } else { host.load.saturating_sub(1) };
            }
        }
    }
}

/// Equals are taken in an order that differs from group to group. Otherwise the same few nodes would
/// always be chosen together, and a dead one's replicas could be copied only from those.
fn tie_break(group: GroupId, member: Member) -> u64 {
    let mut hasher = DefaultHasher::new();
    (group, member.node).hash(&mut hasher);
    hasher.finish()
}
