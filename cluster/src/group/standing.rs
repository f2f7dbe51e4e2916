//! Who leads a group and who its members are, as far as this node knows.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::context::Context;
use crate::entry::StoredMembership;
use crate::ids::{Member, ReplicaId};
use crate::placement::Placement;

#[derive(Clone, Default)]
pub(super) struct Standing {
    pub(super) leader: Option<ReplicaId>,
    /// The latest in the log.
    pub(super) membership: Arc<StoredMembership>,
    pub(super) is_membership_committed: bool,
}

impl Standing {
    /// Whether this node leads, has a working disk, and can reach a quorum.
    pub(super) fn is_primary(&self, context: &Context) -> bool {
        self.leads(context) && self.can_lead(context)
    }

    pub(super) fn leads(&self, context: &Context) -> bool {
        self.leader.is_some_and(|leader| leader.member == context.peers.me())
    }

    pub(super) fn can_lead(&self, Context { peers, disk, .. }: &Context) -> bool {
        let mut quorums = self.membership.get_joint_config().iter();
        !disk.is_stalled() && quorums.all(|voters| peers.reaches_majority(voters))
    }

    pub(super) fn voters(&self) -> BTreeSet<ReplicaId> {
        self.membership.voter_ids().collect()
    }

    /// Those of the voters and of the learners.
    pub(super) fn members(&self) -> impl Iterator<Item = Member> {
        self.membership.nodes().map(|(replica, _)| replica.member)
    }

    /// Whether the group is known to have exactly these replicas, with no change under way.
    pub(super) fn is_settled(&self, placement: &Placement) -> bool {
        self.is_membership_committed && matches_placement(&self.membership, placement)
    }
}

pub(super) fn matches_placement(membership: &StoredMembership, placement: &Placement) -> bool {
    let membership = membership.membership();
    matches!(&membership.get_joint_config()[..], [voters] if *voters == placement.voters)
        && membership.learner_ids().eq(placement.learners.iter().copied())
}
