//! Bodies, within their bounds of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::error::Problem;
use crate::budget::Budget;
use crate::refusal::Reason;
use crate::settings::Settings;
use crate::task;

/// In bytes a second. A slower body runs out of time, however steadily it drips.
const MIN_RATE: f64 = 65_536.0;
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Bodies {
    budget: Arc<Budget>,
    max_size: usize,
    /// How long a caller may be silent in the middle of a body.
    max_silence: Duration,
}

impl Bodies {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            budget: Arc::clone(&settings.budget),
            max_size: settings.max_body,
            max_silence: settings.caller_timeout,
        }
    }

    /// The body of a response, which a slow caller may keep in memory for a while.
    pub(super) fn outgoing(&self, bytes: impl Into<Bytes>) -> Result<Bytes, Problem> {
        Ok(self.budget.answers.hold(bytes)?)
    }

    /// What the body of a request was decoded to.
    pub(super) fn decoded(&self, bytes: impl Into<Bytes>) -> Result<Bytes, Problem> {
        Ok(self.budget.requests.hold(bytes)?)
    }

    pub(super) async fn receive(&self, body: &mut Body, extra: usize) -> Result<Bytes, Problem> {
        let limit = self.max_size + extra;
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
        let (mut started, mut charge) = (None, self.budget.requests.try_charge(0)?);
        let mut bytes = BytesMut::with_capacity(body.size_hint().lower() as usize);
        while !body.is_end_stream() {
            let earned = Duration::from_secs_f64(bytes.len() as f64 / MIN_RATE);
            let frame = match body.frame().now_or_never() {
                Some(frame) => Ok(frame),
                None => {
                    let now = Instant::now();
                    timeout_at(
                        (*started.get_or_insert(now) + earned).min(now) + self.max_silence,
                        body.frame(),
                    )
                    .await
                }
            };
            let Ok(frame) = frame else {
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
            charge.add(self.budget.requests.try_charge(data.len())?);
            bytes.extend_from_slice(&data);
        }
        Ok(charge.attach(bytes.freeze()))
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
