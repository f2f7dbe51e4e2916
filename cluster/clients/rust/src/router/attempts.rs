//! What one call has learnt so far, and what each answer means for it.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{Response, StatusCode};

use crate::call::{Call, Replay};
use crate::connection::Failure;
use crate::error::Refusal;
use crate::node::Node;
use crate::{Error, ErrorKind, Result};

pub(super) type Answer = std::result::Result<Response<Bytes>, Failure>;

pub(super) enum Step {
    End(Result<Bytes>),
    Next,
    /// Go on, and this address is said to be the primary's.
    Hint(String),
}

pub(super) struct Attempts<'a> {
    call: &'a Call,
    nodes: &'a [Node],
    /// An attempt may have taken effect. Nothing clears this.
    doubt: bool,
    timeouts: u32,
    /// Why each node, by its place in the roster, last failed to serve the call.
    errors: BTreeMap<usize, Error>,
}

impl<'a> Attempts<'a> {
    pub(super) fn new(call: &'a Call, nodes: &'a [Node]) -> Self {
        Self { call, nodes, doubt: false, timeouts: 0, errors: BTreeMap::new() }
    }

    pub(super) fn timeouts(&self) -> u32 {
        self.timeouts
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.doubt
    }

    pub(super) fn record(&mut self, node: usize, answer: Answer) -> Step {
        match answer {
            Ok(answer) if answer.status() == StatusCode::OK => Step::End(Ok(answer.into_body())),
            Ok(answer) => match serde_json::from_slice(answer.body()) {
                Ok(refusal) => self.refused(node, refusal),
                Err(_) => self.not_from_barelog(node, answer.status()),
            },
            Err(Failure::Unsent(why)) => self.go_on(node, Error::new(ErrorKind::Unreachable, why)),
            Err(Failure::Tls(why)) => self.go_on(node, Error::new(ErrorKind::Tls, why)),
            Err(Failure::Lost(why)) => self.unanswered(node, &why),
            Err(Failure::TimedOut) => {
                self.timeouts += 1;
                self.unanswered(node, "timed out")
            }
        }
    }

    fn refused(&mut self, node: usize, mut refusal: Refusal) -> Step {
        let (certain, hint) = (refusal.is_certain(), refusal.primary_address.take());
        let error = refusal.into_error();
        match error.kind() {
            // It speaks of earlier attempts. This one stored nothing.
            ErrorKind::SessionGone => self.fail(error),
            _ if !certain => self.doubtful(node, error),
            // A session repeats its first answer, so no earlier attempt was stored either.
            ErrorKind::WrongOffset { .. } => Step::End(Err(error)),
            ErrorKind::Unavailable | ErrorKind::Busy => {
                self.errors.insert(node, error);
                hint.map_or(Step::Next, Step::Hint)
            }
            _ => self.fail(error),
        }
    }

    /// Something else has answered, such as a proxy, and its word proves nothing.
    fn not_from_barelog(&mut self, node: usize, status: StatusCode) -> Step {
        let message = format!("the answer, {status}, is not barelog's; check the address");
        let error = Error::new(ErrorKind::Protocol, message);
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return self.doubtful(node, error);
        }
        self.doubt = true;
        self.fail(error)
    }

    fn unanswered(&mut self, node: usize, why: &str) -> Step {
        self.doubtful(node, Error::new(ErrorKind::NoAnswer, format!("no answer came: {why}")))
    }

    fn doubtful(&mut self, node: usize, error: Error) -> Step {
        self.doubt = true;
        if self.call.replay == Replay::Never { self.fail(error) } else { self.go_on(node, error) }
    }

    fn go_on(&mut self, node: usize, error: Error) -> Step {
        self.errors.insert(node, error);
        Step::Next
    }

    fn fail(&self, error: Error) -> Step {
        Step::End(Err(self.with_outcome(error)))
    }

    fn with_outcome(&self, error: Error) -> Error {
        error.unknown_if(self.doubt && self.call.is_write())
    }

    /// Whether another pass is of no use.
    pub(super) fn is_hopeless(&self) -> bool {
        match self.cause() {
            ErrorKind::Tls => true,
            ErrorKind::Busy => self.call.replay == Replay::OpensSession,
            _ => false,
        }
    }

    fn cause(&self) -> ErrorKind {
        let mut kinds = self.errors.values().map(Error::kind);
        if kinds.clone().all(|kind| kind == ErrorKind::Tls) {
            ErrorKind::Tls
        } else if kinds.clone().any(|kind| kind == ErrorKind::Busy) {
            ErrorKind::Busy
        } else if kinds.all(|kind| matches!(kind, ErrorKind::Unreachable | ErrorKind::Tls)) {
            ErrorKind::Unreachable
        } else {
            ErrorKind::Unavailable
        }
    }

    pub(super) fn give_up(&self) -> Error {
        let kind = self.cause();
        let summary = match kind {
            ErrorKind::Tls => "TLS failed",
            ErrorKind::Busy => "the cluster is too busy",
            ErrorKind::Unreachable => "no node can be reached",
            _ => "no primary answered in time",
        };
        let reasons = self.errors.iter().map(|(node, error)| {
            format!("[{}: {error}]", self.nodes[*node].endpoint.address.authority)
        });
        let message = format!("{summary} {}", reasons.collect::<Vec<_>>().join(" "));
        self.with_outcome(Error::new(kind, message))
    }
}
