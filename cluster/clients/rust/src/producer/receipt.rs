//! The outcome of each record, kept once for its whole batch.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::Result;
use crate::sync::lock;

/// Resolves to a record's offset once a quorum has the record durably. Receipts resolve in the order of
/// their records. To drop one changes nothing.
#[derive(Clone)]
pub struct Receipt {
    outcomes: Arc<Outcomes>,
    /// The record's place in its batch.
    place: u64,
}

#[derive(Default)]
pub(super) struct Outcomes(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// How many records each part of the batch has, and the offset of its first. A batch is in several
    /// parts only if a server found it too large.
    parts: Vec<(u64, Result<u64>)>,
    wakers: Vec<Waker>,
}

impl Outcomes {
    pub(super) fn receipt(self: &Arc<Self>, place: u64) -> Receipt {
        Receipt { outcomes: Arc::clone(self), place }
    }

    /// Gives the next so many records their outcome.
    pub(super) fn resolve(&self, count: u64, first_offset: Result<u64>) {
        let mut known = lock(&self.0);
        known.parts.push((count, first_offset));
        let wakers = std::mem::take(&mut known.wakers);
        drop(known);
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl Future for Receipt {
    type Output = Result<u64>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<u64>> {
        let (mut known, mut place) = (lock(&self.outcomes.0), self.place);
        for (count, first_offset) in &known.parts {
            match place.checked_sub(*count) {
                Some(further) => place = further,
                None => {
                    return Poll::Ready(
                        first_offset.clone().map(|first| first.saturating_add(place)),
                    );
                }
            }
        }
        if !known.wakers.last().is_some_and(|last| last.will_wake(context.waker())) {
            known.wakers.push(context.waker().clone());
        }
        Poll::Pending
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Receipt").finish_non_exhaustive()
    }
}
