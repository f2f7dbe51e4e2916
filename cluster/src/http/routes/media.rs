//! The media types of records that are not in JSON.

use axum::http::HeaderMap;
use utoipa::ToSchema;

pub(super) const FRAMED: &str = "application/vnd.barelog.records";

/// Any bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only describes a body")]
pub(super) struct Binary(Vec<u8>);

/// Whether this header names [`FRAMED`].
pub(super) fn names_framed(headers: &HeaderMap, name: &str) -> bool {
    let values = headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
    values
        .flat_map(|value| value.split([',', ';']))
        .any(|kind| kind.trim().eq_ignore_ascii_case(FRAMED))
}
