//! The primary's loop: take all waiting commands, decide them, commit them as one entry, and answer.
//!
//! One such pass is a *round*. One entry is in flight at a time, and what arrives meanwhile forms
//! the next. All entries but a term's first come from here, and name the term that they were decided
//! in. So each is decided against exactly the state that it will be applied to, or is never committed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::errors::{ClientWriteError, ForwardReason};
use openraft::impls::ProgressResponder;

use super::leadership::Leadership;
use super::membership::Membership;
use super::proposals::{self, Proposal, Queue};
use super::raft::Raft;
use super::replica::Replica;
use crate::counters::COUNTERS;
use crate::entry::{Payload, Round, Snapshot, Term};
use crate::refusal::Refusal;
use crate::state::{Change, State};
use crate::time::Time;

/// No further command joins a round that has this many bytes of records.
const ROUND_BYTES: usize = 4 << 20;
const ROUND_COMMANDS: usize = 4096;
/// A snapshot is due after this weight of entries. In an idle group, it is due after a sixteenth.
const SNAPSHOT_EVERY: usize = 4 << 20;
const IDLE_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Writer {
    raft: Raft,
    replica: Arc<Replica>,
    leadership: Arc<Leadership>,
    membership: Arc<Membership>,
}

/// A term in which this node leads, and the state at the end of its log.
///
/// Each step takes it by value, and gives it back only on success: after a failure the state may be
/// ahead of the log.
struct LeaderState {
    term: Term,
    state: State,
}

impl Writer {
    pub(super) fn new(
        raft: &Raft,
        replica: &Arc<Replica>,
        leadership: &Arc<Leadership>,
        membership: &Arc<Membership>,
    ) -> Self {
        Self {
            raft: raft.clone(),
            replica: Arc::clone(replica),
            leadership: Arc::clone(leadership),
            membership: Arc::clone(membership),
        }
    }

    pub(super) async fn run(self, mut queue: Queue) {
        let mut leader: Option<LeaderState> = None;
        loop {
            let snapshots_if_idle = leader.is_some() && self.is_snapshot_due_if_idle();
            leader = tokio::select! {
                Some(first) = queue.next() => self.round(leader, first, &mut queue).await,
                () = self.membership.step_requested() => self.change_members(leader).await.ok(),
                () = self.leadership.transfer_requested() => {
                    self.leadership.transfer().await;
                    None
                }
                () = tokio::time::sleep(IDLE_AFTER), if snapshots_if_idle => {
                    self.write_snapshot(leader).await.ok()
                }
            };
            if leader.is_some() && self.replica.applied().weight_since_snapshot >= SNAPSHOT_EVERY {
                leader = self.write_snapshot(leader).await.ok();
            }
        }
    }

    /// Keeps the leader state if its term goes on. Otherwise makes a new one, once all earlier
    /// entries are applied.
    async fn resume(&self, leader: Option<LeaderState>) -> Result<LeaderState, Refusal> {
        if let Some(leader) = leader.filter(|leader| self.leadership.term() == Some(leader.term)) {
            return Ok(leader);
        }
        let term = self.leadership.confirm().await?;
        Ok(LeaderState { term, state: self.replica.applied().state.clone() })
    }

    async fn round(
        &self,
        leader: Option<LeaderState>,
        first: Proposal,
        queue: &mut Queue,
    ) -> Option<LeaderState> {
        let _round = self.leadership.round.lock().await;
        let resumed = self.resume(leader).await;
        queue.gather().await;
        let mut waiting = queue.drain(first);
        let mut leader = match resumed {
            Ok(leader) => leader,
            Err(refusal) => {
                for (_, reply) in waiting.take(proposals::CAPACITY) {
                    drop(reply.send(Err(refusal.clone())));
                }
                return None;
            }
        };

        let now = Time::now();
        let (mut round, mut answers, mut bytes) = (self.begin_round(&leader, now), Vec::new(), 0);
        while bytes < ROUND_BYTES && answers.len() < ROUND_COMMANDS {
            let Some((command, reply)) = waiting.next() else { break };
            let own_time = command.own_time().filter(|_| round.changes.is_empty());
            let (change, answer) = leader.state.decide(self.replica.id(), command, now);
            answers.push((reply, answer));
            let Some(change) = change else { continue };
            round.time = own_time.map_or(round.time, |own| own.max(leader.state.time));
            leader.state.apply(&change, round.time);
            bytes += change.records().map_or(0, |records| records.size());
            let is_last = own_time.is_some() || change.ends_round();
            round.changes.push(change);
            if is_last {
                break;
            }
        }
        drop(waiting);

        // An answer that changes nothing must not come from a deposed primary either.
        let committed = match round.changes.is_empty() {
            true => self.leadership.confirm_term(leader.term).await,
            false => self.commit(leader.term, Payload::Round(round)).await,
        };
        for (reply, answer) in answers {
            drop(reply.send(committed.clone().and(answer)));
        }
        committed.ok().map(|()| leader)
    }

