//! A node's background tasks, and the signal by which one of them ends the node.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::rebuild::Rebuild;
use crate::task;

/// Why a node asks to be started again.
#[derive(Clone, Debug)]
pub(crate) enum End {
    /// The node has become a member, and may keep its store open.
    Joined,
    /// The store must be reopened to learn what it holds.
    Failed(String),
    Rebuild(Rebuild),
}

#[derive(Default)]
pub(super) struct Tasks {
    tracker: TaskTracker,
    stopped: CancellationToken,
    end: OnceLock<End>,
    ended: CancellationToken,
}

impl Tasks {
    /// Runs `work` until the node stops. An error ends the node.
    pub(super) fn spawn(
        self: &Arc<Self>,
        work: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let (tasks, work) = (Arc::clone(self), work.boxed());
        task::spawn(self.tracker.track_future(async move {
            if let Some(Err(error)) = tasks.stopped.run_until_cancelled(work).await {
                tasks.end(End::Failed(format!("{error:#}")));
            }
        }));
    }

    /// Asks for the node to be started again. The first reason stands.
    pub(super) fn end(&self, end: End) {
        self.end.get_or_init(|| end);
        self.ended.cancel();
    }

    pub(super) async fn ended(&self) -> End {
        self.ended.cancelled().await;
        self.end.wait().clone()
    }

    /// Cancels the tasks, and waits until all have gone.
    pub(super) async fn stop(&self) {
        self.stopped.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// A token that [`stop`](Self::stop) cancels.
    pub(super) fn stopped(&self) -> CancellationToken {
        self.stopped.clone()
    }
}
