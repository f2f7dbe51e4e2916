//! The routes for a scrub and for an upgrade.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::command::CatalogCommand;
use crate::http::error::Problem;
use crate::http::extract::{Dispatcher, Upload};
use crate::node::Finding;
use crate::refusal::Refusal;
use crate::request::Request;
use crate::task;
use crate::version::Version;

#[derive(Serialize, ToSchema)]
pub(super) struct Scrubbed {
    /// The bytes of the entries that were intact.
    bytes: u64,
    mended: Vec<Damage>,
    unmended: Vec<Damage>,
}

#[derive(Serialize, ToSchema)]
struct Damage {
    /// What the bytes should hold, such as `records` or `index`.
    part: String,
    /// Where it begins on the device.
    byte: u64,
    /// The partition that it concerns.
    #[serde(skip_serializing_if = "Option::is_none")]
    partition: Option<String>,
    /// Why it is not mended.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
}

fn listed(findings: Vec<Finding>) -> Vec<Damage> {
    let list = |Finding { damage, partition, cause }| Damage {
        part: damage.part.to_string(),
        byte: damage.bytes.start,
        partition,
        cause,
    };
    findings.into_iter().map(list).collect()
}

/// Check this node's whole store, and mend it from its peers
#[utoipa::path(post, path = "/v1/scrub",
    responses((status = 200, description = "What it found", body = Scrubbed)))]
pub(super) async fn scrub(Dispatcher { node, .. }: Dispatcher) -> Result<Json<Scrubbed>, Problem> {
    node.health().check_available()?;
    // What a scrub finds is mended also if the caller has gone.
    let found = task::complete(async move { node.scrubber().scrub().await })
        .await
        .map_err(Refusal::unavailable)?;
    Ok(Json(Scrubbed {
        bytes: found.bytes,
        mended: listed(found.mended),
        unmended: listed(found.unmended),
    }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Versions {
    /// The version of the protocol that the cluster has adopted, as far as this node knows.
    version: u32,
    /// The latest that this node speaks.
    latest: u32,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Wanted {
    #[schema(minimum = 1)]
    version: u32,
}

/// Report the version of the protocol
#[utoipa::path(get, path = "/v1/version",
    responses((status = 200, description = "The cluster's, and this node's", body = Versions)))]
pub(super) async fn version(Dispatcher { node, .. }: Dispatcher) -> Json<Versions> {
    Json(Versions { version: node.router().versions().adopted().0, latest: Version::CURRENT.0 })
}

/// Adopt a version, after which no node can go back to an earlier release
#[utoipa::path(put, path = "/v1/version", request_body = Wanted,
    responses((status = 200, description = "The cluster has adopted it", body = Versions)))]
pub(super) async fn adopt_version(
    dispatcher: Dispatcher,
    upload: Upload,
) -> Result<Json<Versions>, Problem> {
    let (Wanted { version }, Version(latest)) =
        (upload.json(r#"{"version": 2}"#)?, Version::CURRENT);
    let Version(adopted) = dispatcher.node.router().versions().adopted();
    if !(1..=latest).contains(&version) {
        return Err(Problem::bad_request(format_args!(
            "this node speaks versions 1 to {latest}; ask for one of those"
        )));
    }
    dispatcher.dispatch(Request::Catalog(CatalogCommand::Adopt(Version(version)))).await?;
    Ok(Json(Versions { version: version.max(adopted), latest }))
}
