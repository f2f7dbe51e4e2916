//! Ends the node when its store must be [rebuilt](super::rebuild).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::groups::Groups;
use super::health::Health;
use super::persistent::PersistentState;
use super::rebuild::Rebuild;
use crate::group::{Context, Group};
use crate::ids::NodeId;

const POLL_EVERY: Duration = Duration::from_secs(1);
/// A replica that stays fenced for so long beside a primary will not be mended.
const STUCK_AFTER: Duration = Duration::from_secs(120);
const STUCK: &str = "a damaged replica cannot be matched to its peers' logs";
const GONE_BACK: &str = "it is an old copy of itself, and has forgotten entries or votes";

pub(super) struct Watchdog {
    pub(super) persistent: PersistentState,
    pub(super) configured: BTreeMap<NodeId, String>,
    pub(super) store: u128,
}

impl Watchdog {
    /// Fails with a [`Rebuild`] if an earlier run has found the store to have gone back.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        if self.persistent.has_gone_back()? {
            Err(self.rebuild(GONE_BACK, false)?.into())
        } else {
            Ok(())
        }
    }

    pub(super) async fn run(
        self,
        groups: Arc<Groups>,
        context: Arc<Context>,
        health: Arc<Health>,
    ) -> anyhow::Result<Rebuild> {
        let (peers, mut stuck_since) = (&context.peers, None);
        while tokio::time::timeout(POLL_EVERY, peers.generations().gone_back()).await.is_err() {
            let is_stuck = |group: &Arc<Group>| {
                group.fence().is_some() && peers.claimant_of(group.id()).is_some()
            };
            let has_stuck = health.census().fenced > 0 && groups.all().iter().any(is_stuck);
            stuck_since = has_stuck.then(|| stuck_since.unwrap_or_else(Instant::now));
            let stuck = stuck_since.filter(|since| since.elapsed() > STUCK_AFTER).map(|_| STUCK);
            let Some(cause) = context.beyond_repair.get().map(String::as_str).or(stuck) else {
                continue;
            };
            let members = context.roster.borrow().members();
            // Such a store still serves, so it goes only when the cluster is otherwise whole.
            let is_whole = peers.count_in_reach(&members) == members.len();
            if is_whole
                && groups.all().iter().all(|group| {
                    (group.fence().is_some() || group.is_settled())
                        && group.placement().voters.len() >= 3
                })
            {
                return self.rebuild(cause, true);
            }
        }
        self.persistent.set_gone_back(true).await?;
        self.rebuild(GONE_BACK, false)
    }

    fn rebuild(&self, cause: &str, can_wait: bool) -> anyhow::Result<Rebuild> {
        let addresses =
            self.persistent.roster()?.addresses().chain(self.configured.clone()).collect();
        Ok(Rebuild {
            cause: cause.into(),
            store: self.store,
            addresses,
            can_wait,
            can_salvage: false,
            attempts: 0,
        })
    }
}
