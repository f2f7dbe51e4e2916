//! Sends each append under a session, so that a retry stores nothing twice.

use http::Method;

use tokio::time::timeout_at;

use crate::call::{Call, Replay};
use crate::reports::Offset;
use crate::router::{Backoff, Deadline};
use crate::sessions::{Pool, Session};
use crate::target::Target;
use crate::{Error, ErrorKind, Result};

/// Sends an append, and returns the offset of its first record.
///
/// The router retries under one session and number. This loop takes another session only for an
/// append that is certainly not stored.
pub(crate) async fn store(
    target: &Target,
    pool: &Pool,
    mut call: Call,
    deadline: Deadline,
) -> Result<u64> {
    let mut lease = timeout_at(deadline.end(), pool.lease()).await.map_err(|_| {
        Error::new(ErrorKind::Busy, "the partition's other appends took up the deadline")
    })?;
    let mut backoff = Backoff::new();
    loop {
        let Some((session, number)) = lease.next_request() else {
            lease.session =
                Some(Box::pin(open_session(target, false, || pool.take(), deadline)).await?);
            continue;
        };
        call = call.in_session(session, number);
        let error = match target.json(&call, deadline).await {
            Ok(Offset { offset }) => return Ok(offset),
            Err(error) => error,
        };
        if !matches!(error.kind(), ErrorKind::SessionGone | ErrorKind::NoPartition) {
            return Err(error);
        }
        lease.session = None;
        if error.is_unknown() || !backoff.sleep(deadline).await {
            return Err(error);
        }
    }
}

/// Opens a session. While the partition has too many, a `spare` one will do.
pub(crate) async fn open_session(
    target: &Target,
    is_ordered: bool,
    spare: impl Fn() -> Option<Session>,
    deadline: Deadline,
) -> Result<Session> {
    let call = Call::new(Method::POST, target.path("/sessions"), Replay::OpensSession)
        .query("ordered", is_ordered.then_some(true));
    let mut backoff = Backoff::new();
    loop {
        let error = match target.json(&call, deadline).await {
            Ok(opened) => return Session::new(opened),
            Err(error) => error,
        };
        // An open finds no partition when a delete overtakes it.
        let is_transient = matches!(error.kind(), ErrorKind::Busy | ErrorKind::NoPartition);
        if !is_transient || !backoff.sleep(deadline).await {
            return Err(error);
        }
        if let Some(session) = spare() {
            return Ok(session);
        }
    }
}

/// A session that is not ended does no harm: the server displaces it.
pub(crate) async fn end_session(target: &Target, session: Session, deadline: Deadline) {
    let path = target.path(format_args!("/sessions/{}", session.segment));
    let _ = target.send(&Call::new(Method::DELETE, path, Replay::Harmless), deadline).await;
}
