//! What a group's entries add up to.
//!
//! The primary *decides* each [`Command`] against the state, and logs only the [`Change`] that comes
//! of it. Every replica *applies* changes, which cannot fail. So an entry says by itself which
//! offsets its records have, and the log can be read as the partition.
//!
//! The encodings of [`State`] and [`Change`] are stored: variants are only ever added at the end.

mod catalog;
mod layout;
mod moves;
mod partition;
mod sessions;
#[cfg(test)]
mod simulation;
mod sizes;
#[cfg(test)]
mod tests;

use std::mem::take;

use serde::{Deserialize, Serialize};

pub(crate) use self::catalog::{Catalog, CatalogChange};
use self::layout::Layout;
pub(crate) use self::partition::{Partition, PartitionChange};
pub(crate) use self::sessions::WINDOW;
use self::sessions::Windows;
pub(crate) use self::sizes::Sizes;
use crate::command::Command;
use crate::ids::{AppendId, GroupId};
use crate::policy::Policy;
use crate::records::Records;
use crate::refusal::Refusal;
use crate::request::Answer;
use crate::time::Time;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    /// That of the last entry. It never decreases.
    pub(crate) time: Time,
    /// The version of the newest placement that the group has begun to move to. A primary that knows
    /// only an older one leaves the membership alone.
    pub(crate) placement_version: u64,
    pub(crate) contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredContents", into = "StoredContents")]
pub(crate) enum Contents {
    Partition(Partition),
    Catalog(Catalog),
}

/// Contents that use nothing of a later version keep the encoding of the first.
#[derive(Serialize, Deserialize)]
enum StoredContents {
    Partition(Partition),
    Catalog(Catalog),
    ExtendedPartition(Partition, Policy, Sizes, Windows),
    ExtendedCatalog(Catalog, Version, Layout),
}

impl From<Contents> for StoredContents {
    fn from(contents: Contents) -> Self {
        match (contents.version(), contents) {
            (Version::FIRST, Contents::Partition(partition)) => Self::Partition(partition),
            (Version::FIRST, Contents::Catalog(catalog)) => Self::Catalog(catalog),
            (_, Contents::Partition(mut partition)) => {
                let (policy, sizes, windows) = (
                    partition.policy,
                    take(&mut partition.sizes),
                    take(&mut partition.sessions.windows),
                );
                Self::ExtendedPartition(partition, policy, sizes, windows)
            }
            (version, Contents::Catalog(mut catalog)) => {
                let layout = take(&mut catalog.layout);
                Self::ExtendedCatalog(catalog, version, layout)
            }
        }
    }
}

impl From<StoredContents> for Contents {
    fn from(stored: StoredContents) -> Self {
        match stored {
            StoredContents::Partition(partition) => Self::Partition(partition),
            StoredContents::Catalog(catalog) => Self::Catalog(catalog),
            StoredContents::ExtendedPartition(mut partition, policy, sizes, windows) => {
                (partition.policy, partition.sizes, partition.sessions.windows) =
                    (policy, sizes, windows);
                Self::Partition(partition)
            }
            StoredContents::ExtendedCatalog(catalog, version, layout) => {
                Self::Catalog(Catalog { version, layout, ..catalog })
            }
        }
    }
}

impl Contents {
    /// The version that its encoding needs.
    pub(crate) fn version(&self) -> Version {
        match self {
            Self::Partition(partition) => Version::current_if(
                partition.policy != Policy::default() || !partition.sessions.windows.is_empty(),
            ),
            Self::Catalog(catalog) => catalog.version,
        }
    }
}

/// What the log keeps of a command that was decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Change {
    Partition(PartitionChange),
    Catalog(CatalogChange),
    PlacementVersion(u64),
}

impl State {
    pub(crate) fn new(contents: Contents) -> Self {
        Self { time: Time::default(), placement_version: 0, contents }
    }

    /// Returns the change to log, if any, and the answer to give once that change is committed.
    pub(crate) fn decide(
        &self,
        group: GroupId,
        command: Command,
        now: Time,
    ) -> (Option<Change>, Answer) {
        match (&self.contents, command) {
            (Contents::Partition(partition), command) => {
                let (change, answer) = partition.decide(group, command, (self.time, now));
                (change.map(Change::Partition), answer)
            }
            (Contents::Catalog(catalog), Command::Catalog(command, outlook)) => {
                let (change, answer) = catalog.decide(command, outlook);
                (change.map(Change::Catalog), answer)
            }
            (Contents::Catalog(_), _) => (None, Err(Refusal::wrong_group())),
        }
    }

    /// Whether the append has overtaken an earlier one of its ordered session.
    pub(crate) fn is_early(&self, group: GroupId, id: AppendId) -> bool {
        self.partition().is_some_and(|partition| partition.sessions.is_early(group, id))
    }

    pub(crate) fn apply(&mut self, change: &Change, time: Time) {
        self.time = time;
        match (&mut self.contents, change) {
            (Contents::Partition(partition), Change::Partition(change)) => {
                partition.apply(change, time);
            }
            (Contents::Catalog(catalog), Change::Catalog(change)) => catalog.apply(change),
            (_, Change::PlacementVersion(version)) => self.placement_version = *version,
            // No primary decides on a change of the other kind.
            _ => {}
        }
    }

    /// Passes over the offsets of entries that are lost.
    pub(crate) fn skip_to(&mut self, next: u64) {
        if let Contents::Partition(partition) = &mut self.contents {
            partition.skip_to(next);
        }
    }

    pub(crate) fn catalog(&self) -> Option<&Catalog> {
        match &self.contents {
            Contents::Catalog(catalog) => Some(catalog),
            Contents::Partition(_) => None,
        }
    }

    pub(crate) fn policy(&self) -> Policy {
        self.partition().map(|partition| partition.policy).unwrap_or_default()
    }

    pub(crate) fn partition(&self) -> Option<&Partition> {
        match &self.contents {
            Contents::Partition(partition) => Some(partition),
            Contents::Catalog(_) => None,
        }
    }

    /// The offsets of the records that are kept. The catalog has none.
    pub(crate) fn offsets(&self) -> std::ops::Range<u64> {
        self.partition().map_or(0..0, |partition| partition.first..partition.next)
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.partition().is_some_and(|partition| partition.deleted)
    }
}

impl Change {
    /// The version that its encoding needs.
    pub(crate) fn version(&self) -> Version {
        use PartitionChange::{Append, Measured, OpenOrderedSession, SetPolicy, Skip};
        Version::current_if(matches!(
            self,
            Self::Catalog(CatalogChange::Adopt(_) | CatalogChange::Layout(_))
                | Self::Partition(
                    SetPolicy(_)
                        | Skip(_)
                        | OpenOrderedSession
                        | Measured(..)
                        | Append(Records::Timed { .. }, _)
                )
        ))
    }

    /// The offsets of a round's records follow each other, so none may follow a jump.
    pub(crate) fn ends_round(&self) -> bool {
        matches!(self, Self::Partition(PartitionChange::Skip(_)))
    }

    pub(crate) fn records(&self) -> Option<&Records> {
        match self {
            Self::Partition(PartitionChange::Append(records, _)) => Some(records),
            _ => None,
        }
    }
}
