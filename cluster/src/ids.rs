//! The ids of nodes, replicas, groups, partitions, sessions and appends.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What the operator calls a node.
pub(crate) type NodeId = u64;

/// A node with one particular store. A node that was wiped has forgotten its votes,
/// and its new store keeps it out of every group until it is added again.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct Member {
    pub(crate) node: NodeId,
    pub(crate) store: u128,
}

impl fmt::Display for Member {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "node {} (store {:032x})", self.node, self.store)
    }
}

/// One of a group's replicas, as Raft knows it. A replica that is moved away loses its log and its
/// vote, so one that comes back to the same member has a new incarnation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ReplicaId {
    pub(crate) member: Member,
    /// The version of the placement that made it, or 0 if it was made because every node has one.
    pub(crate) incarnation: u64,
}

impl From<Member> for ReplicaId {
    fn from(member: Member) -> Self {
        Self { member, incarnation: 0 }
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, incarnation {}", self.member, self.incarnation)
    }
}

/// Incarnation 0 is encoded as the member alone, as in release 0.1. Any other goes before the member,
/// as the store of node 0, which is no node's number.
impl Serialize for ReplicaId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.incarnation {
            0 => self.member.serialize(serializer),
            later => (Member { node: 0, store: later.into() }, self.member).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for ReplicaId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_tuple(2, ReplicaIdVisitor)
    }
}

struct ReplicaIdVisitor;

impl<'de> Visitor<'de> for ReplicaIdVisitor {
    type Value = ReplicaId;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a replica's id")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<ReplicaId, A::Error> {
        let mut next = || parts.next_element()?.ok_or_else(|| de::Error::missing_field("member"));
        Ok(match next()? {
            Member { node: 0, store: later @ 1.. } => {
                let incarnation = later.try_into().map_err(de::Error::custom)?;
                ReplicaId { member: next()?, incarnation }
            }
            member => member.into(),
        })
    }
}

/// A Raft group. They are numbered as they are made, and no number is used twice.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct GroupId(pub(crate) u64);

impl GroupId {
    pub(crate) const METADATA: Self = Self(0);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A session. The id names its group, so it means nothing to a later partition of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SessionId {
    pub(crate) group: GroupId,
    pub(crate) serial: u64,
}

impl fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.group.0, self.serial)
    }
}

impl FromStr for SessionId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (group, serial) = text.split_once('-').ok_or(())?;
        Ok(Self {
            group: GroupId(group.parse().map_err(drop)?),
            serial: serial.parse().map_err(drop)?,
        })
    }
}

/// Identifies an append among all its retries: its session, and its number in that session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct AppendId {
    pub(crate) session: SessionId,
    pub(crate) number: u64,
}

/// Tells a partition from any other that has had its name, also in a cluster that was restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PartitionId {
    /// The low half of the cluster's id.
    pub(crate) cluster: u64,
    pub(crate) group: GroupId,
}

impl PartitionId {
    pub(crate) fn new(cluster: Option<u128>, group: GroupId) -> Self {
        Self { cluster: cluster.unwrap_or_default() as u64, group }
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}-{}", self.cluster, self.group.0)
    }
}

impl FromStr for PartitionId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (cluster, group) = text.split_once('-').ok_or(())?;
        Ok(Self {
            cluster: u64::from_str_radix(cluster, 16).map_err(drop)?,
            group: GroupId(group.parse().map_err(drop)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_of_incarnation_0_is_encoded_as_its_member_and_any_other_reads_back() {
        for member in [Member::default(), Member { node: 3, store: u128::MAX }] {
            let first = postcard::to_allocvec(&ReplicaId::from(member)).unwrap();
            assert_eq!(first, postcard::to_allocvec(&member).unwrap());
            for incarnation in [0, 1, u64::MAX] {
                let followed = (ReplicaId { member, incarnation }, 7_u8);
                let bytes = postcard::to_allocvec(&followed).unwrap();
                assert_eq!(postcard::from_bytes(&bytes), Ok(followed));
            }
        }
    }
}
