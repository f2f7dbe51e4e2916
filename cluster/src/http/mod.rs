//! The HTTP API.
//!
//! The [`listener`] accepts a connection, and the [`guard`] checks each request on it. One of the
//! [`routes`] then parses the request with [`extract`], and passes it to the node.

mod api;
mod batch;
mod body;
mod conditions;
mod current;
mod error;
mod extract;
mod guard;
mod listener;
mod metrics;
mod places;
mod routes;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use self::api::Api;
use self::body::Bodies;
pub(crate) use self::current::Current;
use self::current::CurrentNode;
use self::guard::Guard;
use self::metrics::Metrics;
use crate::roster::Roster;
use crate::settings::Settings;

/// Two from each node, and as many again that are on their way out.
const MAX_PEER_CONNECTIONS: usize = 4 * Roster::MAX_NODES;

/// Serves until `draining` is cancelled and the last connection has ended.
pub(crate) fn serve(
    listener: TcpListener,
    settings: &Arc<Settings>,
    current: watch::Receiver<Current>,
    draining: &CancellationToken,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let ((router, description), metrics) = (routes::all(), Arc::new(Metrics::new()?));
    let router = router.with_state(Arc::new(Api {
        node: CurrentNode::new(current, settings.bootstrap),
        bodies: Bodies::new(settings),
        metrics: Arc::clone(&metrics),
        peer_connections: Arc::new(Semaphore::new(MAX_PEER_CONNECTIONS)),
        description: description.to_json()?.into(),
    }));
    let guard = Guard::new(Arc::clone(settings), metrics, router);
    Ok(listener::accept(listener, Arc::clone(settings), Arc::new(guard), draining.clone()))
}
