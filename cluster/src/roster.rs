//! Which nodes make up a cluster, and where they listen.

use std::collections::{BTreeMap, BTreeSet};

use hyper::http::uri::Authority;
use serde::{Deserialize, Serialize};

use crate::ids::{Member, NodeId};

/// So that the rosters that a node keeps fit in the metadata of one partition.
const MAX_ADDRESS: usize = 260;

/// What a cluster was given at its bootstrap. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cluster {
    /// The id of the store that began the cluster. That is random, and a store begins one at most.
    pub(crate) id: u128,
    /// The roster that the metadata group begins with.
    pub(crate) initial_roster: Roster,
}

/// The members of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roster {
    pub(crate) version: u64,
    pub(crate) nodes: BTreeMap<NodeId, RosterEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RosterEntry {
    pub(crate) store: u128,
    pub(crate) address: String,
}

impl Roster {
    pub(crate) const MAX_NODES: usize = 64;

    pub(crate) fn members(&self) -> BTreeSet<Member> {
        self.nodes.iter().map(|(&node, entry)| Member { node, store: entry.store }).collect()
    }

    pub(crate) fn has(&self, member: Member) -> bool {
        self.nodes.get(&member.node).is_some_and(|entry| entry.store == member.store)
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = (NodeId, String)> {
        self.nodes.iter().map(|(&node, entry)| (node, entry.address.clone()))
    }

    /// Adds, replaces or removes a node, as the roster's next version.
    pub(crate) fn set(&mut self, node: NodeId, entry: Option<RosterEntry>) {
        self.version += 1;
        self.nodes.remove(&node);
        self.nodes.extend(entry.map(|entry| (node, entry)));
    }
}

/// Checks that `text` is a `HOST:PORT` that a roster can hold.
pub(crate) fn parse_address(text: &str) -> Result<String, String> {
    let authority =
        text.parse::<Authority>().ok().filter(|_| text.len() <= MAX_ADDRESS && !text.contains('@'));
    match authority.is_some_and(|found| {
        !found.host().is_empty() && found.port_u16().is_some_and(|port| port > 0)
    }) {
        true => Ok(text.into()),
        false => {
            Err(format!("{text:?} is no address; write it like 10.0.0.2:7401 or db2.example:7401"))
        }
    }
}
