//! What a server tells of its partitions and its cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Policy;

/// A partition's primary and offsets.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// Its name.
    pub name: String,
    /// The id of its primary, if one is known.
    pub primary: Option<u64>,
    /// The first offset that is kept.
    pub first_offset: u64,
    /// The offset that the next record gets.
    pub next_offset: u64,
}

/// All about a partition but its records, as of one moment.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Details {
    /// It differs from that of any other partition that has had the name.
    pub id: String,
    /// The first offset that is kept.
    pub first_offset: u64,
    /// The offset that the next record gets.
    pub next_offset: u64,
    /// Its limits and compression.
    pub policy: Policy,
    /// Each consumer's position.
    pub positions: BTreeMap<String, u64>,
}

/// One page of a cluster's partitions.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// In the order of their names' bytes.
    pub partitions: Vec<Listed>,
    /// The name that the next page begins after, if there is one.
    pub next: Option<String>,
}

/// A partition in a [`Listing`].
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Listed {
    /// Its name.
    pub name: String,
    /// Its [id](Details::id).
    pub id: String,
}

/// One node's report on the cluster. It may lag behind the latest writes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The id of the node that answered.
    pub node: u64,
    /// The id of the metadata group's primary, if one is known.
    pub metadata_primary: Option<u64>,
    /// How that node reaches its device.
    pub backend: String,
    /// The format of its store.
    pub format_version: u32,
    /// Every partition.
    pub partitions: Vec<PartitionInfo>,
}

/// The nodes of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Members {
    /// Each node.
    pub members: Vec<Member>,
    /// Whether the last change has been carried out everywhere.
    pub settled: bool,
}

/// A node of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Member {
    /// Its id.
    pub node: u64,
    /// `HOST:PORT`, as the other nodes reach it.
    pub address: String,
    /// The id of its store, which tells a wiped node from its former self.
    pub store_id: Option<String>,
}

/// The answer to an append, or a consumer's position.
#[derive(Deserialize)]
pub(crate) struct Offset {
    pub(crate) offset: u64,
}
