//! A handle on a cluster.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use serde_json::json;
use tokio::task::JoinSet;

use crate::call::{Call, Replay};
use crate::options::FOREVER;
use crate::partition::State;
use crate::router::{Deadline, Primary, Router};
use crate::sessions::MAX_CLOSE;
use crate::sync::lock;
use crate::{Listing, Members, Options, Overview, Partition, Result, Status};

/// How many partitions are remembered, beyond those that have a handle.
const REMEMBERED: usize = 16_384;

/// A client of one cluster. Clones are cheap, and share its connections and sessions.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    /// What each call may take.
    timeout: Duration,
}

struct Shared {
    router: Arc<Router>,
    metadata_primary: Primary,
    partitions: Mutex<Partitions>,
}

#[derive(Default)]
struct Partitions {
    by_name: HashMap<String, Arc<State>>,
    added_since_sweep: usize,
}

impl Client {
    /// Takes a roster such as `http://10.0.0.1:7401,10.0.0.2:7401`, or the same with `https://`.
    /// It connects when a call needs it, and only ever to these nodes.
    pub fn new(roster: &str, options: Options) -> Result<Self> {
        let shared = Shared {
            router: Arc::new(Router::new(roster, &options)?),
            metadata_primary: Primary::default(),
            partitions: Mutex::default(),
        };
        Ok(Self { shared: Arc::new(shared), timeout: options.deadline })
    }

    /// A clone whose calls, and those of its partitions, have another [deadline](Options::deadline).
    #[must_use]
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { shared: self.shared.clone(), timeout: deadline.min(FOREVER) }
    }

    /// A handle on the partition of this name, which is 1 to 255 bytes. Nothing is sent.
    pub fn partition(&self, name: &str) -> Result<Partition> {
        let state = lock(&self.shared.partitions).find(&self.shared.router, name)?;
        Ok(Partition::new(state, self.timeout))
    }

    /// Waits until a node is ready. It does not check the token.
    pub async fn ping(&self) -> Result<()> {
        let call = Call::read("/health");
        self.shared.router.send(&Primary::default(), &call, self.deadline()).await.map(drop)
    }

    /// The report of the first node that answers.
    pub async fn status(&self) -> Result<Status> {
        self.shared
            .router
            .json(&Primary::default(), &Call::read("/v1/status"), self.deadline())
            .await
    }

    /// The nodes, what is under-replicated or moving, and which nodes may be stopped.
    pub async fn overview(&self) -> Result<Overview> {
        self.shared
            .router
            .json(&Primary::default(), &Call::read("/v1/cluster"), self.deadline())
            .await
    }

    /// Up to 1,000 partitions whose names come after this one.
    pub async fn list(&self, after: Option<&str>) -> Result<Listing> {
        let call = Call::read("/v1/partitions").query("after", after);
        self.shared.router.json(&self.shared.metadata_primary, &call, self.deadline()).await
    }

    /// The nodes of the cluster.
    pub async fn members(&self) -> Result<Members> {
        self.ask_metadata(Call::read("/v1/members")).await
    }

    /// Adds the node that is running at `address`, which is `HOST:PORT`. This client's roster stays
    /// as it is.
    pub async fn add_member(&self, node: u64, address: &str) -> Result<Members> {
        let call = Call::new(Method::PUT, format!("/v1/members/{node}"), Replay::Never);
        self.ask_metadata(call.json(json!({ "address": address }))).await
    }

    /// Removes a node from the cluster. Where partitions are placed, it stays listed until its replicas have moved.
    pub async fn remove_member(&self, node: u64) -> Result<Members> {
        let call = Call::new(Method::DELETE, format!("/v1/members/{node}"), Replay::Never);
        self.ask_metadata(call).await
    }

    /// Removes a node that is down at once, although partitions may then never have a quorum again.
    pub async fn remove_member_by_force(&self, node: u64) -> Result<Members> {
        let call =
            Call::new(Method::DELETE, format!("/v1/members/{node}?force=true"), Replay::Never);
        self.ask_metadata(call).await
    }

    /// Has a node begin to give up all its replicas, or with `false`, get its share again.
    pub async fn set_draining(&self, node: u64, drains: bool) -> Result<()> {
        let method = if drains { Method::PUT } else { Method::DELETE };
        self.tell_metadata(Call::new(method, format!("/v1/members/{node}/drain"), Replay::Never))
            .await
    }

    /// Has every partition begin to move to this number of replicas, from 1 to 9.
    pub async fn set_replicas(&self, replicas: u64) -> Result<()> {
        let call = Call::new(Method::PUT, "/v1/cluster/replicas", Replay::Never);
        self.tell_metadata(call.json(json!({ "replicas": replicas }))).await
    }

    /// Has the cluster adopt a version of the protocol, after which no node can go back to an earlier
    /// release. It fails with [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) while a member is older or down.
    pub async fn adopt_version(&self, version: u32) -> Result<()> {
        let call = Call::new(Method::PUT, "/v1/version", Replay::Never)
            .json(json!({ "version": version }));
        self.tell_metadata(call).await
    }

    /// Ends the sessions that have no append in flight, which leaves their places to other clients.
    /// It tries for 2 s at most. A later append opens a session anew, and the connections close
    /// when the last handle is dropped.
    pub async fn close(&self) {
        let deadline = Deadline::after(self.timeout.min(MAX_CLOSE));
        let mut endings = JoinSet::new();
        for state in lock(&self.shared.partitions).by_name.values() {
            while let Some(ending) = state.end_idle_session(deadline) {
                endings.spawn(ending);
            }
        }
        endings.join_all().await;
    }

    fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }

    async fn tell_metadata(&self, call: Call) -> Result<()> {
        self.shared
            .router
            .send(&self.shared.metadata_primary, &call, self.deadline())
            .await
            .map(drop)
    }

    async fn ask_metadata(&self, call: Call) -> Result<Members> {
        self.shared.router.json(&self.shared.metadata_primary, &call, self.deadline()).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").field("deadline", &self.timeout).finish_non_exhaustive()
    }
}

impl Partitions {
    fn find(&mut self, router: &Arc<Router>, name: &str) -> Result<Arc<State>> {
        if let Some(state) = self.by_name.get(name) {
            return Ok(state.clone());
        }
        let state = Arc::new(State::new(router, name)?);
        if self.added_since_sweep == REMEMBERED {
            self.by_name.retain(|_, state| Arc::strong_count(state) > 1);
            self.added_since_sweep = 0;
        }
        self.added_since_sweep += 1;
        self.by_name.insert(name.into(), state.clone());
        Ok(state)
    }
}
