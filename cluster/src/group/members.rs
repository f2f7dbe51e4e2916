//! Moves a group's membership to the cluster's roster, a step at a time.

use std::collections::BTreeSet;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode};

use super::Group;
use super::entry::Membership;
use super::rounds::Reign;
use crate::names::Member;
use crate::refusal::Refusal;
use crate::state::Change;

/// A learner that is at most so many entries behind gets a vote.
const CAUGHT_UP: u64 = 8;

impl Group {
    /// Whether exactly these members are known to be its voters, with no change under way.
    pub(crate) fn is_settled(&self, members: &BTreeSet<Member>) -> bool {
        let server = self.server.borrow_watched();
        let has_them = |membership: &Membership| {
            matches!(&membership.get_joint_config()[..], [voters] if voters == members)
                && membership.learner_ids().next().is_none()
        };
        has_them(server.membership_config.membership())
            && has_them(server.committed_membership_config.membership())
    }

    pub(crate) fn voters(&self) -> BTreeSet<Member> {
        self.server.borrow_watched().membership_config.voter_ids().collect()
    }

    /// Has the primary take the next step, between two rounds.
    pub(crate) fn settle(&self) {
        self.roster_differs.notify_one();
    }

    pub(super) async fn follow_roster(&self, reign: Option<Reign>) -> Result<Reign, Refusal> {
        let (mut reign, roster) = (self.resume(reign).await?, self.context.roster.borrow().clone());
        if roster.version < reign.state.roster_version {
            return Ok(reign);
        }
        if roster.version > reign.state.roster_version {
            self.commit_alone(&mut reign, Change::RosterVersion(roster.version)).await?;
        }
        if let Some(step) = self.next_step(&roster.members()) {
            self.confirm_term(reign.term).await?;
            let changed = self.during(reign.term, self.raft.change_membership(step, false)).await;
            changed.ok_or_else(|| self.not_primary())?.map_err(Refusal::unavailable)?;
        }
        Ok(reign)
    }

    /// A newcomer learns first, and votes once it has caught up. Until then it slows nothing, and a
    /// member that is to go keeps its vote if it is the newcomer's only source.
    fn next_step(&self, wanted: &BTreeSet<Member>) -> Option<ChangeMembers<Member, EmptyNode>> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let membership = metrics.membership_config.membership();
        let newcomers = wanted.iter().filter(|member| membership.get_node(member).is_none());
        let newcomers: Vec<_> = newcomers.map(|&member| (member, EmptyNode {})).collect();
        let leavers: BTreeSet<_> =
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
            _ if !newcomers.is_empty() => {
                Some(ChangeMembers::AddNodes(newcomers.into_iter().collect()))
            }
            [now]
                if *now != voters
                    && self.context.peers.reach_majority(self.context.me, &voters) =>
            {
                Some(ChangeMembers::ReplaceAllVoters(voters))
            }
            _ => (!leavers.is_empty()).then_some(ChangeMembers::RemoveNodes(leavers)),
        }
    }
}
