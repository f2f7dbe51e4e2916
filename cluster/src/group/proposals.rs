//! The queue of commands that wait for a group's next round.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use crate::command::Command;
use crate::ids::AppendId;
use crate::refusal::{Reason, Refusal};
use crate::request::Answer;
use crate::sync::lock;

/// How many commands may wait for a round.
const CAPACITY: usize = 16_384;
/// How long a command may take, in the queue and in its round.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How often a round lets the other tasks run before it begins, while that brings more commands.
const MAX_YIELDS: usize = 8;

pub(super) fn queue() -> (Proposer, Queue) {
    let (sender, receiver) = mpsc::channel(CAPACITY);
    (Proposer(sender), Queue { receiver, first: VecDeque::new(), held: HashMap::new() })
}

/// The callers' end of the queue.
pub(super) struct Proposer(mpsc::Sender<Proposal>);

/// The writer's end of the queue.
pub(super) struct Queue {
    receiver: mpsc::Receiver<Proposal>,
    /// These go before those of the receiver.
    first: VecDeque<Proposal>,
    /// The appends that have overtaken an earlier one of their ordered session.
    held: HashMap<AppendId, Proposal>,
}

struct Proposal {
    command: Slot,
    id: Option<AppendId>,
    reply: oneshot::Sender<Answer>,
}

/// Holds a command for whoever takes it first: the writer, or a caller who gives up. A command that
/// its caller took back is certain not to be stored.
#[derive(Clone)]
struct Slot(Arc<Mutex<Option<Command>>>);

impl Slot {
    fn take(&self) -> Option<Command> {
        lock(&self.0).take()
    }
}

/// The caller's hold on a slot. Dropping it withdraws a command that is still waiting.
struct Withdrawal(Slot);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        self.0.take();
    }
}

impl Proposer {
    pub(super) async fn propose(&self, command: Command) -> Answer {
        let id = command.append_id();
        let slot = Withdrawal(Slot(Arc::new(Mutex::new(Some(command)))));
        let (reply, answer) = oneshot::channel();
        let proposal = Proposal { command: slot.0.clone(), id, reply };
        if let Err(mpsc::error::TrySendError::Full(_)) = self.0.try_send(proposal) {
            return Err(Reason::Busy.because("too many writes are waiting; try again later"));
        }
        match tokio::time::timeout(TIMEOUT, answer).await {
            Ok(Ok(answer)) => answer,
            _ if slot.0.take().is_some() => Err(Refusal::unavailable(
                "this one commits nothing, or an earlier append of the session has not come",
            )),
            _ => Err(Refusal::no_answer("no quorum has confirmed the write")),
        }
    }
}

impl Queue {
    /// Resolves when a command is waiting.
    pub(super) async fn ready(&mut self) {
        while self.first.is_empty() {
            match self.receiver.recv().await {
                Some(proposal) => self.first.push_back(proposal),
                None => std::future::pending().await,
            }
        }
    }

    /// Lets the requests that have reached this node already join the queue. It waits for no timer,
    /// so it costs an idle node nothing, and gives a busy one fewer rounds to pay for.
    pub(super) async fn gather(&self) {
        for _ in 0..MAX_YIELDS {
            let waiting = self.receiver.len();
            tokio::task::yield_now().await;
            if self.receiver.len() == waiting {
                return;
            }
        }
    }

    /// Takes the next command that is not withdrawn. It holds back appends that are early, and an
    /// append that it returns lets its successor go on.
    pub(super) fn pop(
        &mut self,
        is_early: impl Fn(AppendId) -> bool,
    ) -> Option<(Command, oneshot::Sender<Answer>)> {
        loop {
            let proposal = self.first.pop_front().or_else(|| self.receiver.try_recv().ok())?;
            if let Some(id) = proposal.id.filter(|&id| is_early(id)) {
                self.hold(id, proposal);
            } else if let Some(command) = proposal.command.take() {
                if let Some(id) = proposal.id.filter(|_| !self.held.is_empty()) {
                    let successor =
                        self.held.remove(&AppendId { number: id.number.wrapping_add(1), ..id });
                    successor.into_iter().for_each(|successor| self.first.push_front(successor));
                }
                return Some((command, proposal.reply));
            }
        }
    }

    /// One that finds no room is dropped, which tells its caller that it is not stored.
    fn hold(&mut self, id: AppendId, proposal: Proposal) {
        if self.held.len() >= self.held.capacity().min(CAPACITY) {
            self.held.retain(|_, held| !held.reply.is_closed());
        }
        if self.held.len() < CAPACITY {
            self.held.insert(id, proposal);
        }
    }

    /// For when the state that they were early for is gone.
    pub(super) fn release_all(&mut self) {
        self.first.extend(self.held.drain().map(|(_, proposal)| proposal));
    }

    pub(super) fn refuse_all(&mut self, refusal: &Refusal) {
        self.release_all();
        for (_, reply) in std::iter::from_fn(|| self.pop(|_| false)).take(2 * CAPACITY) {
            drop(reply.send(Err(refusal.clone())));
        }
    }
}
