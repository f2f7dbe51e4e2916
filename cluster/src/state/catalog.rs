//! The metadata group's state: which nodes there are, and which group holds each partition.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Decision;
use crate::names::{GroupId, Member, NodeId};
use crate::refusal::Reason;
use crate::request::{CatalogWrite, Reply};

/// Each one is a Raft group on every node.
pub(super) const MAX_PARTITIONS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Catalog {
    pub(crate) roster: Roster,
    pub(crate) partitions: BTreeMap<String, Listing>,
    pub(crate) next_group: GroupId,
}

/// The members that every group has, or is moving to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roster {
    pub(crate) version: u64,
    pub(crate) nodes: BTreeMap<NodeId, Enrolment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Enrolment {
    pub(crate) store: u128,
    pub(crate) address: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) group: GroupId,
    /// The members in the first entry of its log.
    pub(crate) founders: BTreeSet<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum CatalogChange {
    /// With its founders. It takes the place of any partition of this name.
    Create(String, BTreeSet<Member>),
    Remove(String),
    SetNode(NodeId, Option<Enrolment>),
}

impl Roster {
    pub(crate) const MAX_NODES: usize = 9;

    pub(crate) fn members(&self) -> BTreeSet<Member> {
        self.nodes
            .iter()
            .map(|(&node, enrolment)| Member { node, store: enrolment.store })
            .collect()
    }

    fn set(&mut self, node: NodeId, enrolment: Option<Enrolment>) {
        self.version += 1;
        self.nodes.remove(&node);
        self.nodes.extend(enrolment.map(|enrolment| (node, enrolment)));
    }
}

impl Catalog {
    pub(crate) fn new(roster: Roster) -> Self {
        Self { roster, partitions: BTreeMap::new(), next_group: GroupId::METADATA.next() }
    }

    pub(super) fn decide(
        &self,
        write: CatalogWrite,
        voters: BTreeSet<Member>,
    ) -> Decision<CatalogChange> {
        let conflict = |text: String| (None, Err(Reason::Conflict.because(text)));
        match write {
            CatalogWrite::Find { name, creates, deleted } => {
                match self.partitions.get(&name).map(|listing| listing.group) {
                    Some(group) if Some(group) != deleted => (None, Ok(Reply::Group(Some(group)))),
                    None if creates && self.partitions.len() >= MAX_PARTITIONS => {
                        conflict(format!("a cluster holds {MAX_PARTITIONS} partitions; delete one"))
                    }
                    _ if creates => {
                        let create = CatalogChange::Create(name, self.founders_among(voters));
                        (Some(create), Ok(Reply::Group(Some(self.next_group))))
                    }
                    listed => (listed.map(|_| CatalogChange::Remove(name)), Ok(Reply::Group(None))),
                }
            }
            CatalogWrite::SetNode(node, enrolment)
                if self.roster.nodes.get(&node) != enrolment.as_ref() =>
            {
                let mut roster = self.roster.clone();
                roster.set(node, enrolment.clone());
                match roster.nodes.len() {
                    1..=Roster::MAX_NODES => {
                        (Some(CatalogChange::SetNode(node, enrolment)), Ok(Reply::Roster(roster)))
                    }
                    _ => conflict(format!("a cluster has 1 to {} nodes", Roster::MAX_NODES)),
                }
            }
            CatalogWrite::SetNode(..) | CatalogWrite::Roster => {
                (None, Ok(Reply::Roster(self.roster.clone())))
            }
        }
    }

    /// A newcomer that has no vote on the metadata yet may never come up, and a leaver is going.
    fn founders_among(&self, voters: BTreeSet<Member>) -> BTreeSet<Member> {
        let staying = &voters & &self.roster.members();
        if staying.is_empty() { voters } else { staying }
    }

    pub(super) fn apply(&mut self, change: &CatalogChange) {
        match change {
            CatalogChange::Create(name, founders) => {
                let listing = Listing { group: self.next_group, founders: founders.clone() };
                self.partitions.insert(name.clone(), listing);
                self.next_group = self.next_group.next();
            }
            CatalogChange::Remove(name) => drop(self.partitions.remove(name)),
            CatalogChange::SetNode(node, enrolment) => self.roster.set(*node, enrolment.clone()),
        }
    }
}
