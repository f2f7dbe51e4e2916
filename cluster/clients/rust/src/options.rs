//! A client's settings.

use std::fmt;
use std::time::Duration;

/// Longer times are cut to this, so that adding them to the clock cannot overflow.
pub(crate) const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// The settings of a [`Client`](crate::Client).
#[derive(Clone)]
#[non_exhaustive]
#[must_use]
pub struct Options {
    pub(crate) token: Option<String>,
    pub(crate) ca: Option<Vec<u8>>,
    pub(crate) deadline: Duration,
    pub(crate) attempt_timeout: Duration,
    pub(crate) connect_timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            token: None,
            ca: None,
            deadline: Duration::from_secs(30),
            attempt_timeout: Duration::from_secs(2),
            connect_timeout: Duration::from_secs(1),
        }
    }
}

impl Options {
    /// The cluster's token. It goes to the nodes of the roster and nowhere else; with `http://`,
    /// in clear text.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Trusts these certificates, in PEM, in place of the system's roots.
    pub fn ca(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca: Some(pem.into()), ..self }
    }

    /// How long a call may take with all its retries, beyond a fetch's wait. 30 s by default.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: deadline.min(FOREVER), ..self }
    }

    /// How long one node may take to answer before the next is asked. 2 s by default. Large
    /// requests and long polls get more, and so does a call that has timed out before.
    pub fn attempt_timeout(self, timeout: Duration) -> Self {
        Self { attempt_timeout: timeout.min(FOREVER), ..self }
    }

    /// How long it may take to connect to a node and get a first answer. 1 s by default.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        Self { connect_timeout: timeout.min(FOREVER), ..self }
    }
}

/// Leaves out the token.
impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Options")
            .field("deadline", &self.deadline)
            .field("attempt_timeout", &self.attempt_timeout)
            .field("connect_timeout", &self.connect_timeout)
            .finish_non_exhaustive()
    }
}
