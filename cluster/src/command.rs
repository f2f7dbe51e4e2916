//! The writes that a group's primary can be asked to decide.
//!
//! Nodes forward commands to each other, so a variant is only ever added after the last one that is sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::ids::{AppendId, GroupId, Member, NodeId, SessionId};
use crate::placement::{Duty, Presences};
use crate::policy::Policy;
use crate::records::Records;
use crate::refusal::Refusal;
use crate::roster::RosterEntry;
use crate::time::Time;
use crate::version::Version;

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
    If(Condition, Box<Command>),
    SetPolicy(Policy),
    /// Appends records that have their times, at this offset. With no records it moves the end of
    /// the partition there.
    Import(u64, Records),
    /// Opens a session that stores its appends in the order of their numbers.
    OpenOrderedSession,

    /// A trim of records that are too old, which holds only under the policy that called for it.
    #[serde(skip)]
    Expire(u64, Policy),
    /// The sizes of the records from an offset on, which were appended before they had a limit.
    #[serde(skip)]
    Measured(u64, Vec<(u64, u64)>),
    /// Stands in for an append that the primary has no space for. A retry still gets its first
    /// answer, and a new append gets the refusal.
    #[serde(skip)]
    RetryOnly(AppendId, Refusal),
    /// A command for the metadata group, with what its primary knows beside the catalog.
    #[serde(skip)]
    Catalog(CatalogCommand, Outlook),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Outlook {
    /// Those of the metadata.
    pub(crate) voters: BTreeSet<Member>,
    pub(crate) presences: Presences,
}

/// What must hold for a command to be carried out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Condition {
    NextOffset(u64),
    /// The value of the position that the command sets.
    Position(Option<u64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum CatalogCommand {
    /// Finds a partition's group. `deleted` is a group of that name that is known to have ended.
    Find {
        name: String,
        creates: bool,
        deleted: Option<GroupId>,
    },
    /// Adds a node to the roster, replaces it, or removes it.
    SetNode(NodeId, Option<RosterEntry>),
    /// Returns the roster, and changes nothing.
    Roster,
    /// Returns up to `limit` partitions in the order of their names.
    List {
        after: Option<String>,
        limit: usize,
    },
    /// Has the cluster adopt a version, if every member speaks it.
    Adopt(Version),
    /// Returns the partitions that a member has a replica of.
    HeldBy(Member),
    Layout(LayoutCommand),
}

/// A change of where the partitions are, or of what decides that. It is logged as it is, once it has
/// been checked, so the encoding is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum LayoutCommand {
    /// Sets how many replicas a partition has.
    SetReplicas {
        count: usize,
        by_flag: bool,
    },
    SetZone(NodeId, Option<String>),
    SetDuty(NodeId, Duty),
    SetMetadataVoters(BTreeSet<NodeId>),
    /// Begins a move, or redirects one, if the partition's placement still has this version.
    Move {
        name: String,
        group: GroupId,
        version: u64,
        to: BTreeSet<Member>,
    },
    /// Ends a move: the group has committed exactly the voters of this version.
    Settle {
        group: GroupId,
        version: u64,
    },
    /// Takes a node that is leaving out of the roster, if it has no replica left.
    Release(NodeId),
    /// Takes a node out of the roster, whatever it has.
    Evict(NodeId),
    /// Deletes a partition that has lost its quorum for good, and so cannot log its own deletion.
    Discard {
        name: String,
        group: GroupId,
    },
}

impl Command {
    /// Whether a missing partition is made for this command. An append in a session makes none,
    /// since its session has gone with the old partition.
    pub(crate) fn creates_partition(&self) -> bool {
        matches!(
            self,
            Self::Append { id: None, .. }
                | Self::OpenSession
                | Self::OpenOrderedSession
                | Self::SetPolicy(_)
                | Self::Import(..)
        )
    }

    /// The id of an append in a session.
    pub(crate) fn append_id(&self) -> Option<AppendId> {
        if let Self::Append { id, .. } = self { *id } else { None }
    }

    /// The command without its conditions.
    pub(crate) fn unconditional(&self) -> &Self {
        match self {
            Self::If(_, command) => command.unconditional(),
            command => command,
        }
    }

    /// The version that the primary must speak.
    pub(crate) fn version(&self) -> Version {
        Version::current_if(matches!(self, Self::If(..))).max(self.logged_version())
    }

    /// The version that the cluster must have adopted.
    pub(crate) fn logged_version(&self) -> Version {
        Version::current_if(matches!(
            self.unconditional(),
            Self::SetPolicy(_) | Self::Import(..) | Self::OpenOrderedSession
        ))
    }

    /// The time that it moves the partition to, if that is not the time of its decision.
    pub(crate) fn own_time(&self) -> Option<Time> {
        let Self::Import(_, records) = self else { return None };
        Some(records.times().map_or(Time::default(), |(_, last)| last))
    }
}
