//! The table of the groups that this node has a replica of.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use tokio::sync::watch;

use crate::group::Group;
use crate::ids::GroupId;
use crate::state::Catalog;

pub(super) struct Groups {
    table: RwLock<Table>,
    /// Every group before this one is here, or is deleted, or is placed on other nodes.
    next_group: watch::Sender<GroupId>,
}

#[derive(Default)]
struct Table {
    by_id: BTreeMap<GroupId, Arc<Group>>,
    /// The latest group of each name.
    by_name: HashMap<String, GroupId>,
}

impl Groups {
    pub(super) fn new(next_group: GroupId) -> Self {
        Self { table: RwLock::default(), next_group: watch::Sender::new(next_group) }
    }

    fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, id: GroupId) -> Option<Arc<Group>> {
        self.table().by_id.get(&id).cloned()
    }

    pub(super) fn replica(&self, id: GroupId, incarnation: u64) -> Option<Arc<Group>> {
        self.get(id).filter(|group| group.replica_id().incarnation == incarnation)
    }

    /// Looks at the catalog, as far as this node has applied it. A blank node has none.
    pub(super) fn catalog<T>(&self, look: impl FnOnce(&Catalog) -> T) -> Option<T> {
        self.get(GroupId::METADATA)?.catalog(look)
    }

    /// Whether that catalog has a number of replicas.
    pub(super) fn are_placed(&self) -> bool {
        self.catalog(|catalog| catalog.layout.replicas.is_some()) == Some(true)
    }

    pub(super) fn named(&self, name: &str) -> Option<Arc<Group>> {
        let table = self.table();
        table.by_id.get(table.by_name.get(name)?).cloned()
    }

    pub(super) fn id_of(&self, name: &str) -> Option<GroupId> {
        self.table().by_name.get(name).copied()
    }

    /// The metadata group comes first.
    pub(super) fn all(&self) -> Vec<Arc<Group>> {
        self.table().by_id.values().cloned().collect()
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
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if group.id() != GroupId::METADATA {
            let latest = table.by_name.entry(group.name().into()).or_default();
            *latest = group.id().max(*latest);
        }
        table.by_id.insert(group.id(), group);
    }

    pub(super) fn remove(&self, group: &Group) {
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        table.by_id.remove(&group.id());
        if table.by_name.get(group.name()) == Some(&group.id()) {
            table.by_name.remove(group.name());
        }
    }
}
