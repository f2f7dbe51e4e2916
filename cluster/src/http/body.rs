//! Bodies, within their bounds of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::error::Problem;
use crate::refusal::Reason;
use crate::task;

/// The bytes of all bodies, in and out, that may be in memory at once.
const BUDGET: usize = 256 << 20;
/// In bytes a second. A slower body runs out of time, however steadily it drips.
const MIN_RATE: f64 = 65_536.0;
const LINGER: Duration = Duration::from_secs(2);

/// Bytes that count against the budget for as long as any part of them is held.
struct Charged {
    bytes: Bytes,
    _charge: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) struct Bodies {
    budget: Arc<Semaphore>,
    max_size: usize,
    /// How long a caller may be silent in the middle of a body.
    max_silence: Duration,
}

impl Bodies {
    pub(super) fn new(max_size: usize, max_silence: Duration) -> Self {
        Self { budget: Arc::new(Semaphore::new(BUDGET)), max_size, max_silence }
    }

    fn charge(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
        let charge =
            Arc::clone(&self.budget).try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX));
        charge.map_err(|_| {
            Reason::Busy.because("too many bytes are in flight; try again later").into()
        })
    }

    /// The body of a response, which a slow caller may keep in memory for a while.
    pub(super) fn outgoing(&self, bytes: impl Into<Bytes>) -> Result<Bytes, Problem> {
        let bytes = bytes.into();
        Ok(Bytes::from_owner(Charged { _charge: self.charge(bytes.len())?, bytes }))
    }

    pub(super) async fn receive(&self, body: &mut Body) -> Result<Bytes, Problem> {
        let limit = self.max_size;
        let too_large = || {
            let text = format!(
                "the body is over the limit of {limit} bytes; split it, or raise --max-body"
            );
            Problem::from(Reason::TooLarge.because(text))
        };
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        // Only what has arrived is charged, so that promises of large bodies crowd nobody out.
        let (started, mut charge) = (Instant::now(), self.charge(0)?);
        let mut bytes = BytesMut::with_capacity(body.size_hint().lower() as usize);
        while !body.is_end_stream() {
            let earned = Duration::from_secs_f64(bytes.len() as f64 / MIN_RATE);
            let deadline = (started + earned).min(Instant::now()) + self.max_silence;
            let Ok(frame) = timeout_at(deadline, body.frame()).await else {
                return Err(Reason::TooSlow
                    .because("the body did not arrive in time; send it again")
                    .into());
            };
            let Some(frame) = frame else { break };
            let frame = frame.map_err(|error| {
                Problem::bad_request(format_args!("the body is cut short: {error}"))
            })?;
            let Ok(data) = frame.into_data() else { continue };
            if bytes.len() + data.len() > limit {
                return Err(too_large());
            }
            charge.merge(self.charge(data.len())?);
            bytes.extend_from_slice(&data);
        }
        Ok(Bytes::from_owner(Charged { bytes: bytes.freeze(), _charge: charge }))
    }
}

/// Takes in, for a moment, what a caller who was refused is still sending. To close on unread bytes
/// resets the connection, and the caller would not see the refusal.
pub(super) fn discard(mut body: Body) {
    if !body.is_end_stream() {
        let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
        task::spawn(async { drop(timeout(LINGER, drain).await) });
    }
}
