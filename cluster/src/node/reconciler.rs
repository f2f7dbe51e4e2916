//! Makes and destroys this node's replicas, and updates their placements and its roster, so that all match
//! the catalog.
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
use super::persistent::{Made, PersistentState};
use super::roster::RosterKeeper;
use crate::group::{Chore, Context, Group, GroupLog};
use crate::ids::{GroupId, ReplicaId};
use crate::placement::Placement;
use crate::roster::Cluster;
use crate::state::{Catalog, Contents, Partition};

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

/// What the catalog had when it was last followed.
#[derive(Clone, Copy, Default)]
struct Followed {
    version: u64,
    deletions: Option<u64>,
}

/// What the catalog asks of this node.
#[derive(Default)]
struct Work {
    unwanted: Vec<Arc<Group>>,
    placed: Vec<(Arc<Group>, Placement)>,
    new: Vec<NewReplica>,
}

struct NewReplica {
    name: String,
    group: GroupId,
    incarnation: u64,
    initial_voters: BTreeSet<ReplicaId>,
    placement: Option<Placement>,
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
            let (made, mut logs) = (self.persistent.made()?, GroupLog::list(&self.store)?);
            let is_salvaged = self.persistent.is_salvaged()?;
            logs.retain(|&(id, _)| id != GroupId::METADATA);
            bounded(
                logs.into_iter()
                    .map(|(id, incarnation)| {
                        self.load_partition(id, incarnation, made, is_salvaged).boxed()
                    })
                    .collect(),
            )
            .await
            .context("a group cannot start")?;
        }
        self.roster.connect()
    }

    /// Follows the catalog. After a restart the catalog passes through old states again, which ask
    /// for nothing new. A salvaged node cannot tell a replica that it has lost from one that it has
    /// destroyed since such a state, so it makes none until its catalog is current.
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let metadata = self.groups.get(GroupId::METADATA).context("there is no metadata group")?;
        let (mut changes, mut rosters) = (pin!(metadata.changes()), self.context.peers.rosters());
        let mut followed = Followed::default();
        loop {
            tokio::select! {
                Some(()) = changes.next() => followed = self.follow(&metadata, followed).await?,
                // The metadata group may drop a removed node before that has applied its removal.
                Ok(()) = rosters.changed() => {
                    let roster = rosters.borrow_and_update().clone();
                    self.roster.adopt(&roster).await?;
                }
                () = tokio::time::sleep(IDLE_AFTER) => {
                    // A fence is lifted with no change of the catalog.
                    if self.persistent.is_salvaged()? {
                        followed = self.follow(&metadata, followed).await?;
                    }
                    self.roster.forget_removed(&self.groups).await?;
                }
            }
        }
    }

    async fn follow(&self, metadata: &Group, before: Followed) -> anyhow::Result<Followed> {
        let (mut made, is_salvaged) = (self.persistent.made()?, self.persistent.is_salvaged()?);
        let has_caught_up = metadata.has_caught_up();
        let is_current =
            metadata.fence().is_none() && (has_caught_up || metadata.has_applied_all());
        let (may_make, ends_salvage) = (is_current || !is_salvaged, is_salvaged && is_current);
        let look = |catalog: &Catalog| {
            let deletions =
                catalog.next_group.0 - GroupId::METADATA.next().0 - catalog.partitions.len() as u64;
            let now = Followed { version: catalog.layout.version(), deletions: Some(deletions) };
            let since = if ends_salvage { 0 } else { before.version };
            let mut work = self.compare(catalog, since, made, is_salvaged);
            if !may_make {
                work.new.clear();
            }
            if now.deletions != before.deletions {
                work.unwanted.extend(self.deleted(catalog));
            }
            (catalog.roster.clone(), catalog.next_group, work, now)
        };
        let (roster, next_group, Work { unwanted, placed, new }, now) =
            metadata.catalog(look).context("the metadata group holds no catalog")?;
        if has_caught_up {
            self.context.first_new_group.get_or_init(|| next_group);
        }
        self.roster.adopt(&roster).await?;
        bounded(unwanted.iter().map(|group| self.destroy(group).boxed()).collect()).await?;
        bounded(
            placed
                .iter()
                .map(|(group, placement)| group.place(placement.clone()).boxed())
                .collect(),
        )
        .await?;

        // No new replica runs before the persistent state counts it. So a log that it does not count has
        // never voted, and is safe to delete.
        let groups =
            bounded(new.iter().map(|replica| self.make(replica, is_salvaged).boxed()).collect())
                .await?;
        new.iter().for_each(|replica| made.add(replica.group, replica.incarnation));
        if ends_salvage {
            // The salvage may have lost the count of replicas that are destroyed by now.
            made.next_group = made.next_group.max(next_group);
            made.last_incarnation = made.last_incarnation.max(now.version);
        }
        self.persistent.set_made(made).await?;
        if is_salvaged {
            self.restore_names().await?;
        }
        if ends_salvage {
            self.persistent.set_salvaged(false).await?;
        }
        let groups =
            bounded(groups.into_iter().map(|group| self.add(group).map(Ok).boxed()).collect())
                .await?;
        if may_make {
            self.groups.set_next_group(made.next_group.max(next_group));
        }
        // Their first elections, and the first steps of their moves, do not wait for a tick.
        groups
            .iter()
            .chain(placed.iter().map(|(group, _)| group))
            .for_each(|group| self.chores.visit(group));
        Ok(now)
    }

    /// A salvage may have lost the name that a log keeps of its partition.
    async fn restore_names(&self) -> io::Result<()> {
        let listed = self.groups.catalog(|catalog| {
            Vec::from_iter(
                catalog.partitions.iter().map(|(name, entry)| (name.clone(), entry.group)),
            )
        });
        for (name, id) in listed.unwrap_or_default() {
            let Some(held) = self.groups.get(id).filter(|held| held.name().is_empty()) else {
                continue;
            };
            self.groups.remove(&held);
            held.stop().await;
            let log = GroupLog::open(&self.store, id, held.replica_id().incarnation).await?;
            log.set_name(&name).await?;
            self.add(self.partition_on(log)?).await;
        }
        Ok(())
    }

    /// Looks at the partitions that are new, or whose placements are later than `version`.
    fn compare(&self, catalog: &Catalog, version: u64, made: Made, is_salvaged: bool) -> Work {
        let (mut work, me) = (Work::default(), self.context.peers.me());
        // A salvage counts all replicas up to the last that it finds, and some may not be there.
        let is_made = |group, incarnation| {
            let is_as_new = |held: Arc<Group>| held.replica_id().incarnation >= incarnation;
            made.has(group, incarnation)
                && (!is_salvaged || self.groups.get(group).is_some_and(is_as_new))
        };
        let metadata = catalog
            .layout
            .metadata_placement(&catalog.roster)
            .filter(|placement| placement.version > version);
        work.placed.extend(self.groups.get(GroupId::METADATA).zip(metadata));
        for (name, entry) in &catalog.partitions {
            let (group, placement) = (entry.group, catalog.layout.placement(entry.group));
            let wanted = match placement {
                None if is_made(group, 0) => continue,
                None => Some(ReplicaId::from(me)),
                Some(placement) if placement.version <= version => continue,
                Some(placement) => placement.replica_on(me),
            };
            // The catalog may be passing through a state that is older than the replica.
            let is_news = |(held, placement): &(Arc<Group>, &Placement)| {
                placement.version > held.placement().version
                    && placement.version >= held.replica_id().incarnation
            };
            if let Some((held, placement)) = self.groups.get(group).zip(placement).filter(is_news) {
                match wanted {
                    Some(wanted) if wanted == held.replica_id() => {
                        work.placed.push((held, placement.clone()))
                    }
                    None if placement.is_moving() => work.placed.push((held, placement.clone())),
                    _ => work.unwanted.push(held),
                }
            }
            if let Some(ReplicaId { incarnation, .. }) =
                wanted.filter(|wanted| !is_made(group, wanted.incarnation))
            {
                let (name, initial_voters) = (name.clone(), entry.initial_voters.clone());
                work.new.push(NewReplica {
                    name,
                    group,
                    incarnation,
                    initial_voters,
                    placement: placement.cloned(),
                });
            }
        }
        work
    }

    fn deleted(&self, catalog: &Catalog) -> Vec<Arc<Group>> {
        let listed: BTreeSet<_> = catalog.partitions.values().map(|entry| entry.group).collect();
        let mut groups = self.groups.all();
        groups.retain(|group| {
            (GroupId::METADATA.next()..catalog.next_group).contains(&group.id())
                && !listed.contains(&group.id())
        });
        groups
    }

    async fn load_metadata(&self, cluster: &Cluster) -> io::Result<()> {
        let mut log = GroupLog::open(&self.store, GroupId::METADATA, 0).await?;
        log.initialize("", &Placement::everywhere(&cluster.initial_roster).voters).await?;
        let catalog = Contents::Catalog(Catalog::new(cluster.initial_roster.clone()));
        self.add(Group::new(&self.context, log, catalog)?).await;
        Ok(())
    }

    async fn load_partition(
        &self,
        id: GroupId,
        incarnation: u64,
        made: Made,
        is_salvaged: bool,
    ) -> io::Result<()> {
        let log = GroupLog::open(&self.store, id, incarnation).await?;
        // A crash came before the replica was started. After a salvage it may be counted already, and must
        // not run without its mark.
        if !made.has(id, incarnation) || (is_salvaged && log.is_blank()?) {
            return log.delete().await;
        }
        self.add(self.partition_on(log)?).await;
        Ok(())
    }

    /// One that may have run here before a salvage has to make good what it has promised.
    async fn make(&self, replica: &NewReplica, is_salvaged: bool) -> io::Result<Group> {
        let mut log = GroupLog::open(&self.store, replica.group, replica.incarnation).await?;
        log.initialize(&replica.name, &replica.initial_voters).await?;
        if is_salvaged {
            log.mark_salvaged([]).await?;
        }
        let group = self.partition_on(log)?;
        if let Some(placement) = &replica.placement {
            group.place(placement.clone()).await?;
        }
        Ok(group)
    }

    fn partition_on(&self, log: GroupLog) -> io::Result<Group> {
        Group::new(&self.context, log, Contents::Partition(Partition::default()))
    }

    async fn destroy(&self, group: &Group) -> io::Result<()> {
        self.groups.remove(group);
        group.destroy().await
    }

    async fn add(&self, group: Group) -> Arc<Group> {
        let group = Arc::new(group);
        group.perform(Chore::Load).await;
        self.groups.insert(Arc::clone(&group));
        group
    }
}
