//! A submission's outcome: polled, waited for, or awaited.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::awaited::Awaited;
use super::shared::{Locked, Shared};
use super::task::Task;
use crate::{Result, polled};

/// Stands for one submission until it is durable or has failed. Poll it with
/// [`outcome`](Self::outcome), [`wait`](Self::wait) for it, or `.await` it under any executor.
///
/// The tokens of a partition resolve in the order of their submission. Dropping one does not
/// cancel its submission.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// let mut writer = store.partition("log")?.writer();
/// let (first, second) = (writer.append(b"one")?, writer.append(b"two")?);
/// while second.wait_timeout(std::time::Duration::from_millis(100)).transpose()?.is_none() {
///     println!("offset {} is still in flight", second.offset());
/// }
/// assert!(matches!(first.outcome(), Some(Ok(()))));
///
/// async fn append(writer: &mut barelog::Writer) -> barelog::Result<()> {
///     writer.append(b"three")?.await
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "only a token's outcome says that its submission is durable"]
pub struct Token {
    token: polled::Token,
    task: Task,
}

impl Token {
    #[inline]
    pub(super) fn new(token: polled::Token, shared: &Arc<Shared>) -> Self {
        Self { token, task: Task::new(shared) }
    }

    /// The token of what was just admitted. This unlocks, and sees that the submission is started.
    #[inline]
    pub(super) fn issue(state: Locked, token: polled::Token, last: Option<&mut u64>) -> Self {
        let shared = state.see_started(&token, last);
        Self::new(token, shared)
    }

    /// The offset of its first record. For other changes, the partition's next offset.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.token.offset()
    }

    /// The offsets of its records. For a [`Batch`](crate::Batch), those of its first change.
    #[inline]
    pub fn offsets(&self) -> Range<u64> {
        self.token.offsets()
    }

    /// The outcome, if there is one yet. It never changes.
    #[inline]
    pub fn outcome(&self) -> Option<Result<()>> {
        self.token.outcome().or_else(|| {
            self.task.shared.attend();
            None
        })
    }

    /// Blocks until the submission is durable or has failed.
    ///
    /// This thread may make the write itself, and is then in a system call that no deadline ends.
    pub fn wait(&self) -> Result<()> {
        self.task
            .shared
            .wait(&self.token, None)
            .expect("a wait without a deadline ends with an outcome")
    }

    /// Like [`wait`](Self::wait), but returns `None` after `timeout`. The submission goes on.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<()>> {
        const FAR_OFF: Duration = Duration::from_secs(u32::MAX as u64);
        self.task.shared.wait(&self.token, Some(Instant::now() + timeout.min(FAR_OFF)))
    }
}

impl Clone for Token {
    /// Another token for the same submission, which any thread or task can wait for by itself.
    fn clone(&self) -> Self {
        Self::new(self.token.clone(), &self.task.shared)
    }
}

impl Future for Token {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { token, task } = self.get_mut();
        match token.outcome() {
            Some(outcome) => Poll::Ready(outcome),
            None => task.poll(context.waker(), |state| {
                state.outcome_of(token).ok_or_else(|| Awaited::Token(token.clone()))
            }),
        }
    }
}

impl Drop for Token {
    #[inline]
    fn drop(&mut self) {
        if !self.token.outcomes.is_resolved(self.token.number) {
            self.task.shared.attend();
        }
    }
}

impl std::fmt::Debug for Token {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Token")
            .field("offsets", &self.offsets())
            .field("outcome", &self.token.outcome())
            .finish()
    }
}
