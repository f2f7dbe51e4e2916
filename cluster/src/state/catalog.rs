//! The metadata group's state: which nodes there are, and which group holds each partition.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::command::{CatalogCommand, LayoutCommand, Outlook};
use crate::ids::{GroupId, Member, NodeId, PartitionId, ReplicaId};
use crate::placement::{Hosts, Placement, Presence, Presences};
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Reply};
use crate::roster::{Roster, RosterEntry};
use crate::version::Version;

/// Every node has the whole catalog, and a snapshot of it is one entry.
pub(super) const MAX_PARTITIONS: usize = 10_000;
pub(super) const SET_REPLICAS: &str =
    "set the number of replicas first, with `barelog cluster replicas`";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Catalog {
    pub(crate) roster: Roster,
    pub(crate) partitions: BTreeMap<String, CatalogEntry>,
    pub(crate) next_group: GroupId,
    /// What the cluster has adopted. A snapshot stores it and the layout apart, and only if it is not the first.
    #[serde(skip)]
    pub(crate) version: Version,
    #[serde(skip)]
    pub(crate) layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CatalogEntry {
    pub(crate) group: GroupId,
    /// The voters in the first entry of its log.
    pub(crate) initial_voters: BTreeSet<ReplicaId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum CatalogChange {
    /// A partition that begins on these members takes the place of any other of this name.
    Create(String, BTreeSet<Member>),
    Remove(String),
    SetNode(NodeId, Option<RosterEntry>),
    Adopt(Version),
    Layout(LayoutCommand),
}

impl Catalog {
    pub(crate) fn new(roster: Roster) -> Self {
        Self {
            roster,
            partitions: BTreeMap::new(),
            next_group: GroupId::METADATA.next(),
            version: Version::FIRST,
            layout: Layout::default(),
        }
    }

    pub(crate) fn hosts(&self, presences: &Presences) -> Hosts<'_> {
        self.layout.hosts(&self.roster, presences, self.partitions.len())
    }

    pub(crate) fn metadata_placement(&self) -> Placement {
        self.layout
            .metadata_placement(&self.roster)
            .unwrap_or_else(|| Placement::everywhere(&self.roster))
    }

    /// Each partition's name, group and placement. `everywhere` is that of those which follow the roster.
    pub(crate) fn placements<'a>(
        &'a self,
        everywhere: &'a Placement,
    ) -> impl Iterator<Item = (&'a str, GroupId, &'a Placement)> {
        self.partitions.iter().map(move |(name, entry)| {
            (name.as_str(), entry.group, self.layout.placement(entry.group).unwrap_or(everywhere))
        })
    }

    /// The partitions in which a replica on this member may have a vote.
    pub(crate) fn held_by(&self, member: Member) -> Vec<GroupId> {
        let everywhere = Placement::everywhere(&self.roster);
        let held = self
            .placements(&everywhere)
            .filter(|(.., placement)| placement.replica_on(member).is_some());
        held.map(|(_, group, _)| group).collect()
    }

    pub(super) fn decide(
        &self,
        command: CatalogCommand,
        outlook: Outlook,
    ) -> (Option<CatalogChange>, Answer) {
        let conflict = |text: String| (None, Err(Reason::Conflict.because(text)));
        match command {
            CatalogCommand::Find { name, creates, deleted } => {
                match self.partitions.get(&name).map(|entry| entry.group) {
                    Some(group) if Some(group) != deleted => (None, Ok(Reply::Group(Some(group)))),
                    None if creates && self.partitions.len() >= MAX_PARTITIONS => {
                        conflict(format!("a cluster holds {MAX_PARTITIONS} partitions; delete one"))
                    }
                    _ if creates => match self.initial_members(outlook) {
                        Ok(members) => (
                            Some(CatalogChange::Create(name, members)),
                            Ok(Reply::Group(Some(self.next_group))),
                        ),
                        Err(refusal) => (None, Err(refusal)),
                    },
                    listed => (listed.map(|_| CatalogChange::Remove(name)), Ok(Reply::Group(None))),
                }
            }
            CatalogCommand::SetNode(node, entry)
                if self.roster.nodes.get(&node) != entry.as_ref() =>
            {
                let mut roster = self.roster.clone();
                roster.set(node, entry.clone());
                let is_placed = self.layout.replicas.is_some();
                match roster.nodes.len() {
                    count if count == 0 || count > Roster::MAX_NODES => {
                        conflict(format!("a cluster has 1 to {} nodes", Roster::MAX_NODES))
                    }
                    // The node that asks has an old copy of the catalog.
                    _ if is_placed && entry.is_none() => {
                        conflict("its replicas must move first; try again".into())
                    }
                    count
                        if !is_placed
                            && count > self.roster.nodes.len().max(Placement::MAX_REPLICAS) =>
                    {
                        conflict(format!(
                            "only {} nodes can each have every partition; {SET_REPLICAS}",
                            Placement::MAX_REPLICAS
                        ))
                    }
                    _ => (Some(CatalogChange::SetNode(node, entry)), Ok(Reply::Roster(roster))),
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
            CatalogCommand::HeldBy(member) => (None, Ok(Reply::Groups(self.held_by(member)))),
            CatalogCommand::Layout(command) => match self.check(&command) {
                Ok(applies) => (applies.then_some(CatalogChange::Layout(command)), Ok(Reply::Done)),
                Err(text) => conflict(text),
            },
        }
    }

    fn initial_members(
        &self,
        Outlook { voters, presences }: Outlook,
    ) -> Result<BTreeSet<Member>, Refusal> {
        let Some(replicas) = self.layout.replicas else {
            if self.roster.nodes.len() > Placement::MAX_REPLICAS {
                return Err(Reason::Conflict.because(
                    "so many nodes cannot each have every partition; start all of them, \
                     with the same --replicas",
                ));
            }
            // A new member that has no vote on the metadata yet may never come up, and one that was
            // removed is about to go.
            let staying = &voters & &self.roster.members();
            return Ok(if staying.is_empty() { voters } else { staying });
        };
        let hosts = self.hosts(&presences);
        let chosen = hosts.choose(self.next_group, replicas);
        match chosen.iter().any(|&member| hosts.get(member).presence == Presence::Full) {
            true => Err(Refusal::full()),
            false => Ok(chosen),
        }
    }

    pub(super) fn apply(&mut self, change: &CatalogChange) {
        match change {
            CatalogChange::Create(name, members) => {
                let (group, is_placed) = (self.next_group, self.layout.replicas.is_some());
                let version = if is_placed { self.layout.next_version() } else { 0 };
                let placement = Placement::new(version, members.iter().copied());
                self.remove(name);
                self.partitions.insert(
                    name.clone(),
                    CatalogEntry { group, initial_voters: placement.voters.clone() },
                );
                self.layout.set_placement(group, is_placed.then_some(placement));
                self.next_group = group.next();
            }
            CatalogChange::Remove(name) => self.remove(name),
            CatalogChange::SetNode(node, entry) => self.set_node(*node, entry.clone()),
            CatalogChange::Adopt(version) => self.version = *version,
            CatalogChange::Layout(command) => self.rearrange(command.clone()),
        }
    }

    pub(super) fn set_node(&mut self, node: NodeId, entry: Option<RosterEntry>) {
        self.roster.set(node, entry);
        self.layout.follow(&self.roster);
    }

    pub(super) fn remove(&mut self, name: &str) {
        if let Some(entry) = self.partitions.remove(name) {
            self.layout.set_placement(entry.group, None);
        }
    }
}
