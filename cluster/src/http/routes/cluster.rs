//! The routes for the cluster as a whole, and the way in for peers.

use std::num::NonZeroU64;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::partitions::Partition;
use crate::http::api::Api;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Path, Query, Upload};
use crate::ids::{GroupId, NodeId};
use crate::node::Node;
use crate::peer::{PROTOCOL, VERSION};
use crate::refusal::Reason;
use crate::roster::{Roster, parse_address};
use crate::task;
use crate::version::Version;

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
    responses((status = 200, description = "What the nodes in reach know", body = Status),
        (status = "default", description = "Not done", body = Problem)))]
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

#[derive(Serialize, ToSchema)]
pub(super) struct Members {
    members: Vec<Member>,
    /// Every member answers, and every group has exactly these voters.
    settled: bool,
}

#[derive(Serialize, ToSchema)]
struct Member {
    node: NodeId,
    address: String,
    store_id: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Newcomer {
    /// The HOST:PORT at which the other nodes reach it.
    address: String,
}

async fn listed(node: &Node, roster: Roster) -> Json<Members> {
    let settled = node.reporter().has_settled_on(&roster).await;
    let members = roster.nodes.into_iter().map(|(node, entry)| Member {
        node,
        address: entry.address,
        store_id: format!("{:032x}", entry.store),
    });
    Json(Members { members: members.collect(), settled })
}

/// List the members
#[utoipa::path(get, path = "/v1/members",
    responses((status = 200, description = "The roster", body = Members),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn members(Dispatcher { node, .. }: Dispatcher) -> Result<Json<Members>, Problem> {
    Ok(listed(&node, node.admin().roster().await?).await)
}

/// Add a running node, or add a wiped one again
#[utoipa::path(put, path = "/v1/members/{node}", params(("node" = u64, Path)), request_body = Newcomer,
    responses((status = 200, description = "The new roster, which the groups now move to", body = Members),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn add_member(
    Path(id): Path<NonZeroU64>,
    Dispatcher { node, .. }: Dispatcher,
    upload: Upload,
) -> Result<Json<Members>, Problem> {
    let Newcomer { address } = upload.json(r#"{"address": "10.0.0.4:7401"}"#)?;
    let address = parse_address(&address).map_err(Problem::bad_request)?;
    Ok(listed(&node, node.admin().add_member(id.get(), address).await?).await)
}

/// Remove a node
#[utoipa::path(delete, path = "/v1/members/{node}", params(("node" = u64, Path)),
    responses((status = 200, description = "The new roster, which the groups now move to", body = Members),
        (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn remove_member(
    Path(id): Path<NonZeroU64>,
    Dispatcher { node, .. }: Dispatcher,
) -> Result<Json<Members>, Problem> {
    Ok(listed(&node, node.admin().remove_member(id.get()).await?).await)
}

/// Connect as another node. This is not for callers
#[utoipa::path(get, path = "/v1/peer", responses((status = 101, description = "The nodes' own protocol follows"),
    (status = "default", description = "Not done", body = Problem)))]
pub(super) async fn peer(
    State(api): State<Arc<Api>>,
    request: Request,
) -> Result<Response, Problem> {
    if request.headers().get(UPGRADE).is_none_or(|protocol| protocol != PROTOCOL) {
        return Err(Problem::bad_request(format_args!(
            "this route is for nodes that speak {PROTOCOL}"
        )));
    }
    let permit = Arc::clone(&api.peer_connections).try_acquire_owned();
    let (node, permit) = (
        api.node.get()?,
        permit.map_err(|_| Reason::Busy.because("too many peers are connected"))?,
    );
    task::spawn(async move {
        if let Ok(stream) = hyper::upgrade::on(request).await {
            node.peer_service().serve(TokioIo::new(stream)).await;
        }
        drop(permit);
    });
    let headers = [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers, [(VERSION, Version::CURRENT.0)]).into_response())
}
