//! Who the primary is, and when to elect another.
//!
//! The *primary* is a Raft leader that can serve: its disk works, and it reaches a quorum.
//!
//! Raft's heartbeats and timers would cost each idle group its share of a core. Instead each node
//! tells its peers, ten times a second and for all groups at once, which groups it is the primary
//! of. A group's election timer runs only while its leader makes no such claim. This decides only
//! when elections start: their safety, and that of every read and write, is openraft's alone.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{LinearizableReadError, RaftError};
use openraft::vote::RaftLeaderId;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::raft::{Raft, ServerMetrics};
use crate::disk::DiskStatus;
use crate::entry::Term;
use crate::ids::{GroupId, Member};
use crate::peer::Peers;
use crate::refusal::Refusal;

/// How long a primary tries to hear from a quorum, for one read.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);
/// For so long after its start, a group that has no primary is likely to be electing its first.
const FIRST_ELECTION: Duration = Duration::from_millis(1500);
const POLL_EVERY: Duration = Duration::from_millis(20);

pub(crate) struct Leadership {
    group: GroupId,
    raft: Raft,
    server: ServerMetrics,
    peers: Arc<Peers>,
    disk: DiskStatus,
    started: Instant,
    stopped: CancellationToken,
}

impl Leadership {
    pub(super) fn new(
        group: GroupId,
        raft: &Raft,
        peers: &Arc<Peers>,
        disk: &DiskStatus,
        stopped: &CancellationToken,
    ) -> Self {
        Self {
            group,
            raft: raft.clone(),
            server: raft.server_metrics(),
            peers: Arc::clone(peers),
            disk: disk.clone(),
            started: Instant::now(),
            stopped: stopped.clone(),
        }
    }

    /// The term in which this node leads, as far as it knows.
    pub(super) fn term(&self) -> Option<Term> {
        let server = self.server.borrow_watched();
        server.state.is_leader().then(|| server.vote.leader_id.to_committed())
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    /// Whether this node leads the group, has a working disk, and can reach a quorum.
    pub(crate) fn is_primary(&self) -> bool {
        let server = self.server.borrow_watched();
        let mut quorums = server.membership_config.get_joint_config().iter();
        server.state.is_leader()
            && !self.disk.is_stalled()
            && quorums.all(|voters| self.peers.reaches_majority(voters))
    }

    /// The primary, if that is this node or one in reach.
    pub(crate) fn primary(&self) -> Option<Member> {
        let other = || self.other_leader().filter(|&leader| self.peers.is_live(leader));
        self.is_primary().then_some(self.peers.me()).or_else(other)
    }

    /// The refusal that sends a caller to another node.
    pub(super) fn not_primary(&self) -> Refusal {
        let other = self.primary().filter(|&primary| primary != self.peers.me());
        Refusal::not_primary(other.map(|primary| primary.node))
    }

    /// Lets a request in if this node is the primary, and waits up to `wait` while the group has none.
    /// Admission comes before any look at offsets or sessions, which a follower may have out of date.
    pub(crate) async fn admit(&self, wait: Duration) -> Result<(), Refusal> {
        if self.is_primary() {
            return Ok(());
        }
        let mut server = self.server.clone();
        let elected = async {
            while self.primary().is_none() && !self.stopped.is_cancelled() {
                if let Ok(Err(_)) = timeout(POLL_EVERY, server.changed()).await {
                    break;
                }
            }
        };
        let wait = wait.max(FIRST_ELECTION.saturating_sub(self.started.elapsed()));
        let _ = timeout(wait, elected).await;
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
        timeout(CONFIRM_TIMEOUT, confirmed).await.ok().flatten().ok_or_else(|| self.not_primary())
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

    /// Runs the election timer while the group has no live leader, and stops it otherwise.
    pub(crate) fn update_election_timer(&self) {
        let is_needless = self.is_leader() || self.follows_a_primary() || self.disk.is_stalled();
        self.raft.runtime_config().tick(!is_needless);
    }

    /// Stands for election now, without waiting for the timer.
    pub(crate) async fn campaign(&self) -> io::Result<()> {
        self.raft.trigger().elect(true).await.map_err(io::Error::other)
    }

    /// Whether to turn a would-be candidate away because the group has a primary. Openraft goes by
    /// the lease of the last heartbeat, which in an idle group has long run out.
    pub(super) async fn rejects_pre_vote(&self, candidate: Member) -> bool {
        if self.is_primary() {
            // Either the candidate hears of this primary, or this one of a later term.
            self.send_heartbeat().await;
            return true;
        }
        self.other_leader() != Some(candidate) && self.follows_a_primary()
    }

    /// Tells the followers the term and the commit index, if this node leads.
    pub(crate) async fn send_heartbeat(&self) {
        let _ = self.raft.trigger().heartbeat().await;
    }

    /// Retries replication to the followers that were out of reach, without waiting out the backoff.
    pub(crate) async fn reset_backoff(&self) {
        let _ = self.raft.trigger().reset_backoff([]).await;
    }

    /// Asks the live voter with the longest log to take over at once. Returns whether one was asked.
    pub(crate) async fn transfer(&self) -> bool {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let matched =
            |member: &Member| metrics.replication.as_ref().and_then(|all| *all.get(member)?);
        let live = metrics.membership_config.voter_ids().filter(|&id| self.peers.is_live(id));
        // Among equals, groups choose differently.
        let successor =
            live.max_by_key(|voter| (matched(voter), voter.node.wrapping_add(self.group.0) % 2));
        match successor.filter(|_| self.is_primary()) {
            Some(successor) => self.raft.trigger().transfer_leader(successor).await.is_ok(),
            None => false,
        }
    }

    /// The leader, if this node knows of one and is not it.
    fn other_leader(&self) -> Option<Member> {
        self.server.borrow_watched().current_leader.filter(|&leader| leader != self.peers.me())
    }

    fn follows_a_primary(&self) -> bool {
        self.other_leader().is_some_and(|leader| self.peers.claims_to_lead(leader, self.group))
    }
}
