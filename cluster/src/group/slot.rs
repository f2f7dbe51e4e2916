//! Wakes and parks a group.
//!
//! Openraft takes a quarter of a MiB for each group. So it runs only for those that are in use, and a
//! *parked* group keeps just its replica and its standing. A parked leader is still the leader.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use openraft::LogIdOptionExt;
use tokio::time::timeout;

use super::context::Context;
use super::loading;
use super::replica::Replica;
use super::running::Running;
use super::standing::Standing;
use crate::counters::COUNTERS;
use crate::entry::LogId;
use crate::ids::ReplicaId;
use crate::placement::Placement;
use crate::refusal::{Reason, Refusal};
use crate::sync::lock;
use crate::task;

/// How long a wake waits for another group to be parked.
const ROOM_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Slot {
    pub(super) replica: Arc<Replica>,
    pub(super) context: Arc<Context>,
    pub(super) phase: Mutex<Phase>,
    /// The last entry when the log was first loaded.
    inherited: OnceLock<Option<LogId>>,
    /// Held from the beginning of each change of the phase to its end.
    changing: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub(super) enum Phase {
    /// The log is not loaded, for this reason. The replica neither votes nor leads.
    Fenced(Arc<str>),
    /// With the followers that lack entries, and how many, if this node leads.
    Parked(Standing, Arc<BTreeMap<ReplicaId, u64>>),
    /// Whoever holds a clone keeps it from being parked.
    Running(Arc<Running>),
    /// Openraft is being stopped.
    Parking(Standing),
    Stopped,
}

/// What a wake does if as many groups run as the budget allows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfCrowded {
    Refuse,
    /// For a peer's call, since two nodes that wait for each other's groups would park none.
    Overdraw,
}

impl Slot {
    pub(super) fn new(replica: Arc<Replica>, context: &Arc<Context>) -> Self {
        let phase = Mutex::new(Phase::Fenced("it is being loaded".into()));
        Self {
            replica,
            context: Arc::clone(context),
            phase,
            inherited: OnceLock::new(),
            changing: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn phase(&self) -> Phase {
        lock(&self.phase).clone()
    }

    pub(super) fn placement(&self) -> Arc<Placement> {
        self.replica.log().assignment().placement()
    }

    pub(super) fn standing(&self) -> Standing {
        match &*lock(&self.phase) {
            Phase::Running(running) => running.leadership.standing(),
            Phase::Parked(standing, _) | Phase::Parking(standing) => standing.clone(),
            Phase::Fenced(_) | Phase::Stopped => Standing::default(),
        }
    }

    /// The followers that lack entries, and how many, if this node leads.
    pub(super) fn lag(&self) -> Arc<BTreeMap<ReplicaId, u64>> {
        match &*lock(&self.phase) {
            Phase::Running(running) => self.lag_in(running),
            Phase::Parked(_, lag) => Arc::clone(lag),
            _ => Arc::default(),
        }
    }

    fn lag_in(&self, running: &Running) -> Arc<BTreeMap<ReplicaId, u64>> {
        let end = self.replica.log().last().next_index();
        let lagging = running.leadership.followers().into_iter().filter(|&(_, next)| next < end);
        Arc::new(lagging.map(|(replica, next)| (replica, end - next)).collect())
    }

    /// When it was last used, if it runs and nobody holds it.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        match &*lock(&self.phase) {
            Phase::Running(running) if Arc::strong_count(running) == 1 => {
                Some(*lock(&running.used))
            }
            _ => None,
        }
    }

    pub(super) async fn wake(
        self: &Arc<Self>,
        if_crowded: IfCrowded,
    ) -> Result<Arc<Running>, Refusal> {
        if let Phase::Running(running) = self.phase() {
            *lock(&running.used) = Instant::now();
            return Ok(running);
        }
        // A caller who gives up must not leave a run half started.
        let slot = Arc::clone(self);
        task::complete(async move { slot.start(if_crowded).await }).await
    }

