//! The routes for the cluster as a whole.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::partitions::Partition;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Query, Upload};
use crate::ids::{GroupId, NodeId};
use crate::overview::Overview;
use crate::placement::Placement;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Scope {
    /// Report this node's own replicas, without asking the others.
    local: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Status {
    node: NodeId,
    /// Null if none is known.
    #[schema(required)]
    metadata_primary: Option<NodeId>,
    backend: String,
    format_version: u32,
    partitions: Vec<Partition>,
}

/// Report the primaries and the offsets
#[utoipa::path(get, path = "/v1/status", params(Scope),
    responses((status = 200, description = "What the nodes in reach know", body = Status)))]
pub(super) async fn status(
    Query(scope): Query<Scope>,
    dispatcher: Dispatcher,
) -> Result<Json<Status>, Problem> {
    let node = &dispatcher.node;
    if !dispatcher.forwards {
        node.health().check_available()?;
    }
    let mut groups = match scope.local {
        Some(true) => node.reporter().local().await.groups,
        _ => node.reporter().cluster().await.groups,
    };
    let metadata_primary = groups.remove(&GroupId::METADATA).and_then(|metadata| metadata.primary);
    let partitions = groups.into_values().map(|group| Partition {
        name: group.name,
        primary: group.primary,
        first_offset: group.first,
        next_offset: group.next,
    });
    let mut partitions: Vec<_> = partitions.collect();
    partitions.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(Json(Status {
        node: node.id(),
        metadata_primary,
        backend: node.backend().into(),
        format_version: node.format_version(),
        partitions,
    }))
}

/// Report the nodes, what is under-replicated or moving, and which nodes may be stopped
#[utoipa::path(get, path = "/v1/cluster",
    responses((status = 200, description = "What the nodes in reach know", body = Overview)))]
pub(super) async fn overview(
    Dispatcher { node, .. }: Dispatcher,
) -> Result<Json<Overview>, Problem> {
    node.health().check_available()?;
    Ok(Json(node.surveyor().overview().await?))
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Replicas {
    #[schema(minimum = 1, maximum = 9)]
    replicas: usize,
}

/// Set how many replicas each partition has
#[utoipa::path(put, path = "/v1/cluster/replicas", request_body = Replicas,
    responses((status = 200, description = "The partitions now move to that number", body = Replicas)))]
pub(super) async fn set_replicas(
    Dispatcher { node, .. }: Dispatcher,
    upload: Upload,
) -> Result<Json<Replicas>, Problem> {
    let Replicas { replicas } = upload.json(r#"{"replicas": 3}"#)?;
    if !(1..=Placement::MAX_REPLICAS).contains(&replicas) {
        return Err(Problem::bad_request(format_args!(
            "a partition has 1 to {} replicas",
            Placement::MAX_REPLICAS
        )));
    }
    node.admin().set_replicas(replicas).await?;
    Ok(Json(Replicas { replicas }))
}
