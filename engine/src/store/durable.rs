//! Waits for an offset to become durable, without its token.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::awaited::Awaited;
use super::handle::Handle;
use super::task::{Task, block_on};
use crate::polled::{self, Core};
use crate::{Error, Result};

/// Resolves when a partition's durable end is past an offset: see
/// [`Partition::durable`](crate::Partition::durable). [`wait`](Self::wait) for it, or `.await` it
/// under any executor.
#[must_use = "it does nothing until it is waited for"]
pub struct Durable {
    partition: polled::Partition,
    offset: u64,
    task: Task,
    /// Keeps the store open.
    _store: Arc<Handle>,
}

impl Durable {
    pub(super) fn new(store: &Arc<Handle>, partition: polled::Partition, offset: u64) -> Self {
        Self { partition, offset, task: Task::new(&store.shared), _store: store.clone() }
    }

    /// Blocks until the offset is durable, or cannot become so.
    pub fn wait(mut self) -> Result<()> {
        self.wait_timeout(Duration::MAX).expect("a wait without a deadline ends with an outcome")
    }

    /// Like [`wait`](Self::wait), but returns `None` after `timeout`. It can be asked again.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<()>> {
        match block_on(Some(timeout), |waker| self.poll_with(waker)) {
            Poll::Ready(outcome) => Some(outcome),
            Poll::Pending => None,
        }
    }

    fn poll_with(&mut self, waker: &Waker) -> Poll<Result<()>> {
        let Self { partition, offset, ref mut task, .. } = *self;
        task.poll(waker, |state| {
            match state.core().and_then(|core| is_durable(core, partition, offset)) {
                Ok(false) => Err(Awaited::Partition(partition.id)),
                outcome => Ok(outcome.map(drop)),
            }
        })
    }
}

/// If it is not, the partition is watched.
fn is_durable(core: &mut Core, partition: polled::Partition, offset: u64) -> Result<bool> {
    let end = core.offsets(partition)?.end;
    if end <= offset {
        core.expects_more(false)?.then_some(()).ok_or(Error::OutOfRange { offset, end })?;
        core.watch(partition, false);
    }
    Ok(end > offset)
}

impl Future for Durable {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.get_mut().poll_with(context.waker())
    }
}

impl fmt::Debug for Durable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Durable").field("offset", &self.offset).finish_non_exhaustive()
    }
}
