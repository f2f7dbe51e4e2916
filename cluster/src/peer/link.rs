//! Keeps two connections to one peer open, and pings the peer to learn whether it is alive.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::local::{Local, Peer};
use super::message::{Call, Claims, Headroom, Pong, Response};
use crate::ids::{Member, NodeId};
use crate::task;

/// The round trip is the least of so many, which leaves out the moments when a node is busy.
const SAMPLES: usize = 4;
/// A peer whose pong is so late, beyond two round trips, is taken for dead.
const SUSPECT_AFTER: Duration = Duration::from_millis(600);
/// After so long, a new connection is quicker than TCP's own retries.
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// In intervals of the other pings.
const BULK_PING_EVERY: u32 = 10;
const BULK_PING_TIMEOUT: Duration = Duration::from_secs(20);
const MIN_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_millis(500);

/// Which of a link's two connections carries a call. Megabytes of records must not hold up a ping
/// or a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    Control,
    Bulk,
}

pub(super) struct Link {
    node: NodeId,
    address: String,
    local: Arc<Local>,
    /// `None` until the peer has answered a ping, and after the connections have failed.
    connected: RwLock<Option<Connected>>,
    stopped: CancellationToken,
}

struct Connected {
    connections: Connections,
    status: PeerStatus,
}

#[derive(Clone)]
struct Connections {
    control: Arc<Connection>,
    bulk: Arc<Connection>,
}

/// What a peer said in its handshake, and in its answer to the last ping.
pub(super) struct PeerStatus {
    /// When the next ping is sent.
    due: Instant,
    pub(super) peer: Arc<Peer>,
    round_trips: VecDeque<Duration>,
    pub(super) round_trip: Duration,
    /// Since when it has answered without a break.
    pub(super) since: Instant,
    stalled: bool,
    pub(super) headroom: Headroom,
    pub(super) has_room: bool,
    pub(super) claims: Claims,
}

impl PeerStatus {
    pub(super) fn is_live(&self, member: Member) -> bool {
        let handshake = &self.peer.handshake;
        handshake.member == member && handshake.cluster.is_some() && !self.stalled
    }

    fn is_recent(&self) -> bool {
        self.due.elapsed() < SUSPECT_AFTER + 2 * self.round_trip
    }
}

impl Link {
    pub(super) fn start(
        local: &Arc<Local>,
        node: NodeId,
        address: &str,
        stopped: CancellationToken,
    ) -> Arc<Self> {
        let (address, local) = (address.into(), Arc::clone(local));
        let link = Arc::new(Self { node, address, local, connected: RwLock::default(), stopped });
        let for_task = Arc::clone(&link);
        task::spawn(async move {
            for_task.stopped.run_until_cancelled(for_task.maintain()).await;
            for_task.disconnect();
        });
        link
    }

    pub(super) fn stop(&self) {
        self.stopped.cancel();
    }

    pub(super) fn address(&self) -> &str {
        &self.address
    }

    /// Looks at the peer's status, if the peer is answering.
    pub(super) fn status<T>(&self, look: impl FnOnce(&PeerStatus) -> T) -> Option<T> {
        self.while_answering(|connected| look(&connected.status))
    }

    /// `None` unless the peer is answering, and understands the call.
    pub(super) fn connection(&self, channel: Channel, call: &Call) -> Option<Arc<Connection>> {
        self.while_answering(|Connected { connections, status }| {
            (call.version() <= status.peer.version).then(|| match channel {
                Channel::Control => Arc::clone(&connections.control),
                Channel::Bulk => Arc::clone(&connections.bulk),
            })
        })?
    }

    fn while_answering<T>(&self, look: impl FnOnce(&Connected) -> T) -> Option<T> {
        let connected = self.connected.read().unwrap_or_else(PoisonError::into_inner);
        connected.as_ref().filter(|connected| connected.status.is_recent()).map(look)
    }

    /// Returns whether the link was connected.
    fn disconnect(&self) -> bool {
        let connected = self.connected.write().unwrap_or_else(PoisonError::into_inner).take();
        let Some(Connected { connections, .. }) = connected else { return false };
        connections.control.closed.cancel();
        connections.bulk.closed.cancel();
        true
    }

