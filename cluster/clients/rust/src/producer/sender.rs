//! Takes a producer's batches to the primary, under an ordered session.
//!
//! The oldest batch is an ordinary call, with all its retries. Once that is stored, the others follow it
//! with one attempt each and without waiting. If one of those fails, it is the oldest, and all begins again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;

use super::batch::Batch;
use super::buffer::Buffer;
use crate::append::{end_session, open_session};
use crate::reports::Offset;
use crate::router::{Backoff, Deadline, Doubt};
use crate::sessions::{MAX_CLOSE, Session};
use crate::target::Target;
use crate::{Error, ErrorKind, Result};

/// No further batch is sent while so many bytes await their answers.
const WINDOW_BYTES: usize = 16 << 20;

pub(super) struct Sender {
    target: Target,
    timeout: Duration,
    buffer: Arc<Buffer>,
    /// Its last number is that of the batch before the oldest.
    session: Option<Session>,
    /// The batches that have no outcome yet, oldest first.
    pending: VecDeque<Batch>,
    /// The largest batch that the server is not known to refuse.
    limit: usize,
}

impl Sender {
    pub(super) fn new(target: Target, timeout: Duration, buffer: Arc<Buffer>) -> Self {
        Self { target, timeout, buffer, session: None, pending: VecDeque::new(), limit: usize::MAX }
    }

    pub(super) async fn run(mut self) {
        if let Err(error) = self.deliver().await {
            self.fail(&error);
        }
        if let Some(session) = self.session.take() {
            end_session(&self.target, session, Deadline::after(self.timeout.min(MAX_CLOSE))).await;
        }
    }

    async fn deliver(&mut self) -> Result<()> {
        loop {
            if self.pending.is_empty() {
                let Some(batch) = self.buffer.take(false).await else { return Ok(()) };
                self.admit(batch);
            }
            self.store_oldest().await?;
            self.stream().await;
        }
    }

    fn admit(&mut self, mut batch: Batch) {
        self.pending.extend(std::iter::from_fn(|| batch.split_to(self.limit)));
        self.pending.push_back(batch);
    }

    async fn store_oldest(&mut self) -> Result<()> {
        let (deadline, mut backoff) = (Deadline::after(self.timeout), Backoff::new());
        loop {
            let session = match &self.session {
                Some(session) => session,
                None => {
                    self.session.insert(open_session(&self.target, true, || None, deadline).await?)
                }
            };
            let oldest = &mut self.pending[0];
            let call =
                oldest.call(&self.target).in_session(session.id.clone(), session.last_number + 1);
            let was_in_doubt = std::mem::replace(&mut oldest.is_in_doubt, true);
            let error = match self.target.json(&call, deadline).await {
                Ok(Offset { offset }) => break self.complete(offset),
                Err(error) if was_in_doubt || error.is_unknown() => {
                    return Err(error.unknown_if(true));
                }
                Err(error) => error,
            };
            // The session stores no later batch without this one, so none is in doubt, and another session may take them.
            self.pending.iter_mut().for_each(|batch| batch.is_in_doubt = false);
            match error.kind() {
                ErrorKind::SessionGone | ErrorKind::NoPartition
                    if backoff.sleep(deadline).await =>
                {
                    self.session = None
                }
                ErrorKind::TooLarge if self.pending[0].can_be_split() => {
                    self.limit = self.pending[0].size() / 2;
                    std::mem::take(&mut self.pending)
                        .into_iter()
                        .for_each(|batch| self.admit(batch));
                    if let Some(session) = self.session.take() {
                        end_session(&self.target, session, deadline).await;
                    }
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    /// Keeps the window full, until an attempt fails or the last batch is stored.
    async fn stream(&mut self) {
        let (mut attempts, mut bytes, mut is_closed) = (FuturesOrdered::new(), 0, false);
        while let Some(session) = &self.session {
            let has_room = attempts.len() < session.window && bytes < WINDOW_BYTES;
            if let Some(batch) = self.pending.get_mut(attempts.len()).filter(|_| has_room) {
                let number = session.last_number + 1 + attempts.len() as u64;
                let (call, target) = (
                    batch.call(&self.target).in_session(session.id.clone(), number),
                    self.target.clone(),
                );
                let (was_in_doubt, deadline) = (
                    std::mem::replace(&mut batch.is_in_doubt, true),
                    Deadline::after(self.timeout),
                );
                bytes += batch.size();
                attempts.push_back(async move {
                    let body = target
                        .send_once(&call, deadline)
                        .await
                        .map_err(|Doubt(doubt)| Doubt(doubt || was_in_doubt))?;
                    call.parse::<Offset>(&body).map_err(|_| Doubt(true))
                });
                continue;
            }
            tokio::select! {
                biased;
                Some(answer) = attempts.next() => match answer {
                    Ok(Offset { offset }) => {
                        bytes -= self.pending[0].size();
                        self.complete(offset);
                    }
                    Err(Doubt(doubt)) => {
                        self.pending[0].is_in_doubt = doubt;
                        return;
                    }
                },
                batch = self.buffer.take(!self.pending.is_empty()), if has_room && !is_closed => match batch {
                    Some(batch) => self.admit(batch),
                    None => is_closed = true,
                },
                else => return,
            }
        }
    }

    fn complete(&mut self, offset: u64) {
        let Some((oldest, session)) = self.pending.pop_front().zip(self.session.as_mut()) else {
            return;
        };
        session.last_number += 1;
        self.buffer.release(oldest.size());
        oldest.resolve(Ok(offset));
    }

    /// The error is the oldest batch's.
    fn fail(&mut self, error: &Error) {
        let unsent = self.buffer.fail(error);
        let mut batches = self.pending.drain(..).chain(unsent);
        batches.next().into_iter().for_each(|oldest| oldest.resolve(Err(error.clone())));
        for batch in batches {
            let error = error.consequence().unknown_if(batch.is_in_doubt);
            batch.resolve(Err(error));
        }
    }
}

/// For a task that its runtime drops.
impl Drop for Sender {
    fn drop(&mut self) {
        let error = Error::new(ErrorKind::Unreachable, "the runtime has shut down");
        self.fail(&error.unknown_if(self.pending.front().is_some_and(|oldest| oldest.is_in_doubt)));
    }
}
