//! The rounds that are in flight. Their answers are given in order, since each round was decided
//! against the changes of those before it.

use std::collections::VecDeque;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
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
    rounds: VecDeque<InFlight>,
    outcomes: FuturesOrdered<Outcome<'a>>,
    bytes: usize,
    /// An entry is not known to be committed, so the state that later rounds saw may never be.
    has_failed: bool,
}

struct InFlight {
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
        self.outcomes.push_back(outcome);
        self.rounds.push_back(InFlight { answers, bytes });
    }

    /// Waits for the oldest round, and gives its answers. It may be cancelled.
    pub(super) async fn complete_oldest(&mut self) {
        let outcome = self.outcomes.next().await;
        let Some((mut outcome, InFlight { answers, bytes })) = outcome.zip(self.rounds.pop_front())
        else {
            return;
        };
        match bytes {
            Some(bytes) => {
                (self.bytes, self.has_failed) =
                    (self.bytes - bytes, self.has_failed || outcome.is_err())
            }
            None if self.has_failed => outcome = Err(Refusal::not_primary(None)),
            None => {}
        }
        for (reply, answer) in answers {
            drop(reply.send(outcome.clone().and(answer)));
        }
    }
}
