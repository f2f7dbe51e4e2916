//! The part of the catalog that says where the partitions are. Version 2 has it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ids::{GroupId, Member, NodeId};
use crate::placement::{Duty, Host, Hosts, Placement, Presence, Presences};
use crate::roster::Roster;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// How many replicas a partition is to have. With `None`, every member has one. It never goes back
    /// to that.
    pub(crate) replicas: Option<usize>,
    /// The last `--replicas` that all members had. An operator may have set another number since.
    pub(crate) flag: Option<usize>,
    pub(super) zones: BTreeMap<NodeId, String>,
    /// Of the nodes that are not active.
    pub(super) duties: BTreeMap<NodeId, Duty>,
    /// The version of the metadata's placement, and the nodes that vote in it.
    metadata: Option<(u64, BTreeSet<NodeId>)>,
    /// A partition that is not here follows the roster.
    placements: BTreeMap<GroupId, Placement>,
    /// In how many of those each member is a voter.
    loads: BTreeMap<Member, usize>,
    versions: u64,
}

impl Layout {
    /// It rises with each change but a deletion, and a placement has the one that it was made with.
    pub(crate) fn version(&self) -> u64 {
        Placement::BASE_VERSION + self.versions
    }

    pub(crate) fn placement(&self, group: GroupId) -> Option<&Placement> {
        self.placements.get(&group)
    }

    pub(crate) fn zone(&self, node: NodeId) -> Option<&str> {
        self.zones.get(&node).map(String::as_str)
    }

    pub(crate) fn duty(&self, node: NodeId) -> Duty {
        self.duties.get(&node).copied().unwrap_or_default()
    }

    pub(crate) fn has_leaving_node(&self) -> bool {
        self.duties.values().any(|&duty| duty == Duty::Leaving)
    }

    /// `None` while every member votes on the metadata.
    pub(crate) fn metadata_placement(&self, roster: &Roster) -> Option<Placement> {
        let ((version, nodes), mut voters) = (self.metadata.as_ref()?, roster.members());
        voters.retain(|member| nodes.contains(&member.node));
        Some(Placement::with_voters(*version, roster, &voters))
    }

    /// Of all the `partitions`, those without a placement count for every member.
    pub(super) fn hosts(
        &self,
        roster: &Roster,
        presences: &Presences,
        partitions: usize,
    ) -> Hosts<'_> {
        let unplaced = partitions - self.placements.len();
        let host = |member: Member| Host {
            zone: self.zone(member.node),
            duty: self.duty(member.node),
            presence: presences.get(&member).copied().unwrap_or(Presence::Dead),
            load: self.loads.get(&member).copied().unwrap_or(0) + unplaced,
        };
        Hosts(roster.members().into_iter().map(|member| (member, host(member))).collect())
    }

    pub(super) fn next_version(&mut self) -> u64 {
        self.versions += 1;
        self.version()
    }

    pub(super) fn set_placement(&mut self, group: GroupId, placement: Option<Placement>) {
        for voter in self.placements.remove(&group).into_iter().flat_map(|old| old.voters) {
            self.loads.entry(voter.member).and_modify(|load| *load -= 1);
        }
        if let Some(placement) = placement {
            placement
                .voters
                .iter()
                .for_each(|voter| *self.loads.entry(voter.member).or_default() += 1);
            self.placements.insert(group, placement);
        }
        self.loads.retain(|_, load| *load > 0);
    }

    pub(super) fn set_metadata_voters(&mut self, voters: BTreeSet<NodeId>) {
        self.metadata = Some((self.next_version(), voters));
    }

    /// Call it after each change of the roster. The metadata never loses its last voter.
    pub(super) fn follow(&mut self, roster: &Roster) {
        self.zones.retain(|node, _| roster.nodes.contains_key(node));
        self.duties.retain(|node, _| roster.nodes.contains_key(node));
        if let Some((_, mut voters)) = self.metadata.take() {
            voters.retain(|node| roster.nodes.contains_key(node));
            voters.extend(roster.nodes.keys().take(usize::from(voters.is_empty())));
            self.set_metadata_voters(voters);
        }
    }
}
