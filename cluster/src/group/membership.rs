//! A group's members, and the steps that move them to the cluster's roster. The writer takes each step.

use std::collections::BTreeSet;
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode};
use tokio::sync::Notify;

use super::context::Context;
use super::raft::Raft;
use crate::ids::Member;
use crate::roster::Roster;

/// A learner that is at most so many entries behind gets a vote.
const CAUGHT_UP: u64 = 8;

pub(super) struct Membership {
    raft: Raft,
    context: Arc<Context>,
    step_requested: Notify,
}

impl Membership {
    pub(super) fn new(raft: &Raft, context: &Arc<Context>) -> Self {
        Self { raft: raft.clone(), context: Arc::clone(context), step_requested: Notify::new() }
    }

    /// Has the primary take the next step, between two rounds.
    pub(super) fn request_step(&self) {
        self.step_requested.notify_one();
    }

    pub(super) async fn step_requested(&self) {
        self.step_requested.notified().await;
    }

    /// The newest roster that this node knows of.
    pub(super) fn goal(&self) -> Roster {
        self.context.roster.borrow().clone()
    }

    /// A new member is a learner first, and votes once it has caught up. Until then it slows nothing,
    /// and a member that is to go keeps its vote if it is the learner's only source.
    pub(super) fn next_step(
        &self,
        wanted: &BTreeSet<Member>,
    ) -> Option<ChangeMembers<Member, EmptyNode>> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let membership = metrics.membership_config.membership();
        let added = wanted.iter().filter(|member| membership.get_node(member).is_none());
        let added: Vec<_> = added.map(|&member| (member, EmptyNode {})).collect();
        let removed: BTreeSet<_> =
            membership.learner_ids().filter(|id| !wanted.contains(id)).collect();
        let has_caught_up = |member: &Member| {
            let matched = metrics.replication.as_ref().and_then(|all| *all.get(member)?);
            matched.is_some_and(|matched| Some(matched.index + CAUGHT_UP) >= metrics.last_log_index)
        };
        let is_voter = |member: &Member| membership.voter_ids().any(|voter| voter == *member);
        let voters: BTreeSet<_> =
            wanted.iter().copied().filter(|id| is_voter(id) || has_caught_up(id)).collect();

        match &membership.get_joint_config()[..] {
            // An earlier primary left a change half made.
            [_, .., goal] => Some(ChangeMembers::ReplaceAllVoters(goal.clone())),
            _ if !added.is_empty() => Some(ChangeMembers::AddNodes(added.into_iter().collect())),
            [now] if *now != voters && self.context.peers.reaches_majority(&voters) => {
                Some(ChangeMembers::ReplaceAllVoters(voters))
            }
            _ => (!removed.is_empty()).then_some(ChangeMembers::RemoveNodes(removed)),
        }
    }
}
