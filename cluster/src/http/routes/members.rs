//! The routes that list, add, drain and remove members.

use std::num::NonZeroU64;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::change::Done;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Path, Query, Upload};
use crate::ids::NodeId;
use crate::node::Node;
use crate::roster::{Roster, parse_address};

#[derive(Serialize, ToSchema)]
pub(super) struct Members {
    members: Vec<Member>,
    /// Every member answers, and every group has the replicas that it should.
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

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Removal {
    /// Remove a node that is down at once, although partitions may then never have a quorum again.
    force: Option<bool>,
}

async fn listed(node: &Node, roster: Roster) -> Json<Members> {
    let settled = node.reporter().has_settled_on(&roster).await && node.surveyor().is_at_rest();
    let members = roster.nodes.into_iter().map(|(node, entry)| Member {
        node,
        address: entry.address,
        store_id: format!("{:032x}", entry.store),
    });
    Json(Members { members: members.collect(), settled })
}

/// List the members
#[utoipa::path(get, path = "/v1/members",
    responses((status = 200, description = "The roster", body = Members)))]
pub(super) async fn members(Dispatcher { node, .. }: Dispatcher) -> Result<Json<Members>, Problem> {
    Ok(listed(&node, node.admin().roster().await?).await)
}

/// Add a running node, or add a wiped one again
#[utoipa::path(put, path = "/v1/members/{node}", params(("node" = u64, Path)), request_body = Newcomer,
    responses((status = 200, description = "The new roster, which the groups now move to", body = Members)))]
pub(super) async fn add_member(
    Path(id): Path<NonZeroU64>,
    Dispatcher { node, .. }: Dispatcher,
    upload: Upload,
) -> Result<Json<Members>, Problem> {
    let Newcomer { address } = upload.json(r#"{"address": "10.0.0.4:7401"}"#)?;
    let address = parse_address(&address).map_err(Problem::bad_request)?;
    Ok(listed(&node, node.admin().add_member(id.get(), address).await?).await)
}

/// Remove a node. Where partitions are placed, it stays listed until its replicas have moved
#[utoipa::path(delete, path = "/v1/members/{node}", params(("node" = u64, Path), Removal),
    responses((status = 200, description = "The new roster, which the groups now move to", body = Members)))]
pub(super) async fn remove_member(
    Path(id): Path<NonZeroU64>,
    Query(Removal { force }): Query<Removal>,
    Dispatcher { node, .. }: Dispatcher,
) -> Result<Json<Members>, Problem> {
    Ok(listed(&node, node.admin().remove_member(id.get(), force == Some(true)).await?).await)
}

/// Have a node give up all its replicas, and get no new ones
#[utoipa::path(put, path = "/v1/members/{node}/drain", params(("node" = u64, Path)),
    responses((status = 200, description = "The replicas now move. `GET /v1/cluster` shows how far they are", body = Done)))]
pub(super) async fn drain(
    Path(id): Path<NonZeroU64>,
    Dispatcher { node, .. }: Dispatcher,
) -> Result<Json<Done>, Problem> {
    node.admin().set_draining(id.get(), true).await?;
    Ok(Json(Done {}))
}

/// Give a node that was drained, or is being drained or removed, its share again
#[utoipa::path(delete, path = "/v1/members/{node}/drain", params(("node" = u64, Path)),
    responses((status = 200, description = "It is active", body = Done)))]
pub(super) async fn undrain(
    Path(id): Path<NonZeroU64>,
    Dispatcher { node, .. }: Dispatcher,
) -> Result<Json<Done>, Problem> {
    node.admin().set_draining(id.get(), false).await?;
    Ok(Json(Done {}))
}
