//! The metadata group's state: which nodes there are, and which group holds each partition.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use serde::{Deserialize, Serialize};

use crate::command::CatalogCommand;
use crate::ids::{GroupId, Member, NodeId, PartitionId};
use crate::refusal::Reason;
use crate::request::{Answer, Reply};
use crate::roster::{Roster, RosterEntry};
use crate::version::Version;

/// Each partition is a Raft group on every node.
pub(super) const MAX_PARTITIONS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Catalog {
    pub(crate) roster: Roster,
    pub(crate) partitions: BTreeMap<String, CatalogEntry>,
    pub(crate) next_group: GroupId,
    /// What the cluster has adopted. A snapshot stores it apart, and only if it is not the first.
    #[serde(skip)]
    pub(crate) version: Version,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CatalogEntry {
    pub(crate) group: GroupId,
    /// The members in the first entry of its log.
    pub(crate) initial_members: BTreeSet<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum CatalogChange {
    /// A partition with these initial members takes the place of any other of this name.
    Create(String, BTreeSet<Member>),
    Remove(String),
    SetNode(NodeId, Option<RosterEntry>),
    Adopt(Version),
}

impl Catalog {
    pub(crate) fn new(roster: Roster) -> Self {
        Self {
            roster,
            partitions: BTreeMap::new(),
            next_group: GroupId::METADATA.next(),
            version: Version::FIRST,
        }
    }

    pub(super) fn decide(
        &self,
        command: CatalogCommand,
        voters: BTreeSet<Member>,
    ) -> (Option<CatalogChange>, Answer) {
        let conflict = |text: String| (None, Err(Reason::Conflict.because(text)));
        match command {
            CatalogCommand::Find { name, creates, deleted } => {
                match self.partitions.get(&name).map(|entry| entry.group) {
                    Some(group) if Some(group) != deleted => (None, Ok(Reply::Group(Some(group)))),
                    None if creates && self.partitions.len() >= MAX_PARTITIONS => {
                        conflict(format!("a cluster holds {MAX_PARTITIONS} partitions; delete one"))
                    }
                    _ if creates => {
                        let create = CatalogChange::Create(name, self.initial_members(voters));
                        (Some(create), Ok(Reply::Group(Some(self.next_group))))
                    }
                    listed => (listed.map(|_| CatalogChange::Remove(name)), Ok(Reply::Group(None))),
                }
            }
            CatalogCommand::SetNode(node, entry)
                if self.roster.nodes.get(&node) != entry.as_ref() =>
            {
                let mut roster = self.roster.clone();
                roster.set(node, entry.clone());
                match roster.nodes.len() {
                    1..=Roster::MAX_NODES => {
                        (Some(CatalogChange::SetNode(node, entry)), Ok(Reply::Roster(roster)))
                    }
                    _ => conflict(format!("a cluster has 1 to {} nodes", Roster::MAX_NODES)),
                }
            }
            CatalogCommand::SetNode(..) | CatalogCommand::Roster => {
                (None, Ok(Reply::Roster(self.roster.clone())))
            }
            CatalogCommand::List { after, limit } => {
                let mut rest =
                    self.partitions.range((after.map_or(Unbounded, Excluded), Unbounded));
                // The router knows the cluster.
                let id = |entry: &CatalogEntry| PartitionId { cluster: 0, group: entry.group };
                let page = rest.by_ref().take(limit).map(|(name, entry)| (name.clone(), id(entry)));
                (None, Ok(Reply::Listed(page.collect(), rest.next().is_some())))
            }
            CatalogCommand::Adopt(version) => {
                ((version > self.version).then_some(CatalogChange::Adopt(version)), Ok(Reply::Done))
            }
        }
    }

    /// A new member that has no vote on the metadata yet may never come up, and one that was
    /// removed is about to go.
    fn initial_members(&self, voters: BTreeSet<Member>) -> BTreeSet<Member> {
        let staying = &voters & &self.roster.members();
        if staying.is_empty() { voters } else { staying }
    }

    pub(super) fn apply(&mut self, change: &CatalogChange) {
        match change {
            CatalogChange::Create(name, initial_members) => {
                let entry = CatalogEntry {
                    group: self.next_group,
                    initial_members: initial_members.clone(),
                };
                self.partitions.insert(name.clone(), entry);
                self.next_group = self.next_group.next();
            }
            CatalogChange::Remove(name) => drop(self.partitions.remove(name)),
            CatalogChange::SetNode(node, entry) => self.roster.set(*node, entry.clone()),
            CatalogChange::Adopt(version) => self.version = *version,
        }
    }
}
