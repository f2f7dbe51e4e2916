//! One node of the roster, and the one reconnect that its callers share.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::connection::{Connection, Endpoint, Failure};
use crate::sync::lock;

/// The result of a connect, once it has one.
type Dial = watch::Receiver<Option<Result<Arc<Connection>, Failure>>>;

pub(crate) struct Node {
    pub(crate) endpoint: Arc<Endpoint>,
    latest: Mutex<Option<Dial>>,
    silent: AtomicBool,
}

impl Node {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint: Arc::new(endpoint), latest: Mutex::default(), silent: false.into() }
    }

    /// Whether the last attempt on it, by any caller, got no answer.
    pub(crate) fn is_silent(&self) -> bool {
        self.silent.load(Relaxed)
    }

    /// Sends the request at most once.
    pub(crate) async fn attempt(
        &self,
        request: Request<Bytes>,
        max_silence: Duration,
        deadline: Instant,
    ) -> Result<Response<Bytes>, Failure> {
        let answer = match timeout_at(deadline, self.connection()).await {
            Ok(Ok(connection)) => connection.exchange(request, max_silence, deadline).await,
            Ok(Err(failure)) => Err(failure),
            Err(_) => Err(Failure::Unsent("no connection in time".into())),
        };
        self.silent.store(answer.is_err(), Relaxed);
        answer
    }

    async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        let mut dial = self.dial();
        let result = dial.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
        result.unwrap_or_else(|| Err(Failure::Unsent("the runtime has shut down".into())))
    }

    /// The connect that is under way or still good, or else a new one. It runs in a task of its
    /// own, so no caller's cancellation ends it.
    fn dial(&self) -> Dial {
        let mut latest = lock(&self.latest);
        if let Some(dial) = latest.as_ref().filter(|dial| is_usable(dial)) {
            return dial.clone();
        }
        let (sender, dial) = watch::channel(None);
        let endpoint = self.endpoint.clone();
        tokio::spawn(async move {
            sender.send_replace(Some(endpoint.connect().await.map(Arc::new)));
        });
        latest.insert(dial).clone()
    }
}

fn is_usable(dial: &Dial) -> bool {
    // Asked first, so that a task that ends just now is judged by its result.
    let running = dial.has_changed().is_ok();
    match &*dial.borrow() {
        None => running,
        Some(result) => result.as_ref().is_ok_and(|connection| connection.is_open()),
    }
}
