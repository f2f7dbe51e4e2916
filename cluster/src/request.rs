//! What a node can be asked, and what it replies: the same from a caller and from a peer.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::command::{CatalogCommand, Command};
use crate::ids::{GroupId, NodeId, PartitionId, SessionId};
use crate::policy::Policy;
use crate::records::Records;
use crate::refusal::Refusal;
use crate::roster::Roster;
use crate::time::Time;
use crate::version::Version;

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
    /// An operation on the partition of this name, unless that has another id.
    Identified {
        name: String,
        id: PartitionId,
        operation: Operation,
    },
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
    Details,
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
    Details(Box<Details>),
    /// Each name and its id, and whether there are more.
    Listed(Vec<(String, PartitionId)>, bool),
    Groups(Vec<GroupId>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Details {
    pub(crate) id: PartitionId,
    pub(crate) primary: NodeId,
    pub(crate) first: u64,
    pub(crate) next: u64,
    pub(crate) policy: Policy,
    pub(crate) positions: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Page {
    pub(crate) records: Vec<(Time, Bytes)>,
    /// The offset after the last of them.
    pub(crate) next: u64,
    pub(crate) end: u64,
}

impl Page {
    /// About how much memory it takes.
    pub(crate) fn weight(&self) -> usize {
        self.records.iter().map(|(_, bytes)| size_of::<(Time, Bytes)>() + bytes.len()).sum()
    }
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

    /// The same request, but only for the partition that has this id.
    pub(crate) fn only_for(self, id: PartitionId) -> Self {
        match self {
            Self::Partition { name, operation, .. } => Self::Identified { name, id, operation },
            other => other,
        }
    }

    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Partition { name, .. } | Self::Identified { name, .. } => Some(name),
            Self::Catalog(_) => None,
        }
    }

    fn operation(&self) -> Option<&Operation> {
        match self {
            Self::Partition { operation, .. } | Self::Identified { operation, .. } => {
                Some(operation)
            }
            Self::Catalog(_) => None,
        }
    }

    /// The records that it appends, if any.
    pub(crate) fn records_mut(&mut self) -> Option<&mut Records> {
        let (Self::Partition { operation, .. } | Self::Identified { operation, .. }) = self else {
            return None;
        };
        match operation {
            Operation::Write(Command::Append { records, .. } | Command::Import(_, records)) => {
                Some(records)
            }
            _ => None,
        }
    }

    /// Whether it may be sent again when nobody knows what became of it.
    pub(crate) fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Catalog(CatalogCommand::SetNode(..) | CatalogCommand::Layout(_)))
            && !matches!(self.operation(), Some(Operation::Write(_)))
    }

    /// How long it may wait for records on purpose.
    pub(crate) fn wait(&self) -> Duration {
        match self.operation() {
            Some(Operation::Read(Read::Range(range))) => range.wait,
            _ => Duration::ZERO,
        }
    }

    /// The version that a node must speak to be sent it.
    pub(crate) fn version(&self) -> Version {
        match (self, self.operation()) {
            (
                Self::Catalog(
                    CatalogCommand::Find { .. }
                    | CatalogCommand::SetNode(..)
                    | CatalogCommand::Roster,
                ),
                _,
            ) => Version::FIRST,
            (Self::Identified { .. } | Self::Catalog(_), _)
            | (_, Some(Operation::Read(Read::Details))) => Version::CURRENT,
            (_, Some(Operation::Write(command))) => command.version(),
            _ => Version::FIRST,
        }
    }
}
