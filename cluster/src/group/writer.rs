//! The primary's loop: take all waiting commands, decide them, commit them as one entry, and answer.
//!
//! One such pass is a *round*, and several are in flight at once. All entries but a term's first come
//! from here, name the term that they were decided in, and are in the log before the next is decided.
//! So each is decided against exactly the state that it will be applied to, or is never committed.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use openraft::ChangeMembers;
use openraft::errors::{ClientWriteError, ForwardReason};
use openraft::impls::ProgressResponder;
use openraft::raft::Precondition;
use tokio::time::{Instant, sleep, sleep_until};

use super::applied::ENTRY_WEIGHT;
use super::leadership::Leadership;
use super::membership::{Membership, Step};
use super::pipeline::{Answers, Outcome, Pipeline};
use super::proposals::Queue;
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
/// An entry costs as much as dozens of writes. So after a round with fewer bytes than this, the next
/// gathers commands for so long, unless all rounds are committed sooner.
const SMALL_ROUND: usize = 64 << 10;
const SPACING: Duration = Duration::from_millis(1);
/// A snapshot is due after this weight of entries. In an idle group, it is due after a sixteenth.
const SNAPSHOT_EVERY: usize = 4 << 20;
const IDLE_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Writer {
    raft: Raft,
    replica: Arc<Replica>,
    leadership: Arc<Leadership>,
    membership: Arc<Membership>,
}

/// A term in which this node leads, and the state at the end of its log. It is dropped after any
/// failure, since the state may then be ahead of the log.
struct LeaderState {
    term: Term,
    state: State,
    /// The index of the last snapshot in the log, and the weight of the entries after it.
    last_snapshot: Option<u64>,
    weight: usize,
}

