//! A node, from the opening of its store to its closing.
//!
//! [`Node::start`] builds these parts and connects them. Each owns its state, and uses only parts
//! that stand above it here.
//!
//! | Part | Its job |
//! |---|---|
//! | [`tasks`] | Runs the background tasks, and ends the node when one fails |
//! | [`persistent`] | Stores the node's identity, its roster, and which groups it has started |
//! | [`groups`] | Lists the groups that are running |
//! | [`space`] | Refuses writes before any member's store is full |
//! | [`bootstrap`] | Brings a blank node into a cluster |
//! | [`roster`] | Keeps the node's copy of the roster, and its links |
//! | [`reconciler`] | Starts and destroys groups as the catalog changes |
//! | [`health`] | Says whether the node can serve |
//! | [`forward`], [`router`] | Take a request to its group's primary, here or on another node |
//! | [`admin`] | Adds and removes members for an operator |
//! | [`reporter`] | Reports on the replicas |
//! | [`ticker`] | Does the periodic work |
//! | [`peer_service`] | Answers other nodes |

mod admin;
mod bootstrap;
mod forward;
mod groups;
mod health;
mod peer_service;
mod persistent;
mod reconciler;
mod reporter;
mod roster;
mod router;
mod space;
mod tasks;
mod ticker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use barelog::{Metrics, Store};
use futures_util::future::join_all;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use self::admin::Admin;
use self::bootstrap::Bootstrap;
use self::groups::Groups;
use self::health::Health;
use self::peer_service::PeerService;
use self::persistent::{Identity, PersistentState};
use self::reconciler::Reconciler;
use self::reporter::Reporter;
use self::roster::RosterKeeper;
use self::router::Router;
use self::space::Space;
pub(crate) use self::tasks::End;
use self::tasks::Tasks;
use self::ticker::Ticker;
use crate::disk::DiskMonitor;
use crate::group;
use crate::ids::NodeId;
use crate::peer::{Claims, Dialer, Handshake, Peers};
use crate::settings::Settings;

/// How many reads may be taking records from the logs at once.
const CONCURRENT_READS: usize = 16;
/// How long a node that is stopping waits for others to take over its groups.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(1);

/// What the server and the HTTP API see of a node.
pub(crate) struct Node {
    store: Store,
    backend: String,
    format_version: u32,
    tasks: Arc<Tasks>,
    peers: Arc<Peers>,
    groups: Arc<Groups>,
    space: Arc<Space>,
    health: Arc<Health>,
    router: Arc<Router>,
    admin: Admin,
    reporter: Arc<Reporter>,
    peer_service: Arc<PeerService>,
}

