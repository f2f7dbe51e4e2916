//! The routes for partitions.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::change::{Answer, Done, change};
use crate::command::{CatalogCommand, Command};
use crate::http::conditions::Identity;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Name, Path, Query, Upload};
use crate::ids::NodeId;
use crate::policy::Policy;
use crate::request::{Read, Reply, Request};

const MAX_PAGE: usize = 1000;

#[derive(Serialize, ToSchema)]
pub(super) struct Partition {
    pub(super) name: String,
    /// Null if none is known.
    #[schema(required)]
    pub(super) primary: Option<NodeId>,
    pub(super) first_offset: u64,
    pub(super) next_offset: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Described {
    #[serde(flatten)]
    partition: Partition,
    #[serde(flatten)]
    details: Details,
}

/// All are there with `details`, and none without.
#[derive(Default, Serialize, ToSchema)]
struct Details {
    /// It differs from that of any other partition that has had the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<Policy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    positions: Option<BTreeMap<String, u64>>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Detail {
    /// Add the id, the policy and the consumers' positions, all as of the same moment.
    details: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The name that the page begins after.
    after: Option<String>,
    /// The most partitions: 1,000 by default, and at most.
    #[param(value_type = Option<u64>, minimum = 1)]
    limit: Option<NonZeroUsize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Listed {
    /// In the order of their names' bytes.
    partitions: Vec<Named>,
    /// The `after` of the next page, or null if this is the last.
    #[schema(required)]
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Named {
    name: String,
    id: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Trim {
    /// It becomes the first offset that is kept.
    before: u64,
}

fn described(Name(name): Name, reply: Reply) -> Answer<Described> {
    let (primary, first_offset, next_offset, details) = match reply {
        Reply::Described { primary, first, next } => (primary, first, next, Details::default()),
        Reply::Details(all) => {
            let details = Details {
                id: Some(all.id.to_string()),
                policy: Some(all.policy),
                positions: Some(all.positions),
            };
            (all.primary, all.first, all.next, details)
        }
        _ => return Err(Problem::unexpected()),
    };
    let partition = Partition { name, primary: Some(primary), first_offset, next_offset };
    Ok(Json(Described { partition, details }))
}

/// List the partitions, a page at a time
#[utoipa::path(get, path = "/v1/partitions", params(Paging),
    responses((status = 200, description = "A page, as it is now", body = Listed)))]
pub(super) async fn list(
    Query(Paging { after, limit }): Query<Paging>,
    dispatcher: Dispatcher,
) -> Answer<Listed> {
    let limit = limit.map_or(MAX_PAGE, NonZeroUsize::get).min(MAX_PAGE);
    let reply =
        dispatcher.dispatch(Request::Catalog(CatalogCommand::List { after, limit })).await?;
    let Reply::Listed(page, has_more) = reply else { return Err(Problem::unexpected()) };
    let next = page.last().filter(|_| has_more).map(|(name, _)| name.clone());
    let partitions =
        page.into_iter().map(|(name, id)| Named { name, id: id.to_string() }).collect();
    Ok(Json(Listed { partitions, next }))
}

/// Set how long a partition keeps its records, and how it stores them
#[utoipa::path(put, path = "/v1/partitions/{name}/policy", params(("name" = String, Path), Identity), request_body = Policy,
    responses((status = 200, description = "A quorum has it durably", body = Policy)))]
pub(super) async fn set_policy(
    Path(name): Path<Name>,
    dispatcher: Dispatcher,
    upload: Upload,
) -> Answer<Policy> {
    let policy = upload
        .json(r#"{"max_age_ms": 86400000, "max_bytes": 1000000000, "compression": "zstd"}"#)?;
    change(&dispatcher, name, Command::SetPolicy(policy)).await.map(|_| Json(policy))
}

/// Describe a partition
#[utoipa::path(get, path = "/v1/partitions/{name}", params(("name" = String, Path), Detail, Identity),
    responses((status = 200, description = "As it is now", body = Described)))]
pub(super) async fn describe(
    Path(name): Path<Name>,
    Query(detail): Query<Detail>,
    dispatcher: Dispatcher,
) -> Answer<Described> {
    let read = if detail.details == Some(true) { Read::Details } else { Read::Describe };
    described(name.clone(), dispatcher.dispatch(Request::read(name.0, read)).await?)
}

/// Make a partition, if there is none
#[utoipa::path(put, path = "/v1/partitions/{name}", params(("name" = String, Path), Identity),
    responses((status = 200, description = "As it is now", body = Described)))]
pub(super) async fn create(Path(name): Path<Name>, dispatcher: Dispatcher) -> Answer<Described> {
    described(name.clone(), dispatcher.dispatch(Request::create(name.0)).await?)
}

/// Delete a partition
#[utoipa::path(delete, path = "/v1/partitions/{name}", params(("name" = String, Path), Identity,
        ("expected_offset" = Option<u64>, Query, description = "Do it only if this is the partition's next offset")),
    responses((status = 200, description = "It is gone", body = Done)))]
pub(super) async fn delete(Path(name): Path<Name>, dispatcher: Dispatcher) -> Answer<Done> {
    change(&dispatcher, name, Command::Delete).await
}

/// Drop the older records
#[utoipa::path(post, path = "/v1/partitions/{name}/trim", params(("name" = String, Path), Identity,
        ("expected_offset" = Option<u64>, Query, description = "Do it only if this is the partition's next offset")), request_body = Trim,
    responses((status = 200, description = "What is kept", body = Described)))]
pub(super) async fn trim(
    Path(name): Path<Name>,
    dispatcher: Dispatcher,
    upload: Upload,
) -> Answer<Described> {
    let Trim { before } = upload.json(r#"{"before": 100}"#)?;
    described(
        name.clone(),
        dispatcher.dispatch(Request::write(name.0, Command::Trim(before))).await?,
    )
}
