//! The routes for partitions, their consumers' positions and their sessions.

use std::collections::BTreeMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::command::Command;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Name, Path, Upload};
use crate::ids::NodeId;
use crate::refusal::Reason;
use crate::request::{Read, Reply, Request};

type Answer<T> = Result<Json<T>, Problem>;

#[derive(Serialize, ToSchema)]
pub(super) struct Partition {
    pub(super) name: String,
    /// Null if none is known.
    #[schema(required)]
    pub(super) primary: Option<NodeId>,
    pub(super) first_offset: u64,
    pub(super) next_offset: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Done {}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Trim {
    /// It becomes the first offset that is kept.
    before: u64,
}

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

#[derive(Serialize, ToSchema)]
pub(super) struct Session {
    session: String,
}

fn described(name: Name, reply: Reply) -> Answer<Partition> {
    let Reply::Described { primary, first, next } = reply else {
        return Err(Problem::unexpected());
    };
    Ok(Json(Partition {
        name: name.0,
        primary: Some(primary),
        first_offset: first,
        next_offset: next,
    }))
}

async fn change(dispatcher: &Dispatcher, name: Name, command: Command) -> Answer<Done> {
    dispatcher.dispatch(Request::write(name.0, command)).await.map(|_| Json(Done {}))
}

/// Describe a partition
#[utoipa::path(get, path = "/v1/partitions/{name}", params(("name" = String, Path)),
    responses((status = 200, description = "As it is now", body = Partition),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn describe(Path(name): Path<Name>, dispatcher: Dispatcher) -> Answer<Partition> {
    described(name.clone(), dispatcher.dispatch(Request::read(name.0, Read::Describe)).await?)
}

/// Make a partition, if there is none
#[utoipa::path(put, path = "/v1/partitions/{name}", params(("name" = String, Path)),
    responses((status = 200, description = "As it is now", body = Partition),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn create(Path(name): Path<Name>, dispatcher: Dispatcher) -> Answer<Partition> {
    described(name.clone(), dispatcher.dispatch(Request::create(name.0)).await?)
}

/// Delete a partition
#[utoipa::path(delete, path = "/v1/partitions/{name}", params(("name" = String, Path)),
    responses((status = 200, description = "It is gone", body = Done),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn delete(Path(name): Path<Name>, dispatcher: Dispatcher) -> Answer<Done> {
    change(&dispatcher, name, Command::Delete).await
}

/// Drop the older records
#[utoipa::path(post, path = "/v1/partitions/{name}/trim", params(("name" = String, Path)), request_body = Trim,
    responses((status = 200, description = "What is kept", body = Partition),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn trim(
    Path(name): Path<Name>,
    dispatcher: Dispatcher,
    upload: Upload,
) -> Answer<Partition> {
    let Trim { before } = upload.json(r#"{"before": 100}"#)?;
    described(
        name.clone(),
        dispatcher.dispatch(Request::write(name.0, Command::Trim(before))).await?,
    )
}

/// List the consumers' positions
#[utoipa::path(get, path = "/v1/partitions/{name}/positions", params(("name" = String, Path)),
    responses((status = 200, description = "By name", body = Positions),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn positions(Path(name): Path<Name>, dispatcher: Dispatcher) -> Answer<Positions> {
    match dispatcher.dispatch(Request::read(name.0, Read::Positions)).await? {
        Reply::Positions(positions) => Ok(Json(Positions { positions })),
        _ => Err(Problem::unexpected()),
    }
}

/// Read a consumer's position
#[utoipa::path(get, path = "/v1/partitions/{name}/positions/{consumer}", params(("name" = String, Path), ("consumer" = String, Path)),
    responses((status = 200, description = "The last that was stored", body = Position),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn position(
    Path((name, Name(consumer))): Path<(Name, Name)>,
    dispatcher: Dispatcher,
) -> Answer<Position> {
    let offset = positions(Path(name), dispatcher).await?.positions.get(&consumer).copied();
    let none = || Reason::NoPosition.because(format_args!("{consumer:?} has stored no position"));
    Ok(Json(Position { offset: offset.ok_or_else(none)? }))
}

/// Store a consumer's position
#[utoipa::path(put, path = "/v1/partitions/{name}/positions/{consumer}", params(("name" = String, Path), ("consumer" = String, Path)), request_body = Position,
    responses((status = 200, description = "A quorum has it durably", body = Position),
        (status = "default", description = "Not done", body = Problem)))]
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
#[utoipa::path(delete, path = "/v1/partitions/{name}/positions/{consumer}", params(("name" = String, Path), ("consumer" = String, Path)),
    responses((status = 200, description = "It is gone", body = Done),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn remove_position(
    Path((name, Name(consumer))): Path<(Name, Name)>,
    dispatcher: Dispatcher,
) -> Answer<Done> {
    change(&dispatcher, name, Command::SetPosition(consumer, None)).await
}

/// Open a session, in which appends can be retried
#[utoipa::path(post, path = "/v1/partitions/{name}/sessions", params(("name" = String, Path)),
    responses((status = 200, description = "Its id", body = Session),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn open_session(
    Path(name): Path<Name>,
    dispatcher: Dispatcher,
) -> Answer<Session> {
    match dispatcher.dispatch(Request::write(name.0, Command::OpenSession)).await? {
        Reply::Session(session) => Ok(Json(Session { session: session.to_string() })),
        _ => Err(Problem::unexpected()),
    }
}

/// End a session
#[utoipa::path(delete, path = "/v1/partitions/{name}/sessions/{session}", params(("name" = String, Path), ("session" = String, Path)),
    responses((status = 200, description = "It is gone", body = Done),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn close_session(
    Path((name, session)): Path<(Name, String)>,
    dispatcher: Dispatcher,
) -> Answer<Done> {
    let session = session
        .parse()
        .map_err(|()| Problem::bad_request(format_args!("{session:?} is no session's id")))?;
    change(&dispatcher, name, Command::CloseSession(session)).await
}
