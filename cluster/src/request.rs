//! What a node can be asked, and what it replies: the same from a caller and from a peer.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::names::{GroupId, NodeId, SessionId, Time};
use crate::records::Records;
use crate::refusal::Refusal;
use crate::state::{Enrolment, Roster};

pub(crate) type Answer = Result<Reply, Refusal>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Partition { name: String, creates: bool, operation: Operation },
    Catalog(CatalogWrite),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operation {
    Write(Write),
    Read(Read),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Write {
    Append { records: Records, expected: Option<u64>, attempt: Option<Attempt> },
    OpenSession,
    CloseSession(SessionId),
    Trim(u64),
    SetPosition(String, Option<u64>),
    Delete,
}

/// An append's place in its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) session: SessionId,
    pub(crate) number: u64,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum CatalogWrite {
    /// Finds a partition's group. `deleted` is a group of that name that is known to have ended.
    Find {
        name: String,
        creates: bool,
        deleted: Option<GroupId>,
    },
    SetNode(NodeId, Option<Enrolment>),
    /// Changes nothing.
    Roster,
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
    /// Whether it may be sent again when nobody knows what became of it.
    pub(crate) fn is_repeatable(&self) -> bool {
        match self {
            Self::Partition { operation, .. } => matches!(operation, Operation::Read(_)),
            Self::Catalog(write) => !matches!(write, CatalogWrite::SetNode(..)),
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
