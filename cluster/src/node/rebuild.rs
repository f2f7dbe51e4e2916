//! Replaces a store that cannot be mended by a blank one, which the peers then fill.
//!
//! A blank store has forgotten its votes, so it joins as a new member in the place of the old. The old
//! store is given up only once the other members serve every group without it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use barelog::{Locator, Options, Part, Store};

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::forward::ask_others;
use super::persistent::{PersistentState, Rejoin};
use super::reporter::reports_of;
use super::salvage::salvage;
use super::surveyor::surveys_of;
use crate::command::CatalogCommand;
use crate::counters::COUNTERS;
use crate::ids::{GroupId, Member, NodeId};
use crate::peer::{Dialer, Generations, Handshake, Peers, Profile};
use crate::report::Survey;

use crate::request::Reply;
use crate::roster::Roster;
use crate::settings::Settings;
use crate::values::Values;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The need for a new store.
#[derive(Clone, Debug)]
pub(crate) struct Rebuild {
    pub(super) cause: String,
    /// The id of the store that is to go.
    pub(super) store: u128,
    pub(super) addresses: BTreeMap<NodeId, String>,
    /// Whether the old store can go on serving if the peers cannot do without it.
    pub(crate) can_wait: bool,
    /// Whether it is a file of which only the WAL is damaged.
    pub(crate) can_salvage: bool,
}

impl fmt::Display for Rebuild {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the store is to be rebuilt from its peers, because {}", self.cause)
    }
}

impl std::error::Error for Rebuild {}

impl Rebuild {
    /// What an error of the start calls for, if anything. With fewer than three nodes the others have
    /// no quorum.
    pub(crate) async fn after(error: &anyhow::Error, settings: &Settings) -> Option<Self> {
        let (Some(barelog::Error::Damaged(damage)), 3..) =
            (error.downcast_ref(), settings.roster.len())
        else {
            return error.downcast_ref().cloned();
        };
        let (device, options) = (settings.device.clone(), settings.options.clone());
        let store = spawn_blocking(move || barelog::store_id(device, options)).await.ok()?.ok()?;
        let cause = format!("its {} is damaged at bytes {:?}", damage.part, damage.bytes);
        let can_salvage = damage.part == Part::Wal && file_of(&settings.device).is_some();
        Some(Self {
            cause,
            store,
            addresses: settings.roster.clone(),
            can_wait: false,
            can_salvage,
        })
    }

    /// Returns the blank store, or says what the peers lack.
    pub(crate) async fn attempt(&self, settings: &Settings) -> anyhow::Result<Store> {
        let roster = self.ask_peers(settings).await.with_context(|| self.to_string())?;
        let rejoin = Rejoin { replaces: self.store };
        let (device, options) = (settings.device.clone(), settings.options.clone().overwrite(true));
        let Some(file) = file_of(&device) else {
            tracing::warn!("{self}; the device is overwritten");
            return create(device, options, &roster, &rejoin).await;
        };
        let new = file.with_added_extension("new");
        create(Locator::Path(new.clone()), options, &roster, &rejoin).await?.close_async().await?;
        replace(settings, &file, &new, &self.to_string()).await
    }

    /// Returns a copy of all that is intact in the store, which has taken its place.
    pub(crate) async fn salvage(&self, settings: &Settings) -> anyhow::Result<Store> {
        let file = file_of(&settings.device).context("the store is no file")?;
        let new = file.with_added_extension("new");
        remove_if_there(&new)?;
        if let Err(error) = salvage(settings, &file, self.store, &new).await {
            remove_if_there(&new)?;
            return Err(error.context(format!("{self}; it cannot be salvaged meanwhile")));
        }
        replace(settings, &file, &new, &format!("the store is salvaged, because {}", self.cause))
            .await
    }

