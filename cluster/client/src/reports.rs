//! What a server tells of its partitions and its cluster.

use serde::{Deserialize, Serialize};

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
