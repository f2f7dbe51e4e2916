//! What a node tells of its replicas and of the groups that it leads, and how the reports of several nodes add up.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ids::{GroupId, Member, NodeId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) member: Member,
    /// Every group before this one is listed in `groups`, or is deleted, or has no replica there.
    pub(crate) next_group: GroupId,
    /// The version of its roster, if all its groups have the members that they should.
    pub(crate) settled_on: Option<u64>,
    pub(crate) groups: BTreeMap<GroupId, GroupReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GroupReport {
    pub(crate) name: String,
    pub(crate) primary: Option<NodeId>,
    pub(crate) first: u64,
    pub(crate) next: u64,
}

/// What a node tells of its store, and of the replicas in the groups that it leads.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Survey {
    pub(crate) member: Member,
    pub(crate) used_bytes: u64,
    pub(crate) room_bytes: u64,

    pub(crate) fenced: BTreeSet<GroupId>,
    pub(crate) led: BTreeMap<GroupId, Replication>,
}

/// A group, as its primary sees it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Replication {
    /// The sets of voters of which each must have a majority. There are two while the voters change.
    pub(crate) quorums: Vec<BTreeSet<Member>>,
    pub(crate) learners: BTreeSet<Member>,
    /// The followers that are out of reach or have to catch up, and the percentage of the entries that each has.
    pub(crate) behind: BTreeMap<Member, u8>,
}

impl Replication {
    pub(crate) fn percent_of(&self, member: Member) -> u8 {
        let has_joined =
            self.quorums.iter().chain([&self.learners]).any(|members| members.contains(&member));
        self.behind.get(&member).copied().unwrap_or(if has_joined { 100 } else { 0 })
    }
}

impl Report {
    /// Drops the groups that only one of two reports lists. Where every node has every group, the other
    /// node has deleted them.
    pub(crate) fn intersect(&mut self, other: &mut Self) {
        let known_to_both = self.next_group.min(other.next_group);
        self.groups.retain(|id, _| {
            *id == GroupId::METADATA || *id >= known_to_both || other.groups.contains_key(id)
        });
        other.groups.retain(|id, _| {
            *id == GroupId::METADATA || *id >= known_to_both || self.groups.contains_key(id)
        });
    }

    /// Adds another node's report. The higher offsets win, and a node that says that it is a primary is
    /// believed.
    pub(crate) fn merge(&mut self, other: Self) {
        self.next_group = self.next_group.max(other.next_group);
        for (id, theirs) in other.groups {
            let ours = self.groups.entry(id).or_insert_with(|| theirs.clone());
            (ours.first, ours.next) = (ours.first.max(theirs.first), ours.next.max(theirs.next));
            if theirs.primary == Some(other.member.node) || ours.primary.is_none() {
                ours.primary = theirs.primary;
            }
        }
    }
}
