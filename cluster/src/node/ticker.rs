//! Checks the disk, the free space and the groups, ten times a second.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::chores::Chores;
use super::groups::Groups;
use super::health::{Census, Health};
use super::space::Space;
use crate::disk::DiskMonitor;
use crate::group::Context;
use crate::ids::GroupId;
use crate::peer::Claims;

const PERIOD: Duration = Duration::from_millis(100);
/// A tick visits the groups that are in use, and about so many of the others.
const VISITS: u64 = 1000;
/// In ticks: how often work that costs a write is done.
const SLOW_EVERY: u64 = 10;

/// [`run`](Self::run) consumes it, so nothing else writes the disk's status or the node's claims.
pub(super) struct Ticker {
    pub(super) disk: DiskMonitor,
    pub(super) claims: watch::Sender<Claims>,
    pub(super) context: Arc<Context>,
    pub(super) groups: Arc<Groups>,
    pub(super) space: Arc<Space>,
    pub(super) health: Arc<Health>,
    pub(super) chores: Arc<Chores>,
}

impl Ticker {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (mut timer, mut census) = (interval(PERIOD), Census::default());
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for tick in 0u64.. {
            timer.tick().await;
            self.disk.check(self.context.roster.borrow().nodes.len() <= 1)?;
            let is_short_of_space = self.space.measure()?;
            self.visit_groups(tick, &mut census)?;
            if tick.is_multiple_of(SLOW_EVERY) {
                self.chores.prune();
                if self.context.has_purged.swap(false, Ordering::Relaxed) || is_short_of_space {
                    self.space.reclaim()?;
                }
            }
        }
        Ok(())
    }

    fn visit_groups(&self, tick: u64, census: &mut Census) -> anyhow::Result<()> {
        let groups = self.groups.all();
        let stride = (groups.len() as u64).div_ceil(VISITS).max(1);
        let (known, mut led) = (self.claims.borrow(), Vec::new());
        for group in &groups {
            let has_turn = group.id().0 % stride == tick % stride;
            let leads = match has_turn || group.is_active() {
                true => {
                    group.tick().map_err(|failure| {
                        anyhow!("group {} has stopped: {failure}", group.id().0)
                    })?;
                    self.chores.visit(group);
                    group.is_primary()
                }
                false => known.groups.contains(&group.id()),
            };
            led.extend(leads.then(|| group.id()));
            if has_turn {
                census.count(group);
            }
        }
        drop(known);
        if (tick + 1).is_multiple_of(stride) {
            self.health.set_census(std::mem::take(census));
        }
        self.publish_claims(led);
        Ok(())
    }

    /// Sets what this node tells its peers when they ping it. `led` is in order.
    fn publish_claims(&self, led: Vec<GroupId>) {
        self.claims.send_modify(|claims| {
            let roster = self.context.roster.borrow();
            if claims.roster != *roster {
                claims.version += 1;
                (claims.roster, claims.roster_since) = (roster.clone(), claims.version);
            }
            if !claims.groups.iter().eq(&led) {
                (claims.version, claims.groups) = (claims.version + 1, led.into_iter().collect());
            }
        });
    }
}
