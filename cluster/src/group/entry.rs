//! What a group's log holds, and the types that openraft is given.

use std::fmt;
use std::ops::Range;

use openraft::type_config::alias;
use openraft::{EmptyNode, EntryPayload};
use serde::{Deserialize, Serialize};

use crate::names::{Member, Time};
use crate::records::Records;
use crate::state::{Change, State};

openraft::declare_raft_types!(
    pub(crate) Types: D = Command, R = (), NodeId = Member, Node = EmptyNode
);

pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(super) type Membership = openraft::Membership<Member, EmptyNode>;
pub(super) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(super) type Log = barelog_raft_log::LogStore<Types>;
/// A snapshot is an entry that holds an image.
pub(crate) type Snapshot = alias::SnapshotOf<Types, Entry>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Round(Round),
    Image(Box<Image>),
}

/// The changes that the primary decided together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Round {
    pub(super) time: Time,
    pub(super) first_offset: u64,
    /// The index of the last image before it: the log is needed from there on to keep these records.
    pub(super) image: Option<u64>,
    pub(super) changes: Vec<Change>,
}

/// All that the entries before it add up to. A restart applies the log from the last image on, and a
/// trimmed log begins with one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(super) membership: StoredMembership,
    pub(super) state: State,
}

impl Command {
    pub(super) fn of(entry: &Entry) -> Option<&Self> {
        match &entry.payload {
            EntryPayload::Normal(command) => Some(command),
            EntryPayload::Blank | EntryPayload::Membership(_) => None,
        }
    }

    pub(super) fn offsets(&self) -> Range<u64> {
        match self {
            Self::Round(round) => {
                let count: u64 = round.records().map(Records::count).sum();
                round.first_offset..round.first_offset + count
            }
            Self::Image(image) => image.state.offsets().end..image.state.offsets().end,
        }
    }

    pub(super) fn time(&self) -> Time {
        match self {
            Self::Round(round) => round.time,
            Self::Image(image) => image.state.time,
        }
    }
}

impl Round {
    pub(super) fn records(&self) -> impl Iterator<Item = &Records> {
        self.changes.iter().filter_map(Change::records)
    }
}

/// `None` unless the entry holds an image.
pub(crate) fn snapshot_of(entry: Entry) -> Option<Snapshot> {
    let Command::Image(image) = Command::of(&entry)? else { return None };
    let meta = openraft::SnapshotMeta {
        last_log_id: Some(entry.log_id),
        last_membership: image.membership.clone(),
    };
    Some(Snapshot { meta, snapshot: entry })
}

impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Round(_) => write!(formatter, "a round with offsets {:?}", self.offsets()),
            Self::Image(_) => formatter.write_str("an image"),
        }
    }
}
