//! The routes that read records.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BufMut;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::media::{Binary, FRAMED, names_framed};
use crate::http::api::Api;
use crate::http::conditions::Identity;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Name, Path, Query};
use crate::refusal::Reason;
use crate::request::{Page, Range, Read, Reply, Request, Start};
use crate::time::Time;

const DEFAULT_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 8 << 20;
const MAX_WAIT: Duration = Duration::from_secs(30);

/// Read one record
#[utoipa::path(get, path = "/v1/partitions/{name}/records/{offset}",
    params(("name" = String, Path), ("offset" = u64, Path), Identity),
    responses((status = 200, description = "Its bytes", body = Binary, content_type = "application/octet-stream")))]
pub(super) async fn read_one(
    State(api): State<Arc<Api>>,
    Path((name, offset)): Path<(Name, u64)>,
    dispatcher: Dispatcher,
) -> Result<Response, Problem> {
    let range = Range { start: Start::At(offset), count: 1, max_bytes: 0, wait: Duration::ZERO };
    let Page { mut records, end, .. } = page(&dispatcher, name, range).await?;
    let Some((_, record)) = records.pop() else {
        let text = format!("there is no record at offset {offset}; the next offset is {end}");
        return Err(Reason::NoRecord.because(text).into());
    };
    // It is a slice of its whole batch, which a slow caller must not keep in memory.
    let body = api.bodies.outgoing(record.to_vec())?;
    Ok(([(CONTENT_TYPE, "application/octet-stream")], body).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Wanted {
    /// The first offset. By default, the first that is kept.
    from: Option<u64>,
    /// In place of `from`: the first record of this time or later.
    since: Option<u64>,
    /// The most records.
    count: Option<u64>,
    /// The most payload, but for the first record: 1 MiB by default, and at most 8 MiB.
    max_bytes: Option<u64>,
    /// How long to wait for a record at the end: at most 30,000.
    wait_ms: Option<u64>,
    /// Read only if the partition has this id.
    #[expect(dead_code, reason = "the dispatcher applies it")]
    partition_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Fetched {
    records: Vec<Record>,
    /// Where to read on.
    next_offset: u64,
    /// The partition's next offset.
    end_offset: u64,
}

#[derive(Serialize, ToSchema)]
struct Record {
    offset: u64,
    time: u64,
    /// In base64.
    data: String,
}

/// Read a range, or wait for one
#[utoipa::path(get, path = "/v1/partitions/{name}/records", params(("name" = String, Path), Wanted),
    responses((status = 200, description = "At least one record, if there is one",
            content((Fetched = "application/json"), (Binary = "application/vnd.barelog.records")))))]
pub(super) async fn read_range(
    State(api): State<Arc<Api>>,
    Path(name): Path<Name>,
    Query(wanted): Query<Wanted>,
    headers: HeaderMap,
    dispatcher: Dispatcher,
) -> Result<Response, Problem> {
    let range = Range {
        start: match (wanted.from, wanted.since) {
            (None, None) => Start::First,
            (Some(offset), None) => Start::At(offset),
            (None, Some(time)) => Start::Since(Time(time)),
            (Some(_), Some(_)) => {
                return Err(Problem::bad_request("give `from` or `since`, and not both"));
            }
        },
        count: wanted.count.unwrap_or(u64::MAX),
        max_bytes: wanted
            .max_bytes
            .map_or(DEFAULT_BYTES, |bytes| bytes.min(MAX_BYTES as u64) as usize),
        wait: Duration::from_millis(wanted.wait_ms.unwrap_or(0)).min(MAX_WAIT),
    };
    let page = page(&dispatcher, name, range).await?;
    let (kind, body) = match names_framed(&headers, ACCEPT.as_str()) {
        true => (FRAMED, as_frames(&page)),
        false => ("application/json", as_json(&page)?),
    };
    drop(page);
    Ok(([(CONTENT_TYPE, kind)], api.bodies.outgoing(body)?).into_response())
}

async fn page(dispatcher: &Dispatcher, name: Name, range: Range) -> Result<Page, Problem> {
    match dispatcher.dispatch(Request::read(name.0, Read::Range(range))).await? {
        Reply::Page(page) => Ok(page),
        _ => Err(Problem::unexpected()),
    }
}

fn as_frames(page: &Page) -> Vec<u8> {
    let mut body = Vec::with_capacity(
        16 + page.records.iter().map(|(_, bytes)| 12 + bytes.len()).sum::<usize>(),
    );
    body.put_u64(page.next);
    body.put_u64(page.end);
    for (time, bytes) in &page.records {
        body.put_u64(time.0);
        body.put_u32(bytes.len() as u32);
        body.put_slice(bytes);
    }
    body
}

fn as_json(page: &Page) -> Result<Vec<u8>, Problem> {
    let offsets = page.next - page.records.len() as u64..page.next;
    let records = offsets.zip(&page.records);
    let records = records.map(|(offset, (time, bytes))| Record {
        offset,
        time: time.0,
        data: BASE64_STANDARD.encode(bytes),
    });
    let fetched =
        Fetched { records: records.collect(), next_offset: page.next, end_offset: page.end };
    // A buffer that doubles could take twice what it is charged for.
    let mut body = Vec::with_capacity(page.weight() / 3 * 4 + 32 * page.records.len() + 128);
    serde_json::to_writer(&mut body, &fetched).map(|()| body).map_err(|_| Problem::unexpected())
}