    fn begin_round(&self, leader: &LeaderState, now: Time) -> Round {
        Round {
            time: now.max(leader.state.time),
            first_offset: leader.state.offsets().end,
            last_snapshot: self.replica.applied().last_snapshot.map(|snapshot| snapshot.index),
            changes: Vec::new(),
        }
    }

    /// Takes one step towards the roster, unless the group has begun to move to a newer one.
    async fn change_members(&self, leader: Option<LeaderState>) -> Result<LeaderState, Refusal> {
        let (mut leader, roster) = (self.resume(leader).await?, self.membership.goal());
        if roster.version < leader.state.roster_version {
            return Ok(leader);
        }
        if roster.version > leader.state.roster_version {
            let mut round = self.begin_round(&leader, leader.state.time);
            let change = Change::RosterVersion(roster.version);
            leader.state.apply(&change, round.time);
            round.changes.push(change);
            self.commit(leader.term, Payload::Round(round)).await?;
        }
        if let Some(step) = self.membership.next_step(&roster.members()) {
            self.leadership.confirm_term(leader.term).await?;
            let change = self.raft.change_membership(step, false);
            let changed = self.leadership.during(leader.term, change).await;
            changed.ok_or_else(|| self.leadership.not_primary())?.map_err(Refusal::unavailable)?;
        }
        Ok(leader)
    }

    /// A partition whose records are all trimmed needs a snapshot after them, or they are not purged.
    fn is_snapshot_due_if_idle(&self) -> bool {
        let applied = self.replica.applied();
        let kept = applied.state.offsets();
        let covered = applied.last_snapshot.map_or(0, |snapshot| snapshot.offset);
        applied.weight_since_snapshot >= SNAPSHOT_EVERY / 16
            || (kept.is_empty() && covered < kept.end)
    }

    async fn write_snapshot(&self, leader: Option<LeaderState>) -> Result<LeaderState, Refusal> {
        let leader = self.resume(leader).await?;
        let membership = self.replica.applied().membership.clone();
        let snapshot = Snapshot { membership, state: leader.state.clone() };
        self.commit(leader.term, Payload::Snapshot(Box::new(snapshot))).await.map(|()| leader)
    }

    /// Returns once the entry is applied here, or is certain to be in no log, or the term is over.
    async fn commit(&self, term: Term, payload: Payload) -> Result<(), Refusal> {
        let began = Instant::now();
        loop {
            let (responder, outcome) = ProgressResponder::complete_only();
            let write = self.raft.write(payload.clone()).with_leader(term).responder(responder);
            write.await.map_err(Refusal::unavailable)?;
            match self.leadership.during(term, outcome).await {
                Some(Ok(Ok(_))) => {
                    COUNTERS.commit_time.observe(began.elapsed().as_secs_f64());
                    return Ok(());
                }
                // Openraft gives this only for an entry that it has not appended.
                Some(Ok(Err(ClientWriteError::ForwardToLeader(refused)))) => match refused.reason {
                    // An idle primary sends no heartbeats, so its lease has to be renewed.
                    ForwardReason::LeaseExpired => self.leadership.confirm_term(term).await?,
                    _ => return Err(self.leadership.not_primary()),
                },
                _ => return Err(Refusal::no_answer("the primary lost its place during the write")),
            }
        }
    }
}
