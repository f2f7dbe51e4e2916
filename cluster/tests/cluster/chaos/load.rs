//! Callers who keep on asking, whatever happens to the cluster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::{join, join_all};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::caller::Caller;
use super::history::{Outcome, Request};
use super::journal::{Journal, record};
use super::{deletions, stream};
use crate::rig::{Cluster, NodeId, until};

/// Each name, and how many records a trim leaves. The first is purged under replicas that lag.
pub(super) const PARTITIONS: [(&str, u64); 3] =
    [("brief", 2), ("long", 30_000), ("longer", 40_000)];
/// The longest time between two requests of a caller's, in milliseconds.
const PACE: u64 = 60;
const TRIM_EVERY: Duration = Duration::from_millis(300);
/// Over the 4 MiB after which the server writes a snapshot.
const BEYOND_A_SNAPSHOT: [u32; 5] = [900 << 10; 5];

pub(super) struct Load {
    journals: Vec<Arc<Journal>>,
    reader: Caller,
    callers: JoinSet<()>,
    ended: CancellationToken,
    /// A test that fails must not wait for its callers for ever.
    _ends: DropGuard,
}

impl Load {
    pub(super) async fn start(cluster: &Cluster, rng: &mut Rng) -> Self {
        for (name, _) in PARTITIONS {
            let partition = cluster.client().partition(name).unwrap();
            until(&format!("{name} is made"), async || partition.create().await.is_ok()).await;
        }
        let began = Instant::now();
        let journals = PARTITIONS.map(|(name, keeps)| Arc::new(Journal::new(name, keeps, began)));
        let (reader, callers, ended) = (cluster.client(), JoinSet::new(), CancellationToken::new());
        let (reader, _ends) = (Caller::Routing(reader), ended.clone().drop_guard());
        let mut load = Self { journals: journals.into(), reader, callers, ended, _ends };

        // One client sends copies of its appends early, and one gives up before a failover is over.
        let brief = Duration::from_millis(500);
        let clients =
            [cluster.options().attempt_timeout(brief / 5), cluster.options().deadline(brief)];
        let roster = || cluster.initial_nodes().map(|id| cluster.node(id).address);
        let routing = clients.map(|options| Caller::Routing(cluster.client_of(roster(), options)));
        let plain = cluster.initial_nodes().map(|id| Caller::Plain(cluster.http(id)));
        for caller in plain.chain(routing) {
            let (journals, ended) = (load.journals.clone(), load.ended.clone());
            load.callers.spawn(keep_asking(caller, journals, rng.fork(), ended));
        }
        for journal in load.journals.clone() {
            let (reader, ended) = (load.reader.clone(), load.ended.clone());
            load.callers.spawn(async move {
                while ended.run_until_cancelled(sleep(TRIM_EVERY)).await.is_some() {
                    journal.read_and_trim(&reader).await;
                }
            });
        }
        // Their futures cannot be shown to be `Send`, so they get a thread.
        let (client, ended, runtime) = (cluster.client(), load.ended.clone(), Handle::current());
        load.callers.spawn_blocking(move || {
            runtime.block_on(join(
                deletions::keep_deleting(client.clone(), ended.clone()),
                stream::keep_streaming(client, ended),
            ));
        });
        load
    }

    /// Waits until each partition has acknowledged an append that began after this call.
    pub(super) async fn resumes(&self) {
        let now = Instant::now();
        join_all(self.journals.iter().map(|journal| journal.takes_writes(now))).await;
    }

    /// Writes and trims so much that a replica that is away finds the log purged.
    pub(super) async fn outrun(&self) {
        let (journal, caller) = (&self.journals[0], &self.reader);
        for size in BEYOND_A_SNAPSHOT.into_iter().chain([16; 4]) {
            let append = || Request::Append { records: vec![record(size)], expected: None };
            let is_stored =
                async || matches!(journal.ask(caller, append()).await, Outcome::Stored { .. });
            until("a record is stored", is_stored).await;
        }
        until("the log is trimmed", async || journal.read_and_trim(caller).await).await;
    }

    /// Has one node lead each partition in turn, and reads all that it keeps.
    pub(super) async fn read_all_from(&self, cluster: &Cluster, id: NodeId) {
        for journal in &self.journals {
            cluster.promote(id, journal.partition).await;
            journal.read_all(&self.reader).await;
        }
    }

    /// Passes on the panic of a caller.
    pub(super) fn check(&mut self) {
        while let Some(caller) = self.callers.try_join_next() {
            caller.unwrap();
        }
    }

    /// Lets all requests end, and then reads all that the cluster has.
    pub(super) async fn finish(self) -> Vec<Arc<Journal>> {
        self.ended.cancel();
        self.callers.join_all().await;
        join_all(self.journals.iter().map(|journal| journal.read_all(&self.reader))).await;
        self.journals
    }
}

/// It does not wait for answers, so a node that was paused finds requests that are newer than its
/// successor's first writes.
async fn keep_asking(
    caller: Caller,
    journals: Vec<Arc<Journal>>,
    mut rng: Rng,
    ended: CancellationToken,
) {
    let mut asked = JoinSet::new();
    while !ended.is_cancelled() {
        let (caller, journal) = (caller.clone(), Arc::clone(rng.choice(&journals).unwrap()));
        let request = journal.any_request(&mut rng);
        asked.spawn(async move { drop(journal.ask(&caller, request).await) });
        sleep(Duration::from_millis(rng.u64(..PACE))).await;
        while let Some(answered) = asked.try_join_next() {
            answered.unwrap();
        }
    }
    asked.join_all().await;
}
