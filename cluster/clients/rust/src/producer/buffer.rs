//! The records that a producer has taken and not yet sent, within its bound on memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::BufMut;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::batch::{Batch, LENGTH};
use super::receipt::{Outcomes, Receipt};
use crate::sync::lock;
use crate::{Error, ErrorKind, MAX_BATCH_RECORDS, Result};

/// A batch takes no record that would bring it over this, unless that is its first.
const BATCH_BYTES: usize = 256 << 10;
/// How long a batch that is not full waits for more records, while others are in flight.
const LINGER: Duration = Duration::from_millis(2);

const _: () = assert!(BATCH_BYTES / LENGTH <= MAX_BATCH_RECORDS);

/// One task adds, and one takes.
pub(super) struct Buffer {
    capacity: usize,
    state: Mutex<State>,
    added: Notify,
    released: Notify,
}

#[derive(Default)]
struct State {
    full: VecDeque<Batch>,
    open: Option<OpenBatch>,
    /// The bytes of all records that have no outcome yet, those that were taken too.
    used: usize,
    last_size: usize,
    is_closed: bool,
    failure: Option<Error>,
}

struct OpenBatch {
    body: Vec<u8>,
    count: u64,
    outcomes: Arc<Outcomes>,
    due: Instant,
}

impl State {
    fn seal(&mut self) {
        if let Some(OpenBatch { body, count, outcomes, .. }) = self.open.take() {
            self.last_size = body.len().min(BATCH_BYTES);
            self.full.push_back(Batch::new(body.into(), count, outcomes));
        }
    }

    fn push(&mut self, length: u32, record: &[u8]) -> (Receipt, bool) {
        let size = LENGTH + record.len();
        if self.open.as_ref().is_some_and(|open| open.body.len() + size > BATCH_BYTES) {
            self.seal();
        }
        let open = self.open.get_or_insert_with(|| OpenBatch {
            body: Vec::with_capacity(size.max(self.last_size)),
            count: 0,
            outcomes: Arc::default(),
            due: Instant::now() + LINGER,
        });
        open.body.put_u32(length);
        open.body.put_slice(record);
        open.count += 1;
        self.used += size;
        (open.outcomes.receipt(open.count - 1), open.count == 1)
    }
}

impl Buffer {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), added: Notify::new(), released: Notify::new() }
    }

    /// A record that is larger than the buffer waits until that is empty.
    pub(super) async fn add(&self, record: &[u8]) -> Result<Receipt> {
        let too_large = |_| Error::new(ErrorKind::TooLarge, "a record is over 4 GiB");
        let length = u32::try_from(record.len()).map_err(too_large)?;
        // Otherwise a caller that never has to wait would keep the sender from running.
        tokio::task::consume_budget().await;
        loop {
            {
                let mut state = lock(&self.state);
                if let Some(failure) = &state.failure {
                    return Err(failure.consequence());
                }
                if state.used == 0 || state.used + LENGTH + record.len() <= self.capacity {
                    let (receipt, begins_batch) = state.push(length, record);
                    if begins_batch {
                        self.added.notify_one();
                    }
                    return Ok(receipt);
                }
            }
            self.released.notified().await;
        }
    }

    /// The next batch, or `None` after the last. With `lingers`, one that is not full is kept until it is due.
    pub(super) async fn take(&self, lingers: bool) -> Option<Batch> {
        loop {
            let due = {
                let mut state = lock(&self.state);
                let due = state.open.as_ref().map(|open| open.due);
                if state.full.is_empty()
                    && (!lingers || state.is_closed || due.is_some_and(|due| due <= Instant::now()))
                {
                    state.seal();
                }
                if !state.full.is_empty() || state.is_closed {
                    return state.full.pop_front();
                }
                due
            };
            match due {
                Some(due) => drop(timeout_at(due, self.added.notified()).await),
                None => self.added.notified().await,
            }
        }
    }

    pub(super) fn release(&self, bytes: usize) {
        lock(&self.state).used -= bytes;
        self.released.notify_one();
    }

    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
        self.added.notify_one();
    }

    pub(super) fn failure(&self) -> Option<Error> {
        lock(&self.state).failure.clone()
    }

    /// Refuses all further records, and returns the batches that were not taken. The first error stands.
    pub(super) fn fail(&self, error: &Error) -> VecDeque<Batch> {
        let mut state = lock(&self.state);
        state.failure.get_or_insert_with(|| error.clone());
        state.seal();
        self.released.notify_one();
        std::mem::take(&mut state.full)
    }
}
