//! The node's one timer. Ten times a second it checks the disk, the free space and each group.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::bootstrap::Bootstrap;
use super::groups::Groups;
use super::router::Router;
use super::space::Space;
use super::tasks::Tasks;
use crate::disk::DiskMonitor;
use crate::group::Group;
use crate::ids::{GroupId, Member};
use crate::peer::{Claims, Peers};
use crate::roster::Roster;

const PERIOD: Duration = Duration::from_millis(100);
/// In ticks: how often a primary sends a heartbeat, in case a follower has missed a commit.
const HEARTBEAT_EVERY: u64 = 100;
/// In ticks: how often work that has failed, or that costs a write, is tried again.
const RETRY_EVERY: u64 = 10;

/// [`run`](Self::run) consumes it, so nothing else writes the disk's status or the node's claims.
pub(super) struct Ticker {
    pub(super) disk: DiskMonitor,
    pub(super) claims: watch::Sender<Claims>,
    pub(super) peers: Arc<Peers>,
    pub(super) roster: watch::Receiver<Roster>,
    pub(super) bootstrap: Arc<Bootstrap>,
    pub(super) groups: Arc<Groups>,
    pub(super) space: Arc<Space>,
    pub(super) router: Arc<Router>,
    pub(super) tasks: Arc<Tasks>,
}

impl Ticker {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let mut timer = interval(PERIOD);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for tick in 0.. {
            timer.tick().await;
            let members = self.roster.borrow().members();
            self.disk.check(members.len() <= 1)?;
            let is_short_of_space = self.space.measure()?;
            let led = self.tick_groups(tick, &members).await?;
            self.publish_claims(led);
            self.bootstrap.invite(members).await;
            if tick % RETRY_EVERY == 0 && is_short_of_space {
                self.space.reclaim()?;
            }
        }
        Ok(())
    }

    /// Returns the groups that this node is the primary of.
    async fn tick_groups(
        &self,
        tick: u64,
        members: &BTreeSet<Member>,
    ) -> anyhow::Result<BTreeSet<GroupId>> {
        let (reconnected, mut led) = (self.peers.take_reconnected(), BTreeSet::new());
        for group in self.groups.all() {
            if let Some(failure) = group.failure() {
                bail!("group {} has stopped: {failure}", group.id().0);
            }
            group.leadership().update_election_timer();
            if group.leadership().is_primary() {
                led.insert(group.id());
                // The id staggers the groups, so that their periodic work falls on different ticks.
                self.tick_primary(&group, tick + group.id().0, members, reconnected).await;
            }
        }
        Ok(led)
    }

    async fn tick_primary(
        &self,
        group: &Arc<Group>,
        tick: u64,
        members: &BTreeSet<Member>,
        reconnected: bool,
    ) {
        if reconnected {
            group.leadership().reset_backoff().await;
        }
        if reconnected || tick.is_multiple_of(HEARTBEAT_EVERY) {
            group.leadership().send_heartbeat().await;
        }
        if !group.membership().is_settled(members) {
            group.membership().request_step();
        }
        if tick.is_multiple_of(RETRY_EVERY) && group.is_deleted() {
            let (router, group) = (Arc::clone(&self.router), Arc::clone(group));
            self.tasks.spawn(async move {
                router.unlist(&group).await;
                Ok(())
            });
        }
    }

    /// Sets what this node tells its peers when they ping it.
    fn publish_claims(&self, groups: BTreeSet<GroupId>) {
        self.claims.send_modify(|claims| {
            let roster = self.roster.borrow();
            if claims.groups != groups || claims.roster != *roster {
                *claims = Claims { version: claims.version + 1, groups, roster: roster.clone() };
            }
        });
    }
}
