//! Which nodes have a partition that this one has not. It goes by this node's copy of the catalog, which
//! may be out of date, so its answers only say whom to ask.

use std::sync::Arc;

use super::groups::Groups;
use crate::ids::{GroupId, Member, NodeId};
use crate::peer::Peers;
use crate::placement::Placement;
use crate::refusal::Refusal;

pub(super) struct Directory {
    pub(super) peers: Arc<Peers>,
    pub(super) groups: Arc<Groups>,
}

impl Directory {
    /// `None` if there is no such partition, or every node has it.
    fn look<T>(&self, name: &str, look: impl FnOnce(GroupId, &Placement) -> T) -> Option<T> {
        self.groups.catalog(|catalog| {
            let group = catalog.partitions.get(name)?.group;
            Some(look(group, catalog.layout.placement(group)?))
        })?
    }

    /// The nodes that may be the primary, if those are not all.
    pub(super) fn holders(&self, name: &str) -> Option<Vec<NodeId>> {
        self.look(name, |_, placement| holders(placement).map(|member| member.node).collect())
    }

    /// The partition's group and the refusal that points to its primary, if it is on other nodes only.
    pub(super) fn elsewhere(&self, name: &str) -> Option<(GroupId, Refusal)> {
        self.look(name, |group, placement| {
            let live = || {
                holders(placement)
                    .find(|&member| self.peers.is_live(member))
                    .map(|member| member.node)
            };
            let is_elsewhere = placement.replica_on(self.peers.me()).is_none();
            is_elsewhere
                .then(|| (group, Refusal::not_primary(self.peers.claimant_of(group).or_else(live))))
        })?
    }

    /// The partition's group, if that has no primary and may never have one again.
    pub(super) fn lost(&self, name: &str) -> Option<GroupId> {
        let group = self.groups.catalog(|catalog| {
            let group = catalog.partitions.get(name)?.group;
            catalog.layout.placement(group)?.may_be_lost(&catalog.roster).then_some(group)
        })??;
        let is_led = self.peers.claimant_of(group).is_some()
            || self.groups.get(group).is_some_and(|own| own.primary().is_some());
        (!is_led).then_some(group)
    }
}

fn holders(placement: &Placement) -> impl Iterator<Item = Member> {
    placement.established().iter().copied().chain(placement.joining()).map(|replica| replica.member)
}
