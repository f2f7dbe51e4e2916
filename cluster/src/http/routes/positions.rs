//! The routes for consumers' positions.

use std::collections::BTreeMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::change::{Answer, Done, change};
use crate::command::Command;
use crate::http::conditions::Identity;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Name, Path, Upload};
use crate::refusal::Reason;
use crate::request::{Read, Reply, Request};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Position {
    /// Where the consumer reads next.
    offset: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Positions {
    positions: BTreeMap<String, u64>,
}

/// List the consumers' positions
#[utoipa::path(get, path = "/v1/partitions/{name}/positions", params(("name" = String, Path), Identity),
    responses((status = 200, description = "By name", body = Positions)))]
pub(super) async fn positions(Path(name): Path<Name>, dispatcher: Dispatcher) -> Answer<Positions> {
    match dispatcher.dispatch(Request::read(name.0, Read::Positions)).await? {
        Reply::Positions(positions) => Ok(Json(Positions { positions })),
        _ => Err(Problem::unexpected()),
    }
}

/// Read a consumer's position
#[utoipa::path(get, path = "/v1/partitions/{name}/positions/{consumer}", params(("name" = String, Path), ("consumer" = String, Path), Identity),
    responses((status = 200, description = "The last that was stored", body = Position)))]
pub(super) async fn position(
    Path((name, Name(consumer))): Path<(Name, Name)>,
    dispatcher: Dispatcher,
) -> Answer<Position> {
    let offset = positions(Path(name), dispatcher).await?.positions.get(&consumer).copied();
    let none = || Reason::NoPosition.because(format_args!("{consumer:?} has stored no position"));
    Ok(Json(Position { offset: offset.ok_or_else(none)? }))
}

/// Store a consumer's position
#[utoipa::path(put, path = "/v1/partitions/{name}/positions/{consumer}", params(("name" = String, Path), ("consumer" = String, Path), Identity,
        ("expected_position" = Option<String>, Query)), request_body = Position,
    responses((status = 200, description = "A quorum has it durably", body = Position)))]
pub(super) async fn set_position(
    Path((name, Name(consumer))): Path<(Name, Name)>,
    dispatcher: Dispatcher,
    upload: Upload,
) -> Answer<Position> {
    let position: Position = upload.json(r#"{"offset": 100}"#)?;
    change(&dispatcher, name, Command::SetPosition(consumer, Some(position.offset)))
        .await
        .map(|_| Json(position))
}

/// Forget a consumer's position
#[utoipa::path(delete, path = "/v1/partitions/{name}/positions/{consumer}", params(("name" = String, Path), ("consumer" = String, Path), Identity,
        ("expected_position" = Option<String>, Query)),
    responses((status = 200, description = "It is gone", body = Done)))]
pub(super) async fn remove_position(
    Path((name, Name(consumer))): Path<(Name, Name)>,
    dispatcher: Dispatcher,
) -> Answer<Done> {
    change(&dispatcher, name, Command::SetPosition(consumer, None)).await
}
