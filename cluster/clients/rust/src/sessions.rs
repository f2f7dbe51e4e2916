//! A partition's pool of sessions.

use std::sync::Mutex;
use std::time::Duration;

use http::HeaderValue;
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::call::segment;
use crate::sync::lock;
use crate::{Error, ErrorKind, Result};

/// A quarter of what a partition keeps for all its clients.
const MAX_SESSIONS: usize = 256;
/// How long the ending of sessions may hold up a close.
pub(crate) const MAX_CLOSE: Duration = Duration::from_secs(2);

pub(crate) struct Session {
    pub(crate) id: HeaderValue,
    /// The id, for a path.
    pub(crate) segment: String,
    /// How many appends it may have in flight.
    pub(crate) window: usize,
    pub(crate) last_number: u64,
}

/// The answer to the opening of a session.
#[derive(Deserialize)]
pub(crate) struct Opened {
    session: String,
    window: Option<usize>,
}

impl Session {
    pub(crate) fn new(Opened { session, window }: Opened) -> Result<Self> {
        match (HeaderValue::from_str(&session), segment("session", &session)) {
            (Ok(id), Ok(segment)) => {
                Ok(Self { id, segment, window: window.unwrap_or(1).max(1), last_number: 0 })
            }
            _ => Err(Error::new(ErrorKind::Protocol, "the session's id does not fit a header")),
        }
    }
}

pub(crate) struct Pool {
    /// A stack, so that a server displaces the sessions that a burst left over.
    idle: Mutex<Vec<Session>>,
    permits: Semaphore,
}

/// The right to one append in flight. It returns its session to the pool when it is dropped.
pub(crate) struct Lease<'a> {
    pool: &'a Pool,
    pub(crate) session: Option<Session>,
    _permit: SemaphorePermit<'a>,
}

impl Default for Pool {
    fn default() -> Self {
        Self { idle: Mutex::default(), permits: Semaphore::new(MAX_SESSIONS) }
    }
}

impl Pool {
    pub(crate) async fn lease(&self) -> Lease<'_> {
        let permit = self.permits.acquire().await.expect("the semaphore is never closed");
        Lease { pool: self, session: self.take(), _permit: permit }
    }

    pub(crate) fn take(&self) -> Option<Session> {
        lock(&self.idle).pop()
    }
}

impl Lease<'_> {
    /// The session's id and a new number. The number is spent before anything is sent, so a call
    /// that is cancelled never lends its answer to the next.
    pub(crate) fn next_request(&mut self) -> Option<(HeaderValue, u64)> {
        let session = self.session.as_mut()?;
        session.last_number += 1;
        Some((session.id.clone(), session.last_number))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        lock(&self.pool.idle).extend(self.session.take());
    }
}
