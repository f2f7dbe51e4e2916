//! Answers the calls of other nodes, by passing each to the part of this node that it is for.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::bootstrap::Bootstrap;
use super::groups::Groups;
use super::health::Health;
use super::reporter::Reporter;
use super::router::Router;
use super::space::Space;
use super::surveyor::Surveyor;
use crate::budget::Budget;
use crate::group::{Group, Ticket};
use crate::ids::{GroupId, ReplicaId};
use crate::peer::{self, Call, Claims, Handshake, Peers, Pong, Response, Vitals};
use crate::records::Records;
use crate::refusal::Refusal;
use crate::version::Version;

/// A new group's first candidate may be ahead of this node by the time that a log takes to make.
const GROUP_START_WAIT: Duration = Duration::from_millis(500);

/// It has no state of its own.
pub(crate) struct PeerService {
    pub(super) peers: Arc<Peers>,
    pub(super) bootstrap: Arc<Bootstrap>,
    pub(super) health: Arc<Health>,
    pub(super) groups: Arc<Groups>,
    pub(super) space: Arc<Space>,
    pub(super) router: Arc<Router>,
    pub(super) reporter: Arc<Reporter>,
    pub(super) surveyor: Arc<Surveyor>,
    pub(super) budget: Arc<Budget>,
    pub(super) claims: watch::Receiver<Claims>,
    pub(super) stopped: CancellationToken,
}

/// What a connection's first calls have shown the caller to be.
#[derive(Clone, Copy)]
struct Caller {
    kind: Kind,
    version: Version,
}

#[derive(Clone, Copy)]
enum Kind {
    /// It is of another cluster, or has sent no handshake, or one of the two stores has gone back.
    Foreign,
    /// Its store is blank, so it only forwards requests.
    Blank,
    InCluster,
}

impl PeerService {
    /// Serves one connection, until it ends or the node stops.
    pub(crate) async fn serve(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite) {
        let (mut caller, mut handshake) =
            (Caller { kind: Kind::Foreign, version: Version::FIRST }, None);
        let served = peer::serve(stream, &self.budget, |call| match (call, &handshake) {
            (Call::Hello(theirs), _) => {
                caller.kind = self.classify(handshake.insert(theirs));
                ready(Response::Handshake(self.peers.own_handshake().clone())).boxed()
            }
            (Call::Greet(theirs), Some(handshake)) => {
                let (ours, peer) = self.peers.greet(handshake, &theirs);
                match peer {
                    Ok(peer) => caller.version = peer.version,
                    Err(_) => caller.kind = Kind::Foreign,
                }
                ready(Response::Greeting(ours)).boxed()
            }
            (call, _) => match self.charge(call) {
                Ok(call) => {
                    let ticket = self.ticket_for(&call);
                    Arc::clone(&self).respond(call, caller, ticket).boxed()
                }
                Err(busy) => ready(Response::Answer(Err(busy))).boxed(),
            },
        });
        if let Some(Err(error)) = self.stopped.run_until_cancelled(served).await {
            tracing::debug!(%error, "a peer's connection has ended");
        }
    }

    fn classify(&self, caller: &Handshake) -> Kind {
        match caller.cluster {
            _ if caller.is_foreign_to(self.peers.own_handshake()) => Kind::Foreign,
            None => Kind::Blank,
            Some(_) => Kind::InCluster,
        }
    }

    /// Records that are forwarded count against the budget as those from a caller do.
    fn charge(&self, mut call: Call) -> Result<Call, Refusal> {
        if let Call::Request(request) = &mut call
            && let Some(bytes) = request.records_mut().map(Records::bytes_mut)
        {
            *bytes = self.budget.requests.hold(std::mem::take(bytes))?;
        }
        Ok(call)
    }

    fn ticket_for(&self, call: &Call) -> Option<Ticket> {
        let Call::Raft { group, call, .. } = call else { return None };
        // A heartbeat depends on no request that is in flight, and must not wait for one.
        call.has_entries().then(|| Some(self.groups.get(*group)?.ticket()))?
    }

    async fn respond(
        self: Arc<Self>,
        call: Call,
        Caller { kind, version }: Caller,
        ticket: Option<Ticket>,
    ) -> Response {
        match (call, kind) {
            (Call::Hello(_) | Call::Greet(_), _)
            | (_, Kind::Foreign)
            | (Call::Invite(..) | Call::Raft { .. } | Call::Fetch { .. }, Kind::Blank) => {
                Response::Refused("the caller is not of this cluster".into())
            }
            (Call::Ping(known), _) if version == Version::FIRST => Response::Pong(self.pong(known)),
            (Call::Ping(known), _) => {
                let (generation, has_room) =
                    (self.peers.generations().current(), self.space.has_room_for_moves());
                Response::PongWith(self.pong(known), Vitals { generation, has_room })
            }
            (Call::Request(request), _) => Response::Answer(
                self.router.answer(request).await.map_err(|refusal| refusal.for_version(version)),
            ),
            (Call::Report, _) => Response::Report(self.reporter.local().await),
            (Call::Survey, _) => Response::Survey(Box::new(self.surveyor.local())),
            (Call::Invite(invited, cluster), Kind::InCluster) => {
                self.bootstrap.accept_invitation(invited, cluster)
            }
            (Call::Raft { to, group, call }, Kind::InCluster) => {
                let response = async { self.group(to, group).await?.respond(call, ticket).await };
                response.await.unwrap_or_else(Response::Refused)
            }
            (Call::Fetch { to, group, fetch }, Kind::InCluster) => {
                let copies = async {
                    self.group(to, group)
                        .await?
                        .copies(fetch)
                        .boxed()
                        .await
                        .map_err(|error| error.to_string())
                };
                copies
                    .await
                    .map_or_else(Response::Refused, |copies| Response::Copies(Box::new(copies)))
            }
        }
    }

    /// `known` is the version of this node's claims that the caller has.
    fn pong(&self, known: Option<u64>) -> Pong {
        if known.is_none() {
            // The caller has just connected, so this node's link to it may work again too.
            self.peers.redial();
        }
        let claims = self.claims.borrow();
        Pong {
            stalled: self.health.is_stalled(),
            headroom: self.space.headroom(),
            claims: claims.news_for(known),
        }
    }

    async fn group(&self, to: ReplicaId, id: GroupId) -> Result<Arc<Group>, String> {
        if to.member != self.peers.me() {
            return Err(format!("this is {}, and not {to}", self.peers.me()));
        }
        self.health.check_available().map_err(|refusal| refusal.message)?;
        let group = self.groups.wait_for(id, GROUP_START_WAIT).await;
        group
            .filter(|group| group.replica_id() == to)
            .ok_or_else(|| "it has no such replica".into())
    }
}
