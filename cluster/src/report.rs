//! What a node tells of its replicas, and how the reports of several nodes add up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ids::{GroupId, Member, NodeId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) member: Member,
    /// Every group before this one is listed in `groups`, or is deleted.
    pub(crate) next_group: GroupId,
    /// The version of the roster whose members are the voters of all the node's groups, if any.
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

impl Report {
    /// Adds another node's report. A group that either node has deleted goes, the higher offsets
    /// win, and a node that says that it is a primary is believed.
    pub(crate) fn merge(&mut self, mut other: Self) {
        let known_to_both = self.next_group.min(other.next_group);
        self.groups.retain(|id, _| {
            *id == GroupId::METADATA || *id >= known_to_both || other.groups.contains_key(id)
        });
        other.groups.retain(|id, _| {
            *id == GroupId::METADATA || *id >= known_to_both || self.groups.contains_key(id)
        });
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
