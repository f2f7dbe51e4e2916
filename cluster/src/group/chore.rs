//! The work that a group may need without being asked, and the doing of it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use openraft::raft::VoteRequest;
use tokio::time::sleep;

use super::election::Election;
use super::retention::Retention;
use super::running::Running;
use super::slot::{IfCrowded, Phase, Slot};
use super::standing::{Standing, matches_placement};
use crate::entry::Vote;
use crate::ids::{GroupId, ReplicaId};
use crate::peer::{Call, Channel, RaftCall};
use crate::placement::Placement;
use crate::refusal::Refusal;
use crate::sync::lock;

const POLL_EVERY: Duration = Duration::from_millis(10);
/// A chore that has come no further for so many election timeouts gives way to others.
const PATIENCE: u32 = 5;
/// So does one that has taken this long.
const MAX_TURN: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Chore {
    /// Load the log, and mend what is in the way.
    Load,
    /// Stop openraft although it is in use.
    Restart,
    Elect {
        /// The group is in use, or a caller waits for it.
        is_urgent: bool,
    },
    /// Send a parked group's entries to a follower that is back.
    CatchUp,
    /// Ask the primary for a heartbeat, which says whether the last entries are committed.
    LearnCommit,
    ChangeMembers,
    /// Tell the catalog that the move to the placement of this version is done. This is the node's to do.
    Settle(u64),
    /// Take the deleted partition out of the catalog. So is this.
    Unlist,
    Retain,
    /// Run the purger.
    Tidy,
}

pub(super) struct Chores<'a> {
    pub(super) slot: &'a Arc<Slot>,
    pub(super) election: &'a Election,
    pub(super) retention: &'a Retention,
}