    async fn start(&self, if_crowded: IfCrowded) -> Result<Arc<Running>, Refusal> {
        let (_changing, context) = (self.changing.lock().await, &self.context);
        let still_leads = match self.phase() {
            Phase::Running(running) => return Ok(running),
            Phase::Parked(standing, _) => standing.leads(context),
            Phase::Fenced(cause) => return Err(fenced(&cause)),
            Phase::Parking(_) | Phase::Stopped => return Err(Refusal::not_primary(None)),
        };
        if context.running.available_permits() < context.budget.groups / 8 {
            context.crowded.notify_one();
        }
        let permit = timeout(ROOM_TIMEOUT, Arc::clone(&context.running).acquire_owned())
            .await
            .ok()
            .and_then(Result::ok);
        if permit.is_none() && if_crowded == IfCrowded::Refuse {
            return Err(Reason::Busy.because(
                "not stored: as many partitions are in use as --memory allows; try again later",
            ));
        }
        COUNTERS.wakes.inc();
        let started = Running::start(context, &self.replica, still_leads, permit).boxed().await;
        let running = Arc::new(started.map_err(|error| fenced(&self.fence(&error)))?);
        *lock(&self.phase) = Phase::Running(Arc::clone(&running));
        Ok(running)
    }

    /// Parks the group if it runs, and either `by_force` or nobody holds it.
    pub(super) async fn park(&self, by_force: bool) -> io::Result<()> {
        let _changing = self.changing.lock().await;
        let running = {
            let mut phase = lock(&self.phase);
            let running = match &*phase {
                Phase::Running(running) if by_force || Arc::strong_count(running) == 1 => {
                    Arc::clone(running)
                }
                _ => return Ok(()),
            };
            *phase = Phase::Parking(running.leadership.standing());
            running
        };
        let _no_round = running.leadership.end_rounds().await;
        // Openraft clears its metrics as it stops.
        let (term, mut standing) = (running.leadership.term(), running.leadership.standing());
        let (last, lag) = (self.replica.log().last(), self.lag_in(&running));
        running.stop().await;
        let log = self.replica.log();
        log.tail().clear();
        let saved = self.replica.save_progress().await;
        // A later writer would decide against a state that lacks the entry in flight.
        let is_at_rest = last == log.last()
            && self.replica.has_applied_all()
            && term == log.store().vote().map(|vote| vote.leader_id);
        standing.leader.take_if(|leader| *leader == log.assignment().me && !is_at_rest);
        *lock(&self.phase) = match saved.is_err() || self.needs_reload() {
            true => Phase::Fenced("it is being loaded again".into()),
            false => Phase::Parked(standing, lag),
        };
        saved
    }

    /// Whether it has applied an entry that the log lacked at the start.
    pub(super) fn has_applied_news(&self) -> bool {
        self.inherited.get().is_some_and(|&inherited| self.replica.applied().last > inherited)
    }

    pub(super) fn needs_reload(&self) -> bool {
        let repairer = self.replica.log().repairer();
        repairer.needs_reload.load(Ordering::Relaxed) || lock(&repairer.outdated).is_some()
    }

    /// Loads the log of a group that is fenced or needs it. If that fails, the group is fenced.
    pub(super) async fn load(&self) -> bool {
        let _changing = self.changing.lock().await;
        match self.phase() {
            Phase::Fenced(_) => {}
            Phase::Parked(..) if self.needs_reload() => {
                *lock(&self.phase) = Phase::Fenced("it is being loaded again".into())
            }
            _ => return true,
        }
        let loaded = loading::load(&self.replica, &self.context).boxed().await;
        if loaded.is_ok() {
            self.inherited.get_or_init(|| self.replica.log().last());
        }
        loaded
            .map(|standing| *lock(&self.phase) = Phase::Parked(standing, Arc::default()))
            .map_err(|error| self.fence(&error))
            .is_ok()
    }

    /// Logs each new cause once.
    fn fence(&self, error: &io::Error) -> Arc<str> {
        let cause: Arc<str> = error.to_string().into();
        let before = std::mem::replace(&mut *lock(&self.phase), Phase::Fenced(Arc::clone(&cause)));
        if !matches!(before, Phase::Fenced(known) if known == cause) {
            tracing::warn!(
                group = self.replica.id().0,
                "this replica has no vote for now: {cause}"
            );
        }
        cause
    }

    /// For good. It returns whether openraft was running.
    pub(super) async fn stop(&self) -> bool {
        let _changing = self.changing.lock().await;
        let Phase::Running(running) = std::mem::replace(&mut *lock(&self.phase), Phase::Stopped)
        else {
            return false;
        };
        running.stop().await;
        self.replica.log().tail().clear();
        true
    }
}

fn fenced(cause: &str) -> Refusal {
    Refusal::unavailable(format_args!("this one's replica is out of service: {cause}"))
}