impl Node {
    pub(crate) async fn start(
        settings: &Settings,
        store: &Store,
        draining: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let info = store.info()?;
        let (persistent, Identity { member: me, cluster, .. }) =
            PersistentState::open(store, &info, settings).await?;
        let handshake = Handshake {
            member: me,
            cluster: cluster.as_ref().map(|cluster| cluster.id),
            bootstrap: settings.bootstrap.then(|| settings.roster.keys().copied().collect()),
        };

        let tasks = Arc::new(Tasks::default());
        let peers =
            Arc::new(Peers::new(handshake, Dialer::new(&settings.security), tasks.stopped()));
        let disk = DiskMonitor::new(store.clone(), settings.stall_timeout);
        let roster_keeper = RosterKeeper::new(&settings.roster, &persistent, &peers)?;
        let (roster, claims) = (roster_keeper.subscribe(), watch::Sender::new(Claims::default()));
        let groups = Arc::new(Groups::new(persistent.next_group()?));
        let space = Arc::new(Space::new(store, &settings.device, &info, &peers, &roster));
        let bootstrap = Arc::new(Bootstrap::new(
            cluster.clone(),
            &settings.roster,
            &persistent,
            &peers,
            &tasks,
        ));
        let health = Arc::new(Health::new(me, &bootstrap, disk.status(), &groups, &roster));
        let router = Arc::new(Router::new(&peers, &health, &groups, &space));
        let reporter = Arc::new(Reporter::new(&peers, &groups, &roster));
        let context = group::Context {
            peers: Arc::clone(&peers),
            disk: disk.status(),
            roster: roster.clone(),
            election_timeout: settings.election_timeout,
            read_permits: Arc::new(Semaphore::new(CONCURRENT_READS)),
            draining: draining.clone(),
        };
        let reconciler = Reconciler::new(store, &persistent, context, &groups, roster_keeper);
        let peer_service = Arc::new(PeerService {
            peers: Arc::clone(&peers),
            bootstrap: Arc::clone(&bootstrap),
            health: Arc::clone(&health),
            groups: Arc::clone(&groups),
            space: Arc::clone(&space),
            router: Arc::clone(&router),
            reporter: Arc::clone(&reporter),
            claims: claims.subscribe(),
            stopped: tasks.stopped(),
        });
        let ticker = Ticker {
            disk,
            claims,
            peers: Arc::clone(&peers),
            roster,
            bootstrap: Arc::clone(&bootstrap),
            groups: Arc::clone(&groups),
            space: Arc::clone(&space),
            router: Arc::clone(&router),
            tasks: Arc::clone(&tasks),
        };
        let node = Self {
            store: store.clone(),
            backend: info.backend.to_string(),
            format_version: info.format_version,
            admin: Admin::new(&peers, &health, &router),
            tasks,
            peers,
            groups,
            space,
            health,
            router,
            reporter,
            peer_service,
        };

        let loaded = reconciler.load(cluster.as_ref()).await;
        if let Err(error) = loaded.and_then(|()| Ok(node.space.measure()?)) {
            node.stop().await;
            return Err(error);
        }
        match cluster {
            Some(cluster) => {
                tracing::info!("{me} is in cluster {:032x}", cluster.id);
                node.tasks.spawn(reconciler.run());
                node.tasks.spawn(ticker.run());
            }
            None => node.tasks.spawn(bootstrap.run()),
        }
        Ok(node)
    }

    /// Resolves when the node asks to be started again.
    pub(crate) async fn ended(&self) -> End {
        self.tasks.ended().await
    }

    /// Has other nodes lead this node's groups, so that callers need not wait for elections.
    pub(crate) async fn transfer_leadership(&self) {
        let mut leaving = Vec::new();
        for group in self.groups.all() {
            if group.leadership().transfer().await {
                leaving.push(group);
            }
        }
        let deadline = Instant::now() + TRANSFER_TIMEOUT;
        while leaving.iter().any(|group| group.leadership().is_leader())
            && Instant::now() < deadline
        {
            tokio::time::sleep(TRANSFER_TIMEOUT / 100).await;
        }
    }

    /// Afterwards nothing of this node writes to the store.
    pub(crate) async fn stop(&self) {
        self.tasks.stop().await;
        join_all(self.groups.all().iter().map(|group| group.stop())).await;
    }

    pub(crate) fn id(&self) -> NodeId {
        self.peers.me().node
    }

    pub(crate) fn address_of(&self, peer: NodeId) -> Option<String> {
        self.peers.address(peer)
    }

    pub(crate) fn health(&self) -> &Health {
        &self.health
    }

    pub(crate) fn router(&self) -> &Router {
        &self.router
    }

    pub(crate) fn admin(&self) -> &Admin {
        &self.admin
    }

    pub(crate) fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    pub(crate) fn peer_service(&self) -> Arc<PeerService> {
        Arc::clone(&self.peer_service)
    }

    /// The name of the store's back end.
    pub(crate) fn backend(&self) -> &str {
        &self.backend
    }

    pub(crate) fn format_version(&self) -> u32 {
        self.format_version
    }

    pub(crate) fn store_metrics(&self) -> barelog::Result<Metrics> {
        self.store.metrics()
    }

    /// The bytes that the store can take before appends are refused.
    pub(crate) fn headroom(&self) -> u64 {
        self.space.headroom().bytes
    }
}