impl Chores<'_> {
    /// The most pressing one.
    pub(super) fn due(&self) -> Option<Chore> {
        let Slot { replica, context, .. } = &**self.slot;
        let is_running = match &*lock(&self.slot.phase) {
            Phase::Running(running)
                if self.slot.needs_reload() || running.needs_restart(context) =>
            {
                return Some(Chore::Restart);
            }
            Phase::Running(_) => true,
            Phase::Parked(..) if !self.slot.needs_reload() => false,
            Phase::Parked(..) | Phase::Fenced(_) => return Some(Chore::Load),
            Phase::Parking(_) | Phase::Stopped => return None,
        };
        let standing = self.slot.standing();
        let is_urgent =
            is_running || self.election.is_wanted() || replica.id() == GroupId::METADATA;
        if self.election.is_due(&standing, is_urgent) {
            return Some(Chore::Elect { is_urgent });
        }
        let (leads, is_parked, placement) =
            (standing.is_primary(context), !is_running, self.slot.placement());
        let has_primary = || self.election.primary(&standing).is_some();
        Some(match () {
            () if leads && replica.applied().state.is_deleted() => Chore::Unlist,
            () if leads && self.retention.is_due(replica) => Chore::Retain,
            () if leads && self.has_arrived(&placement) => Chore::Settle(placement.version),
            () if leads && is_parked && self.can_change_members(&standing, &placement) => {
                Chore::ChangeMembers
            }
            () if leads && is_parked && self.has_live_laggard() => Chore::CatchUp,
            () if !leads
                && !replica.has_applied_all()
                && self.election.is_silent()
                && has_primary() =>
            {
                Chore::LearnCommit
            }
            () if self.election.is_silent() && self.unheard_primary(&standing).is_some() => {
                Chore::LearnCommit
            }
            () if is_parked && has_primary() && replica.is_untidy.load(Ordering::Relaxed) => {
                Chore::Tidy
            }
            () => return None,
        })
    }

    /// Returns whether it has achieved its end.
    pub(super) async fn perform(&self, chore: Chore) -> Result<bool, Refusal> {
        let (replica, wake) =
            (&self.slot.replica, async || self.slot.wake(IfCrowded::Refuse).await);
        Ok(match chore {
            Chore::Load => self.slot.load().await,
            Chore::Restart => {
                self.slot.park(true).await.is_ok() && self.slot.load().await && wake().await.is_ok()
            }
            Chore::Elect { .. } => self.election.campaign().await?,
            Chore::CatchUp => self.until(&*wake().await?, || !self.has_live_laggard()).await,
            Chore::LearnCommit => {
                let running = wake().await?;
                self.ask_for_heartbeat().await;
                let has_heard = || self.unheard_primary(&self.slot.standing()).is_none();
                self.until(&running, || has_heard() && replica.has_applied_all()).await
            }
            Chore::ChangeMembers => {
                let running = wake().await?;
                let is_done =
                    || running.leadership.term().is_none() || !self.advance_membership(&running);
                self.until(&running, is_done).await
            }
            Chore::Settle(_) | Chore::Unlist => false,
            Chore::Retain => {
                match self.retention.command(replica).await.map_err(Refusal::unavailable)? {
                    Some(command) => wake().await?.proposer.propose(command).await.is_ok(),
                    None => !self.retention.is_due(replica),
                }
            }
            Chore::Tidy => {
                self.until(&*wake().await?, || !replica.is_untidy.load(Ordering::Relaxed)).await
            }
        })
    }

    /// Asks for the next step towards the placement. Returns whether the group has yet to get there.
    pub(super) fn advance_membership(&self, running: &Running) -> bool {
        let placement = self.slot.placement();
        let has_to = self.has_to_move(&running.leadership.standing(), &placement);
        if has_to {
            running.membership.advance(&placement);
        }
        has_to
    }

    /// The primary answers a pre-vote with a heartbeat. Openraft would send none for a learner.
    async fn ask_for_heartbeat(&self) {
        let (standing, log, context) =
            (self.slot.standing(), self.slot.replica.log(), &self.slot.context);
        let Some(primary) = self.unheard_primary(&standing).or(standing.leader) else { return };
        let request = VoteRequest::new(Vote::new(0, log.assignment().me), log.last());
        let call = Call::Raft {
            to: primary,
            group: self.slot.replica.id(),
            call: RaftCall::PreVote(request),
        };
        drop(
            context
                .peers
                .call(primary.member.node, Channel::Control, call, context.election_timeout())
                .await,
        );
    }

    /// The voter that claims to lead the metadata, if this is a learner that knows no primary. A voter
    /// would campaign, and so hear of it.
    fn unheard_primary(&self, standing: &Standing) -> Option<ReplicaId> {
        let (group, peers) = (self.slot.replica.id(), &self.slot.context.peers);
        let voter_on = |node| standing.membership.voter_ids().find(|it| it.member.node == node);
        let is_adrift = group == GroupId::METADATA
            && voter_on(peers.me().node).is_none()
            && self.election.primary(standing).is_none();
        is_adrift.then(|| voter_on(peers.claimant_of(group)?))?
    }

    fn has_live_laggard(&self) -> bool {
        self.slot.lag().keys().any(|replica| self.slot.context.peers.is_live(replica.member))
    }

    /// A move is logged even if it changes no voter, so that no primary goes on with an earlier one.
    fn has_to_move(&self, standing: &Standing, placement: &Placement) -> bool {
        !standing.is_settled(placement)
            || (placement.is_moving()
                && self.slot.replica.applied().state.placement_version < placement.version)
    }

    /// Both the version and the members are committed, so the other replicas will never be needed again.
    fn has_arrived(&self, placement: &Placement) -> bool {
        placement.is_moving() && {
            let applied = self.slot.replica.applied();
            applied.state.placement_version == placement.version
                && matches_placement(&applied.membership, placement)
        }
    }

    /// Nothing is to be done while all that is missing is a member that is down.
    fn can_change_members(&self, standing: &Standing, placement: &Placement) -> bool {
        self.has_to_move(standing, placement) && {
            let voters = standing.voters();
            let may_shrink = !placement.is_moving() && !voters.is_subset(&placement.voters);
            may_shrink
                || placement
                    .voters
                    .difference(&voters)
                    .all(|replica| self.slot.context.peers.is_live(replica.member))
        }
    }

    async fn until(&self, running: &Running, mut is_done: impl FnMut() -> bool) -> bool {
        let (began, patience) = (Instant::now(), PATIENCE * self.slot.context.election_timeout());
        while !is_done() {
            // A group has one chore at a time, and an election must not wait for this one.
            let is_overtaken = self.election.primary(&self.slot.standing()).is_none()
                || self.slot.needs_reload()
                || running.needs_restart(&self.slot.context);
            if is_overtaken
                || lock(&running.used).elapsed() > patience
                || began.elapsed() > MAX_TURN
            {
                return false;
            }
            sleep(POLL_EVERY).await;
        }
        true
    }
}
