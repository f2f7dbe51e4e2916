//! A refusal, as a status and JSON.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::ids::NodeId;
use crate::refusal::{Reason, Refusal};

/// Why a request was not done.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    #[serde(skip)]
    status: StatusCode,
    outcome: Outcome,
    /// Such as `not_primary` or `wrong_offset`. Later versions may add codes.
    code: &'static str,
    #[schema(value_type = String)]
    message: Box<str>,
    /// The node that is likely to be the primary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) primary: Option<NodeId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub(super) primary_address: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<u64>,
    /// With `wrong_position`: the position that is stored, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<u64>,
}

/// With `not_stored` the request has stored nothing and never will.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    NotStored,
    Unknown,
}

/// A problem's code, on its response, for the metrics.
#[derive(Clone, Copy)]
pub(super) struct Code(pub(super) &'static str);

pub(super) fn code_of(reason: Reason) -> (StatusCode, &'static str) {
    match reason {
        Reason::NotPrimary { .. } => (StatusCode::SERVICE_UNAVAILABLE, "not_primary"),
        Reason::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        Reason::Busy => (StatusCode::TOO_MANY_REQUESTS, "busy"),
        Reason::Full => (StatusCode::INSUFFICIENT_STORAGE, "full"),
        Reason::WrongOffset { .. } => (StatusCode::CONFLICT, "wrong_offset"),
        Reason::OutOfRange { .. } => (StatusCode::CONFLICT, "out_of_range"),
        Reason::Conflict => (StatusCode::CONFLICT, "conflict"),
        Reason::NoPartition => (StatusCode::NOT_FOUND, "no_partition"),
        Reason::NoRecord => (StatusCode::NOT_FOUND, "no_record"),
        Reason::NoPosition => (StatusCode::NOT_FOUND, "no_position"),
        Reason::NoRoute => (StatusCode::NOT_FOUND, "no_route"),
        Reason::Trimmed { .. } => (StatusCode::NOT_FOUND, "trimmed"),
        Reason::BadRequest => (StatusCode::BAD_REQUEST, "bad_request"),
        Reason::BadMethod => (StatusCode::METHOD_NOT_ALLOWED, "bad_request"),
        Reason::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
        Reason::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
        Reason::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too_slow"),
        Reason::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
        Reason::WrongPartition => (StatusCode::CONFLICT, "wrong_partition"),
        Reason::WrongPosition { .. } => (StatusCode::CONFLICT, "wrong_position"),
        Reason::Damaged | Reason::Lost { .. } => (StatusCode::INTERNAL_SERVER_ERROR, "damaged"),
        Reason::NoAnswer => (StatusCode::GATEWAY_TIMEOUT, "no_answer"),
        Reason::SessionGone => (StatusCode::CONFLICT, "session_gone"),
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { reason, message }: Refusal) -> Self {
        let (status, code) = code_of(reason);
        let (primary, first_offset, next_offset) = match reason {
            Reason::NotPrimary { primary } => (primary, None, None),
            Reason::Trimmed { first } => (None, Some(first), None),
            Reason::WrongOffset { next } | Reason::OutOfRange { next } | Reason::Lost { next } => {
                (None, None, Some(next))
            }
            _ => (None, None, None),
        };
        let outcome = if reason.is_unknown() { Outcome::Unknown } else { Outcome::NotStored };
        Self {
            status,
            outcome,
            code,
            message: message.into(),
            primary,
            primary_address: None,
            first_offset,
            next_offset,
            position: if let Reason::WrongPosition { position } = reason { position } else { None },
        }
    }
}

impl Problem {
    pub(super) fn bad_request(cause: impl std::fmt::Display) -> Self {
        Reason::BadRequest.because(cause).into()
    }

    /// For a reply of a kind that the request never gets from this version.
    pub(super) fn unexpected() -> Self {
        Refusal::no_answer("the primary replied with something else").into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        response.extensions_mut().insert(Code(self.code));
        if self.status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
