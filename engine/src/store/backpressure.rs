//! How a caller waits for admission.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::awaited::Awaited;
use super::shared::{Driver, Locked, Shared};
use super::task::Task;
use super::wake_mask::WakeMask;
use crate::polled::Core;
use crate::{Error, Resource, Result};

/// Memory also comes back when a caller drops a body that it did not submit, which is no event.
const RETRY: Duration = Duration::from_millis(20);

/// What a call does while the store is busy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Backpressure {
    /// How long it waits, if not for ever.
    timeout: Option<Duration>,
    since: Option<Instant>,
    /// It lets those go first who have waited longer, even if it does not wait itself.
    in_line: bool,
}

impl Backpressure {
    pub(super) const WAIT: Self = Self::within(None);
    pub(super) const REFUSE: Self = Self::within(Some(Duration::ZERO));

    pub(super) const fn within(timeout: Option<Duration>) -> Self {
        Self { timeout, since: None, in_line: true }
    }

    /// For a call that holds memory, or frees space, that those in line may be waiting for.
    pub(super) fn out_of_line(self) -> Self {
        Self { in_line: false, ..self }
    }

    /// How long to sleep before the next try, if there is to be one.
    fn next_sleep(&mut self) -> Option<Duration> {
        let Some(timeout) = self.timeout else { return Some(RETRY) };
        let left = timeout.saturating_sub(self.since.get_or_insert_with(Instant::now).elapsed());
        (!left.is_zero()).then_some(left.min(RETRY))
    }
}

impl Shared {
    /// Runs an admission, again and again while the store is busy and the caller's timeout lasts.
    #[inline]
    pub(super) fn admit<T>(
        self: &Arc<Self>,
        backpressure: &mut Backpressure,
        mut admit: impl FnMut(&mut Core) -> Result<T>,
    ) -> Result<(T, Locked<'_>)> {
        let mut place = None;
        loop {
            let mut state = self.lock();
            let is_first =
                state.first_in_line.is_none_or(|first| place.is_some_and(|place| place <= first));
            if is_first || !backpressure.in_line {
                match state.core().and_then(&mut admit) {
                    Err(Error::Busy(resource)) => {
                        (state.lacking, state.crowded) = (resource, true);
                        state.wake_driver();
                    }
                    admitted => {
                        if state.driver == Driver::Asleep {
                            state.wake_driver();
                        }
                        state.leave_line(place);
                        return admitted.map(|value| (value, state));
                    }
                }
            }
            let Some(sleep) = backpressure.next_sleep() else {
                if !is_first && backpressure.in_line {
                    // Room is announced when the line ends.
                    state.crowded = true;
                    state.core()?.count_busy();
                }
                state.leave_line(place);
                return Err(Error::Busy(state.lacking));
            };
            if backpressure.in_line {
                state.joined_line += 1;
                place = place.or(Some(state.joined_line));
                if is_first {
                    state.first_in_line = place;
                }
            }
            let seen = self.callers.look();
            drop(state);
            self.callers.sleep(seen, WakeMask::ROOM, Some(sleep));
        }
    }
}

impl Shared {
    /// Resolves when a submission that got `Busy` is worth another try.
    pub(super) fn room(self: &Arc<Self>) -> impl Future<Output = ()> + Send + Unpin + use<> {
        let (mut task, mut waited) = (Task::new(self), false);
        poll_fn(move |context| {
            // Once it is woken it tries, although another task may have found the store busy since.
            task.poll(context.waker(), |state| {
                if !state.crowded || mem::replace(&mut waited, true) {
                    return Ok(());
                }
                if state.lacking == Resource::Memory && state.tasks_retry_at.is_none() {
                    state.tasks_retry_at = Some(Instant::now() + RETRY);
                    state.wake_driver();
                }
                Err(Awaited::Event(WakeMask::ROOM))
            })
        })
    }

    /// Repeats an attempt that does not wait, until the store is not busy.
    ///
    /// A task keeps no place in the line, where one that is no longer polled would stop all others.
    pub(super) async fn when_admitted<T>(
        self: &Arc<Self>,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        loop {
            match attempt() {
                Err(Error::Busy(_)) => {}
                outcome => return outcome,
            }
            self.room().await;
        }
    }
}

impl Locked<'_> {
    /// Wakes the tasks that have waited long enough for memory. Otherwise returns how soon to.
    pub(super) fn retry_tasks_when_due(&mut self) -> Option<Duration> {
        let left = self.tasks_retry_at?.checked_duration_since(Instant::now());
        if left.is_none() {
            self.tasks_retry_at = None;
            self.announce_room();
        }
        left
    }

    #[inline]
    fn leave_line(&mut self, place: Option<u64>) {
        if self.first_in_line.take_if(|first| Some(*first) == place).is_some() {
            self.announce_room();
        }
    }
}
