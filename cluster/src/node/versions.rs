//! Which version the cluster has adopted, and when it may adopt the next.

use std::sync::Arc;

use tokio::sync::watch;

use super::groups::Groups;

use crate::peer::{Peer, Peers};
use crate::refusal::{Reason, Refusal};
use crate::roster::Roster;
use crate::version::Version;

pub(crate) struct Versions {
    peers: Arc<Peers>,
    groups: Arc<Groups>,
    roster: watch::Receiver<Roster>,
}

impl Versions {
    pub(super) fn new(
        peers: &Arc<Peers>,
        groups: &Arc<Groups>,
        roster: &watch::Receiver<Roster>,
    ) -> Self {
        Self { peers: Arc::clone(peers), groups: Arc::clone(groups), roster: roster.clone() }
    }

    /// As far as this node has applied the metadata.
    pub(crate) fn adopted(&self) -> Version {
        self.groups.catalog(|catalog| catalog.version).unwrap_or_default()
    }

    /// Fails unless the cluster has this version, or every member is in reach and speaks it.
    pub(super) fn check_adoption(&self, version: Version) -> Result<(), Refusal> {
        match self.first_that_fails(|peer| peer.version >= version).filter(|_| version > self.adopted()) {
            Some(node) => Err(Reason::Conflict.because(format_args!(
                "this needs version {} of the protocol on every member, and node {node} is older or is down; upgrade or start it",
                version.0
            ))),
            None => Ok(()),
        }
    }

    /// Whether no member could go back to release 0.1 in any case, so that to adopt costs nothing.
    pub(super) fn is_adoption_free(&self) -> bool {
        self.peers.own_profile().is_upgraded
            && self.first_that_fails(|peer| peer.profile.is_upgraded).is_none()
    }

    fn first_that_fails(&self, holds: impl Fn(&Peer) -> bool) -> Option<u64> {
        let others =
            self.roster.borrow().members().into_iter().filter(|&member| member != self.peers.me());
        let passes = |member: &crate::ids::Member| {
            self.peers
                .peer(member.node)
                .is_some_and(|peer| peer.handshake.member == *member && holds(&peer))
        };
        others.filter(|member| !passes(member)).map(|member| member.node).next()
    }
}
