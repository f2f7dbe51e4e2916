//! How a submission learns its outcome, with no allocation and no lock.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::event::Trigger;
use crate::{Error, Result};

type Refusals = Vec<(u64, Error)>;

/// The outcomes of a run of submissions that resolve in order, numbered upwards. Once one is
/// refused, so are all that follow.
#[derive(Debug, Default)]
pub(crate) struct Outcomes {
    resolved: AtomicU64,
    /// From where on none is stored, and why. Bodies fail in any order, so an entry may be
    /// followed by one that begins earlier.
    refusals: OnceLock<Box<Mutex<Refusals>>>,
    /// The outcome of all others that are not resolved, once none will be.
    end: OnceLock<Box<Error>>,
}

impl Outcomes {
    pub(crate) fn resolve_through(&self, number: u64) {
        self.resolved.store(number, Ordering::Release);
    }

    #[inline]
    pub(crate) fn is_resolved(&self, number: u64) -> bool {
        self.resolved.load(Ordering::Acquire) >= number
    }

    /// Refuses `number` and what follows. Their tokens hear of it in order.
    pub(crate) fn refuse_from(&self, number: u64, error: &Error) {
        let refusals = self.refusals.get_or_init(Box::default);
        let mut refusals = refusals.lock().unwrap_or_else(PoisonError::into_inner);
        if refusals.last().is_none_or(|(first, _)| number < *first) {
            refusals.push((number, error.clone()));
        }
    }

    fn refusal(&self, number: u64) -> Option<Error> {
        let refusals = self.refusals.get()?.lock().unwrap_or_else(PoisonError::into_inner);
        refusals.iter().find(|(first, _)| *first <= number).map(|(_, error)| error.clone())
    }

    pub(crate) fn end(&self, error: &Error) {
        self.end.get_or_init(|| Box::new(error.clone()));
    }

    #[inline]
    fn outcome(&self, number: u64) -> Option<Result<()>> {
        match self.is_resolved(number) {
            true if self.refusals.get().is_none() => Some(Ok(())),
            false if self.end.get().is_none() => None,
            _ => self.outcome_after_failure(number),
        }
    }

    #[cold]
    fn outcome_after_failure(&self, number: u64) -> Option<Result<()>> {
        // The end is read first: whatever was resolved before it must not be taken for unknown.
        let end = self.end.get();
        let otherwise = if self.is_resolved(number) { Ok(()) } else { Err((**end?).clone()) };
        Some(self.refusal(number).map_or(otherwise, Err))
    }
}

/// Stands for one submission to a [`Core`](crate::polled::Core), until it is durable or has failed.
///
/// Dropping it does not cancel the submission.
#[derive(Clone, Debug)]
#[must_use = "only a token's outcome says that its submission is durable"]
pub struct Token {
    pub(crate) outcomes: Arc<Outcomes>,
    pub(crate) number: u64,
    pub(crate) trigger: Trigger,
    pub(crate) offsets: Range<u64>,
}

impl Token {
    /// A token for background work, which belongs to no partition.
    pub(crate) fn background() -> Self {
        Self { outcomes: Arc::default(), number: 1, trigger: Trigger::Background, offsets: 0..0 }
    }

    /// A token for what needs no write.
    pub(crate) fn resolved(outcome: Result<(), &Error>) -> Self {
        let token = Self::background();
        token.resolve(outcome);
        token
    }

    /// Resolves a [`background`](Self::background) token.
    pub(crate) fn resolve(&self, outcome: Result<(), &Error>) {
        match outcome {
            Ok(()) => self.outcomes.resolve_through(self.number),
            Err(error) => self.outcomes.end(error),
        }
    }

    /// The offset of its first record. For other changes, the partition's next offset.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offsets.start
    }

    /// The offsets of its records. For a [`Batch`](crate::Batch), those of its first change.
    #[inline]
    pub fn offsets(&self) -> Range<u64> {
        self.offsets.clone()
    }

    /// The outcome, once there is one. It never changes.
    #[inline]
    pub fn outcome(&self) -> Option<Result<()>> {
        self.outcomes.outcome(self.number)
    }
}
