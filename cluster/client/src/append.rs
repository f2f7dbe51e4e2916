//! Appends, each of which goes under a session.

use std::ops::Range;

use bytes::Bytes;
use http::Method;
use http::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use tokio::time::timeout_at;

use crate::call::{Call, Replay};
use crate::partition::Offset;
use crate::router::{Backoff, Deadline};
use crate::sessions::Session;
use crate::{Error, ErrorKind, Partition, Result, records};

const SESSION: HeaderName = HeaderName::from_static("barelog-session");
const REQUEST: HeaderName = HeaderName::from_static("barelog-request");

impl Partition {
    /// Appends a record, and returns its offset once a quorum has it durably. It makes the
    /// partition if there is none.
    ///
    /// The record is stored at most once. Appends that are in flight together are stored in any
    /// order; use a batch, or await each, to keep one.
    pub async fn append(&self, record: impl AsRef<[u8]>) -> Result<u64> {
        let call = Call::new(Method::POST, self.path("/records"), Replay::InSession);
        let record = Bytes::copy_from_slice(record.as_ref());
        self.store(call.body("application/octet-stream", record)).await
    }

    /// Appends one or more records, all or none, and returns their offsets.
    pub async fn append_many(&self, records: &[impl AsRef<[u8]>]) -> Result<Range<u64>> {
        self.store_batch(None, records).await
    }

    /// Appends the records only if the first gets `offset`, and otherwise fails with
    /// [`ErrorKind::WrongOffset`].
    pub async fn append_at(&self, offset: u64, records: &[impl AsRef<[u8]>]) -> Result<Range<u64>> {
        self.store_batch(Some(offset), records).await
    }

    async fn store_batch(
        &self,
        expected: Option<u64>,
        batch: &[impl AsRef<[u8]>],
    ) -> Result<Range<u64>> {
        let call = Call::new(Method::POST, self.path("/batches"), Replay::InSession)
            .query("expected_offset", expected)
            .body(records::MEDIA_TYPE, records::encode(batch)?);
        let first = self.store(call).await?;
        Ok(first..first.saturating_add(batch.len() as u64))
    }

    /// The router retries under one session and number. This loop takes another session only for
    /// an append that is certainly not stored.
    async fn store(&self, mut call: Call) -> Result<u64> {
        let (deadline, pool) = (self.client.deadline(), &self.state.sessions);
        let mut seat = timeout_at(deadline.end(), pool.seat()).await.map_err(|_| {
            Error::new(ErrorKind::Busy, "the partition's other appends took up the deadline")
        })?;
        let mut backoff = Backoff::new();
        loop {
            let Some((session, number)) = seat.next_request() else {
                seat.session = Some(Box::pin(self.find_session(deadline)).await?);
                continue;
            };
            // This keeps it out of HTTP/2's table of headers, where it would push the others out.
            let mut number = HeaderValue::from(number);
            number.set_sensitive(true);
            call = call.header(SESSION, session).header(REQUEST, number);
            let error = match self.json(&call, deadline).await {
                Ok(Offset { offset }) => return Ok(offset),
                Err(error) => error,
            };
            if !matches!(error.kind(), ErrorKind::SessionGone | ErrorKind::NoPartition) {
                return Err(error);
            }
            seat.session = None;
            if error.is_unknown() || !backoff.sleep(deadline).await {
                return Err(error);
            }
        }
    }

    /// Opens a session. While the partition has too many, one that falls idle will do.
    async fn find_session(&self, deadline: Deadline) -> Result<Session> {
        #[derive(Deserialize)]
        struct Opened {
            session: String,
        }
        let call = Call::new(Method::POST, self.path("/sessions"), Replay::OpensSession);
        let mut backoff = Backoff::new();
        loop {
            let error = match self.json(&call, deadline).await {
                Ok(Opened { session }) => return Session::new(&session),
                Err(error) => error,
            };
            // An open finds no partition when a delete overtakes it.
            let passes = matches!(error.kind(), ErrorKind::Busy | ErrorKind::NoPartition);
            if !passes || !backoff.sleep(deadline).await {
                return Err(error);
            }
            if let Some(session) = self.state.sessions.take() {
                return Ok(session);
            }
        }
    }

    /// A session that is not ended does no harm: the server displaces it.
    pub(crate) async fn end_session(self, session: Session, deadline: Deadline) {
        let path = self.path(format_args!("/sessions/{}", session.segment));
        let _ = self.send(&Call::new(Method::DELETE, path, Replay::Harmless), deadline).await;
    }
}
