//! Keeps this node's copy of the roster, and its links to the nodes that the roster names.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::groups::Groups;
use super::persistent::PersistentState;
use crate::ids::NodeId;
use crate::peer::Peers;
use crate::roster::Roster;

const MAX_REMOVED: usize = 9;

/// The one writer of the node's roster. All others [subscribe](Self::subscribe).
pub(super) struct RosterKeeper {
    current: watch::Sender<Roster>,
    /// The addresses on the command line.
    configured: BTreeMap<NodeId, String>,
    persistent: PersistentState,
    peers: Arc<Peers>,
}

impl RosterKeeper {
    pub(super) fn new(
        configured: &BTreeMap<NodeId, String>,
        persistent: &PersistentState,
        peers: &Arc<Peers>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            current: watch::Sender::new(persistent.roster()?),
            configured: configured.clone(),
            persistent: persistent.clone(),
            peers: Arc::clone(peers),
        })
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Roster> {
        self.current.subscribe()
    }

    /// Links this node to the members, and to removed nodes that may still vote. An address on the
    /// command line overrides a stored one, so that a cluster can be moved.
    pub(super) fn connect(&self) -> anyhow::Result<()> {
        let mut addresses = self.persistent.removed()?;
        addresses.extend(self.current.borrow().addresses());
        addresses.extend(self.configured.clone());
        self.peers.connect_to(&addresses);
        Ok(())
    }

    /// Stores a roster and acts on it, if it is newer than the current one.
    pub(super) async fn adopt(&self, roster: &Roster) -> anyhow::Result<()> {
        if roster.version <= self.current.borrow().version {
            return Ok(());
        }
        let old = self.current.borrow().clone();
        let mut removed = self.persistent.removed()?;
        removed.extend(old.addresses());
        removed.retain(|node, _| !roster.nodes.contains_key(node));
        while removed.len() > MAX_REMOVED {
            removed.pop_first();
        }
        self.persistent.set_roster(roster, &removed).await?;
        self.current.send_replace(roster.clone());
        tracing::info!("the members are now nodes {:?}", roster.nodes.keys());
        self.connect()
    }

    /// Drops the links to removed nodes, if no group has a vote for them any more.
    pub(super) async fn forget_removed(&self, groups: &Groups) -> anyhow::Result<()> {
        let roster = self.current.borrow().clone();
        if self.persistent.removed()?.is_empty()
            || !groups.all().iter().all(|group| group.is_settled())
        {
            return Ok(());
        }
        self.persistent.set_roster(&roster, &BTreeMap::new()).await?;
        self.connect()
    }
}
