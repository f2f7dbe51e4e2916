//! Keeps a leader's requests in the order of their arrival, although each is answered by a task of its
//! own. One that overtook another would be refused as a gap in the log.

use std::pin::pin;
use std::sync::Mutex;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::task::unconstrained;

use crate::sync::lock;

#[derive(Default)]
pub(super) struct Arrivals(Mutex<Option<oneshot::Receiver<()>>>);

/// A request's place in that order. Dropping it lets the next request go on.
pub(crate) struct Ticket {
    predecessor: Option<oneshot::Receiver<()>>,
    _successor: oneshot::Sender<()>,
}

impl Arrivals {
    pub(super) fn ticket(&self) -> Ticket {
        let (_successor, passed) = oneshot::channel();
        Ticket { predecessor: lock(&self.0).replace(passed), _successor }
    }
}

impl Ticket {
    pub(super) async fn wait(&mut self) {
        if let Some(predecessor) = self.predecessor.take() {
            let _ = predecessor.await;
        }
    }

    /// Runs a call to openraft, which queues its request when it is first polled.
    pub(super) async fn submit<T>(self, call: impl Future<Output = T>) -> T {
        let mut call = pin!(unconstrained(call));
        let first = call.as_mut().now_or_never();
        drop(self);
        match first {
            Some(outcome) => outcome,
            None => call.await,
        }
    }
}
