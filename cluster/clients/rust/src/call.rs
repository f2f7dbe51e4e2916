//! A request, before it is known which node gets it.

use std::fmt::{Display, Write};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName};
use http::{HeaderMap, HeaderValue, Method, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::connection::Endpoint;
use crate::{Error, ErrorKind, Result};

const SESSION: HeaderName = HeaderName::from_static("barelog-session");
const REQUEST: HeaderName = HeaderName::from_static("barelog-request");
const MAX_NAME: usize = 255;
/// Dots are encoded too, since "." and ".." mean something in a path.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// What sending a request again may do, when nobody knows what became of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replay {
    /// No harm, and the caller need not learn of it: a read, or the end of a session.
    Harmless,
    /// The same, but `busy` goes back to the caller, who may find an idle session by then.
    OpensSession,
    /// It takes effect at most once, because of its session or its condition.
    Guarded,
    /// It might undo a later write, or hit a new partition of the same name.
    Never,
}

pub(crate) struct Call {
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Bytes,
    pub(crate) replay: Replay,
    /// When a long poll is over. A retry waits only for what is left.
    poll_until: Option<Instant>,
}

impl Call {
    pub(crate) fn new(method: Method, path: impl Into<String>, replay: Replay) -> Self {
        let (headers, body) = Default::default();
        Self { method, path: path.into(), headers, body, replay, poll_until: None }
    }

    pub(crate) fn read(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path, Replay::Harmless)
    }

    pub(crate) fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    pub(crate) fn body(self, media_type: &'static str, body: Bytes) -> Self {
        Self { body, ..self }.header(CONTENT_TYPE, HeaderValue::from_static(media_type))
    }

    pub(crate) fn json(self, value: serde_json::Value) -> Self {
        self.body("application/json", value.to_string().into())
    }

    pub(crate) fn in_session(self, session: HeaderValue, number: u64) -> Self {
        // This keeps it out of HTTP/2's table of headers, where it would push the others out.
        let mut number = HeaderValue::from(number);
        number.set_sensitive(true);
        self.header(SESSION, session).header(REQUEST, number)
    }

    pub(crate) fn query(mut self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().for_each(|value| add_query(&mut self.path, name, value));
        self
    }

    pub(crate) fn poll(self, wait: Duration) -> Self {
        Self { poll_until: (!wait.is_zero()).then(|| Instant::now() + wait), ..self }
    }

    /// How long the node may hold the request before it answers.
    pub(crate) fn wait(&self) -> Duration {
        self.poll_until.map_or(Duration::ZERO, |until| until - Instant::now())
    }

    pub(crate) fn is_write(&self) -> bool {
        matches!(self.replay, Replay::Guarded | Replay::Never)
    }

    pub(crate) fn request(&self, endpoint: &Endpoint) -> Request<Bytes> {
        let mut path = self.path.clone();
        if self.poll_until.is_some() {
            add_query(&mut path, "wait_ms", self.wait().as_micros().div_ceil(1000) as u64);
        }
        let mut request = Request::new(self.body.clone());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = endpoint.uri(&path);
        *request.headers_mut() = self.headers.clone();
        request
    }

    /// Reads the JSON of a success. If that fails, a write has most likely happened.
    pub(crate) fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| {
            Error::new(ErrorKind::Protocol, format!("the answer is not barelog's: {error}"))
                .unknown_if(self.is_write())
        })
    }
}

pub(crate) fn add_query(path: &mut String, name: &str, value: impl Display) {
    let (separator, value) = (if path.contains('?') { '&' } else { '?' }, value.to_string());
    write!(path, "{separator}{name}={}", utf8_percent_encode(&value, ENCODED))
        .expect("a string takes any text");
}

/// A name as one segment of a path. `what` says whose it is.
pub(crate) fn segment(what: &str, name: &str) -> Result<String> {
    match name.len() {
        1..=MAX_NAME => Ok(utf8_percent_encode(name, ENCODED).to_string()),
        length => Err(Error::invalid(format!(
            "a {what}'s name has 1 to {MAX_NAME} bytes, and this one has {length}"
        ))),
    }
}
