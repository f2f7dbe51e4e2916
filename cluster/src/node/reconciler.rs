//! Starts and destroys this node's groups, and updates its roster, so that both match the catalog.
//!
//! At a start the groups are found in the store, so a partition works without the metadata group.

use std::collections::BTreeSet;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use barelog::Store;
use futures_util::{FutureExt, StreamExt, stream};

use super::groups::Groups;
use super::persistent::PersistentState;
use super::roster::RosterKeeper;
use crate::group::{Context, Group, GroupLog};
use crate::ids::{GroupId, Member};
use crate::roster::Cluster;
use crate::state::{Catalog, CatalogEntry, Contents, Partition};

/// How many groups are read from the store at once.
const CONCURRENT_LOADS: usize = 32;
/// After so long without a change there is time to tidy up.
const IDLE_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Reconciler {
    store: Store,
    persistent: PersistentState,
    context: Context,
    groups: Arc<Groups>,
    roster: RosterKeeper,
}

impl Reconciler {
    pub(super) fn new(
        store: &Store,
        persistent: &PersistentState,
        context: Context,
        groups: &Arc<Groups>,
        roster: RosterKeeper,
    ) -> Self {
        let (store, persistent, groups) = (store.clone(), persistent.clone(), Arc::clone(groups));
        Self { store, persistent, context, groups, roster }
    }

    /// Starts the groups that the store has, and then connects to the peers. A blank store has no
    /// `cluster` and no groups. After an error, the groups that did start are running.
    pub(super) async fn load(&self, cluster: Option<&Cluster>) -> anyhow::Result<()> {
        if let Some(cluster) = cluster {
            self.load_metadata(cluster).await?;
            self.load_partitions().await?;
        }
        self.roster.connect()
    }

    /// Follows the catalog. After a restart the catalog passes through old states again, which ask
    /// for nothing new.
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let metadata = self.groups.get(GroupId::METADATA).context("there is no metadata group")?;
        let (mut catalogs, mut rosters) = (pin!(metadata.catalogs()), self.context.peers.rosters());
        loop {
            tokio::select! {
                catalog = catalogs.next() => {
                    let catalog = catalog.context("the metadata group holds no catalog")?;
                    self.roster.adopt(&catalog.roster).await?;
                    self.start_new_groups(&catalog).await?;
                    self.destroy_unlisted_groups(&catalog).await?;
                }
                // The metadata group may drop a removed node before that has applied its removal.
                Ok(()) = rosters.changed() => {
                    let roster = rosters.borrow_and_update().clone();
                    self.roster.adopt(&roster).await?;
                }
                () = tokio::time::sleep(IDLE_AFTER) => {
                    self.roster.forget_removed(&self.groups).await?;
                }
            }
        }
    }

    async fn load_metadata(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let mut log = GroupLog::open(&self.store, GroupId::METADATA).await?;
        log.initialize("", &cluster.initial_roster.members()).await?;
        let initial = Contents::Catalog(Catalog::new(cluster.initial_roster.clone()));
        self.start(log, initial).await.map(drop).context("the metadata group cannot start")
    }

    async fn load_partitions(&self) -> anyhow::Result<()> {
        let ids = GroupLog::list(&self.store)?.into_iter().filter(|&id| id != GroupId::METADATA);
        let loads: Vec<_> = ids
            .map(|id| async move {
                self.load_partition(id)
                    .await
                    .with_context(|| format!("group {} cannot start", id.0))
            })
            .collect();
        let loaded: Vec<_> = stream::iter(loads).buffer_unordered(CONCURRENT_LOADS).collect().await;
        loaded.into_iter().collect()
    }

    async fn load_partition(&self, id: GroupId) -> io::Result<()> {
        let log = GroupLog::open(&self.store, id).await?;
        if id >= self.groups.next_group() {
            // A crash came before the group was ever started.
            return log.delete().await;
        }
        self.start(log, Contents::Partition(Partition::default())).await.map(drop)
    }

    /// No new group runs before the persistent state counts it. So a log that it does not count has
    /// never voted, and is safe to delete.
    async fn start_new_groups(&self, catalog: &Catalog) -> anyhow::Result<()> {
        let first_new = self.groups.next_group();
        if catalog.next_group <= first_new {
            return Ok(());
        }
        let mut logs = Vec::new();
        for (name, entry) in catalog.partitions.iter().filter(|(_, entry)| entry.group >= first_new)
        {
            let mut log = GroupLog::open(&self.store, entry.group).await?;
            log.initialize(name, &entry.initial_members).await?;
            logs.push((log, first_primary(entry)));
        }
        self.persistent.set_next_group(catalog.next_group).await?;
        for (log, first_primary) in logs {
            let group = self.start(log, Contents::Partition(Partition::default())).await?;
            if first_primary == Some(self.context.peers.me()) {
                group.leadership().campaign().await?;
            }
        }
        self.groups.set_next_group(catalog.next_group);
        Ok(())
    }

    async fn destroy_unlisted_groups(&self, catalog: &Catalog) -> io::Result<()> {
        let listed: BTreeSet<_> = catalog.partitions.values().map(|entry| entry.group).collect();
        for group in self.groups.all().iter().filter(|group| group.id() != GroupId::METADATA) {
            if group.id() < catalog.next_group && !listed.contains(&group.id()) {
                group.destroy().await?;
                self.groups.remove(group);
            }
        }
        Ok(())
    }

    async fn start(&self, log: GroupLog, initial: Contents) -> io::Result<Arc<Group>> {
        let group = Arc::new(Group::start(&self.context, log, initial).boxed().await?);
        self.groups.insert(Arc::clone(&group));
        Ok(group)
    }
}

/// Chosen round-robin, so that primaries are spread. If that member is away, the timers elect another.
fn first_primary(entry: &CatalogEntry) -> Option<Member> {
    let place = entry.group.0.checked_rem(entry.initial_members.len() as u64)?;
    entry.initial_members.iter().nth(place as usize).copied()
}
