//! A group's log in the store, before the group runs.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use barelog::Store;
use openraft::entry::RaftEntry;
use openraft::storage::RaftLogStorageExt;
use openraft::vote::RaftLeaderId;

use crate::entry::{Entry, LogId, RaftMembership, Term, Types};
use crate::ids::{GroupId, ReplicaId};

pub(super) type LogStore = barelog_raft_log::LogStore<Types>;

/// The key of the partition's name among a log's values.
const NAME: &str = "name";
/// The stored key of the indexes among which a salvage has left holes.
const SALVAGED: &str = "salvaged";
/// A log's partition in the store has this name, the group's number, and any incarnation but 0 after a dot.
const PREFIX: &str = "group-";

pub(crate) struct GroupLog {
    id: GroupId,
    incarnation: u64,
    log: LogStore,
}

impl GroupLog {
    /// The group and the incarnation of each log in the store.
    pub(crate) fn list(store: &Store) -> barelog::Result<Vec<(GroupId, u64)>> {
        Ok(store
            .partitions()?
            .iter()
            .filter_map(|partition| Self::id_of(partition.name()))
            .collect())
    }

    /// The group and the incarnation whose log is the store's partition of this name.
    pub(crate) fn id_of(partition: &str) -> Option<(GroupId, u64)> {
        let numbers = partition.strip_prefix(PREFIX)?;
        let (group, incarnation) = numbers.split_once('.').unwrap_or((numbers, "0"));
        Some((GroupId(group.parse().ok()?), incarnation.parse().ok()?))
    }

    /// Opens the replica's log, or makes an empty one.
    pub(crate) async fn open(store: &Store, id: GroupId, incarnation: u64) -> io::Result<Self> {
        Ok(Self {
            id,
            incarnation,
            log: LogStore::open(store, &partition_of(id, incarnation)).await?,
        })
    }

    /// The same, for a log that may have lost any of its values.
    pub(crate) async fn open_salvaged(
        store: &Store,
        id: GroupId,
        incarnation: u64,
    ) -> io::Result<Self> {
        Ok(Self {
            id,
            incarnation,
            log: LogStore::open_salvaged(store, &partition_of(id, incarnation)).await?,
        })
    }

    pub(crate) async fn set_name(&self, name: &str) -> io::Result<()> {
        self.log.set_value(NAME, &name).await
    }

    /// Gives an empty log its first entry. That entry is the same on every node, so a group needs
    /// no one node to begin it, and a node that joins later starts from it too.
    pub(crate) async fn initialize(
        &mut self,
        name: &str,
        members: &BTreeSet<ReplicaId>,
    ) -> io::Result<()> {
        if self.log.partition().next_offset().map_err(io::Error::other)? > 0 {
            return Ok(());
        }
        self.set_name(name).await?;
        self.log.blocking_append([first_entry(members)]).await.map_err(io::Error::other)
    }

    /// Fences the log until the other members have made it whole. It keeps the holes of an earlier salvage.
    pub(crate) async fn mark_salvaged(
        &self,
        holes: impl IntoIterator<Item = Range<u64>>,
    ) -> io::Result<()> {
        let all = salvaged(&self.log)?.into_iter().chain(holes).filter(|holes| !holes.is_empty());
        let all = all.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end));
        set_salvaged(&self.log, Some(all.unwrap_or_default())).await
    }

    /// Whether it has got no further than [`initialize`](Self::initialize) takes it.
    pub(crate) fn is_blank(&self) -> io::Result<bool> {
        let entries = self.log.partition().next_offset().map_err(io::Error::other)?;
        Ok(entries <= 1 && self.log.vote().is_none() && salvaged(&self.log)?.is_none())
    }

    pub(crate) async fn delete(self) -> io::Result<()> {
        self.log.delete().await
    }

    pub(super) fn id(&self) -> GroupId {
        self.id
    }

    pub(super) fn incarnation(&self) -> u64 {
        self.incarnation
    }

    /// The name of the group's partition. The metadata group's is empty.
    pub(super) fn name(&self) -> io::Result<String> {
        Ok(self.log.value(NAME)?.unwrap_or_default())
    }

    pub(super) fn into_store(self) -> LogStore {
        self.log
    }
}

fn partition_of(id: GroupId, incarnation: u64) -> String {
    match incarnation {
        0 => format!("{PREFIX}{}", id.0),
        _ => format!("{PREFIX}{}.{incarnation}", id.0),
    }
}

pub(super) fn first_entry(members: &BTreeSet<ReplicaId>) -> Entry {
    let membership = RaftMembership::new_with_defaults(vec![members.clone()], []);
    Entry::new_membership(LogId::new(Term::new(0, ReplicaId::default()), 0), membership)
}

/// `None` unless the log was salvaged, and has yet to be made whole.
pub(super) fn salvaged(store: &LogStore) -> io::Result<Option<Range<u64>>> {
    Ok(store.value(SALVAGED)?.flatten())
}

pub(super) async fn set_salvaged(store: &LogStore, holes: Option<Range<u64>>) -> io::Result<()> {
    store.set_value(SALVAGED, &holes).await
}
