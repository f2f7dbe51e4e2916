//! Does the groups' chores, a bounded number at once, and those that callers wait for first.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::router::Router;
use super::tasks::Tasks;
use crate::command::{CatalogCommand, LayoutCommand};
use crate::group::{Chore, Group};
use crate::ids::GroupId;

use crate::sync::lock;
use crate::task;
use crate::time::Time;

/// Each queue has workers of its own, so that no kind of chore waits for another.
#[derive(Clone, Copy, PartialEq)]
enum Queue {
    Urgent,
    Elections,
    Replication,
    Others,
}

const WORKERS: [(Queue, usize); 4] =
    [(Queue::Urgent, 32), (Queue::Elections, 16), (Queue::Replication, 16), (Queue::Others, 8)];
const MIN_BACKOFF: Duration = Duration::from_millis(50);
const FORGET_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Chores {
    queues: Vec<mpsc::UnboundedSender<Arc<Group>>>,
    progress: Mutex<HashMap<GroupId, Progress>>,

    router: Arc<Router>,
}

/// Of a group that waits in a queue, is being worked on, or has a chore that has failed.
#[derive(Default)]
struct Progress {
    is_queued: [bool; WORKERS.len()],
    is_in_hand: bool,
    failure: Option<Failure>,
}

struct Failure {
    chore: Chore,
    at: Instant,
    backoff: Duration,
}

/// The queue of a chore, and the longest pause after it has failed.
fn place_of(chore: Chore) -> (Queue, Duration) {
    match chore {
        Chore::Restart | Chore::Elect { is_urgent: true } => {
            (Queue::Urgent, Duration::from_millis(300))
        }
        Chore::Elect { is_urgent: false } => (Queue::Elections, Duration::from_secs(5)),
        Chore::CatchUp | Chore::ChangeMembers | Chore::LearnCommit => {
            (Queue::Replication, Duration::from_secs(10))
        }
        Chore::Load | Chore::Settle(_) | Chore::Unlist => (Queue::Others, Duration::from_secs(1)),
        Chore::Retain | Chore::Tidy => (Queue::Others, Duration::from_secs(10)),
    }
}

impl Progress {
    fn allows(&self, chore: Chore) -> bool {
        let is_pausing = |failure: &Failure| {
            discriminant(&failure.chore) == discriminant(&chore)
                && failure.at.elapsed() < failure.backoff.min(place_of(chore).1)
        };
        !self.is_in_hand && !self.failure.as_ref().is_some_and(is_pausing)
    }
}

impl Chores {
    /// Starts the workers.
    pub(super) fn start(router: &Arc<Router>, tasks: &Arc<Tasks>) -> Arc<Self> {
        let (queues, receivers): (Vec<_>, Vec<_>) =
            WORKERS.iter().map(|_| mpsc::unbounded_channel()).unzip();
        let chores =
            Arc::new(Self { queues, progress: Mutex::default(), router: Arc::clone(router) });
        for ((queue, workers), mut receiver) in WORKERS.into_iter().zip(receivers) {
            let (chores, for_workers) = (Arc::clone(&chores), Arc::clone(tasks));
            tasks.spawn(async move {
                let work = |group: Arc<Group>| {
                    let (chores, stopped) = (Arc::clone(&chores), for_workers.stopped());
                    task::complete(async move {
                        if !stopped.is_cancelled() {
                            chores.work_on(&group, queue).await;
                        }
                    })
                };
                stream::poll_fn(|context| receiver.poll_recv(context))
                    .for_each_concurrent(workers, work)
                    .await;
                Ok(())
            });
        }
        chores
    }

    /// Queues the group if it has a chore.
    pub(super) fn visit(&self, group: &Arc<Group>) {
        let Some(chore) = group.chore() else { return };
        let (queue, mut all) = (place_of(chore).0 as usize, lock(&self.progress));
        let progress = all.entry(group.id()).or_default();
        if progress.allows(chore) && !std::mem::replace(&mut progress.is_queued[queue], true) {
            drop(self.queues[queue].send(Arc::clone(group)));
        }
    }

    /// Forgets the groups that have nothing left to do.
    pub(super) fn prune(&self) {
        lock(&self.progress).retain(|_, progress| {
            let has_failed = progress
                .failure
                .as_ref()
                .is_some_and(|failure| failure.at.elapsed() < FORGET_AFTER);
            progress.is_in_hand || progress.is_queued.contains(&true) || has_failed
        });
    }

    /// The chore that the group was queued for may have been done, or overtaken, meanwhile.
    async fn work_on(&self, group: &Group, queue: Queue) {
        let Some(chore) = self.take(group.id(), queue, group.chore()) else { return };
        let is_done = match chore {
            Chore::Unlist => self.router.unlist(group).await,
            Chore::Settle(version) => {
                let settle = LayoutCommand::Settle { group: group.id(), version };
                self.router.ask_catalog(CatalogCommand::Layout(settle)).await.is_ok()
            }
            _ => group.perform(chore).await,
        };
        let mut all = lock(&self.progress);
        let progress = all.entry(group.id()).or_default();
        let last = progress
            .failure
            .take()
            .filter(|failure| discriminant(&failure.chore) == discriminant(&chore));
        // The clock's last digits keep two candidates from failing in step.
        let jitter = Duration::from_millis(Time::now().0 % 50);
        let backoff = last.map_or(MIN_BACKOFF, |last| FORGET_AFTER.min(2 * last.backoff)) + jitter;
        progress.failure = (!is_done).then(|| Failure { chore, at: Instant::now(), backoff });
        progress.is_in_hand = false;
    }

    fn take(&self, group: GroupId, queue: Queue, chore: Option<Chore>) -> Option<Chore> {
        let mut all = lock(&self.progress);
        let progress = all.entry(group).or_default();
        progress.is_queued[queue as usize] = false;
        let chore = chore.filter(|&chore| progress.allows(chore))?;
        progress.is_in_hand = true;
        Some(chore)
    }
}
