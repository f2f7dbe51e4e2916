//! The HTTP API.

mod body;
mod cluster;
mod error;
mod extract;
mod guard;
mod listener;
mod metrics;
mod partitions;
mod records;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use bytes::Bytes;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::error::Problem;
use self::metrics::Meters;
use crate::node::Node;
use crate::refusal::Reason;
use crate::server::Current;
use crate::settings::Settings;

/// The bytes of all bodies, in and out, that may be in memory at once.
const BODY_BUDGET: usize = 256 << 20;
const MOST_REQUESTS: usize = 32_768;
/// Two from each node, and as many again that are on their way out.
const MOST_PEER_CONNECTIONS: usize = 64;

/// How long the nodes of a new cluster may take to find each other, if they start together.
const FOUNDING: Duration = Duration::from_secs(3);

/// What all requests share.
struct Api {
    settings: Arc<Settings>,
    current: watch::Receiver<Current>,
    bodies: Arc<Semaphore>,
    requests: Semaphore,
    peer_connections: Arc<Semaphore>,
    meters: Meters,
    description: Bytes,
    founded_by: Instant,
}

impl Api {
    fn node(&self) -> Result<Arc<Node>, Problem> {
        Ok(self.current.borrow().clone()?)
    }

    /// A write that comes with a new cluster's first moments waits for its founding.
    async fn node_soon(&self, method: &Method) -> Result<Arc<Node>, Problem> {
        if self.settings.bootstrap && !method.is_safe() && Instant::now() < self.founded_by {
            let mut current = self.current.clone();
            let is_member = |now: &Current| now.as_ref().is_ok_and(|node| node.check_fit().is_ok());
            drop(timeout_at(self.founded_by, current.wait_for(is_member)).await);
        }
        self.node()
    }
}

#[derive(OpenApi)]
#[openapi(
    info(title = "barelog", description = "Replicated partitions. Offsets count records, from 0. Times are microseconds since 1970."),
    security((), ("token" = []))
)]
struct Description;

/// Serves until `draining` is cancelled and the last connection has ended.
pub(crate) fn serve(
    listener: TcpListener,
    settings: &Arc<Settings>,
    current: watch::Receiver<Current>,
    draining: &CancellationToken,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let (router, mut description) = routes().split_for_parts();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", scheme);
    let api = Arc::new(Api {
        settings: Arc::clone(settings),
        current,
        bodies: Arc::new(Semaphore::new(BODY_BUDGET)),
        requests: Semaphore::new(MOST_REQUESTS),
        peer_connections: Arc::new(Semaphore::new(MOST_PEER_CONNECTIONS)),
        meters: Meters::new()?,
        founded_by: Instant::now() + FOUNDING,
        description: description.to_json()?.into(),
    });
    let refuse =
        |reason: Reason, text: &'static str| async move || Problem::from(reason.because(text));
    let router: Router = router
        .fallback(refuse(Reason::NoRoute, "there is no such route; GET /openapi.json lists them"))
        .method_not_allowed_fallback(refuse(
            Reason::BadMethod,
            "this route takes other methods; GET /openapi.json lists them",
        ))
        .with_state(Arc::clone(&api));
    Ok(listener::accept(listener, api, router, draining.clone()))
}

fn routes() -> OpenApiRouter<Arc<Api>> {
    OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(records::append, records::read_range))
        .routes(routes!(records::append_batch))
        .routes(routes!(records::read_one))
        .routes(routes!(partitions::describe, partitions::create, partitions::delete))
        .routes(routes!(partitions::trim))
        .routes(routes!(partitions::positions))
        .routes(routes!(
            partitions::position,
            partitions::set_position,
            partitions::remove_position
        ))
        .routes(routes!(partitions::open_session))
        .routes(routes!(partitions::close_session))
        .routes(routes!(cluster::status))
        .routes(routes!(cluster::members))
        .routes(routes!(cluster::add_member, cluster::remove_member))
        .routes(routes!(cluster::health))
        .routes(routes!(cluster::peer))
        .routes(routes!(metrics::metrics))
        .routes(routes!(describe))
}

/// This description
#[utoipa::path(get, path = "/openapi.json", operation_id = "openapi", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
async fn describe(State(api): State<Arc<Api>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], api.description.clone())
}
