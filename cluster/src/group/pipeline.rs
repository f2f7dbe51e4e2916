//! The rounds that are in flight. Their answers are given in order, since each round was decided
//! against the changes of those before it.

use std::collections::VecDeque;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use crate::refusal::Refusal;
use crate::request::Answer;

const MAX_ROUNDS: usize = 64;
/// No further round begins while so many bytes of records are in flight.
const MAX_BYTES: usize = 16 << 20;

pub(super) type Answers = Vec<(oneshot::Sender<Answer>, Answer)>;
/// Resolves when a round's answers may be given.
pub(super) type Outcome<'a> = BoxFuture<'a, Result<(), Refusal>>;

#[derive(Default)]
pub(super) struct Pipeline<'a> {
    rounds: VecDeque<InFlight<'a>>,
    bytes: usize,
    /// An entry is not known to be committed, so the state that later rounds saw may never be.
    has_failed: bool,
}

struct InFlight<'a> {
    outcome: Outcome<'a>,
    answers: Answers,
    /// The bytes of its entry's records, or `None` if it changes nothing and has no entry.
    bytes: Option<usize>,
}

impl<'a> Pipeline<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.rounds.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.rounds.len() < MAX_ROUNDS && self.bytes < MAX_BYTES && !self.has_failed
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub(super) fn push(&mut self, outcome: Outcome<'a>, answers: Answers, bytes: Option<usize>) {
        self.bytes += bytes.unwrap_or(0);
        self.rounds.push_back(InFlight { outcome, answers, bytes });
    }

    /// Waits for the oldest round, and gives its answers. It may be cancelled.
    pub(super) async fn complete_oldest(&mut self) {
        let Some(oldest) = self.rounds.front_mut() else { return };
        let outcome = match (self.has_failed, oldest.bytes) {
            (true, None) => Err(Refusal::not_primary(None)),
            _ => (&mut oldest.outcome).await,
        };
        let Some(InFlight { answers, bytes, .. }) = self.rounds.pop_front() else { return };
        if let Some(bytes) = bytes {
            self.bytes -= bytes;
            self.has_failed |= outcome.is_err();
        }
        for (reply, answer) in answers {
            drop(reply.send(outcome.clone().and(answer)));
        }
    }
}
