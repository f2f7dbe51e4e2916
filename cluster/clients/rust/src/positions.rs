//! The conditional change of a consumer's position.

use http::Method;
use serde_json::json;

use crate::call::{Call, Replay};

pub(crate) fn set_if(path: String, expected: Option<u64>, offset: u64, replay: Replay) -> Call {
    let expected = expected.map_or("none".into(), |offset| offset.to_string());
    Call::new(Method::PUT, path, replay)
        .query("expected_position", Some(expected))
        .json(json!({ "offset": offset }))
}
