//! Keeps two connections to one peer up, and listens for its life.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::{Call, Claims, Greeting, Response, Shared};
use crate::names::{Member, NodeId};
use crate::node::Room;

const PING_EVERY: Duration = Duration::from_millis(100);
/// A peer that has been silent for so long is taken for dead.
const SUSPECT_AFTER: Duration = Duration::from_millis(700);
/// By then a new connection is quicker than TCP's own retries.
const HANG_UP_AFTER: Duration = Duration::from_secs(2);
const BULK_PING_EVERY: Duration = Duration::from_secs(1);
const BULK_HANG_UP_AFTER: Duration = Duration::from_secs(20);
const DIAL: Duration = Duration::from_secs(1);
const REDIAL: std::ops::Range<Duration> = Duration::from_millis(20)..Duration::from_millis(500);

/// Megabytes of records must not hold up a ping or a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Control,
    Bulk,
}

pub(super) struct Link {
    node: NodeId,
    pub(super) address: String,
    up: RwLock<Option<Up>>,
    pub(super) stopped: CancellationToken,
}

struct Up {
    control: Arc<Connection>,
    bulk: Arc<Connection>,
    heard: Heard,
}

pub(super) struct Heard {
    at: Instant,
    pub(super) greeting: Greeting,
    stalled: bool,
    pub(super) room: Room,
    pub(super) claims: Claims,
}

impl Heard {
    pub(super) fn is_live(&self, member: Member) -> bool {
        self.greeting.member == member && self.greeting.cluster.is_some() && !self.stalled
    }
}

impl Link {
    pub(super) fn start(
        shared: &Arc<Shared>,
        node: NodeId,
        address: &str,
        stopped: CancellationToken,
    ) -> Arc<Self> {
        let link = Arc::new(Self { node, address: address.into(), up: RwLock::default(), stopped });
        let (shared, for_task) = (Arc::clone(shared), Arc::clone(&link));
        tokio::spawn(async move {
            for_task.stopped.run_until_cancelled(for_task.keep_up(&shared)).await;
            for_task.hang_up();
        });
        link
    }

    fn while_answering<T>(&self, look: impl FnOnce(&Up) -> T) -> Option<T> {
        let up = self.up.read().unwrap_or_else(PoisonError::into_inner);
        up.as_ref().filter(|up| up.heard.at.elapsed() < SUSPECT_AFTER).map(look)
    }

    pub(super) fn heard<T>(&self, look: impl FnOnce(&Heard) -> T) -> Option<T> {
        self.while_answering(|up| look(&up.heard))
    }

    pub(super) fn connection(&self, lane: Lane) -> Option<Arc<Connection>> {
        self.while_answering(|up| {
            Arc::clone(if lane == Lane::Bulk { &up.bulk } else { &up.control })
        })
    }

    /// Returns whether it was up.
    fn hang_up(&self) -> bool {
        let up = self.up.write().unwrap_or_else(PoisonError::into_inner).take();
        up.map(|up| [up.control, up.bulk].map(|connection| connection.closed.cancel())).is_some()
    }

    async fn keep_up(&self, shared: &Shared) {
        let (mut pause, mut reported) = (REDIAL.start, String::new());
        loop {
            let problem = match self.connect(shared).await {
                Ok((control, bulk, greeting)) => self.listen(shared, control, bulk, greeting).await,
                Err(problem) => problem,
            };
            if self.hang_up() {
                (pause, reported) = (REDIAL.start, String::new());
            }
            if problem != reported {
                tracing::warn!("no link to node {} at {}: {problem}", self.node, self.address);
                reported = problem;
            }
            sleep(REDIAL.start).await;
            let _ = timeout(pause - REDIAL.start, shared.redial.notified()).await;
            pause = REDIAL.end.min(pause * 2);
        }
    }

    async fn connect(&self, shared: &Shared) -> Result<(Connection, Connection, Greeting), String> {
        let (control, greeting) = greet(shared, &self.address).await?;
        if greeting.member.node != self.node {
            return Err(format!("node {} answers there; check the roster", greeting.member.node));
        }
        // If the peer restarts in between, the first connection breaks and takes this one along.
        let (bulk, _) = greet(shared, &self.address).await?;
        Ok((control, bulk, greeting))
    }

    /// Pings until the link fails, and says how.
    async fn listen(
        &self,
        shared: &Shared,
        control: Connection,
        bulk: Connection,
        greeting: Greeting,
    ) -> String {
        let (control, bulk) = (Arc::new(control), Arc::new(bulk));
        let ping = async {
            let mut known = None;
            while let Ok(Response::Pong(pong)) =
                control.call(&Call::Ping(known), HANG_UP_AFTER).await
            {
                if let Some(claims) = &pong.claims {
                    known = Some(claims.version);
                    shared.hear_of(&claims.roster);
                }
                {
                    let mut up = self.up.write().unwrap_or_else(PoisonError::into_inner);
                    let before = up.take().map(|up| up.heard);
                    let was_away = |before: &Heard| {
                        before.at.elapsed() >= SUSPECT_AFTER || (before.stalled && !pong.stalled)
                    };
                    if before.as_ref().is_none_or(was_away) {
                        tracing::info!("{} answers at {}", greeting.member, self.address);
                        shared.reconnected.store(true, Ordering::Relaxed);
                    }
                    let heard = Heard {
                        at: Instant::now(),
                        greeting: greeting.clone(),
                        stalled: pong.stalled,
                        room: pong.room,
                        claims: pong
                            .claims
                            .or(before.map(|before| before.claims))
                            .unwrap_or_default(),
                    };
                    *up =
                        Some(Up { control: Arc::clone(&control), bulk: Arc::clone(&bulk), heard });
                }
                sleep(PING_EVERY).await;
            }
        };
        let ping_bulk = async {
            let mut known = None;
            while let Ok(Response::Pong(pong)) =
                bulk.call(&Call::Ping(known), BULK_HANG_UP_AFTER).await
            {
                known = pong.claims.map(|claims| claims.version).or(known);
                sleep(BULK_PING_EVERY).await;
            }
        };
        tokio::select! {
            biased;
            () = control.closed.cancelled() => "it has hung up".into(),
            () = bulk.closed.cancelled() => "it has hung up".into(),
            () = ping => "it has stopped answering".into(),
            () = ping_bulk => "it has stopped answering".into(),
        }
    }
}

/// Opens a connection, and learns who is there.
pub(super) async fn greet(
    shared: &Shared,
    address: &str,
) -> Result<(Connection, Greeting), String> {
    let dialed =
        timeout(DIAL, shared.dialer.dial(address)).await.map_err(|_| "it does not answer")?;
    let connection = Connection::new(dialed.map_err(|error| format!("{error:#}"))?);
    match connection.call(&Call::Hello(shared.greeting.clone()), DIAL).await {
        Ok(Response::Greeting(greeting)) if greeting.is_foreign_to(&shared.greeting) => {
            Err(format!(
                "it belongs to another cluster, so nothing is exchanged with it; check the address, or \
             start {} on a blank store",
                greeting.member
            ))
        }
        Ok(Response::Greeting(greeting)) => Ok((connection, greeting)),
        _ => Err("it does not answer a greeting".into()),
    }
}
