//! Replaces a store that cannot be mended by a blank one, which the peers then fill, or else by a salvage.
//!
//! A blank store has forgotten its votes, so it joins as a new member in the place of the old. The old
//! store is given up only once the other members serve every group without it.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Context;
use barelog::{Locator, Options, Part, Store};
use futures_util::FutureExt;
use tokio::task::spawn_blocking;

use super::consent;
use super::persistent::{PersistentState, Rejoin};
use super::salvage::salvage;
use super::store_file::{file_of, remove_if_there, replace};
use crate::counters::COUNTERS;
use crate::ids::NodeId;
use crate::roster::Roster;
use crate::settings::Settings;
use crate::values::Values;

/// A store that can still serve is put back to work after so many attempts to rebuild it.
const ATTEMPTS: u32 = 6;

/// In attempts to rebuild. The first salvage follows the second.
const SALVAGE_EVERY: u32 = 16;

/// The need for a new store.
#[derive(Clone, Debug)]
pub(crate) struct Rebuild {
    pub(super) cause: String,
    /// The id of the store that is to go.
    pub(super) store: u128,
    pub(super) addresses: BTreeMap<NodeId, String>,
    /// Whether the old store can go on serving if the peers cannot do without it.
    pub(super) can_wait: bool,
    /// Whether it is a file of which only the WAL is damaged.
    pub(super) can_salvage: bool,
    pub(super) attempts: u32,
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
            attempts: 0,
        })
    }

    /// Returns the store that has taken the old one's place. If the peers cannot do without that, they
    /// may be waiting for it in the same plight, and only a salvage helps.
    pub(crate) async fn attempt(&mut self, settings: &Settings) -> anyhow::Result<Store> {
        self.attempts += 1;
        match self.begin_anew(settings).boxed().await {
            Err(_) if self.can_salvage && self.attempts % SALVAGE_EVERY == 2 => {
                self.salvage(settings).boxed().await
            }
            attempted => attempted,
        }
    }

    pub(crate) fn goes_on(&self) -> bool {
        !self.can_wait || self.attempts < ATTEMPTS
    }

    /// Returns the blank store, or says what the peers lack.
    async fn begin_anew(&self, settings: &Settings) -> anyhow::Result<Store> {
        let asked = consent::ask(settings, &self.addresses, self.store).await;
        let roster = asked.with_context(|| self.to_string())?;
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
    async fn salvage(&self, settings: &Settings) -> anyhow::Result<Store> {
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