/// Work that needs every round to have ended.
enum Interruption {
    Step,
    Transfer,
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
            let interruption = tokio::select! {
                () = queue.ready() => self.run_rounds(&mut leader, &mut queue).await,
                interruption = self.interrupted() => Some(interruption),
                () = sleep(IDLE_AFTER), if snapshots_if_idle => {
                    leader = self.write_snapshot(leader).await.ok();
                    None
                }
            };
            match interruption {
                Some(Interruption::Step) => leader = self.change_members(leader).await.ok(),
                Some(Interruption::Transfer) => {
                    self.leadership.transfer().await;
                    leader = None;
                }
                None => {}
            }
            if leader.is_none() {
                queue.release_all();
            }
        }
    }

    async fn interrupted(&self) -> Interruption {
        tokio::select! {
            () = self.membership.step_requested() => Interruption::Step,
            () = self.leadership.transfer_requested() => Interruption::Transfer,
        }
    }

    /// Keeps the leader state if its term goes on. Otherwise makes a new one, once all earlier
    /// entries are applied. No entry of this writer's may be in flight.
    async fn resume(&self, leader: Option<LeaderState>) -> Result<LeaderState, Refusal> {
        if let Some(leader) = leader.filter(|leader| {
            self.leadership.term() == Some(leader.term) && !self.leadership.is_ending()
        }) {
            return Ok(leader);
        }
        let (term, applied) = (self.leadership.confirm().await?, self.replica.applied());
        let last_snapshot = applied.last_snapshot.map(|snapshot| snapshot.index);
        Ok(LeaderState {
            term,
            state: applied.state.clone(),
            last_snapshot,
            weight: applied.weight_since_snapshot,
        })
    }

    /// Runs rounds until none is in flight. Returns what has kept it from beginning more, if anything.
    async fn run_rounds(
        &self,
        leader: &mut Option<LeaderState>,
        queue: &mut Queue,
    ) -> Option<Interruption> {
        let _in_flight = self.leadership.round.lock().await;
        let resumed = self.resume(leader.take()).await;
        let mut state = resumed.inspect_err(|refusal| queue.refuse_all(refusal)).ok()?;
        let (mut pipeline, mut interruption) = (Pipeline::default(), None);
        let mut next_round = self.round(&mut state, queue, &mut pipeline).await;
        while !pipeline.is_empty() {
            let goes_on =
                pipeline.has_room() && interruption.is_none() && !self.leadership.is_ending();
            let is_due = async {
                queue.ready().await;
                if let Some(time) = next_round.filter(|&time| time > Instant::now()) {
                    sleep_until(time).await;
                }
            };
            tokio::select! {
                biased;
                () = pipeline.complete_oldest() => {}
                wanted = self.interrupted(), if interruption.is_none() => interruption = Some(wanted),
                () = is_due, if goes_on && next_round.is_some() => {
                    next_round = self.round(&mut state, queue, &mut pipeline).await;
                }
            }
        }
        *leader = (!pipeline.has_failed()).then_some(state);
        interruption
    }

    /// Puts one round in flight. Returns when the next may begin, or `None` if an entry was refused.
    async fn round<'a>(
        &'a self,
        leader: &mut LeaderState,
        queue: &mut Queue,
        pipeline: &mut Pipeline<'a>,
    ) -> Option<Instant> {
        queue.gather().await;
        let (began, (round, answers)) = (Instant::now(), self.decide(leader, queue));
        let (bytes, term) = (round.size(), leader.term);
        if round.changes.is_empty() {
            if answers.is_empty() {
                return Some(began);
            }
            // An answer that changes nothing must not come from a deposed primary either.
            pipeline.push(self.leadership.confirm_term(term).boxed(), answers, None);
            return Some(began + SPACING);
        }
        let mut push = |appended: Result<Outcome<'a>, Refusal>, answers, bytes| {
            let is_appended = appended.is_ok();
            pipeline.push(
                appended.unwrap_or_else(|refusal| ready(Err(refusal)).boxed()),
                answers,
                Some(bytes),
            );
            is_appended.then_some(())
        };
        push(self.append(leader, Payload::Round(round)).await, answers, bytes)?;
        if leader.weight >= SNAPSHOT_EVERY {
            push(self.append(leader, self.snapshot_of(leader)).await, Vec::new(), 0)?;
        }
        Some(if bytes < SMALL_ROUND { began + SPACING } else { began })
    }

    /// Decides the waiting commands, and applies their changes to the leader's state.
    fn decide(&self, leader: &mut LeaderState, queue: &mut Queue) -> (Round, Answers) {
        let (group, now) = (self.replica.id(), Time::now());
        let (mut round, mut answers, mut bytes) = (begin_round(leader, now), Vec::new(), 0);
        while bytes < ROUND_BYTES && answers.len() < ROUND_COMMANDS {
            let Some((command, reply)) = queue.pop(|id| leader.state.is_early(group, id)) else {
                break;
            };
            let own_time = command.own_time().filter(|_| round.changes.is_empty());
            let (change, answer) = leader.state.decide(group, command, now);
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
        (round, answers)
    }

    /// Takes one step towards the placement, unless the group has begun to move to a newer one.
    async fn change_members(&self, leader: Option<LeaderState>) -> Result<LeaderState, Refusal> {
        let (mut leader, placement) =
            (self.resume(leader).await?, self.replica.log().assignment().placement());
        if placement.version < leader.state.placement_version {
            return Ok(leader);
        }
        if placement.version > leader.state.placement_version {
            let mut round = begin_round(&leader, leader.state.time);
            let change = Change::PlacementVersion(placement.version);
            leader.state.apply(&change, round.time);
            round.changes.push(change);
            self.append(&mut leader, Payload::Round(round)).await?.await?;
        }
        match self.membership.next_step(&placement) {
            Some(Step::Change(step)) => {
                self.leadership.confirm_term(leader.term).await?;
                let changes_voters = matches!(step, ChangeMembers::ReplaceAllVoters(_));
                let in_this_term =
                    [Precondition::CommittedLeaderId { committed_leader_id: leader.term }];
                let change = self.raft.change_membership_if(
                    step,
                    !placement.learners.is_empty(),
                    in_this_term,
                );
                let changed = self.leadership.during(leader.term, change).await;
                changed
                    .ok_or_else(|| self.leadership.not_primary())?
                    .map_err(Refusal::unavailable)?;
                // A restart begins at the last snapshot, and a repair must not wait for voters that have left.
                // This is also a second copy of the new voters.
                if changes_voters {
                    return self.write_snapshot(Some(leader)).await;
                }
            }
            Some(Step::Transfer(successor)) => self.leadership.request_transfer(successor),
            None => {}
        }
        Ok(leader)
    }

    /// A partition whose records are all trimmed needs a snapshot after them, or they are not purged.
    fn is_snapshot_due_if_idle(&self) -> bool {
        let applied = self.replica.applied();
        let kept = applied.state.offsets();
        let covered = applied.last_snapshot.map_or(0, |snapshot| snapshot.offset);
        let last = applied.last_snapshot.map_or(0, |snapshot| snapshot.index);
        applied.weight_since_snapshot >= SNAPSHOT_EVERY / 16
            || applied.membership.log_id().is_some_and(|changed| changed.index > last)
            || (kept.is_empty() && covered < kept.end)
    }

    async fn write_snapshot(&self, leader: Option<LeaderState>) -> Result<LeaderState, Refusal> {
        let mut leader = self.resume(leader).await?;
        let snapshot = self.snapshot_of(&leader);
        self.append(&mut leader, snapshot).await?.await?;
        Ok(leader)
    }

    /// The members change only while no round is in flight, so those that are applied are the latest.
    fn snapshot_of(&self, leader: &LeaderState) -> Payload {
        let membership = self.replica.applied().membership.clone();
        Payload::Snapshot(Box::new(Snapshot { membership, state: leader.state.clone() }))
    }

    /// Returns once the entry is in this node's log. Its outcome resolves when it is applied here, or
    /// the term is over.
    async fn append(
        &self,
        leader: &mut LeaderState,
        payload: Payload,
    ) -> Result<Outcome<'_>, Refusal> {
        let (log, term, began) = (self.replica.log(), leader.term, Instant::now());
        let lost = || Refusal::no_answer("the primary lost its place during the write");
        let (id, outcome) = loop {
            let (last, (responder, mut outcome)) = (log.last(), ProgressResponder::complete_only());
            let write = self.raft.write(payload.clone()).with_leader(term).responder(responder);
            write.await.map_err(Refusal::unavailable)?;
            let ended = tokio::select! {
                biased;
                () = log.grown_beyond(last) => None,
                ended = self.leadership.during(term, &mut outcome) => ended,
            };
            let appended = log.last().filter(|&id| Some(id) > last && id.leader_id == term);
            match (ended, appended) {
                (None, Some(id)) => break (id, outcome.left_future()),
                (Some(ended), Some(id)) => break (id, ready(ended).right_future()),
                // Openraft gives this only for an entry that it has not appended.
                (Some(Ok(Err(ClientWriteError::ForwardToLeader(refused)))), _) => {
                    match refused.reason {
                        // An idle primary sends no heartbeats, so its lease has to be renewed.
                        ForwardReason::LeaseExpired => self.leadership.confirm_term(term).await?,
                        _ => return Err(self.leadership.not_primary()),
                    }
                }
                _ => return Err(lost()),
            }
        };
        match &payload {
            Payload::Round(round) => leader.weight += ENTRY_WEIGHT + round.size(),
            Payload::Snapshot(_) => (leader.last_snapshot, leader.weight) = (Some(id.index), 0),
        }
        let applied = async move {
            self.leadership
                .during(term, outcome)
                .await
                .and_then(Result::ok)
                .and_then(Result::ok)
                .ok_or_else(lost)?;
            COUNTERS.commit_time.observe(began.elapsed().as_secs_f64());
            Ok(())
        };
        Ok(applied.boxed())
    }
}

fn begin_round(leader: &LeaderState, now: Time) -> Round {
    Round {
        time: now.max(leader.state.time),
        first_offset: leader.state.offsets().end,
        last_snapshot: leader.last_snapshot,
        changes: Vec::new(),
    }
}
