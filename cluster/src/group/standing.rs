//! Who leads a group and who its members are, as far as this node knows.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::context::Context;
use crate::entry::StoredMembership;
use crate::ids::Member;

#[derive(Clone, Default)]
pub(super) struct Standing {
    pub(super) leader: Option<Member>,
    /// The latest in the log.
    pub(super) membership: Arc<StoredMembership>,
    pub(super) is_membership_committed: bool,
}

impl Standing {
    /// Whether this node leads, has a working disk, and can reach a quorum.
    pub(super) fn is_primary(&self, context: &Context) -> bool {
        self.leader == Some(context.peers.me()) && self.can_lead(context)
    }

    pub(super) fn can_lead(&self, Context { peers, disk, .. }: &Context) -> bool {
        let mut quorums = self.membership.get_joint_config().iter();
        !disk.is_stalled() && quorums.all(|voters| peers.reaches_majority(voters))
    }

    pub(super) fn voters(&self) -> BTreeSet<Member> {
        self.membership.voter_ids().collect()
    }

    /// Whether exactly these members are known to be the voters, with no change under way.
    pub(super) fn is_settled(&self, members: &BTreeSet<Member>) -> bool {
        let membership = self.membership.membership();
        self.is_membership_committed
            && matches!(&membership.get_joint_config()[..], [voters] if voters == members)
            && membership.learner_ids().next().is_none()
    }
}
