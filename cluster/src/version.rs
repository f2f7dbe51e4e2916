//! The versions of the protocol, which cover both what nodes say to each other and what they store.
//!
//! A node speaks the lower of its own and a peer's, so a cluster is upgraded one node at a time.
//! Nothing of a version is logged before the cluster has adopted it, which takes every member.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Version(pub(crate) u32);

impl Version {
    /// That of release 0.1.
    pub(crate) const FIRST: Self = Self(1);
    pub(crate) const CURRENT: Self = Self(2);

    pub(crate) fn current_if(condition: bool) -> Self {
        if condition { Self::CURRENT } else { Self::FIRST }
    }
}

impl Default for Version {
    fn default() -> Self {
        Self::FIRST
    }
}
