//! The state of a cluster at a glance.

use serde::{Deserialize, Serialize};

/// What one node knows of the cluster, with what the others have just told it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// How many replicas a partition is to have. With `None`, every node has every partition.
    pub replicas: Option<u64>,
    /// How many partitions there are.
    pub partitions: u64,
    /// The id of the metadata group's primary, if it has one.
    pub metadata_primary: Option<u64>,
    /// Whether any one more node may be stopped, with every partition keeping its quorum.
    pub can_stop_one: bool,
    /// Whether no move is under way or planned, and no node has yet to give up its replicas.
    pub settled: bool,
    /// Each member.
    pub nodes: Vec<NodeOverview>,
    /// The names of the partitions that have no primary.
    pub unavailable: Vec<String>,
    /// The partitions that are served with fewer replicas than they should have.
    pub under_replicated: Vec<UnderReplicated>,
    /// The moves that are under way.
    pub moves: Vec<Move>,
    /// How many further moves are planned. Some of them may lead to others.
    pub planned_moves: u64,
    /// What needs an operator.
    pub warnings: Vec<String>,
}

/// A member in an [`Overview`].
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct NodeOverview {
    /// Its id.
    pub node: u64,
    /// `HOST:PORT`, as the other nodes reach it.
    pub address: String,
    /// Its `--zone`.
    pub zone: Option<String>,
    /// `up`, `down`, or `dead` once its replicas are made again elsewhere.
    pub state: String,
    /// `active`, `draining`, `drained` or `leaving`.
    pub duty: String,
    /// Whether it is one of the metadata's voters.
    pub votes_on_metadata: bool,
    /// How many partitions it has, is getting, or has yet to give up.
    pub replicas: u64,
    /// How many it is the primary of.
    pub primaries: u64,
    /// The bytes of its records, if it has answered.
    pub used_bytes: Option<u64>,
    /// What it can take before its partitions refuse appends, if it has answered.
    pub room_bytes: Option<u64>,
    /// Whether every partition, and the metadata, has a quorum without it.
    pub can_stop: bool,
}

/// A partition that lacks a replica, or has one that is down or behind.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct UnderReplicated {
    /// Its name.
    pub name: String,
    /// The nodes whose replicas vote, are up and have caught up.
    pub in_sync: Vec<u64>,
    /// How many there should be.
    pub wanted: u64,
}

/// A change of a partition's replicas.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Move {
    /// The partition's name.
    pub name: String,
    /// The nodes that give their replicas up.
    pub from: Vec<u64>,
    /// The nodes that get one.
    pub to: Vec<u64>,
    /// How many of a hundred entries those have.
    pub percent: u8,
}
