//! What a node can be asked, and what it replies: the same from a caller and from a peer.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::command::{CatalogCommand, Command};
use crate::ids::{GroupId, NodeId, SessionId};
use crate::refusal::Refusal;
use crate::roster::Roster;
use crate::time::Time;

pub(crate) type Answer = Result<Reply, Refusal>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// With `creates`, the partition is made first if there is none.
    Partition {
        name: String,
        creates: bool,
        operation: Operation,
    },
    Catalog(CatalogCommand),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operation {
    Write(Command),
    Read(Read),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Read {
    Describe,
    Positions,
    Range(Range),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Range {
    pub(crate) start: Start,
    pub(crate) count: u64,
    pub(crate) max_bytes: usize,
    pub(crate) wait: Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Start {
    First,
    At(u64),
    Since(Time),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Offset(u64),
    Session(SessionId),
    Offsets {
        first: u64,
        next: u64,
    },
    Described {
        primary: NodeId,
        first: u64,
        next: u64,
    },
    Positions(BTreeMap<String, u64>),
    Page(Page),
    Group(Option<GroupId>),
    Roster(Roster),
    /// The group's partition is deleted. Its name may belong to another group by now.
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Page {
    pub(crate) records: Vec<(Time, Bytes)>,
    /// The offset after the last of them.
    pub(crate) next: u64,
    pub(crate) end: u64,
}

impl Request {
    pub(crate) fn write(name: String, command: Command) -> Self {
        let creates = command.creates_partition();
        Self::Partition { name, creates, operation: Operation::Write(command) }
    }

    pub(crate) fn read(name: String, read: Read) -> Self {
        Self::Partition { name, creates: false, operation: Operation::Read(read) }
    }

    /// Makes the partition if there is none, and describes it.
    pub(crate) fn create(name: String) -> Self {
        Self::Partition { name, creates: true, operation: Operation::Read(Read::Describe) }
    }

    /// Whether it may be sent again when nobody knows what became of it.
    pub(crate) fn is_repeatable(&self) -> bool {
        match self {
            Self::Partition { operation, .. } => matches!(operation, Operation::Read(_)),
            Self::Catalog(command) => !matches!(command, CatalogCommand::SetNode(..)),
        }
    }

    /// How long it may wait for records on purpose.
    pub(crate) fn wait(&self) -> Duration {
        match self {
            Self::Partition { operation: Operation::Read(Read::Range(range)), .. } => range.wait,
            _ => Duration::ZERO,
        }
    }
}
