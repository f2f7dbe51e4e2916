//! The steps that move a group's members to its placement. The writer takes each step.

use std::collections::BTreeSet;
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode, LogIdOptionExt};
use tokio::sync::Notify;

use super::context::Context;
use super::raft::Raft;
use super::replica::Replica;
use crate::ids::ReplicaId;
use crate::placement::Placement;

pub(super) struct Membership {
    raft: Raft,
    replica: Arc<Replica>,
    context: Arc<Context>,
    step_requested: Notify,
}

pub(super) enum Step {
    Change(ChangeMembers<ReplicaId, EmptyNode>),
    /// This replica is to lose its vote, so another takes the remaining steps.
    Transfer(ReplicaId),
}

impl Membership {
    pub(super) fn new(raft: &Raft, replica: &Arc<Replica>, context: &Arc<Context>) -> Self {
        let (replica, context) = (Arc::clone(replica), Arc::clone(context));
        Self { raft: raft.clone(), replica, context, step_requested: Notify::new() }
    }

    /// Has the writer take the next step if there is one, which lets its rounds run out first.
    pub(super) fn advance(&self, placement: &Placement) {
        let begun = self.replica.applied().state.placement_version;
        if begun < placement.version
            || (begun == placement.version && self.next_step(placement).is_some())
        {
            self.step_requested.notify_one();
        }
    }

    pub(super) async fn step_requested(&self) {
        self.step_requested.notified().await;
    }

    /// A new replica is a learner first, and votes once it has caught up. Until then it slows nothing,
    /// and a move takes no vote from any other.
    pub(super) fn next_step(&self, placement: &Placement) -> Option<Step> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let (membership, me) = (metrics.membership_config.membership(), *self.raft.node_id());
        let wanted = &placement.voters | &placement.learners;
        let added = wanted.iter().filter(|replica| membership.get_node(replica).is_none());
        let added: Vec<_> = added.map(|&replica| (replica, EmptyNode {})).collect();
        let removed: BTreeSet<_> =
            membership.learner_ids().filter(|id| !wanted.contains(id)).collect();
        let is_in_sync = |replica: &ReplicaId| {
            let matched = metrics.replication.as_ref().and_then(|all| *all.get(replica)?);
            matched >= *metrics.membership_config.log_id()
                && self.replica.is_in_sync(matched.next_index())
                && self.context.peers.is_live(replica.member)
        };
        let now = match &membership.get_joint_config()[..] {
            // An earlier primary left a change half made.
            [_, .., goal] => {
                return Some(Step::Change(ChangeMembers::ReplaceAllVoters(goal.clone())));
            }
            _ if !added.is_empty() => {
                return Some(Step::Change(ChangeMembers::AddNodes(added.into_iter().collect())));
            }
            configs => configs.first()?,
        };
        let mut voters = placement.voters.clone();
        voters.retain(|voter| now.contains(voter) || *voter == me || is_in_sync(voter));
        if voters == placement.voters || !placement.is_moving() {
            if !voters.contains(&me) {
                match voters.intersection(now).copied().find(is_in_sync) {
                    Some(successor) => return Some(Step::Transfer(successor)),
                    None => voters.extend(now.get(&me)),
                }
            }
            // A change cannot be undone, and nothing is committed until the new voters have it.
            let in_sync = voters.iter().filter(|&voter| *voter == me || is_in_sync(voter)).count();
            if voters != *now && in_sync > voters.len() / 2 {
                return Some(Step::Change(ChangeMembers::ReplaceAllVoters(voters)));
            }
        }
        (!removed.is_empty()).then_some(Step::Change(ChangeMembers::RemoveNodes(removed)))
    }
}
