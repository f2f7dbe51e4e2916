//! A node, from the opening of its store to its closing.
//!
//! [`Node::start`] builds these parts and connects them. Each owns its state, and uses only parts
//! that stand above it here.
//!
//! | Part | Its job |
//! |---|---|
//! | [`persistent`], [`generations`] | Store the node's identity, its roster, which replicas it has made, and its generation |
//! | [`groups`] | Lists the groups |
//! | [`directory`], [`forward`] | Find the nodes that have a partition, and pass a request on to them |
//! | [`reporter`] | Reports on the replicas |
//! | [`consent`], [`store_file`], [`salvage`], [`rebuild`] | Replace a store that cannot be mended |
//! | [`tasks`] | Runs the background tasks, and ends the node when one fails |
//! | [`space`] | Refuses writes before a replica's store is full |
//! | [`presence`], [`flags`] | Say which members are up and have room, and what their flags ask for |
//! | [`bootstrap`] | Brings a blank node into a cluster |
//! | [`roster`] | Keeps the node's copy of the roster, and its links |
//! | [`health`] | Says whether the node can serve |
//! | [`watchdog`] | Notices that the store must be rebuilt |
//! | [`versions`] | Says what the cluster may store |
//! | [`router`] | Takes a request to its group's primary, here or on another node |
//! | [`adopter`] | Has the cluster adopt the current version |
//! | [`chores`], [`parker`], [`balancer`], [`scrubber`] | Do the groups' chores, park them, spread their primaries, and mend them |
//! | [`reconciler`] | Makes and destroys replicas as the catalog changes |
//! | [`admin`] | Adds, drains and removes members for an operator |
//! | [`mover`], [`surveyor`] | Begin the moves that the cluster needs, and tell how it stands |
//! | [`ticker`] | Does the periodic work |
//! | [`peer_service`] | Answers other nodes |

mod admin;
mod adopter;
mod balancer;
mod bootstrap;
mod chores;
mod consent;
mod directory;
mod flags;
mod forward;
mod generations;
mod groups;
mod health;
mod mover;
mod parker;
mod peer_service;
mod persistent;
mod presence;
mod rebuild;
mod reconciler;
mod reporter;
mod roster;
mod router;
mod salvage;
mod scrubber;
mod space;
mod store_file;
mod surveyor;
mod tasks;
mod ticker;
mod versions;
mod watchdog;

use std::sync::Arc;
use std::time::Duration;

use barelog::{Metrics, Store};
use futures_util::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::admin::Admin;
use self::bootstrap::Bootstrap;
use self::chores::Chores;
use self::groups::Groups;
use self::health::Health;
use self::peer_service::PeerService;
use self::persistent::{Identity, PersistentState};
use self::presence::Observer;
pub(crate) use self::rebuild::Rebuild;
use self::reconciler::Reconciler;
use self::reporter::Reporter;
use self::roster::RosterKeeper;
use self::router::Router;
pub(crate) use self::scrubber::Finding;
use self::scrubber::Scrubber;
use self::space::Space;
use self::surveyor::Surveyor;
pub(crate) use self::tasks::End;
use self::tasks::Tasks;
use self::ticker::Ticker;
use self::versions::Versions;
use self::watchdog::Watchdog;
use crate::disk::DiskMonitor;
use crate::group::{Context, Group};
use crate::ids::NodeId;
use crate::peer::{Claims, Dialer, Handshake, Peers, Profile};
use crate::settings::Settings;
use crate::values::Values;
use crate::version::Version;

/// How long a node that is stopping waits for others to take over its groups, beyond the round trips.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(1);
/// How many groups are transferred or stopped at once.
const AT_ONCE: usize = 64;

/// What the server and the HTTP API see of a node.
pub(crate) struct Node {
    store: Store,
    backend: String,
    format_version: u32,
    tasks: Arc<Tasks>,
    context: Arc<Context>,
    scrubber: Arc<Scrubber>,
    groups: Arc<Groups>,
    space: Arc<Space>,
    health: Arc<Health>,
    router: Arc<Router>,
    admin: Admin,
    reporter: Arc<Reporter>,
    surveyor: Arc<Surveyor>,
    peer_service: Arc<PeerService>,
}

