//! Reads a partition: blocking, with a deadline, or as a future.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::awaited::Awaited;
use super::handle::Handle;
use super::task::{Task, block_on};
use super::wake_mask::WakeMask;
use crate::polled::{Core, Cursor};
use crate::{Error, Record, Result};

/// The records of a [`Partition::read`](crate::Partition::read).
///
/// It ends at the partition's durable end, and goes on from there if it is asked again later.
/// After [`Error::Damaged`] it goes on behind the damage; any other error is its last item.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// let jobs = store.partition("jobs")?;
/// let mut tail = jobs.read(..).follow();
/// let consumer = std::thread::spawn(move || tail.next()); // or `tail.next_async().await`
/// jobs.writer().append(b"resize")?.wait()?;
/// assert_eq!(&*consumer.join().unwrap().unwrap()?, b"resize");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing is read until it is iterated"]
pub struct Records {
    /// `None` after its last item.
    pub(super) cursor: Option<Cursor>,
    follows: Follows,
    task: Task,
    /// Keeps the store open.
    _store: Arc<Handle>,
}

/// Whether it waits at the partition's end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Follows {
    No,
    Yes,
    ThroughRestarts,
}

impl Records {
    pub(super) fn new(store: &Arc<Handle>, cursor: Cursor) -> Self {
        Self {
            cursor: Some(cursor),
            follows: Follows::No,
            task: Task::new(&store.shared),
            _store: store.clone(),
        }
    }

    /// Has it wait for more records at the partition's end. It then ends only with its range, at the
    /// end of a read-only store that has no owner, or with an error: the store is closed or has
    /// halted, say, or the partition is deleted.
    pub fn follow(self) -> Self {
        Self { follows: self.follows.max(Follows::Yes), ..self }
    }

    /// Like [`follow`](Self::follow), but on a [read-only](crate::Options::read_only) store it also
    /// waits while no process has the store open for writing.
    pub fn follow_through_restarts(self) -> Self {
        Self { follows: Follows::ThroughRestarts, ..self }
    }

    /// Has it give the records from the last to the first. Call this before the first is read.
    ///
    /// It begins at the end of its range, or at the durable end if that is lower. It neither follows
    /// nor sees records in flight.
    ///
    /// ```
    /// # let store = barelog::Store::in_memory()?;
    /// let log = store.partition("log")?;
    /// log.writer().append_many(&["a", "b", "c"])?.wait()?;
    /// let last_two = log.read(..).reverse().take(2).collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!((&*last_two[0], &*last_two[1]), (&b"c"[..], &b"b"[..]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reverse(self) -> Self {
        Self { cursor: self.cursor.map(Cursor::reverse), ..self }
    }

    /// Has it see the partition as it will be once all that is admitted is durable: a Raft leader
    /// sends its entries while it writes them. Such records may yet be lost in a crash. If they turn
    /// out not to be stored, or are truncated, a reader that has passed them gets
    /// [`Error::Truncated`].
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
    /// let log = store.partition("log")?;
    /// let token = log.writer().append(b"entry")?;
    /// let to_send = log.read(token.offsets()).in_flight().next().unwrap()?;
    /// assert_eq!(&*to_send, b"entry");
    /// token.wait()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn in_flight(self) -> Self {
        Self { cursor: self.cursor.map(Cursor::in_flight), ..self }
    }

    /// Like `next`, but pending after `timeout`. It can be asked again.
    pub fn next_timeout(&mut self, timeout: Duration) -> Poll<Option<Result<Record>>> {
        block_on(Some(timeout), |waker| self.poll_with(waker))
    }

    /// Like `next`, for any executor. Dropping the future loses no record.
    pub async fn next_async(&mut self) -> Option<Result<Record>> {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// Like `next`, but it never blocks. With the feature `stream`, `into_stream` makes a `Stream`
    /// of this.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Record>>> {
        self.poll_with(context.waker())
    }

    fn poll_with(&mut self, waker: &Waker) -> Poll<Option<Result<Record>>> {
        let Self { cursor: slot, follows, task, .. } = self;
        let Some(cursor) = slot else { return Poll::Ready(None) };
        loop {
            if let Some(record) = cursor.next_at_hand() {
                return Poll::Ready(Some(record));
            }
            let refilled = task.poll(waker, |state| {
                let core = match state.core() {
                    Ok(core) => core,
                    Err(closed) => return Ok(Err(closed)),
                };
                let refilled = refill(core, cursor, *follows);
                if core.reads_lack_memory() || core.wants_look() {
                    state.wake_driver();
                }
                refilled
            });
            match ready!(refilled) {
                Ok(true) => {}
                Ok(false) => return Poll::Ready(None),
                Err(error) => {
                    slot.take_if(|_| !matches!(error, Error::Damaged(_)));
                    return Poll::Ready(Some(Err(error)));
                }
            }
        }
    }
}

/// Whether the cursor has more at hand now, or else what it must wait for.
fn refill(core: &mut Core, cursor: &mut Cursor, follows: Follows) -> Result<Result<bool>, Awaited> {
    match core.refill(cursor) {
        Poll::Pending => {
            Err(cursor.awaited_load().map_or(Awaited::Event(WakeMask::READ), Awaited::Load))
        }
        Poll::Ready(Ok(false)) if follows != Follows::No && !cursor.is_done() => {
            match core.expects_more(follows == Follows::ThroughRestarts) {
                Ok(true) => {
                    core.watch(cursor.partition, cursor.in_flight);
                    Err(Awaited::Partition(cursor.partition.id))
                }
                no_more => Ok(no_more),
            }
        }
        Poll::Ready(refilled) => Ok(refilled),
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    #[inline(always)]
    fn next(&mut self) -> Option<Result<Record>> {
        self.cursor.as_mut()?.next_at_hand().or_else(|| {
            match block_on(None, |waker| self.poll_with(waker)) {
                Poll::Ready(next) => next,
                Poll::Pending => None,
            }
        })
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.cursor.as_ref().and_then(Cursor::offset);
        formatter.debug_struct("Records").field("offset", &offset).finish_non_exhaustive()
    }
}
