//! The routes for health checks and for Prometheus.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::api::Api;
use crate::http::error::Problem;
use crate::refusal::Refusal;

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    /// Always `ready`.
    state: &'static str,
}

/// Say whether this node is a member with a working disk and a quorum in reach
#[utoipa::path(get, path = "/health", security(()),
    responses((status = 200, description = "It is", body = Health),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn health(State(api): State<Arc<Api>>) -> Result<Json<Health>, Problem> {
    // It needs no token, so it tells no details.
    let is_ready = api.node.get().is_ok_and(|node| node.health().is_ready());
    let unready = || {
        Refusal::unavailable(
            "this one is not a member, or has no working disk or no quorum; see its log",
        )
    };
    Ok(Json(Health { state: is_ready.then_some("ready").ok_or_else(unready)? }))
}

/// Report this node's metrics
#[utoipa::path(get, path = "/metrics",
    responses((status = 200, description = "Prometheus text", body = String, content_type = "text/plain"),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn metrics(State(api): State<Arc<Api>>) -> Result<Response, Problem> {
    let text = api.metrics.scrape(api.node.get().ok().as_deref()).map_err(Refusal::unavailable)?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}
