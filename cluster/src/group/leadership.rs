//! Who the primary is, and when to look for another.
//!
//! Raft's heartbeats and timers would cost each idle group its share of a core. Instead each node
//! tells its peers, ten times a second and for all groups at once, which groups it leads. A group's
//! timers run only while no node in reach *vouches* for it so. This decides only when elections
//! start: their safety, and that of every read and write, is openraft's alone.

use std::time::Duration;

use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{LinearizableReadError, RaftError};
use openraft::vote::RaftLeaderId;
use tokio::time::timeout;

use super::entry::Vote;
use super::{Group, Term};
use crate::names::Member;
use crate::refusal::Refusal;

/// How long a primary tries to hear from a quorum, for one read.
const CONFIRM: Duration = Duration::from_secs(2);
/// For so long after its start a group that has no primary is likely to be electing its first.
const YOUTH: Duration = Duration::from_millis(1500);
const LOOK_AGAIN: Duration = Duration::from_millis(20);

fn term_of(vote: &Vote) -> Term {
    vote.leader_id.to_committed()
}

impl Group {
    /// The term in which this node leads, as far as it knows.
    pub(super) fn term(&self) -> Option<Term> {
        let server = self.server.borrow_watched();
        server.state.is_leader().then(|| term_of(&server.vote))
    }

    /// Whether this node leads the group, has a working disk, and can reach a quorum.
    pub(crate) fn is_primary(&self) -> bool {
        let (server, context) = (self.server.borrow_watched(), &self.context);
        let mut quorums = server.membership_config.get_joint_config().iter();
        server.state.is_leader()
            && !context.is_stalled()
            && quorums.all(|voters| context.peers.reach_majority(context.me, voters))
    }

    /// The other member that this one follows.
    fn followed(&self) -> Option<Member> {
        self.server.borrow_watched().current_leader.filter(|&leader| leader != self.context.me)
    }

    /// The primary, if that is this node or one in reach.
    pub(crate) fn primary(&self) -> Option<Member> {
        let other = || self.followed().filter(|&leader| self.context.peers.is_live(leader));
        self.is_primary().then_some(self.context.me).or_else(other)
    }

    fn is_vouched_for(&self) -> bool {
        self.followed().is_some_and(|leader| self.context.peers.vouches(leader, self.id()))
    }

    pub(super) fn not_primary(&self) -> Refusal {
        let other = self.primary().filter(|&primary| primary != self.context.me);
        Refusal::not_primary(other.map(|primary| primary.node))
    }

    /// Admission: it comes before any look at offsets or sessions, which a backup may have out of
    /// date. While there is no primary it waits for `patience`.
    pub(crate) async fn admit(&self, patience: Duration) -> Result<(), Refusal> {
        if self.is_primary() {
            return Ok(());
        }
        let mut server = self.server.clone();
        let elected = async {
            while self.primary().is_none() && !self.stopped.is_cancelled() {
                if let Ok(Err(_)) = timeout(LOOK_AGAIN, server.changed()).await {
                    break;
                }
            }
        };
        let _ = timeout(patience.max(YOUTH.saturating_sub(self.started.elapsed())), elected).await;
        self.is_primary().then_some(()).ok_or_else(|| self.not_primary())
    }

    /// Returns once a quorum has confirmed, after this call, that this node leads, and all that was
    /// committed by then is applied.
    pub(super) async fn confirm(&self) -> Result<Term, Refusal> {
        let confirmed = async {
            while self.is_primary() {
                match self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
                    Ok(read) => return Some(*read.committed_leader_id()),
                    Err(RaftError::APIError(LinearizableReadError::QuorumNotEnough(_))) => {}
                    Err(_) => break,
                }
            }
            None
        };
        timeout(CONFIRM, confirmed).await.ok().flatten().ok_or_else(|| self.not_primary())
    }

    pub(super) async fn confirm_term(&self, term: Term) -> Result<(), Refusal> {
        (self.confirm().await? == term).then_some(()).ok_or_else(|| self.not_primary())
    }

    /// The outcome of `work`, unless the term ends first.
    pub(super) async fn during<T>(&self, term: Term, work: impl Future<Output = T>) -> Option<T> {
        let mut server = self.server.clone();
        let ended = async { while self.term() == Some(term) && server.changed().await.is_ok() {} };
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = ended => None,
        }
    }

    /// Starts or stops the election timer.
    pub(crate) fn set_timers(&self) {
        let at_rest = self.term().is_some() || self.is_vouched_for() || self.context.is_stalled();
        self.raft.runtime_config().tick(!at_rest);
    }

    /// Whether to turn a would-be candidate away. Openraft goes by the lease of the last heartbeat,
    /// which in an idle group has long run out.
    pub(crate) async fn stands_by_primary(&self, candidate: Member) -> bool {
        if self.is_primary() {
            // Either the candidate hears of this primary, or this one of a later term.
            self.remind().await;
            return true;
        }
        self.followed() != Some(candidate) && self.is_vouched_for()
    }

    /// Sends a heartbeat, if this node leads: it tells a follower the term and the commit index.
    pub(crate) async fn remind(&self) {
        let _ = self.raft.trigger().heartbeat().await;
    }

    /// Asks the live voter with the longest log to take over at once.
    pub(crate) async fn hand_over(&self) -> bool {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let matched =
            |member: &Member| metrics.replication.as_ref().and_then(|all| *all.get(member)?);
        let heirs =
            metrics.membership_config.voter_ids().filter(|&id| self.context.peers.is_live(id));
        // Among equals, groups choose differently.
        let heir =
            heirs.max_by_key(|heir| (matched(heir), heir.node.wrapping_add(self.id().0) % 2));
        match heir.filter(|_| self.is_primary()) {
            Some(heir) => self.raft.trigger().transfer_leader(heir).await.is_ok(),
            None => false,
        }
    }

    pub(crate) fn leads(&self) -> bool {
        self.term().is_some()
    }
}
