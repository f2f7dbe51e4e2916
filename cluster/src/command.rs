//! The writes that a group's primary can be asked to decide.
//!
//! A command is built once, by an HTTP route, and stays as it is until the primary decides it. Nodes
//! forward commands to each other, so a variant is only ever added after the last one that is sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::ids::{AppendId, GroupId, Member, NodeId, SessionId};
use crate::records::Records;
use crate::refusal::Refusal;
use crate::roster::RosterEntry;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Append {
        records: Records,
        /// The offset that the first record must get, if the append is conditional.
        expected: Option<u64>,
        /// `None` outside a session.
        id: Option<AppendId>,
    },
    OpenSession,
    CloseSession(SessionId),
    /// Drops the records before this offset.
    Trim(u64),
    /// Stores a consumer's position, or removes it.
    SetPosition(String, Option<u64>),
    Delete,

    /// Stands in for an append that the primary has no space for. A retry still gets its first
    /// answer, and a new append gets the refusal.
    #[serde(skip)]
    RetryOnly(AppendId, Refusal),
    /// A command for the metadata group, to which its primary has added that group's voters.
    #[serde(skip)]
    Catalog(CatalogCommand, BTreeSet<Member>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum CatalogCommand {
    /// Finds a partition's group. `deleted` is a group of that name that is known to have ended.
    Find { name: String, creates: bool, deleted: Option<GroupId> },
    /// Adds a node to the roster, replaces it, or removes it.
    SetNode(NodeId, Option<RosterEntry>),
    /// Returns the roster, and changes nothing.
    Roster,
}

impl Command {
    /// Whether a missing partition is made for this command. An append in a session makes none,
    /// since its session has gone with the old partition.
    pub(crate) fn creates_partition(&self) -> bool {
        matches!(self, Self::Append { id: None, .. } | Self::OpenSession)
    }
}
