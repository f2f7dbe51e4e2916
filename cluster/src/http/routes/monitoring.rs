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
    /// What is wrong although it serves, if anything.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

/// Say whether this node is a member with a working disk and a quorum in reach
#[utoipa::path(get, path = "/health", security(()),
    responses((status = 200, description = "It is", body = Health)))]
pub(super) async fn health(State(api): State<Arc<Api>>) -> Result<Json<Health>, Problem> {
    // It needs no token, so it tells of no path or address.
    let node = api
        .node
        .get()
        .map_err(|_| Refusal::unavailable("its store is being opened or rebuilt; see its log"))?;
    node.health().check_ready().map_err(Refusal::unavailable)?;
    Ok(Json(Health { state: "ready", warnings: node.health().warnings() }))
}

/// Report this node's metrics
#[utoipa::path(get, path = "/metrics",
    responses((status = 200, description = "Prometheus text", body = String, content_type = "text/plain")))]
pub(super) async fn metrics(State(api): State<Arc<Api>>) -> Result<Response, Problem> {
    let text = api.metrics.scrape(api.node.get().ok().as_deref()).map_err(Refusal::unavailable)?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}
