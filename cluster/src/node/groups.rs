//! The table of the groups that run on this node.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use tokio::sync::watch;

use crate::group::Group;
use crate::ids::GroupId;

pub(super) struct Groups {
    running: RwLock<Running>,
    /// Every group before this one is running here, or is deleted.
    next_group: watch::Sender<GroupId>,
}

#[derive(Default)]
struct Running {
    by_id: BTreeMap<GroupId, Arc<Group>>,
    /// The latest group of each name.
    by_name: HashMap<String, GroupId>,
}

impl Groups {
    pub(super) fn new(next_group: GroupId) -> Self {
        Self { running: RwLock::default(), next_group: watch::Sender::new(next_group) }
    }

    fn running(&self) -> RwLockReadGuard<'_, Running> {
        self.running.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, id: GroupId) -> Option<Arc<Group>> {
        self.running().by_id.get(&id).cloned()
    }

    pub(super) fn named(&self, name: &str) -> Option<Arc<Group>> {
        let running = self.running();
        running.by_id.get(running.by_name.get(name)?).cloned()
    }

    /// The metadata group comes first.
    pub(super) fn all(&self) -> Vec<Arc<Group>> {
        self.running().by_id.values().cloned().collect()
    }

    pub(super) fn next_group(&self) -> GroupId {
        *self.next_group.borrow()
    }

    pub(super) fn set_next_group(&self, next: GroupId) {
        self.next_group.send_replace(next);
    }

    /// Gets a group, and waits for it if the catalog has only just made it.
    pub(super) async fn wait_for(&self, id: GroupId, timeout: Duration) -> Option<Arc<Group>> {
        if id >= self.next_group() {
            let mut next_group = self.next_group.subscribe();
            drop(tokio::time::timeout(timeout, next_group.wait_for(|&next| id < next)).await);
        }
        self.get(id)
    }

    pub(super) fn insert(&self, group: Arc<Group>) {
        let mut running = self.running.write().unwrap_or_else(PoisonError::into_inner);
        if group.id() != GroupId::METADATA {
            let latest = running.by_name.entry(group.name().into()).or_default();
            *latest = group.id().max(*latest);
        }
        running.by_id.insert(group.id(), group);
    }

    pub(super) fn remove(&self, group: &Group) {
        let mut running = self.running.write().unwrap_or_else(PoisonError::into_inner);
        running.by_id.remove(&group.id());
        if running.by_name.get(group.name()) == Some(&group.id()) {
            running.by_name.remove(group.name());
        }
    }
}
