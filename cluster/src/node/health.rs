//! Whether this node can serve, and what is wrong.

use std::sync::{Arc, Mutex};

use super::bootstrap::Bootstrap;
use super::groups::Groups;
use crate::group::{Context, Group};
use crate::ids::GroupId;
use crate::refusal::Refusal;
use crate::sync::lock;

pub(crate) struct Health {
    bootstrap: Arc<Bootstrap>,
    groups: Arc<Groups>,
    context: Arc<Context>,
    census: Mutex<Census>,
}

/// How many groups were in trouble when each was last visited.
#[derive(Clone, Copy, Default)]
pub(crate) struct Census {
    pub(crate) without_primary: usize,
    pub(crate) fenced: usize,
}

impl Census {
    pub(super) fn count(&mut self, group: &Group) {
        match group.fence() {
            Some(_) => self.fenced += 1,
            None if group.id() == GroupId::METADATA => {}
            None => self.without_primary += usize::from(group.primary().is_none()),
        }
    }
}

impl Health {
    pub(super) fn new(
        bootstrap: &Arc<Bootstrap>,
        groups: &Arc<Groups>,
        context: &Arc<Context>,
    ) -> Self {
        let (bootstrap, groups) = (Arc::clone(bootstrap), Arc::clone(groups));
        Self { bootstrap, groups, context: Arc::clone(context), census: Mutex::default() }
    }

    /// Fails if this node can take part in no group: it is in no cluster, or its disk has stalled.
    pub(crate) fn check_available(&self) -> Result<(), Refusal> {
        match self.bootstrap.obstacle() {
            Some(obstacle) => Err(Refusal::unavailable(obstacle)),
            None if self.is_stalled() => Err(Refusal::unavailable("this one's disk has stalled")),
            None => Ok(()),
        }
    }

    /// Fails unless this node is available, is in the roster, and knows the metadata's primary.
    /// The cause names no address, path or partition, since a health check needs no token.
    pub(crate) fn check_ready(&self) -> Result<(), String> {
        let (peers, members) = (&self.context.peers, self.context.roster.borrow().members());
        let Some(metadata) =
            self.groups.get(GroupId::METADATA).filter(|_| members.contains(&peers.me()))
        else {
            return Err("it is not a member of a cluster; see its log".into());
        };
        match () {
            () if self.is_stalled() => Err("its disk has stalled".into()),
            () if metadata.primary().is_some() => Ok(()),
            () if metadata.fence().is_some() => {
                Err("its copy of the metadata is damaged, and waits for a peer's".into())
            }
            () if !metadata.reaches_quorum() => Err(format!(
                "it reaches {} of {} members that vote on the metadata, which is no quorum",
                peers.count_in_reach(&metadata.voters()),
                metadata.voters().len()
            )),
            () => Err(format!(
                "the metadata has no primary; a round trip to a peer takes up to {:.0?}",
                peers.round_trip()
            )),
        }
    }

    /// What is wrong although the node serves.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let (census, members) = (self.census(), self.context.roster.borrow().members());
        let counts = [
            (members.len() - self.context.peers.count_in_reach(&members), "members out of reach"),
            (census.without_primary, "partitions without a primary"),
            (census.fenced, "damaged replicas that wait for a peer's copy"),
        ];
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{what}: {count}"))
            .collect()
    }

    pub(crate) fn census(&self) -> Census {
        *lock(&self.census)
    }

    pub(super) fn set_census(&self, census: Census) {
        *lock(&self.census) = census;
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.context.disk.is_stalled()
    }
}
