//! The node's one timer. Ten times a second it looks at the disk, the peers and each group.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::bail;
use tokio::time::{MissedTickBehavior, interval};

use super::Node;
use crate::group::Group;
use crate::names::GroupId;
use crate::peer::Claims;

const PERIOD: Duration = Duration::from_millis(100);
/// In periods: how often a primary reminds its followers, in case they have missed a commit.
const REMIND_EVERY: u64 = 100;
/// In periods: how often work that has failed, or that costs a write, is tried again.
const RETRY_EVERY: u64 = 10;

impl Node {
    pub(super) async fn tend(self: Arc<Self>) -> anyhow::Result<()> {
        let mut timer = interval(PERIOD);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for turn in 0.. {
            timer.tick().await;
            self.watch_disk()?;
            let is_short = self.measure_space()?;
            self.tend_groups(turn).await?;
            if let Some(cluster) = &self.cluster {
                self.invite(cluster).await;
            }
            if turn % RETRY_EVERY == 0 && is_short {
                // Trimmed space comes back with a checkpoint, which no append is going to ask for.
                drop(self.context.store.checkpoint()?);
            }
        }
        Ok(())
    }

    fn watch_disk(&self) -> anyhow::Result<()> {
        let waited = self.context.store.metrics()?.oldest_pending_io.unwrap_or_default();
        // A node that is alone has nobody to make way for.
        let stalled =
            waited > self.settings.stall_timeout && self.context.roster.borrow().nodes.len() > 1;
        match (self.context.stalled.swap(stalled, Ordering::Relaxed), stalled) {
            (false, true) => {
                tracing::warn!("the disk has not answered for {waited:.1?}; this node steps down")
            }
            (true, false) => tracing::info!("the disk answers again"),
            _ => {}
        }
        Ok(())
    }

    async fn tend_groups(self: &Arc<Self>, turn: u64) -> anyhow::Result<()> {
        let (members, reconnected) =
            (self.context.roster.borrow().members(), self.context.peers.take_reconnected());
        let mut led = BTreeSet::new();
        for group in self.groups.all() {
            if let Some(failure) = group.failure() {
                bail!("group {} has stopped: {failure}", group.id().0);
            }
            group.set_timers();
            if group.is_primary() {
                let is_settled = group.is_settled(&members);
                led.insert(group.id());
                self.tend_as_primary(&group, turn + group.id().0, is_settled, reconnected).await;
            }
        }
        self.claim(led);
        Ok(())
    }

    async fn tend_as_primary(
        self: &Arc<Self>,
        group: &Arc<Group>,
        turn: u64,
        is_settled: bool,
        reconnected: bool,
    ) {
        if reconnected {
            let _ = group.raft.trigger().reset_backoff([]).await;
        }
        if reconnected || turn.is_multiple_of(REMIND_EVERY) {
            group.remind().await;
        }
        if !is_settled {
            group.settle();
        }
        if turn.is_multiple_of(RETRY_EVERY) && group.is_deleted() {
            let (node, group) = (Arc::clone(self), Arc::clone(group));
            self.spawn(async move {
                node.unlist(&group).await;
                Ok(())
            });
        }
    }

    fn claim(&self, groups: BTreeSet<GroupId>) {
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let roster = self.context.roster.borrow();
        if claims.groups != groups || claims.roster != *roster {
            *claims = Claims { version: claims.version + 1, groups, roster: roster.clone() };
        }
    }
}
