//! What a group's log holds, and the types that openraft is given.
//!
//! These encodings are stored, and are sent between nodes: variants are only ever added at the end.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use openraft::type_config::alias;
use openraft::{EmptyNode, EntryPayload};
use serde::{Deserialize, Serialize};

use crate::ids::ReplicaId;
use crate::records::Records;
use crate::state::{Change, State};
use crate::time::Time;
use crate::version::Version;

openraft::declare_raft_types!(
    pub(crate) Types: D = Payload, R = (), NodeId = ReplicaId, Node = EmptyNode
);

pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
/// One node's leadership, from its election to its end.
pub(crate) type Term = alias::CommittedLeaderIdOf<Types>;
pub(crate) type RaftMembership = openraft::Membership<ReplicaId, EmptyNode>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
/// A snapshot as openraft passes it around. Its data is the entry that holds the [`Snapshot`].
pub(crate) type RaftSnapshot = alias::SnapshotOf<Types, Entry>;

/// What an entry holds, unless it is one of Raft's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Payload {
    Round(Round),
    Snapshot(Box<Snapshot>),
}

/// The changes that the primary decided together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Round {
    pub(crate) time: Time,
    pub(crate) first_offset: u64,
    /// The index of the last snapshot before this round. To keep the round's records, the log must
    /// be kept from there on.
    pub(crate) last_snapshot: Option<u64>,
    pub(crate) changes: Vec<Change>,
}

/// The state that all earlier entries add up to, without their records. A restart applies the log
/// from the last snapshot on, and a purged log begins with a snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) membership: StoredMembership,
    pub(crate) state: State,
}

impl Payload {
    pub(crate) fn of(entry: &Entry) -> Option<&Self> {
        match &entry.payload {
            EntryPayload::Normal(payload) => Some(payload),
            EntryPayload::Blank | EntryPayload::Membership(_) => None,
        }
    }

    /// The offsets of the entry's own records.
    pub(crate) fn offsets(&self) -> Range<u64> {
        match self {
            Self::Round(round) => {
                let count: u64 = round.records().map(Records::count).sum();
                round.first_offset..round.first_offset + count
            }
            Self::Snapshot(snapshot) => snapshot.state.offsets().end..snapshot.state.offsets().end,
        }
    }

    /// The version that its encoding needs.
    pub(crate) fn version(&self) -> Version {
        match self {
            Self::Round(round) => {
                round.changes.iter().map(Change::version).max().unwrap_or_default()
            }
            Self::Snapshot(snapshot) => snapshot.state.contents.version(),
        }
    }

    pub(crate) fn time(&self) -> Time {
        match self {
            Self::Round(round) => round.time,
            Self::Snapshot(snapshot) => snapshot.state.time,
        }
    }
}

impl Round {
    pub(crate) fn records(&self) -> impl Iterator<Item = &Records> {
        self.changes.iter().filter_map(Change::records)
    }

    /// The bytes of its records.
    pub(crate) fn size(&self) -> usize {
        self.records().map(Records::size).sum()
    }

    /// Each record, and its time.
    pub(crate) fn each(&self) -> impl Iterator<Item = (Time, Bytes)> {
        self.records().flat_map(|records| records.each(self.time))
    }
}

pub(crate) fn has_records(entry: &Entry) -> bool {
    Payload::of(entry).is_some_and(|payload| !payload.offsets().is_empty())
}

/// About how much memory an entry takes.
pub(crate) fn weight(entry: &Entry) -> usize {
    const CHANGE: usize = 256;
    match Payload::of(entry) {
        Some(Payload::Round(round)) => round.size() + CHANGE * (1 + round.changes.len()),
        Some(Payload::Snapshot(_)) => 256 * CHANGE,
        None => CHANGE,
    }
}

/// `None` unless the entry holds a snapshot.
pub(crate) fn to_raft_snapshot(entry: Entry) -> Option<RaftSnapshot> {
    let Payload::Snapshot(snapshot) = Payload::of(&entry)? else { return None };
    let meta = openraft::SnapshotMeta {
        last_log_id: Some(entry.log_id),
        last_membership: snapshot.membership.clone(),
    };
    Some(RaftSnapshot { meta, snapshot: entry })
}

impl fmt::Display for Payload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Round(_) => write!(formatter, "a round with offsets {:?}", self.offsets()),
            Self::Snapshot(_) => formatter.write_str("a snapshot"),
        }
    }
}
