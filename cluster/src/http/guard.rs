//! Checks each request's token and origin, and bounds the requests in flight, before any route runs.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tower_service::Service;

use super::body;
use super::error::Problem;
use super::metrics::Metrics;
use super::places::Ticket;
use crate::peer;
use crate::refusal::{Reason, Refusal};
use crate::security::Token;
use crate::settings::Settings;

const MAX_REQUESTS: usize = 32_768;
const HEALTH: &str = "/health";
/// A name may begin with this, which no UTF-8 has. URL libraries then leave the names `.` and `..` alone.
const NAME_ESCAPE: &str = "/%FF";

pub(super) struct Guard {
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    router: Router,
    requests: Semaphore,
}

impl Guard {
    pub(super) fn new(settings: Arc<Settings>, metrics: Arc<Metrics>, router: Router) -> Self {
        Self { settings, metrics, router, requests: Semaphore::new(MAX_REQUESTS) }
    }

    /// Peers and health checks are served on a connection that gets no place.
    pub(super) async fn handle(&self, request: Request<Incoming>, ticket: &Ticket) -> Response {
        let (started, request) = (Instant::now(), unescape_names(request.map(Body::new)));
        let permit = self.check(&request).and_then(|()| {
            let is_vital = [peer::PATH, HEALTH].contains(&request.uri().path());
            match self.requests.try_acquire() {
                permit if is_vital => Ok(permit.ok()),
                Ok(permit) if ticket.take_place() => Ok(Some(permit)),
                _ => Err(Reason::Busy.because(
                    "this node has all the connections or requests that it takes; try again later",
                )),
            }
        });
        let mut response = match permit {
            Ok(_permit) => self.router.clone().call(request).await.into_response(),
            Err(refusal) => {
                body::discard(request.into_body());
                Problem::from(refusal).into_response()
            }
        };
        // A record is never a page, whatever it looks like.
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        self.metrics.count(&response, started.elapsed());
        response
    }

    fn check(&self, request: &Request) -> Result<(), Refusal> {
        let security = self.settings.security.credentials();
        let given = request.headers().get(AUTHORIZATION);
        let is_given =
            |token: &Option<Token>| token.as_ref().is_some_and(|token| token.is_given_in(given));
        let token = match request.uri().path() {
            HEALTH => return Ok(()),
            peer::PATH => &security.peers_token,
            // A node that is added is told the peers' token.
            path if path.starts_with("/v1/members/") || path.starts_with("/v1/cluster/") => {
                &security.peers_token
            }
            // Whoever may change the cluster may see what comes of that.
            "/v1/members" | "/v1/cluster" if is_given(&security.peers_token) => return Ok(()),
            _ => &security.callers_token,
        };
        match token {
            Some(_) if is_given(token) => Ok(()),
            Some(_) if is_given(&security.callers_token) => Err(Reason::Unauthorized.because("this needs the peers' token, and the callers' was given")),
            Some(_) => Err(Reason::Unauthorized.because("the token is missing or wrong; send `Authorization: Bearer TOKEN`")),
            None if self.may_be_a_web_page(request) => Err(Reason::Forbidden.because(
                "a server with no token serves no web pages, and on loopback answers only to localhost, \
                 an IP address or a name in its roster; start it with --token-file",
            )),
            None => Ok(()),
        }
    }

    /// Loopback keeps no browser out: a page can post to it, or have its own name resolve to it.
    fn may_be_a_web_page(&self, request: &Request) -> bool {
        let given = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
        let is_ours = |authority: Authority| {
            let host = authority.host();
            host.eq_ignore_ascii_case("localhost")
                || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self.settings.roster.values().any(|address| authority == **address)
        };
        request.headers().contains_key(ORIGIN)
            || (self.settings.security.is_local
                && !request.uri().authority().cloned().or_else(given).is_none_or(is_ours))
    }
}

fn unescape_names(mut request: Request) -> Request {
    if request.uri().path().contains(NAME_ESCAPE) {
        let (mut parts, path) =
            (request.uri().clone().into_parts(), request.uri().path().replace(NAME_ESCAPE, "/"));
        let target =
            request.uri().query().map_or_else(|| path.clone(), |query| format!("{path}?{query}"));
        parts.path_and_query = target.parse().ok();
        *request.uri_mut() = parts.try_into().unwrap_or_default();
    }
    request
}
