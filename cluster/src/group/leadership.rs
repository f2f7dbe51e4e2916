//! This node's leadership of a running group: its term, its confirmation, and its transfer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::errors::{LinearizableReadError, RaftError};
use openraft::vote::RaftLeaderId;
use openraft::{LogIdOptionExt, ReadPolicy};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::context::Context;
use super::learners::ServerMetrics;
use super::raft::Raft;
use super::standing::Standing;
use crate::entry::Term;
use crate::ids::ReplicaId;
use crate::refusal::Refusal;
use crate::sync::lock;

/// How long a primary tries to hear from a quorum, for one read, beyond two round trips.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Leadership {
    raft: Raft,
    server: ServerMetrics,
    context: Arc<Context>,
    successor: Mutex<Option<ReplicaId>>,
    transfer_requested: Notify,
    /// Held by the writer while it has rounds in flight.
    pub(super) round: tokio::sync::Mutex<()>,
    is_ending: AtomicBool,
    /// Openraft takes no write after a transfer that has failed, until it is started again.
    pub(super) is_stuck: AtomicBool,
}

impl Leadership {
    pub(super) fn new(raft: &Raft, context: &Arc<Context>) -> Self {
        let (successor, transfer_requested, round, is_ending, is_stuck) = Default::default();
        let (server, context) = (raft.server_metrics(), Arc::clone(context));
        Self {
            raft: raft.clone(),
            server,
            context,
            successor,
            transfer_requested,
            round,
            is_ending,
            is_stuck,
        }
    }

    pub(super) fn standing(&self) -> Standing {
        let (server, me) = (self.server.borrow_watched(), *self.raft.node_id());
        Standing {
            leader: server
                .current_leader
                .filter(|&leader| leader != me || server.state.is_leader()),
            membership: Arc::clone(&server.membership_config),
            is_membership_committed: server.membership_config.log_id()
                == server.committed_membership_config.log_id(),
        }
    }

    /// The term in which this node leads, as far as it knows.
    pub(super) fn term(&self) -> Option<Term> {
        let server = self.server.borrow_watched();
        server.state.is_leader().then(|| server.vote.leader_id.to_committed())
    }

    /// Resolves at the next change of the vote, the role or the members.
    pub(super) async fn changed(&self) {
        let mut server = self.server.clone();
        drop(server.borrow_and_update());
        if server.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// The refusal that sends a caller to another node.
    pub(super) fn not_primary(&self) -> Refusal {
        let other =
            self.standing().leader.filter(|leader| self.context.peers.is_live(leader.member));
        Refusal::not_primary(other.map(|primary| primary.member.node))
    }

    /// Returns once a quorum has confirmed, after this call, that this node leads, and all that was
    /// committed by then is applied.
    pub(super) async fn confirm(&self) -> Result<Term, Refusal> {
        let confirmed = async {
            while self.standing().is_primary(&self.context) && !self.is_ending() {
                match self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
                    Ok(read) => return Some(*read.committed_leader_id()),
                    Err(RaftError::APIError(LinearizableReadError::QuorumNotEnough(_))) => {}
                    Err(_) => break,
                }
            }
            None
        };
        let limit = CONFIRM_TIMEOUT + 2 * self.context.peers.round_trip();
        timeout(limit, confirmed).await.ok().flatten().ok_or_else(|| self.not_primary())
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

    pub(super) fn is_ending(&self) -> bool {
        self.is_ending.load(Ordering::Relaxed)
    }

    /// Lets the rounds that are in flight end, so that a restart leaves no write with an unknown outcome.
    /// No other begins while the result is held.
    pub(super) async fn end_rounds(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        self.is_ending.store(true, Ordering::Relaxed);
        timeout(2 * self.context.election_timeout(), self.round.lock()).await.ok()
    }

    /// Each other replica, and the index after the last entry that it is known to have. It is empty
    /// unless this node leads.
    pub(super) fn followers(&self) -> Vec<(ReplicaId, u64)> {
        let (metrics, me) = (self.raft.data_metrics(), *self.raft.node_id());
        let metrics = metrics.borrow_watched();
        let others = metrics.replication.iter().flatten().filter(|(replica, _)| **replica != me);
        others.map(|(&replica, matched)| (replica, matched.next_index())).collect()
    }

    /// Has the writer [transfer](Self::transfer) the leadership when no round is in flight, so
    /// that no write is left with an unknown outcome.
    pub(super) fn request_transfer(&self, successor: ReplicaId) {
        *lock(&self.successor) = Some(successor);
        self.transfer_requested.notify_one();
    }

    pub(super) async fn transfer_requested(&self) {
        self.transfer_requested.notified().await;
    }

    pub(super) async fn transfer(&self) {
        let Some((successor, term)) = lock(&self.successor).take().zip(self.term()) else { return };
        let limit = self.context.election_timeout();
        let wait = self.raft.wait(Some(limit));
        let has_all = wait.metrics(
            |now| {
                now.replication.as_ref().and_then(|all| all.get(&successor)?.index())
                    == now.last_log_index
            },
            "the successor's log",
        );
        if has_all.await.is_ok() && self.raft.trigger().transfer_leader(successor).await.is_ok() {
            let ended = timeout(2 * limit, self.during(term, std::future::pending::<()>())).await;
            self.is_stuck.store(ended.is_err(), Ordering::Relaxed);
        }
    }
}