    /// Connects again whenever the link fails, and logs each new reason once.
    async fn maintain(&self) {
        let (mut backoff, mut reported) = (MIN_BACKOFF, String::new());
        loop {
            let problem = match self.connect().await {
                Ok((connections, peer)) => self.ping(&connections, &Arc::new(peer)).await.into(),
                Err(problem) => problem,
            };
            if self.disconnect() {
                (backoff, reported) = (MIN_BACKOFF, String::new());
            }
            if problem != reported {
                tracing::warn!("no link to node {} at {}: {problem}", self.node, self.address);
                reported = problem;
            }
            sleep(MIN_BACKOFF).await;
            self.local.back_off(backoff - MIN_BACKOFF).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    async fn connect(&self) -> Result<(Connections, Peer), String> {
        let (control, peer) = self.local.open(&self.address).await?;
        let node = peer.handshake.member.node;
        if node != self.node {
            return Err(format!("node {node} answers there; check the roster"));
        }
        // If the peer restarts in between, the first connection breaks and takes this one along.
        let (bulk, _) = self.local.open(&self.address).await?;
        Ok((Connections { control: Arc::new(control), bulk: Arc::new(bulk) }, peer))
    }

    /// Pings on both connections until one fails, and says how it failed.
    async fn ping(&self, connections: &Connections, peer: &Arc<Peer>) -> &'static str {
        let Connections { control, bulk } = connections;
        let ping = async |connection: &Connection, known, limit| match connection
            .call(Call::Ping(known), limit)
            .await
        {
            Ok(Response::Pong(pong)) => Some((pong, true)),
            Ok(Response::PongWith(pong, vitals)) => {
                self.local.generations.note(peer.handshake.member, vitals.generation);
                Some((pong, vitals.has_room))
            }
            _ => None,
        };
        let ping_control = async {
            let (mut known, mut sent) = (None, Instant::now());
            while let Some((pong, has_room)) = ping(control, known, PING_TIMEOUT).await {
                if let Some(claims) = &pong.claims {
                    known = Some(claims.version);
                    self.local.learn_roster(&claims.roster);
                }
                self.update_status(connections, peer, pong, has_room, sent.elapsed());
                sleep(self.local.ping_interval()).await;
                sent = Instant::now();
            }
        };
        let ping_bulk = async {
            let mut known = None;
            while let Some((pong, _)) = ping(bulk, known, BULK_PING_TIMEOUT).await {
                known = pong.claims.map(|claims| claims.version).or(known);
                sleep(BULK_PING_EVERY * self.local.ping_interval()).await;
            }
        };
        tokio::select! {
            biased;
            () = control.closed.cancelled() => "it has hung up",
            () = bulk.closed.cancelled() => "it has hung up",
            () = ping_control => "it has stopped answering",
            () = ping_bulk => "it has stopped answering",
        }
    }

    fn update_status(
        &self,
        connections: &Connections,
        peer: &Arc<Peer>,
        pong: Pong,
        has_room: bool,
        took: Duration,
    ) {
        let mut connected = self.connected.write().unwrap_or_else(PoisonError::into_inner);
        let (before, now) = (connected.take().map(|connected| connected.status), Instant::now());
        let was_here =
            |before: &&PeerStatus| before.is_recent() && (pong.stalled || !before.stalled);
        let since = before.as_ref().filter(was_here).map(|before| before.since);
        if since.is_none() {
            tracing::info!("{} answers at {}", peer.handshake.member, self.address);
        }
        let (mut round_trips, claims) =
            before.map(|before| (before.round_trips, before.claims)).unwrap_or_default();
        round_trips.truncate(SAMPLES - 1);
        round_trips.push_front(took);
        let status = PeerStatus {
            due: now + self.local.ping_interval(),
            peer: Arc::clone(peer),
            round_trip: round_trips.iter().copied().min().unwrap_or(took),
            round_trips,
            since: since.unwrap_or(now),
            stalled: pong.stalled,
            headroom: pong.headroom,
            has_room,
            claims: pong.claims.unwrap_or(claims),
        };
        *connected = Some(Connected { connections: connections.clone(), status });
    }
}
