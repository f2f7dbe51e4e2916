//! Whether this node can serve.

use std::sync::Arc;

use tokio::sync::watch;

use super::bootstrap::Bootstrap;
use super::groups::Groups;
use crate::disk::DiskStatus;
use crate::ids::{GroupId, Member};
use crate::refusal::Refusal;
use crate::roster::Roster;

pub(crate) struct Health {
    me: Member,
    bootstrap: Arc<Bootstrap>,
    disk: DiskStatus,
    groups: Arc<Groups>,
    roster: watch::Receiver<Roster>,
}

impl Health {
    pub(super) fn new(
        me: Member,
        bootstrap: &Arc<Bootstrap>,
        disk: DiskStatus,
        groups: &Arc<Groups>,
        roster: &watch::Receiver<Roster>,
    ) -> Self {
        let (bootstrap, groups) = (Arc::clone(bootstrap), Arc::clone(groups));
        Self { me, bootstrap, disk, groups, roster: roster.clone() }
    }

    /// Fails if this node can take part in no group: it is in no cluster, or its disk has stalled.
    pub(crate) fn check_available(&self) -> Result<(), Refusal> {
        match self.bootstrap.obstacle() {
            Some(obstacle) => Err(Refusal::unavailable(obstacle)),
            None if self.is_stalled() => Err(Refusal::unavailable("this one's disk has stalled")),
            None => Ok(()),
        }
    }

    /// Whether this node is available, is in the roster, and knows the metadata's primary.
    pub(crate) fn is_ready(&self) -> bool {
        let metadata = self.groups.get(GroupId::METADATA);
        self.check_available().is_ok()
            && metadata.is_some_and(|metadata| metadata.leadership().primary().is_some())
            && self.roster.borrow().members().contains(&self.me)
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.disk.is_stalled()
    }
}
