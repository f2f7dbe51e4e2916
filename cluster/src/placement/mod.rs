//! Which members have a group's replicas, and how they are chosen.
//!
//! The [`hosts`] rank the members for one replica, and a [`plan()`] lists the moves that a cluster needs.
//! Both are pure functions of the catalog and of what the metadata's primary sees of the nodes.

mod hosts;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) use self::hosts::{Host, Hosts};
pub(crate) use self::plan::{Limits, Move, metadata_voters, plan};
use crate::ids::{Member, ReplicaId};
use crate::roster::Roster;

/// The replicas that a group has, or is moving to. The encoding is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Placement {
    /// A group never goes back to a lower one.
    pub(crate) version: u64,
    pub(crate) voters: BTreeSet<ReplicaId>,
    /// Only the metadata has replicas that are not meant to vote.
    pub(crate) learners: BTreeSet<ReplicaId>,
    /// The voters from before the move that is under way. It is empty if none is.
    pub(crate) previous: BTreeSet<ReplicaId>,
    /// The replicas that the move has made and no longer wants. They may have got a vote meanwhile.
    abandoned: BTreeSet<ReplicaId>,
}

/// What the operator wants of a node. The encoding is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Duty {
    #[default]
    Active,
    /// It gives up its replicas.
    Draining,
    /// It gives up its replicas, and then its place in the roster.
    Leaving,
}

/// A member that is not listed is dead.
pub(crate) type Presences = BTreeMap<Member, Presence>;

/// How a member looks from this node, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Presence {
    Up,
    /// It has no room for further replicas, or lately had none.
    Crowded,
    /// It has no room for anything.
    Full,
    /// It has been out of reach for no longer than a restart takes.
    Away,
    Down,
    /// It has been down for `--replace-after`.
    Dead,
}

impl Presence {
    pub(crate) fn is_live(self) -> bool {
        self < Self::Away
    }
}

impl Placement {
    pub(crate) const MAX_REPLICAS: usize = 9;
    /// The versions of the catalog's placements follow this one. It lies above that of any roster, so a
    /// group that has been placed never follows the roster again.
    pub(crate) const BASE_VERSION: u64 = 1 << 32;

    pub(crate) fn new(version: u64, members: impl IntoIterator<Item = Member>) -> Self {
        let replica = |member| ReplicaId { member, incarnation: version };
        Self { version, voters: members.into_iter().map(replica).collect(), ..Self::default() }
    }

    /// That of a group which every member has. Only a cluster that is being founded has more members
    /// than may vote.
    pub(crate) fn everywhere(roster: &Roster) -> Self {
        let voters = roster.members().into_iter().take(Self::MAX_REPLICAS).collect();
        Self::with_voters(roster.version, roster, &voters)
    }

    /// That of a group which every member has, and on which only these vote.
    pub(crate) fn with_voters(version: u64, roster: &Roster, voters: &BTreeSet<Member>) -> Self {
        let replicas = roster.members().into_iter().map(ReplicaId::from);
        let (voters, learners) = replicas.partition(|replica| voters.contains(&replica.member));
        Self { version, voters, learners, ..Self::default() }
    }

    pub(crate) fn is_moving(&self) -> bool {
        !self.previous.is_empty()
    }

    pub(crate) fn members(&self) -> BTreeSet<Member> {
        self.voters.iter().map(|replica| replica.member).collect()
    }

    /// The voters, or during a move the previous ones.
    pub(crate) fn established(&self) -> &BTreeSet<ReplicaId> {
        if self.is_moving() { &self.previous } else { &self.voters }
    }

    /// The replicas that the move makes.
    pub(crate) fn joining(&self) -> impl Iterator<Item = ReplicaId> {
        self.voters.difference(self.established()).copied()
    }

    /// All replicas that may have a vote, some of them twice.
    pub(crate) fn replicas(&self) -> impl Iterator<Item = ReplicaId> {
        self.voters.iter().chain(&self.previous).chain(&self.abandoned).copied()
    }

    pub(crate) fn replica_on(&self, member: Member) -> Option<ReplicaId> {
        self.replicas().find(|replica| replica.member == member)
    }

    /// The placement of a move to these members. One that may still have a vote keeps its replica.
    pub(crate) fn moved_to(&self, version: u64, members: &BTreeSet<Member>) -> Self {
        let replica =
            |&member| self.replica_on(member).unwrap_or(ReplicaId { member, incarnation: version });
        let (voters, previous): (BTreeSet<_>, _) =
            (members.iter().map(replica).collect(), self.established().clone());
        let is_abandoned =
            |replica: &ReplicaId| !voters.contains(replica) && !previous.contains(replica);
        let abandoned = self.replicas().filter(is_abandoned).collect();
        Self { version, voters, learners: BTreeSet::new(), previous, abandoned }
    }

    /// The placement once the group has exactly the voters.
    pub(crate) fn settled(&self, version: u64) -> Self {
        Self { version, voters: self.voters.clone(), ..Self::default() }
    }

    /// Whether the roster no longer has the stores that a quorum would need.
    pub(crate) fn is_lost(&self, roster: &Roster) -> bool {
        [&self.voters, self.established()]
            .iter()
            .all(|voters| !has_majority(voters, |member| roster.has(member)))
    }

    /// The same, or the quorum may be with a replica that a move has abandoned, and whose store is gone.
    pub(crate) fn may_be_lost(&self, roster: &Roster) -> bool {
        self.is_lost(roster) || self.abandoned.iter().any(|replica| !roster.has(replica.member))
    }
}

pub(crate) fn has_majority(voters: &BTreeSet<ReplicaId>, counts: impl Fn(Member) -> bool) -> bool {
    voters.iter().filter(|voter| counts(voter.member)).count() > voters.len() / 2
}
