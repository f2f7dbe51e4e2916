//! A node, from the opening of its store to its closing: its groups, its peers, and its answers.

mod admit;
mod calls;
mod forming;
mod groups;
mod memory;
mod roster;
mod space;
mod tend;
mod view;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use barelog::Store;
use futures_util::future::join_all;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::groups::Groups;
pub(crate) use self::memory::Cluster;
use self::memory::{Identity, Memory};
pub(crate) use self::space::Room;
use self::space::Space;
pub(crate) use self::view::View;
use crate::group::Context;
use crate::peer::{Claims, Greeting, Peers};
use crate::settings::Settings;

/// How many reads may be taking records from the log at once.
const READERS: usize = 16;
/// How long a node that is stopping waits for others to take over its groups.
const HAND_OVER: Duration = Duration::from_secs(1);

pub(crate) struct Node {
    pub(crate) context: Arc<Context>,
    settings: Arc<Settings>,
    /// `None` while the store is blank: the node then has no groups, and only forwards.
    cluster: Option<Cluster>,
    memory: Memory,
    groups: Groups,
    space: Space,
    claims: Mutex<Claims>,
    pub(crate) backend: String,
    pub(crate) format_version: u32,
    started: Instant,
    tasks: TaskTracker,
    /// Set by the one invitation that a blank node takes.
    invited: OnceLock<()>,
    end: OnceLock<End>,
    ended: CancellationToken,
    stopped: CancellationToken,
}

/// Why a node asks to be started again.
#[derive(Clone, Debug)]
pub(crate) enum End {
    /// It has become a member, and may keep its store open.
    Joined,
    /// The store must be reopened to learn what it holds.
    Failed(String),
}

impl Node {
    pub(crate) async fn start(
        settings: &Arc<Settings>,
        store: &Store,
        draining: &CancellationToken,
    ) -> anyhow::Result<Arc<Self>> {
        let info = store.info()?;
        let (memory, Identity { member, cluster, .. }) =
            Memory::open(store, &info, settings).await?;
        let greeting = Greeting {
            member,
            cluster: cluster.as_ref().map(|cluster| cluster.id),
            bootstrap: settings.bootstrap.then(|| settings.roster.keys().copied().collect()),
        };
        let stopped = CancellationToken::new();
        let context = Arc::new(Context {
            me: member,
            store: store.clone(),
            peers: Peers::new(greeting, settings.security.dialer.clone(), stopped.clone()),
            roster: watch::Sender::new(memory.roster()?),
            stalled: AtomicBool::new(false),
            election_timeout: settings.election_timeout,
            readers: Semaphore::new(READERS),
            draining: draining.clone(),
        });
        let node = Arc::new(Self {
            groups: Groups::new(memory.planted()?),
            space: Space::new(&settings.device, &info),
            context,
            settings: Arc::clone(settings),
            cluster,
            memory,
            claims: Mutex::default(),
            backend: info.backend.to_string(),
            format_version: info.format_version,
            started: Instant::now(),
            tasks: TaskTracker::new(),
            invited: OnceLock::new(),
            end: OnceLock::new(),
            ended: CancellationToken::new(),
            stopped,
        });
        if let Err(error) = node.begin().await {
            node.stop().await;
            return Err(error);
        }
        Ok(node)
    }

    async fn begin(self: &Arc<Self>) -> anyhow::Result<()> {
        if let Some(cluster) = &self.cluster {
            self.groups.load(&self.context, cluster).await?;
        }
        self.connect()?;
        self.measure_space()?;
        match &self.cluster {
            Some(cluster) => {
                tracing::info!("{} is in cluster {:032x}", self.context.me, cluster.id);
                self.spawn(Arc::clone(self).follow_catalog());
                self.spawn(Arc::clone(self).tend());
            }
            None => self.spawn(Arc::clone(self).found()),
        }
        Ok(())
    }

    /// Runs `work` until the node stops. Its error ends the node.
    fn spawn(self: &Arc<Self>, work: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        let node = Arc::clone(self);
        self.tasks.spawn(async move {
            if let Some(Err(error)) = node.stopped.run_until_cancelled(work).await {
                node.end(End::Failed(format!("{error:#}")));
            }
        });
    }

    fn end(&self, end: End) {
        self.end.get_or_init(|| end);
        self.ended.cancel();
    }

    pub(crate) async fn ended(&self) -> End {
        self.ended.cancelled().await;
        self.end.wait().clone()
    }

    /// Has other nodes lead in its place, so that callers need not wait for elections.
    pub(crate) async fn hand_over(&self) {
        let mut leaving = Vec::new();
        for group in self.groups.all() {
            if group.hand_over().await {
                leaving.push(group);
            }
        }
        let deadline = Instant::now() + HAND_OVER;
        while leaving.iter().any(|group| group.leads()) && Instant::now() < deadline {
            tokio::time::sleep(HAND_OVER / 100).await;
        }
    }

    /// Afterwards nothing of this node writes to the store.
    pub(crate) async fn stop(&self) {
        self.stopped.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        join_all(self.groups.all().iter().map(|group| group.stop())).await;
    }
}
