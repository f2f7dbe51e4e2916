//! The queue of commands that wait for a group's next round.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use crate::command::Command;
use crate::refusal::{Reason, Refusal};
use crate::request::Answer;
use crate::sync::lock;

/// How many commands may wait for a round.
pub(super) const CAPACITY: usize = 16_384;
/// How long a command may take, in the queue and in its round.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How often a round lets the other tasks run before it begins, while that brings more commands.
const MAX_YIELDS: usize = 8;

pub(super) fn queue() -> (Proposer, Queue) {
    let (sender, receiver) = mpsc::channel(CAPACITY);
    (Proposer(sender), Queue(receiver))
}

/// The callers' end of the queue.
pub(super) struct Proposer(mpsc::Sender<Proposal>);

/// The writer's end of the queue.
pub(super) struct Queue(mpsc::Receiver<Proposal>);

pub(super) struct Proposal {
    command: Slot,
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
        let slot = Withdrawal(Slot(Arc::new(Mutex::new(Some(command)))));
        let (reply, answer) = oneshot::channel();
        let proposal = Proposal { command: slot.0.clone(), reply };
        if let Err(mpsc::error::TrySendError::Full(_)) = self.0.try_send(proposal) {
            return Err(Reason::Busy.because("too many writes are waiting; try again later"));
        }
        match tokio::time::timeout(TIMEOUT, answer).await {
            Ok(Ok(answer)) => answer,
            _ if slot.0.take().is_some() => Err(Refusal::unavailable("this one commits nothing")),
            _ => Err(Refusal::no_answer("no quorum has confirmed the write")),
        }
    }
}

impl Queue {
    pub(super) async fn next(&mut self) -> Option<Proposal> {
        self.0.recv().await
    }

    /// Lets the requests that have reached this node already join the queue. It waits for no timer,
    /// so it costs an idle node nothing, and gives a busy one fewer rounds to pay for.
    pub(super) async fn gather(&self) {
        for _ in 0..MAX_YIELDS {
            let waiting = self.0.len();
            tokio::task::yield_now().await;
            if self.0.len() == waiting {
                return;
            }
        }
    }

    /// Takes `first` and then the waiting commands, one by one, and skips those that are withdrawn.
    pub(super) fn drain(
        &mut self,
        first: Proposal,
    ) -> impl Iterator<Item = (Command, oneshot::Sender<Answer>)> {
        let waiting = [first].into_iter().chain(std::iter::from_fn(|| self.0.try_recv().ok()));
        waiting.filter_map(|Proposal { command, reply }| Some((command.take()?, reply)))
    }
}