    /// The roster, if it still has the old store, and every group has a primary and a quorum without it.
    async fn ask_peers(&self, settings: &Settings) -> anyhow::Result<Roster> {
        let (stopped, member) =
            (CancellationToken::new(), Member { node: settings.node, store: 0 });
        let _hangs_up = stopped.clone().drop_guard();
        let blank = Handshake { member, cluster: None, bootstrap: None };
        let peers = Peers::new(
            blank,
            Profile::default(),
            Generations::default(),
            Dialer::new(&settings.security),
            stopped,
        );
        peers.connect_to(&self.addresses);
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        while peers.nodes().into_iter().any(|node| peers.peer(node).is_none())
            && Instant::now() < deadline
        {
            sleep(CONNECT_TIMEOUT / 100).await;
        }
        let Ok(Reply::Roster(roster)) = ask_others(&peers, CatalogCommand::Roster).await else {
            bail!(
                "the other members have no quorum yet, so it is untouched; start them. If every store was put back from a copy, start all nodes once with --accept-old-store"
            );
        };
        ensure!(
            roster.nodes.get(&member.node).is_some_and(|entry| entry.store == self.store),
            "it is not that of this cluster's node {}, so it is untouched; give the node a blank store, and add it",
            member.node
        );
        let old = Member { store: self.store, ..member };
        let is_served = match peers.old_node() {
            Some(_) => have_primaries(&peers, old).await,
            None => match ask_others(&peers, CatalogCommand::HeldBy(old)).await {
                Ok(Reply::Groups(held)) => have_quorums(&surveys_of(&peers).await, held),
                _ => bail!("the metadata has no primary yet, so it is untouched"),
            },
        };
        ensure!(is_served, "some partitions have no primary or no quorum yet, so it is untouched");
        Ok(roster)
    }
}

/// Whether each of these groups, and the metadata, is led by one of the surveyed nodes, and has a quorum among their
/// replicas that are not fenced. A leader does not notice that a follower is fenced.
fn have_quorums(surveys: &[Survey], groups: impl IntoIterator<Item = GroupId>) -> bool {
    groups.into_iter().chain([GroupId::METADATA]).all(|group| {
        let has_majority = |voters: &BTreeSet<Member>| {
            let votes = |survey: &&Survey| {
                voters.contains(&survey.member) && !survey.fenced.contains(&group)
            };
            surveys.iter().filter(votes).count() > voters.len() / 2
        };
        surveys
            .iter()
            .filter_map(|survey| survey.led.get(&group))
            .any(|led| led.quorums.iter().all(has_majority))
    })
}

/// A member of version 1 gives no survey. But then every node has every group, and names its primary.
async fn have_primaries(peers: &Peers, old: Member) -> bool {
    let reports = reports_of(peers).await;
    let mut groups = reports.iter().flat_map(|report| report.groups.values());
    !reports.is_empty() && groups.all(|group| group.primary.is_some_and(|node| node != old.node))
}

async fn create(
    device: Locator,
    options: Options,
    roster: &Roster,
    rejoin: &Rejoin,
) -> anyhow::Result<Store> {
    let store = Store::create_async(device, options).await?;
    PersistentState::new(Values::open(&store, &store.info()?).await?)
        .set_rejoin(roster, rejoin)
        .await?;
    COUNTERS.rebuilds.inc();
    Ok(store)
}

fn file_of(device: &Locator) -> Option<PathBuf> {
    match device {
        Locator::Path(path) if path.is_file() => path.canonicalize().ok(),
        _ => None,
    }
}

async fn replace(settings: &Settings, file: &Path, new: &Path, why: &str) -> anyhow::Result<Store> {
    let aside = file.with_added_extension("damaged");
    swap(file, new, &aside).with_context(|| format!("{file:?} cannot be set aside"))?;
    tracing::warn!("{why}; the old one is now {aside:?}, and can be deleted");
    Ok(Store::open_async(settings.device.clone(), settings.options.clone()).await?)
}

fn remove_if_there(file: &Path) -> std::io::Result<()> {
    if file.exists() { std::fs::remove_file(file) } else { Ok(()) }
}

/// After a crash the store's path has the old file or the new one, and is never missing.
fn swap(file: &Path, new: &Path, aside: &Path) -> std::io::Result<()> {
    remove_if_there(aside)?;
    std::fs::hard_link(file, aside)?;
    std::fs::rename(new, file)?;
    std::fs::File::open(file.parent().unwrap_or(file))?.sync_all()
}
