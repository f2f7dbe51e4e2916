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
use crate::{Members, Options, Partition, Result, Status, lock};

/// How many partitions are remembered, beyond those that have a handle.
const REMEMBERED: usize = 16_384;
const MAX_CLOSE: Duration = Duration::from_secs(2);

/// A client of one cluster. Clones are cheap, and share its connections and sessions.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    /// What each call may take.
    pub(crate) time: Duration,
}

struct Shared {
    router: Router,
    metadata_primary: Primary,
    partitions: Mutex<Partitions>,
}

#[derive(Default)]
struct Partitions {
    by_name: HashMap<String, Arc<State>>,
    added_since_sweep: usize,
}

impl Client {
    /// Takes a roster such as `http://10.0.0.1:7400,10.0.0.2:7400`, or the same with `https://`.
    /// It connects when a call needs it, and only ever to these nodes.
    pub fn new(roster: &str, options: Options) -> Result<Self> {
        let shared = Shared {
            router: Router::new(roster, &options)?,
            metadata_primary: Primary::default(),
            partitions: Mutex::default(),
        };
        Ok(Self { shared: Arc::new(shared), time: options.deadline })
    }

    /// A clone whose calls, and those of its partitions, have another [deadline](Options::deadline).
    #[must_use]
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { shared: self.shared.clone(), time: deadline.min(FOREVER) }
    }

    /// A handle on the partition of this name, which is 1 to 255 bytes. Nothing is sent.
    pub fn partition(&self, name: &str) -> Result<Partition> {
        Ok(self.handle(lock(&self.shared.partitions).find(name)?))
    }

    /// Waits until a node is ready. It does not check the token.
    pub async fn ping(&self) -> Result<()> {
        let call = Call::read("/health");
        self.router().send(&Primary::default(), &call, self.deadline()).await.map(drop)
    }

    /// The report of the first node that answers.
    pub async fn status(&self) -> Result<Status> {
        self.router().json(&Primary::default(), &Call::read("/v1/status"), self.deadline()).await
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

    /// Removes a node from the cluster.
    pub async fn remove_member(&self, node: u64) -> Result<Members> {
        let call = Call::new(Method::DELETE, format!("/v1/members/{node}"), Replay::Never);
        self.ask_metadata(call).await
    }

    /// Ends the sessions that have no append in flight, which leaves their places to other clients.
    /// It tries for 2 s at most. A later append opens a session anew, and the connections close
    /// when the last handle is dropped.
    pub async fn close(&self) {
        let deadline = Deadline::after(self.time.min(MAX_CLOSE));
        let mut endings = JoinSet::new();
        for state in lock(&self.shared.partitions).by_name.values() {
            while let Some(session) = state.sessions.take() {
                endings.spawn(self.handle(state.clone()).end_session(session, deadline));
            }
        }
        endings.join_all().await;
    }

    pub(crate) fn router(&self) -> &Router {
        &self.shared.router
    }

    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.time)
    }

    fn handle(&self, state: Arc<State>) -> Partition {
        Partition { client: self.clone(), state }
    }

    async fn ask_metadata(&self, call: Call) -> Result<Members> {
        self.router().json(&self.shared.metadata_primary, &call, self.deadline()).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").field("deadline", &self.time).finish_non_exhaustive()
    }
}

impl Partitions {
    fn find(&mut self, name: &str) -> Result<Arc<State>> {
        if let Some(state) = self.by_name.get(name) {
            return Ok(state.clone());
        }
        let state = Arc::new(State::new(name)?);
        if self.added_since_sweep == REMEMBERED {
            self.by_name.retain(|_, state| Arc::strong_count(state) > 1);
            self.added_since_sweep = 0;
        }
        self.added_since_sweep += 1;
        self.by_name.insert(name.into(), state.clone());
        Ok(state)
    }
}