impl Node {
    pub(crate) async fn start(
        settings: &Settings,
        store: &Store,
        draining: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let info = store.info()?;
        let values = Values::open(store, &info).await?;
        let persistent = PersistentState::new(values.clone());
        let Identity { member: me, cluster, .. } = persistent.identity(&info, settings).await?;
        let generations = persistent.start_generation(settings.accepts_old_store()).await?;
        let watchdog = Watchdog {
            persistent: persistent.clone(),
            configured: settings.roster.clone(),
            store: me.store,
        };
        watchdog.check()?;
        let bootstraps = settings.bootstrap && persistent.rejoin()?.is_none();
        let handshake = Handshake {
            member: me,
            cluster: cluster.as_ref().map(|cluster| cluster.id),
            bootstrap: bootstraps.then(|| settings.roster.keys().copied().collect()),
        };

        let (tasks, is_upgraded) =
            (Arc::new(Tasks::default()), !info.can_upgrade || values.format() > Version::FIRST);
        let peers = Arc::new(Peers::new(
            handshake,
            Profile { is_upgraded, zone: settings.zone.clone(), replicas: settings.replicas },
            generations,
            Dialer::new(&settings.security),
            tasks.stopped(),
        ));
        let disk = DiskMonitor::new(store.clone(), settings.stall_timeout);
        let roster_keeper = RosterKeeper::new(&settings.roster, &persistent, &peers)?;
        let (roster, claims) = (roster_keeper.subscribe(), watch::Sender::new(Claims::default()));
        let context =
            Arc::new(Context::new(settings, &peers, disk.status(), &roster, &values, draining));
        let groups = Arc::new(Groups::new(persistent.made()?.next_group));
        let space = Arc::new(Space::new(store, &settings.device, &info, &context));
        let bootstrap = Arc::new(Bootstrap::new(
            cluster.clone(),
            &settings.roster,
            &persistent,
            &peers,
            &tasks,
        ));
        let health = Arc::new(Health::new(&bootstrap, &groups, &context));
        let observer = Arc::new(Observer::new(&context, &groups, &space, settings.replace_after));
        let surveyor = Arc::new(Surveyor {
            peers: Arc::clone(&peers),
            groups: Arc::clone(&groups),
            space: Arc::clone(&space),
            observer: Arc::clone(&observer),
        });
        let router = Arc::new(Router::new(
            &peers,
            &health,
            &groups,
            &space,
            &observer,
            Versions::new(&peers, &groups, &roster),
        ));
        let (reporter, chores) =
            (Arc::new(Reporter::new(&peers, &groups, &roster)), Chores::start(&router, &tasks));
        let reconciler = Reconciler {
            store: store.clone(),
            persistent: persistent.clone(),
            context: Arc::clone(&context),
            groups: Arc::clone(&groups),
            chores: Arc::clone(&chores),
            roster: roster_keeper,
        };
        let peer_service = Arc::new(PeerService {
            peers: Arc::clone(&peers),
            bootstrap: Arc::clone(&bootstrap),
            health: Arc::clone(&health),
            groups: Arc::clone(&groups),
            space: Arc::clone(&space),
            router: Arc::clone(&router),
            reporter: Arc::clone(&reporter),
            surveyor: Arc::clone(&surveyor),
            budget: Arc::clone(&settings.budget),
            claims: claims.subscribe(),
            stopped: tasks.stopped(),
        });
        let ticker = Ticker {
            disk,
            claims,
            context: Arc::clone(&context),
            groups: Arc::clone(&groups),
            space: Arc::clone(&space),
            health: Arc::clone(&health),
            chores,
        };
        let node = Self {
            store: store.clone(),
            backend: info.backend.to_string(),
            format_version: info.format_version,
            admin: Admin::new(&peers, &health, &groups, &router),
            scrubber: Arc::new(Scrubber::new(store, &groups, &context)),
            tasks,
            context,
            groups,
            space,
            health,
            router,
            reporter,
            surveyor,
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
                node.tasks.spawn(bootstrap.invite(roster));
                node.tasks.spawn(mover::run(
                    Arc::clone(&node.groups),
                    observer,
                    Arc::clone(&node.router),
                ));
                node.spawn_upkeep(persistent, watchdog);
            }
            None => node.tasks.spawn(bootstrap.run()),
        }
        Ok(node)
    }

    fn spawn_upkeep(&self, persistent: PersistentState, watchdog: Watchdog) {
        let Self { tasks, groups, context, .. } = self;
        tasks.spawn(generations::run(persistent, Arc::clone(context)));
        tasks.spawn(parker::run(Arc::clone(groups), Arc::clone(context)));
        tasks.spawn(balancer::run(Arc::clone(groups), Arc::clone(context)));
        tasks.spawn(Arc::clone(&self.scrubber).run());
        tasks.spawn(adopter::run(Arc::clone(groups), Arc::clone(&self.router)));
        let (watched, ends) = (
            watchdog.run(Arc::clone(groups), Arc::clone(context), Arc::clone(&self.health)),
            Arc::clone(tasks),
        );
        tasks.spawn(async move { watched.await.map(|rebuild| ends.end(End::Rebuild(rebuild))) });
    }

    /// Resolves when the node asks to be started again.
    pub(crate) async fn ended(&self) -> End {
        self.tasks.ended().await
    }

    /// Has other nodes lead this node's groups, so that callers need not wait for elections. Those
    /// that are in use go first.
    pub(crate) async fn transfer_leadership(&self) {
        let mut led = self.groups.all();
        led.retain(|group| group.is_primary());
        led.sort_by_key(|group| !group.is_active());
        let transfer = async |group: Arc<Group>| {
            group.transfer(None).await;
        };
        let limit = TRANSFER_TIMEOUT + 4 * self.context.peers.round_trip();
        drop(timeout(limit, stream::iter(led).for_each_concurrent(AT_ONCE, transfer)).await);
    }

    /// Afterwards nothing of this node writes to the store.
    pub(crate) async fn stop(&self) {
        self.tasks.stop().await;
        stream::iter(self.groups.all())
            .for_each_concurrent(AT_ONCE, async |group| group.stop().await)
            .await;
    }

    pub(crate) fn id(&self) -> NodeId {
        self.context.peers.me().node
    }

    pub(crate) fn address_of(&self, peer: NodeId) -> Option<String> {
        self.context.peers.address(peer)
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn scrubber(&self) -> &Scrubber {
        &self.scrubber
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

    pub(crate) fn surveyor(&self) -> &Surveyor {
        &self.surveyor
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
