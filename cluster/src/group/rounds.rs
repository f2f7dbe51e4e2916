//! The primary's loop: take all writes that are waiting, decide them, commit them as one entry, answer.
//!
//! One entry is in flight at a time, and what arrives meanwhile forms the next. All entries but a
//! term's first come from here and name the term that they were decided in. So each is decided against
//! exactly the state that it will be applied to, or is never committed.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use openraft::errors::{ClientWriteError, ForwardReason};
use openraft::impls::ProgressResponder;
use tokio::sync::{mpsc, oneshot};

use super::entry::{Command, Image, Round};
use super::{Group, Term};
use crate::names::Time;
use crate::refusal::{Reason, Refusal};
use crate::request::Answer;
use crate::state::{Change, Order, State};

/// How many writes may wait for a round.
pub(super) const QUEUE: usize = 16_384;
/// No further write joins a round with this many bytes of records.
const ROUND_BYTES: usize = 4 << 20;
const ROUND_WRITES: usize = 4096;
/// How often a round lets the other tasks run before it begins, while that brings more writes.
const GATHERING: usize = 8;
/// How long a write may take, in the queue and in its round.
const PATIENCE: Duration = Duration::from_secs(5);
/// An image is due after this weight of entries; in a quiet group, after a sixteenth of it.
const IMAGE_EVERY: usize = 4 << 20;
const QUIET: Duration = Duration::from_secs(1);

pub(super) struct Proposal {
    order: Arc<Slot>,
    reply: oneshot::Sender<Answer>,
}

/// Whoever empties it decides the write's fate: the primary, or a caller who gives up. A write that
/// its caller took back is certain not to be stored.
struct Slot(Mutex<Option<Order>>);

impl Slot {
    fn take(&self) -> Option<Order> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

struct TakesBack(Arc<Slot>);

impl Drop for TakesBack {
    fn drop(&mut self) {
        self.0.take();
    }
}

/// A term of this node's, and the state at the end of its log.
pub(super) struct Reign {
    pub(super) term: Term,
    pub(super) state: State,
}

impl Group {
    pub(crate) async fn write(&self, order: Order) -> Answer {
        let slot = TakesBack(Arc::new(Slot(Mutex::new(Some(order)))));
        let (reply, answer) = oneshot::channel();
        let queued = self.proposals.try_send(Proposal { order: Arc::clone(&slot.0), reply });
        if let Err(mpsc::error::TrySendError::Full(_)) = queued {
            return Err(Reason::Busy.because("too many writes are waiting; try again later"));
        }
        drop(queued);
        match tokio::time::timeout(PATIENCE, answer).await {
            Ok(Ok(answer)) => answer,
            _ if slot.0.take().is_some() => Err(Refusal::unavailable("this one commits nothing")),
            _ => Err(Refusal::no_answer("no quorum has confirmed the write")),
        }
    }

    pub(super) async fn run_rounds(self: Arc<Self>, mut proposals: mpsc::Receiver<Proposal>) {
        // It is given up at any failure, since its state may then be ahead of the log's.
        let mut reign: Option<Reign> = None;
        loop {
            let may_rest = reign.is_some() && self.wants_image(IMAGE_EVERY / 16, true);
            reign = tokio::select! {
                Some(first) = proposals.recv() => self.round(reign, first, &mut proposals).await,
                () = self.roster_differs.notified() => self.follow_roster(reign).await.ok(),
                () = tokio::time::sleep(QUIET), if may_rest => self.write_image(reign).await.ok(),
            };
            if reign.is_some() && self.wants_image(IMAGE_EVERY, false) {
                reign = self.write_image(reign).await.ok();
            }
        }
    }

    /// The reign, if its term goes on, or else a new one once all earlier entries are applied.
    pub(super) async fn resume(&self, reign: Option<Reign>) -> Result<Reign, Refusal> {
        if let Some(reign) = reign.filter(|reign| self.term() == Some(reign.term)) {
            return Ok(reign);
        }
        let term = self.confirm().await?;
        Ok(Reign { term, state: self.replica.applied.borrow().state.clone() })
    }

