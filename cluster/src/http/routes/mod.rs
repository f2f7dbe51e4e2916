//! The table of routes. Each handler's doc comment and attribute go into `/openapi.json`.

mod appends;
mod change;
mod cluster;
mod media;
mod members;
mod monitoring;
mod openapi;
mod partitions;
mod peers;
mod positions;
mod reads;
mod sessions;
mod upkeep;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::api::Api;
use super::error::Problem;
use crate::refusal::Reason;

/// The router, and its OpenAPI description.
pub(super) fn all() -> (Router<Arc<Api>>, utoipa::openapi::OpenApi) {
    let (router, mut description) = table().split_for_parts();
    openapi::complete(&mut description);
    let refuse =
        |reason: Reason, text: &'static str| async move || Problem::from(reason.because(text));
    let router = router
        .route(crate::peer::PATH, get(peers::connect))
        .fallback(refuse(Reason::NoRoute, "there is no such route; GET /openapi.json lists them"))
        .method_not_allowed_fallback(refuse(
            Reason::BadMethod,
            "this route takes other methods; GET /openapi.json lists them",
        ));
    (router, description)
}

fn table() -> OpenApiRouter<Arc<Api>> {
    OpenApiRouter::with_openapi(openapi::begin())
        .routes(routes!(appends::append, reads::read_range))
        .routes(routes!(appends::append_batch))
        .routes(routes!(appends::import))
        .routes(routes!(reads::read_one))
        .routes(routes!(partitions::list))
        .routes(routes!(partitions::set_policy))
        .routes(routes!(partitions::describe, partitions::create, partitions::delete))
        .routes(routes!(partitions::trim))
        .routes(routes!(positions::positions))
        .routes(routes!(positions::position, positions::set_position, positions::remove_position))
        .routes(routes!(sessions::open_session))
        .routes(routes!(sessions::close_session))
        .routes(routes!(cluster::status))
        .routes(routes!(cluster::overview))
        .routes(routes!(cluster::set_replicas))
        .routes(routes!(members::members))
        .routes(routes!(members::add_member, members::remove_member))
        .routes(routes!(members::drain, members::undrain))
        .routes(routes!(upkeep::scrub))
        .routes(routes!(upkeep::version, upkeep::adopt_version))
        .routes(routes!(monitoring::health))
        .routes(routes!(monitoring::metrics))
        .routes(routes!(describe))
}

/// This description
#[utoipa::path(get, path = "/openapi.json", operation_id = "openapi", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
async fn describe(State(api): State<Arc<Api>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], api.description.clone())
}
