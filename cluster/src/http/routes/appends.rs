//! The routes that append.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::media::{Binary, names_framed};
use crate::command::Command;
use crate::http::api::Api;
use crate::http::batch::{Batch, Framed};
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, InSession, Name, Path, Query, Upload};
use crate::ids::AppendId;
use crate::records::Records;
use crate::refusal::Reason;
use crate::request::{Reply, Request};

/// It leaves room for more appends than any cluster makes.
const MAX_OFFSET: u64 = 1 << 62;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "the dispatcher applies these, and this refuses all others")]
pub(super) struct Condition {
    /// Store it only if its first record gets this offset.
    expected_offset: Option<u64>,
    /// Store it only if the partition has this id.
    partition_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Appended {
    /// That of the first record.
    offset: u64,
    /// For a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
}

/// Append one record
#[utoipa::path(post, path = "/v1/partitions/{name}/records",
    params(("name" = String, Path), Condition,
        ("Barelog-Session" = Option<String>, Header), ("Barelog-Request" = Option<u64>, Header)),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = 200, description = "A quorum has it durably", body = Appended)))]
pub(super) async fn append(
    State(api): State<Arc<Api>>,
    Path(name): Path<Name>,
    _: Query<Condition>,
    InSession(id): InSession,
    dispatcher: Dispatcher,
    Upload(record): Upload,
) -> Result<Json<Appended>, Problem> {
    let offset = store(&api, &dispatcher, name, Records::One(record), id).await?;
    Ok(Json(Appended { offset, count: None }))
}

/// Append records, all or none
#[utoipa::path(post, path = "/v1/partitions/{name}/batches",
    params(("name" = String, Path), Condition,
        ("Barelog-Session" = Option<String>, Header), ("Barelog-Request" = Option<u64>, Header)),
    request_body(content((Batch = "application/json"), (Binary = "application/vnd.barelog.records"))),
    responses((status = 200, description = "A quorum has them durably", body = Appended)))]
pub(super) async fn append_batch(
    State(api): State<Arc<Api>>,
    Path(name): Path<Name>,
    _: Query<Condition>,
    InSession(id): InSession,
    headers: HeaderMap,
    dispatcher: Dispatcher,
    upload: Upload,
) -> Result<Json<Appended>, Problem> {
    let records = if names_framed(&headers, CONTENT_TYPE.as_str()) {
        Records::from_framed(upload.0).ok_or_else(|| {
            Problem::bad_request("the last record is cut short; each is a big-endian length of 4 bytes, and its bytes")
        })?
    } else {
        let Batch { records: Framed { count, bytes } } =
            upload.json(r#"{"records": ["BASE64"]}"#)?;
        drop(upload);
        Records::Many { count: count as u32, framed: api.bodies.decoded(bytes)? }
    };
    let count = check_count(&records)?;
    if count == 0 {
        return Err(Problem::bad_request("the batch has no record"));
    }
    let offset = store(&api, &dispatcher, name, records, id).await?;
    Ok(Json(Appended { offset, count: Some(count) }))
}

fn check_count(records: &Records) -> Result<u64, Problem> {
    match records.count() {
        count @ ..=Records::MAX_COUNT => Ok(count),
        count => {
            let text = format!(
                "the batch has {count} records, over the limit of {}; split it",
                Records::MAX_COUNT
            );
            Err(Reason::TooLarge.because(text).into())
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Place {
    /// The offset of the first record, which must be the partition's next. With no records, the
    /// partition's next offset moves up to it.
    offset: u64,
    /// Store them only if the partition has this id.
    #[expect(dead_code, reason = "the dispatcher applies it")]
    partition_id: Option<String>,
}

/// Append records that have their times, as a restore does
#[utoipa::path(post, path = "/v1/partitions/{name}/imports", params(("name" = String, Path), Place),
    request_body(content = Binary, content_type = "application/vnd.barelog.records"),
    responses((status = 200, description = "A quorum has them durably", body = Appended)))]
pub(super) async fn import(
    Path(name): Path<Name>,
    Query(Place { offset, .. }): Query<Place>,
    dispatcher: Dispatcher,
    Upload(body): Upload,
) -> Result<Json<Appended>, Problem> {
    let records = Records::from_timed(body).ok_or_else(|| {
        Problem::bad_request("each record must be a big-endian time of 8 bytes, a length of 4 and its bytes, and the times must not decrease")
    })?;
    let count = check_count(&records)?;
    if offset > MAX_OFFSET {
        return Err(Problem::bad_request(format_args!("the offset must be at most {MAX_OFFSET}")));
    }
    dispatcher.dispatch(Request::write(name.0, Command::Import(offset, records))).await?;
    Ok(Json(Appended { offset, count: Some(count) }))
}

async fn store(
    api: &Api,
    dispatcher: &Dispatcher,
    name: Name,
    records: Records,
    id: Option<AppendId>,
) -> Result<u64, Problem> {
    let (count, size) = (records.count(), records.size());
    let command = Command::Append { records, expected: None, id };
    let reply = dispatcher.dispatch(Request::write(name.0, command)).await?;
    let Reply::Offset(offset) = reply else { return Err(Problem::unexpected()) };
    api.metrics.count_appended(count, size);
    Ok(offset)
}