    async fn round(
        &self,
        reign: Option<Reign>,
        first: Proposal,
        queue: &mut mpsc::Receiver<Proposal>,
    ) -> Option<Reign> {
        let resumed = self.resume(reign).await;
        gather(queue).await;
        let waiting = [first].into_iter().chain(std::iter::from_fn(|| queue.try_recv().ok()));
        let mut taken =
            waiting.filter_map(|Proposal { order, reply }| Some((order.take()?, reply)));
        let mut reign = match resumed {
            Ok(reign) => reign,
            Err(refusal) => {
                taken.take(QUEUE).for_each(|(_, reply)| drop(reply.send(Err(refusal.clone()))));
                return None;
            }
        };

        let now = Time::now();
        let (mut round, mut answers, mut bytes) = (self.begin_round(&reign, now), Vec::new(), 0);
        while bytes < ROUND_BYTES && answers.len() < ROUND_WRITES {
            let Some((order, reply)) = taken.next() else { break };
            let (change, answer) = reign.state.decide(self.id(), order, now);
            if let Some(change) = change {
                reign.state.apply(&change, round.time);
                bytes += change.records().map_or(0, |records| records.size());
                round.changes.push(change);
            }
            answers.push((reply, answer));
        }
        drop(taken);

        // An answer that changes nothing must not come from a deposed primary either.
        let committed = match round.changes.is_empty() {
            true => self.confirm_term(reign.term).await,
            false => self.commit(reign.term, Command::Round(round)).await,
        };
        for (reply, answer) in answers {
            drop(reply.send(committed.clone().and(answer)));
        }
        committed.ok().map(|()| reign)
    }

    fn begin_round(&self, reign: &Reign, now: Time) -> Round {
        Round {
            time: now.max(reign.state.time),
            first_offset: reign.state.offsets().end,
            image: self.replica.applied.borrow().image.map(|image| image.index),
            changes: Vec::new(),
        }
    }

    pub(super) async fn commit_alone(
        &self,
        reign: &mut Reign,
        change: Change,
    ) -> Result<(), Refusal> {
        let mut round = self.begin_round(reign, Time::now());
        reign.state.apply(&change, round.time);
        round.changes.push(change);
        self.commit(reign.term, Command::Round(round)).await
    }

    fn wants_image(&self, weight: usize, is_quiet: bool) -> bool {
        let applied = self.replica.applied.borrow();
        let (kept, imaged) =
            (applied.state.offsets(), applied.image.map_or(0, |image| image.next_offset));
        applied.since_image >= weight || (is_quiet && kept.is_empty() && imaged < kept.end)
    }

    async fn write_image(&self, reign: Option<Reign>) -> Result<Reign, Refusal> {
        let reign = self.resume(reign).await?;
        let membership = self.replica.applied.borrow().membership.clone();
        let image = Image { membership, state: reign.state.clone() };
        self.commit(reign.term, Command::Image(Box::new(image))).await.map(|()| reign)
    }

    /// Returns once the entry is applied here, or is certain to be in no log, or the term is over.
    async fn commit(&self, term: Term, command: Command) -> Result<(), Refusal> {
        loop {
            let (responder, outcome) = ProgressResponder::complete_only();
            let write = self.raft.write(command.clone()).with_leader(term).responder(responder);
            write.await.map_err(Refusal::unavailable)?;
            match self.during(term, outcome).await {
                Some(Ok(Ok(_))) => return Ok(()),
                // Openraft gives this only for an entry that it has not appended.
                Some(Ok(Err(ClientWriteError::ForwardToLeader(refused)))) => match refused.reason {
                    // An idle primary sends no heartbeats, so its lease has to be renewed.
                    ForwardReason::LeaseExpired => self.confirm_term(term).await?,
                    _ => return Err(self.not_primary()),
                },
                _ => return Err(Refusal::no_answer("the primary lost its place during the write")),
            }
        }
    }
}

/// Lets the requests that have reached this node already join the round. It waits for no timer, so
/// it costs an idle node nothing, and gives a busy one fewer rounds to pay for.
async fn gather(queue: &mpsc::Receiver<Proposal>) {
    for _ in 0..GATHERING {
        let waiting = queue.len();
        tokio::task::yield_now().await;
        if queue.len() == waiting {
            return;
        }
    }
}
