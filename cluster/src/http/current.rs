//! The node that serves requests. The server replaces it when it reopens its store.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::node::Node;
use crate::refusal::Refusal;

/// How long the nodes of a new cluster may take to find each other, if they start together.
const BOOTSTRAP_WAIT: Duration = Duration::from_secs(3);

/// The running node, or why there is none.
pub(crate) type Current = Result<Arc<Node>, Refusal>;

pub(super) struct CurrentNode {
    current: watch::Receiver<Current>,
    /// `None` if this node was not told to bootstrap a cluster.
    bootstrap_deadline: Option<Instant>,
}

impl CurrentNode {
    pub(super) fn new(current: watch::Receiver<Current>, bootstraps: bool) -> Self {
        Self { current, bootstrap_deadline: bootstraps.then(|| Instant::now() + BOOTSTRAP_WAIT) }
    }

    pub(super) fn get(&self) -> Current {
        self.current.borrow().clone()
    }

    /// In the server's first moments, waits for the new cluster to form.
    pub(super) async fn wait_for_bootstrap(&self) {
        if let Some(deadline) =
            self.bootstrap_deadline.filter(|&deadline| Instant::now() < deadline)
        {
            let mut current = self.current.clone();
            let is_member = |now: &Current| {
                now.as_ref().is_ok_and(|node| node.health().check_available().is_ok())
            };
            drop(timeout_at(deadline, current.wait_for(is_member)).await);
        }
    }
}
