//! Takes a call to the node that can serve it, in passes over the roster.

mod attempts;
mod backoff;

use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use http::header::{AUTHORIZATION, HeaderName};
use http::uri::Scheme;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use self::attempts::{Attempts, Step};
pub(crate) use self::backoff::{Backoff, Deadline};
use crate::call::{Call, Replay};
use crate::connection::Endpoint;
use crate::node::Node;
use crate::options::FOREVER;
use crate::roster::{Address, Roster};
use crate::sync::lock;
use crate::{Error, ErrorKind, Options, Result, tls};

const FORWARD: HeaderName = HeaderName::from_static("barelog-forward");
/// How long a node forwards for us before we look for the primary again.
const FORWARDING_LASTS: Duration = Duration::from_secs(10);

pub(crate) struct Router {
    nodes: Vec<Node>,
    authorization: Option<HeaderValue>,
    attempt_timeout: Duration,
}

/// Whether an attempt that has failed may have taken effect.
pub(crate) struct Doubt(pub(crate) bool);

/// The way to a group's primary that worked last.
#[derive(Default)]
pub(crate) struct Primary(Mutex<Option<Route>>);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Route {
    /// A place in the roster.
    node: usize,
    /// Set if that node forwards for us, to a primary that the roster does not name.
    forwards_until: Option<Instant>,
}

impl Route {
    fn direct(node: usize) -> Self {
        Self { node, forwards_until: None }
    }

    fn through(node: usize) -> Self {
        Self { node, forwards_until: Some(Instant::now() + FORWARDING_LASTS) }
    }

    fn is_current(&self) -> bool {
        self.forwards_until.is_none_or(|until| Instant::now() < until)
    }
}

impl Router {
    pub(crate) fn new(roster: &str, options: &Options) -> Result<Self> {
        let Roster { scheme, addresses } = Roster::parse(roster).map_err(Error::invalid)?;
        let Options { attempt_timeout, connect_timeout, ref ca, ref token, .. } = *options;
        if scheme == Scheme::HTTP && ca.is_some() {
            return Err(Error::invalid("a CA is given, but http:// has no TLS; use https://"));
        }
        let tls = (scheme == Scheme::HTTPS).then(|| tls::connector(ca.as_deref())).transpose()?;
        let node = |address| {
            Node::new(Endpoint { address, tls: tls.clone(), connect_timeout, attempt_timeout })
        };
        Ok(Self {
            nodes: addresses.into_iter().map(node).collect(),
            authorization: token.as_deref().map(authorization).transpose()?,
            attempt_timeout,
        })
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        primary: &Primary,
        call: &Call,
        deadline: Deadline,
    ) -> Result<T> {
        call.parse(&self.send(primary, call, deadline).await?)
    }

    /// Returns the body of the call's success.
    pub(crate) async fn send(
        &self,
        primary: &Primary,
        call: &Call,
        deadline: Deadline,
    ) -> Result<Bytes> {
        let mut attempts = Attempts::new(call, &self.nodes);
        let mut backoff = Backoff::new();
        let mut forwarder = None;
        loop {
            let remembered = lock(&primary.0).filter(Route::is_current);
            let mut pass = self.pass(forwarder.take().map(Route::through).or(remembered));
            while let Some(route) = pass.pop() {
                let answer = self.attempt(call, route, attempts.timeouts(), deadline).await;
                match attempts.record(route.node, answer) {
                    Step::End(result) => {
                        if result.as_ref().err().is_none_or(is_from_a_primary) {
                            *lock(&primary.0) = Some(route);
                        }
                        return result;
                    }
                    Step::Hint(address) => match self.place_of(&address) {
                        Some(node) => pass.sort_by_key(|route| route.node == node),
                        // A token goes only to hosts that the user named.
                        None => forwarder = Some(route.node),
                    },
                    Step::Next => {}
                }
                if deadline.is_near() {
                    return Err(attempts.give_up());
                }
            }
            if attempts.is_hopeless() || !backoff.sleep(deadline).await {
                return Err(attempts.give_up());
            }
        }
    }

    /// Makes one attempt, by the way that worked last. If that fails, it says whether it is doubtful.
    pub(crate) async fn send_once(
        &self,
        primary: &Primary,
        call: &Call,
        deadline: Deadline,
    ) -> std::result::Result<Bytes, Doubt> {
        let route = lock(&primary.0).filter(Route::is_current).ok_or(Doubt(false))?;
        let mut attempts = Attempts::new(call, &self.nodes);
        match attempts.record(route.node, self.attempt(call, route, 0, deadline).await) {
            Step::End(Ok(body)) => Ok(body),
            _ => Err(Doubt(attempts.is_in_doubt())),
        }
    }

    /// Every node once, to be taken from the back: `first`, then the roster's order, and last of
    /// all those that have gone silent.
    fn pass(&self, first: Option<Route>) -> Vec<Route> {
        let others = (0..self.nodes.len()).filter(|node| first.is_none_or(|to| to.node != *node));
        let mut pass: Vec<_> = others.rev().map(Route::direct).chain(first).collect();
        pass.sort_by_cached_key(|route| !self.nodes[route.node].is_silent());
        pass
    }

    fn place_of(&self, address: &str) -> Option<usize> {
        let address = Address::parse(address)?;
        self.nodes.iter().position(|node| node.endpoint.address == address)
    }

    async fn attempt(
        &self,
        call: &Call,
        route: Route,
        timeouts: u32,
        deadline: Deadline,
    ) -> attempts::Answer {
        let node = &self.nodes[route.node];
        let mut request = call.request(&node.endpoint);
        if route.forwards_until.is_none() {
            request.headers_mut().insert(FORWARD, HeaderValue::from_static("no"));
        }
        if let Some(authorization) = &self.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        let max_silence = match call.replay {
            // No other node can be asked, and pings find out a node that has died.
            Replay::Never => FOREVER,
            // It grows, so that a cluster that is only slow still gets work done.
            _ => self.attempt_timeout * (1 << timeouts.min(2)) + call.wait(),
        };
        node.attempt(request, max_silence, deadline.end()).await
    }
}

fn is_from_a_primary(error: &Error) -> bool {
    use ErrorKind::{NoPosition, NoRecord, OutOfRange, Trimmed, WrongOffset};
    matches!(
        error.kind(),
        WrongOffset { .. } | OutOfRange { .. } | Trimmed { .. } | NoRecord | NoPosition
    )
}

fn authorization(token: &str) -> Result<HeaderValue> {
    let value = HeaderValue::try_from(format!("Bearer {token}")).ok();
    let mut value =
        value.filter(|_| !token.is_empty() && token.trim() == token).ok_or_else(|| {
            Error::invalid("a token is one line of text, with no spaces at its ends, and not empty")
        })?;
    value.set_sensitive(true);
    Ok(value)
}
