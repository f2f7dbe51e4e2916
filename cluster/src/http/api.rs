//! What the routes share.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Semaphore;

use super::body::Bodies;
use super::current::CurrentNode;
use super::metrics::Metrics;

pub(super) struct Api {
    pub(super) node: CurrentNode,
    pub(super) bodies: Bodies,
    pub(super) metrics: Arc<Metrics>,
    /// Bounds the connections that other nodes have open to this one.
    pub(super) peer_connections: Arc<Semaphore>,
    /// The OpenAPI description of the routes, as JSON.
    pub(super) description: Bytes,
}
