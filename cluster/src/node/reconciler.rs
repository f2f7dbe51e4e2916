//! Makes and destroys this node's groups, and updates its roster, so that both match the catalog.
//!
//! At a start the groups are found in the store, so a partition works without the metadata group.

use std::collections::BTreeSet;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use barelog::Store;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::chores::Chores;
use super::groups::Groups;
use super::persistent::PersistentState;
use super::roster::RosterKeeper;
use crate::group::{Chore, Context, Group, GroupLog};
use crate::ids::GroupId;
use crate::roster::Cluster;
use crate::state::{Catalog, CatalogEntry, Contents, Partition};

/// How many logs are read, made or deleted at once.
const AT_ONCE: usize = 32;
/// After so long without a change there is time to tidy up.
const IDLE_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Reconciler {
    pub(super) store: Store,
    pub(super) persistent: PersistentState,
    pub(super) context: Arc<Context>,
    pub(super) groups: Arc<Groups>,
    pub(super) chores: Arc<Chores>,
    pub(super) roster: RosterKeeper,
}

async fn bounded<T>(work: Vec<BoxFuture<'_, io::Result<T>>>) -> io::Result<Vec<T>> {
    stream::iter(work).buffer_unordered(AT_ONCE).try_collect().await
}

impl Reconciler {
    /// Loads the groups that the store has, and then connects to the peers. A blank store has no
    /// `cluster` and no groups. A group that is damaged stays fenced until a peer helps.
    pub(super) async fn load(&self, cluster: Option<&Cluster>) -> anyhow::Result<()> {
        if let Some(cluster) = cluster {
            self.load_metadata(cluster).await.context("the metadata group cannot start")?;
            let ids =
                GroupLog::list(&self.store)?.into_iter().filter(|&id| id != GroupId::METADATA);
            bounded(ids.map(|id| self.load_partition(id).boxed()).collect())
                .await
                .context("a group cannot start")?;
        }
        self.roster.connect()
    }

    /// Follows the catalog. After a restart the catalog passes through old states again, which ask
    /// for nothing new.
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let metadata = self.groups.get(GroupId::METADATA).context("there is no metadata group")?;
        let (mut changes, mut rosters) = (pin!(metadata.changes()), self.context.peers.rosters());
        loop {
            tokio::select! {
                Some(()) = changes.next() => self.follow(&metadata).await?,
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

    async fn follow(&self, metadata: &Group) -> anyhow::Result<()> {
        let (first_new, held) = (self.groups.next_group(), self.groups.count() - 1);
        let look = |catalog: &Catalog| {
            let new = catalog.partitions.iter().filter(|(_, entry)| entry.group >= first_new);
            let new: Vec<_> = new.map(|(name, entry)| (name.clone(), entry.clone())).collect();
            let lacks_some =
                catalog.next_group < first_new || held + new.len() != catalog.partitions.len();
            let listed = lacks_some.then(|| {
                catalog.partitions.values().map(|entry| entry.group).collect::<BTreeSet<_>>()
            });
            (catalog.roster.clone(), catalog.next_group, new, listed)
        };
        let (roster, next_group, new, listed) =
            metadata.catalog(look).context("the metadata group holds no catalog")?;
        self.roster.adopt(&roster).await?;
        if next_group > first_new {
            self.make_groups(&new, next_group).await?;
        }
        if let Some(listed) = listed {
            let mut unlisted = self.groups.all();
            unlisted.retain(|group| {
                (GroupId::METADATA.next()..next_group).contains(&group.id())
                    && !listed.contains(&group.id())
            });
            bounded(unlisted.iter().map(|group| self.destroy(group).boxed()).collect()).await?;
        }
        Ok(())
    }

    async fn load_metadata(&self, cluster: &Cluster) -> io::Result<()> {
        let mut log = GroupLog::open(&self.store, GroupId::METADATA).await?;
        log.initialize("", &cluster.initial_roster.members()).await?;
        self.add(log, Contents::Catalog(Catalog::new(cluster.initial_roster.clone())))
            .await
            .map(drop)
    }

    async fn load_partition(&self, id: GroupId) -> io::Result<()> {
        let log = GroupLog::open(&self.store, id).await?;
        if id >= self.groups.next_group() {
            // A crash came before the group was ever started.
            return log.delete().await;
        }
        self.add(log, Contents::Partition(Partition::default())).await.map(drop)
    }

    /// No new group runs before the persistent state counts it. So a log that it does not count has
    /// never voted, and is safe to delete.
    async fn make_groups(
        &self,
        new: &[(String, CatalogEntry)],
        next_group: GroupId,
    ) -> anyhow::Result<()> {
        let logs =
            bounded(new.iter().map(|(name, entry)| self.make_log(name, entry).boxed()).collect())
                .await?;
        self.persistent.set_next_group(next_group).await?;
        let add = |log| self.add(log, Contents::Partition(Partition::default())).boxed();
        let groups = bounded(logs.into_iter().map(add).collect()).await?;
        self.groups.set_next_group(next_group);
        // Their first elections do not wait for a tick.
        let members = self.context.roster.borrow().members();
        groups.iter().for_each(|group| self.chores.visit(group, &members));
        Ok(())
    }

    async fn make_log(&self, name: &str, entry: &CatalogEntry) -> io::Result<GroupLog> {
        let mut log = GroupLog::open(&self.store, entry.group).await?;
        log.initialize(name, &entry.initial_members).await.map(|()| log)
    }

    async fn destroy(&self, group: &Group) -> io::Result<()> {
        self.groups.remove(group);
        group.destroy().await
    }

    async fn add(&self, log: GroupLog, initial: Contents) -> io::Result<Arc<Group>> {
        let group = Arc::new(Group::new(&self.context, log, initial)?);
        group.perform(Chore::Load, &BTreeSet::new()).await;
        self.groups.insert(Arc::clone(&group));
        Ok(group)
    }
}
