//! One Raft group on this node: a partition, or the metadata.

mod entry;
mod leadership;
mod locate;
mod members;
mod read;
mod replica;
mod rounds;
mod shrink;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use barelog::Store;
use openraft::async_runtime::WatchReceiver;
use openraft::entry::RaftEntry;
use openraft::metrics::RaftServerMetrics;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::alias::{CommittedLeaderIdOf, WatchReceiverOf};
use openraft::vote::RaftLeaderId;
use openraft::{Config, SnapshotPolicy};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::entry::{Entry, Snapshot, Types, Vote, snapshot_of};
use self::entry::{Log, LogId, Membership};
use self::replica::{Machine, Replica};
use crate::names::{GroupId, Member};
use crate::peer::{Network, Peers};
use crate::state::{Catalog, Contents, Roster, State};

/// One node's leadership, from its election to its end.
type Term = CommittedLeaderIdOf<Types>;

/// The key of the partition's name among a log's values.
const NAME: &str = "name";
/// What the names of the store's partitions begin with.
const PREFIX: &str = "group-";

/// What all groups of a node share.
pub(crate) struct Context {
    pub(crate) me: Member,
    pub(crate) store: Store,
    pub(crate) peers: Peers,
    /// The newest that this node knows of.
    pub(crate) roster: watch::Sender<Roster>,
    /// The disk is not answering, so this node takes no part until it does.
    pub(crate) stalled: AtomicBool,
    pub(crate) election_timeout: Duration,
    /// Bounds the memory of reads.
    pub(crate) readers: Semaphore,
    /// The server is about to stop, so nobody should wait for records.
    pub(crate) draining: CancellationToken,
}

impl Context {
    pub(crate) fn is_stalled(&self) -> bool {
        self.stalled.load(Ordering::Relaxed)
    }
}

pub(crate) struct Group {
    pub(crate) raft: openraft::Raft<Types, Machine>,
    pub(crate) name: String,
    server: WatchReceiverOf<Types, RaftServerMetrics<Types>>,
    context: Arc<Context>,
    replica: Arc<Replica>,
    proposals: mpsc::Sender<rounds::Proposal>,
    roster_differs: Notify,
    started: Instant,
    stopped: CancellationToken,
}

/// A group's log, before the group runs.
pub(crate) struct Seed(GroupId, Log);

impl Seed {
    /// The groups that have a log in the store.
    pub(crate) fn all_in(store: &Store) -> barelog::Result<Vec<GroupId>> {
        let id_of = |name: &str| name.strip_prefix(PREFIX)?.parse().ok().map(GroupId);
        Ok(store.partitions()?.iter().filter_map(|partition| id_of(partition.name())).collect())
    }

    pub(crate) async fn open(store: &Store, id: GroupId) -> io::Result<Self> {
        Ok(Self(id, Log::open(store, &format!("{PREFIX}{}", id.0)).await?))
    }

    /// Gives a new log its first entry. That is the same on every node, so a group needs no one
    /// node to begin it, and a node that joins later starts from it too.
    pub(crate) async fn plant(
        mut self,
        name: &str,
        founders: &BTreeSet<Member>,
    ) -> io::Result<Self> {
        if self.1.get_log_state().await?.last_log_id.is_none() {
            let membership = Membership::new_with_defaults(vec![founders.clone()], []);
            let first = LogId::new(Term::new(0, Member::default()), 0);
            self.1.set_value(NAME, &name).await?;
            let entry = Entry::new_membership(first, membership);
            self.1.blocking_append([entry]).await.map_err(io::Error::other)?;
        }
        Ok(self)
    }

    pub(crate) async fn discard(self) -> io::Result<()> {
        self.1.delete().await
    }
}

fn config(election_timeout: Duration) -> Config {
    let timeout = election_timeout.as_millis() as u64;
    Config {
        // Also the deadline of each heartbeat, and five ticks of the election timer.
        heartbeat_interval: timeout * 5 / 6,
        // Also the deadline of each vote.
        election_timeout_min: timeout,
        election_timeout_max: 2 * timeout,
        enable_tick: false,
        enable_pre_vote: Some(true),
        // A primary sends entries before they are durable here, so a restart must end its term.
        enable_leader_restore: Some(false),
        // Otherwise one node that was started on an old copy of its file would stop the primary.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        backoff: "20ms 40ms 80ms ...2s".into(),
        ..Config::default()
    }
}

impl Group {
    pub(crate) async fn start(
        context: &Arc<Context>,
        seed: Seed,
        empty: Contents,
    ) -> io::Result<Arc<Self>> {
        let Seed(id, log) = seed;
        let name = log.value(NAME)?.unwrap_or_default();
        let replica = Arc::new(Replica::load(id, log.clone(), State::new(empty)).await?);
        let config =
            Arc::new(config(context.election_timeout).validate().map_err(io::Error::other)?);
        let (network, machine) = (Network::new(context, id), Machine(Arc::clone(&replica)));
        let raft = openraft::Raft::new(context.me, config, network, log, machine).await;
        let raft = raft.map_err(io::Error::other)?;
        let (proposals, queue) = mpsc::channel(rounds::QUEUE);
        let group = Arc::new(Self {
            server: raft.server_metrics(),
            raft,
            name,
            context: Arc::clone(context),
            replica,
            proposals,
            roster_differs: Notify::new(),
            started: Instant::now(),
            stopped: CancellationToken::new(),
        });
        let stopped = &group.stopped;
        tokio::spawn(
            stopped.clone().run_until_cancelled_owned(Arc::clone(&group).run_rounds(queue)),
        );
        tokio::spawn(
            stopped.clone().run_until_cancelled_owned(Arc::clone(&group).keep_shrinking()),
        );
        Ok(group)
    }

    pub(crate) async fn stop(&self) {
        self.stopped.cancel();
        let _ = self.raft.shutdown().await;
    }

    /// Stops it for good, and frees its log.
    pub(crate) async fn discard(&self) -> io::Result<()> {
        self.stop().await;
        self.replica.log.delete().await
    }

    pub(crate) fn id(&self) -> GroupId {
        self.replica.id
    }

    /// What stopped it, unless that was asked for.
    pub(crate) fn failure(&self) -> Option<String> {
        let failure = self.raft.metrics().borrow_watched().running_state.clone().err();
        failure.filter(|_| !self.stopped.is_cancelled()).map(|fatal| fatal.to_string())
    }

    /// The offsets as far as this replica has applied its log.
    pub(crate) fn offsets(&self) -> Range<u64> {
        self.replica.applied.borrow().state.offsets()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.replica.applied.borrow().state.is_deleted()
    }

    /// For the metadata group: the catalog, now and after each change.
    pub(crate) fn catalogs(&self) -> impl futures_util::Stream<Item = Catalog> + use<> {
        let mut applied = self.replica.applied.subscribe();
        applied.mark_changed();
        futures_util::stream::unfold(applied, |mut applied| async move {
            applied.changed().await.ok()?;
            let contents = applied.borrow_and_update().state.contents.clone();
            let Contents::Catalog(catalog) = contents else { return None };
            Some((catalog, applied))
        })
    }
}
