//! The routes for sessions.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::change::{Answer, Done, change};
use crate::command::Command;
use crate::http::conditions::Identity;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Name, Path, Query};
use crate::request::{Reply, Request};
use crate::state::WINDOW;
use crate::version::Version;

#[derive(Serialize, ToSchema)]
pub(super) struct Session {
    session: String,
    /// With `ordered`: how many appends the session may have in flight.
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Order {
    /// Store the session's appends in the order of their numbers, which must then count up from 1 with no gap.
    ordered: Option<bool>,
}

/// Open a session, in which appends can be retried
#[utoipa::path(post, path = "/v1/partitions/{name}/sessions", params(("name" = String, Path), Order, Identity),
    responses((status = 200, description = "Its id", body = Session)))]
pub(super) async fn open_session(
    Path(name): Path<Name>,
    Query(Order { ordered }): Query<Order>,
    dispatcher: Dispatcher,
) -> Answer<Session> {
    // A producer must not make a cluster adopt a version. One append at a time is in order in any session.
    let (command, window) = match (ordered, dispatcher.node.router().versions().adopted()) {
        (Some(true), Version::FIRST) => (Command::OpenSession, Some(1)),
        (Some(true), _) => (Command::OpenOrderedSession, Some(WINDOW)),
        _ => (Command::OpenSession, None),
    };
    match dispatcher.dispatch(Request::write(name.0, command)).await? {
        Reply::Session(session) => Ok(Json(Session { session: session.to_string(), window })),
        _ => Err(Problem::unexpected()),
    }
}

/// End a session
#[utoipa::path(delete, path = "/v1/partitions/{name}/sessions/{session}", params(("name" = String, Path), ("session" = String, Path), Identity),
    responses((status = 200, description = "It is gone", body = Done)))]
pub(super) async fn close_session(
    Path((name, session)): Path<(Name, String)>,
    dispatcher: Dispatcher,
) -> Answer<Done> {
    let session = session
        .parse()
        .map_err(|()| Problem::bad_request(format_args!("{session:?} is no session's id")))?;
    change(&dispatcher, name, Command::CloseSession(session)).await
}
