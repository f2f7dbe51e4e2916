//! The parts of a request, each refused as JSON if it is wrong.

use std::sync::Arc;

use axum::extract::{self, FromRequest, FromRequestParts};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use barelog::limits::MAX_NAME;
use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::api::Api;
use super::body;
use super::conditions::Conditions;
use super::error::Problem;
use crate::ids::AppendId;
use crate::node::Node;
use crate::request::{Reply, Request};

const FORWARD: &str = "barelog-forward";
const SESSION: &str = "barelog-session";
const NUMBER: &str = "barelog-request";

pub(super) struct Path<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<Api>> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(parts, api).await;
        Ok(Self(path.map_err(|wrong| Problem::bad_request(wrong.body_text()))?.0))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<Arc<Api>> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<Api>) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&parts.uri);
        Ok(Self(query.map_err(|wrong| Problem::bad_request(wrong.body_text()))?.0))
    }
}

/// The name of a partition or of a consumer.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub(super) String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.len() {
            1..=MAX_NAME => Ok(Self(name)),
            length => Err(format!("a name has 1 to {MAX_NAME} bytes, and this one has {length}")),
        }
    }
}

/// A header that must be of this form if it is there.
fn header<T: std::str::FromStr>(
    headers: &HeaderMap,
    name: &str,
    form: &str,
) -> Result<Option<T>, Problem> {
    let parsed = headers.get(name).map(|value| value.to_str().ok()?.parse().ok());
    parsed
        .map(|parsed| {
            parsed.ok_or_else(|| Problem::bad_request(format_args!("{name} must be {form}")))
        })
        .transpose()
}

/// The session and the number of an append, if it has them.
pub(super) struct InSession(pub(super) Option<AppendId>);

impl FromRequestParts<Arc<Api>> for InSession {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<Api>) -> Result<Self, Problem> {
        let session =
            header(&parts.headers, SESSION, "an id from POST /v1/partitions/{name}/sessions")?;
        match (session, header(&parts.headers, NUMBER, "a number")?) {
            (Some(session), Some(number)) => Ok(Self(Some(AppendId { session, number }))),
            (None, None) => Ok(Self(None)),
            _ => Err(Problem::bad_request(format_args!("{SESSION} and {NUMBER} go together"))),
        }
    }
}

/// The whole body of a request.
pub(super) struct Upload(pub(super) Bytes);

impl FromRequest<Arc<Api>> for Upload {
    type Rejection = Problem;

    async fn from_request(request: extract::Request, api: &Arc<Api>) -> Result<Self, Problem> {
        // The largest record that an append takes must fit an import, with its time and length.
        let extra = if request.uri().path().ends_with("/imports") { 12 } else { 0 };
        let mut body = request.into_body();
        api.bodies.receive(&mut body, extra).await.map(Self).inspect_err(|_| body::discard(body))
    }
}

impl Upload {
    /// Whatever its content type says, since curl's `-d` calls everything a form.
    pub(super) fn json<T: DeserializeOwned>(&self, form: &str) -> Result<T, Problem> {
        serde_json::from_slice(&self.0).map_err(|error| {
            Problem::bad_request(format_args!("the body must be JSON like {form}: {error}"))
        })
    }
}

/// The node that takes a request, and what the caller asks of the way that it is taken.
pub(super) struct Dispatcher {
    pub(super) node: Arc<Node>,
    pub(super) forwards: bool,
    conditions: Conditions,
}

impl FromRequestParts<Arc<Api>> for Dispatcher {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let forwards = match parts.headers.get(FORWARD).map(|value| value.as_bytes()) {
            None | Some(b"yes") => true,
            Some(b"no") => false,
            Some(_) => {
                return Err(Problem::bad_request(format_args!("{FORWARD} must be yes or no")));
            }
        };
        if forwards && !parts.method.is_safe() {
            api.node.wait_for_bootstrap().await;
        }
        let conditions = match parts.uri.query() {
            Some(_) => Query::from_request_parts(parts, api).await?.0,
            None => Conditions::default(),
        };
        Ok(Self { node: api.node.get()?, forwards, conditions })
    }
}

impl Dispatcher {
    pub(super) async fn dispatch(&self, request: Request) -> Result<Reply, Problem> {
        let request = self.conditions.apply(request)?;
        let answer = match self.forwards {
            true => self.node.router().route(request).await,
            false => self.node.router().answer(request).await,
        };
        answer.map_err(|refusal| {
            let mut problem = Problem::from(refusal);
            problem.primary_address =
                problem.primary.and_then(|node| self.node.address_of(node)).map(Into::into);
            problem
        })
    }
}
