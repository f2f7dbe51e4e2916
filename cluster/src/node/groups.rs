//! The node's groups, which follow the catalog.
//!
//! They are found in the store, so after a restart a partition works without the metadata group.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::pin::pin;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use anyhow::Context as _;
use futures_util::{StreamExt, stream};
use tokio::sync::watch;

use super::{Cluster, Node};
use crate::group::{Context, Group, Seed};
use crate::names::{GroupId, Member};
use crate::state::{Catalog, Contents, Listing, Partition};

/// How many groups are read from the store at once.
const LOADING: usize = 32;
/// After so long without a change there is time for tidying.
const QUIET: Duration = Duration::from_secs(2);

pub(super) struct Groups {
    running: RwLock<Running>,
    /// Every group before this one is running here, or is deleted.
    planted: watch::Sender<GroupId>,
}

#[derive(Default)]
struct Running {
    by_id: BTreeMap<GroupId, Arc<Group>>,
    /// The latest group of each name.
    by_name: HashMap<String, GroupId>,
}

impl Groups {
    pub(super) fn new(planted: GroupId) -> Self {
        Self { running: RwLock::default(), planted: watch::Sender::new(planted) }
    }

    /// Starts those that the store has. After an error, those that did start are running.
    pub(super) async fn load(
        &self,
        context: &Arc<Context>,
        cluster: &Cluster,
    ) -> anyhow::Result<()> {
        let (store, founders) = (&context.store, &cluster.founders);
        let seed =
            Seed::open(store, GroupId::METADATA).await?.plant("", &founders.members()).await?;
        let metadata =
            Group::start(context, seed, Contents::Catalog(Catalog::new(founders.clone()))).await;
        self.insert(metadata.context("the metadata group cannot start")?);

        let load = async |id: GroupId| {
            let seed = Seed::open(store, id).await?;
            if id >= self.planted() {
                // A crash came before it was ever started.
                return seed.discard().await;
            }
            self.insert(
                Group::start(context, seed, Contents::Partition(Partition::default())).await?,
            );
            Ok(())
        };
        let partitions = Seed::all_in(store)?.into_iter().filter(|&id| id != GroupId::METADATA);
        let loads: Vec<_> = partitions
            .map(|id| async move {
                load(id).await.with_context(|| format!("group {} cannot start", id.0))
            })
            .collect();
        let loaded: Vec<_> = stream::iter(loads).buffer_unordered(LOADING).collect().await;
        loaded.into_iter().collect()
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

    pub(super) fn planted(&self) -> GroupId {
        *self.planted.borrow()
    }

    /// Gives a group that the catalog has just made the time to start here.
    pub(super) async fn awaited(&self, id: GroupId, patience: Duration) -> Option<Arc<Group>> {
        if id >= self.planted() {
            let mut planted = self.planted.subscribe();
            drop(tokio::time::timeout(patience, planted.wait_for(|&next| id < next)).await);
        }
        self.get(id)
    }

    fn insert(&self, group: Arc<Group>) {
        let mut running = self.running.write().unwrap_or_else(PoisonError::into_inner);
        if group.id() != GroupId::METADATA {
            let latest = running.by_name.entry(group.name.clone()).or_default();
            *latest = group.id().max(*latest);
        }
        running.by_id.insert(group.id(), group);
    }

    fn remove(&self, group: &Group) {
        let mut running = self.running.write().unwrap_or_else(PoisonError::into_inner);
        running.by_id.remove(&group.id());
        if running.by_name.get(&group.name) == Some(&group.id()) {
            running.by_name.remove(&group.name);
        }
    }
}

impl Node {
    /// After a restart the catalog passes through old states again, which ask for nothing new.
    pub(super) async fn follow_catalog(self: Arc<Self>) -> anyhow::Result<()> {
        let metadata = self.groups.get(GroupId::METADATA).context("there is no metadata group")?;
        let (mut catalogs, mut told) = (pin!(metadata.catalogs()), self.context.peers.rosters());
        loop {
            let catalog = tokio::select! {
                catalog = catalogs.next() => catalog.context("the metadata group holds no catalog")?,
                // A leaver may be dropped from the metadata group before it has applied its leaving.
                Ok(()) = told.changed() => {
                    let roster = told.borrow_and_update().clone();
                    self.adopt_roster(&roster).await?;
                    continue;
                }
                () = tokio::time::sleep(QUIET) => {
                    self.forget_leavers().await?;
                    continue;
                }
            };
            self.adopt_roster(&catalog.roster).await?;
            self.plant_new(&catalog).await?;
            let listed: BTreeSet<_> =
                catalog.partitions.values().map(|listing| listing.group).collect();
            for group in &self.groups.all()[1..] {
                if group.id() < catalog.next_group && !listed.contains(&group.id()) {
                    group.discard().await?;
                    self.groups.remove(group);
                }
            }
        }
    }

    async fn plant_new(&self, catalog: &Catalog) -> anyhow::Result<()> {
        let (planted, context) = (self.groups.planted(), &self.context);
        if catalog.next_group <= planted {
            return Ok(());
        }
        let mut seeds = Vec::new();
        for (name, listing) in
            catalog.partitions.iter().filter(|(_, listing)| listing.group >= planted)
        {
            let seed = Seed::open(&context.store, listing.group).await?;
            seeds.push((seed.plant(name, &listing.founders).await?, first_primary(listing)));
        }
        self.memory.set_planted(catalog.next_group).await?;
        for (seed, first_primary) in seeds {
            let group =
                Group::start(context, seed, Contents::Partition(Partition::default())).await?;
            self.groups.insert(Arc::clone(&group));
            if first_primary == Some(context.me) {
                group.raft.trigger().elect(true).await?;
            }
        }
        self.groups.planted.send_replace(catalog.next_group);
        Ok(())
    }
}

/// The founders take turns, so that primaries are spread. If this one is away, the timers elect another.
fn first_primary(listing: &Listing) -> Option<Member> {
    let turn = listing.group.0.checked_rem(listing.founders.len() as u64)?;
    listing.founders.iter().nth(turn as usize).copied()
}
