//! What the routes share that change a partition and have nothing to tell.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use crate::command::Command;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Name};
use crate::request::Request;

pub(super) type Answer<T> = Result<Json<T>, Problem>;

#[derive(Serialize, ToSchema)]
pub(super) struct Done {}

pub(super) async fn change(dispatcher: &Dispatcher, name: Name, command: Command) -> Answer<Done> {
    dispatcher.dispatch(Request::write(name.0, command)).await.map(|_| Json(Done {}))
}
