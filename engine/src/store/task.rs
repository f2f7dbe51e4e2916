//! How a future waits, under any executor.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::awaited::Awaited;
use super::shared::{Locked, Shared};
use super::sync::thread::{self, Thread};

/// A slot among the store's waiting tasks, taken at the first wait and kept until it is dropped.
pub(super) struct Task {
    pub(super) shared: Arc<Shared>,
    slot: Option<usize>,
}

impl Task {
    #[inline]
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: Arc::clone(shared), slot: None }
    }

    /// Runs `look` under the lock. If that has something to wait for, `waker` is woken when it comes.
    pub(super) fn poll<T>(
        &mut self,
        waker: &Waker,
        look: impl FnOnce(&mut Locked) -> Result<T, Awaited>,
    ) -> Poll<T> {
        // An executor's code runs when a waker is cloned or dropped, so both happen unlocked.
        let (mut waker, mut _displaced) = (Some(waker.clone()), None);
        let mut state = self.shared.lock();
        let looked = look(&mut state);
        state.delegate();
        looked.map_or_else(
            |awaited| {
                let slot = *self.slot.get_or_insert_with(|| state.tasks.insert(None));
                _displaced = std::mem::replace(
                    &mut state.tasks[slot],
                    waker.take().map(|waker| (awaited, waker)),
                );
                Poll::Pending
            },
            Poll::Ready,
        )
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        let waiting = self.slot.map(|slot| self.shared.lock().tasks.try_remove(slot));
        drop(waiting);
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls on this thread until the answer is ready, or `timeout` has run out.
pub(super) fn block_on<T>(
    timeout: Option<Duration>,
    mut poll: impl FnMut(&Waker) -> Poll<T>,
) -> Poll<T> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let waker = Arc::new(Unpark(thread::current())).into();
    loop {
        let polled = poll(&waker);
        match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            _ if polled.is_ready() => return polled,
            Some(Duration::ZERO) => return Poll::Pending,
            Some(left) => thread::park_timeout(left),
            None => thread::park(),
        }
    }
}
