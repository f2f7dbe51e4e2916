//! Answers the calls of other nodes, by passing each to the part of this node that it is for.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::bootstrap::Bootstrap;
use super::groups::Groups;
use super::health::Health;
use super::reporter::Reporter;
use super::router::Router;
use super::space::Space;
use crate::ids::{GroupId, Member};
use crate::peer::{self, Call, Claims, Handshake, Peers, Pong, RaftCall, Response};

/// A new group's first candidate may be ahead of this node by the time that a log takes to make.
const GROUP_START_WAIT: Duration = Duration::from_millis(250);

/// It has no state of its own.
pub(crate) struct PeerService {
    pub(super) peers: Arc<Peers>,
    pub(super) bootstrap: Arc<Bootstrap>,
    pub(super) health: Arc<Health>,
    pub(super) groups: Arc<Groups>,
    pub(super) space: Arc<Space>,
    pub(super) router: Arc<Router>,
    pub(super) reporter: Arc<Reporter>,
    pub(super) claims: watch::Receiver<Claims>,
    pub(super) stopped: CancellationToken,
}

/// What a connection's handshake has shown the caller to be.
#[derive(Clone, Copy)]
enum Caller {
    /// It is of another cluster, or has sent no handshake.
    Foreign,
    /// Its store is blank, so it only forwards requests.
    Blank,
    InCluster,
}

impl PeerService {
    /// Serves one connection, until it ends or the node stops.
    pub(crate) async fn serve(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite) {
        let mut caller = Caller::Foreign;
        let served = peer::serve(stream, |call| {
            if let Call::Hello(handshake) = &call {
                caller = self.classify(handshake);
            }
            Arc::clone(&self).respond(call, caller)
        });
        if let Some(Err(error)) = self.stopped.run_until_cancelled(served).await {
            tracing::debug!(%error, "a peer's connection has ended");
        }
    }

    fn classify(&self, caller: &Handshake) -> Caller {
        match caller.cluster {
            _ if caller.is_foreign_to(self.peers.own_handshake()) => Caller::Foreign,
            None => Caller::Blank,
            Some(_) => Caller::InCluster,
        }
    }

    async fn respond(self: Arc<Self>, call: Call, caller: Caller) -> Response {
        match (call, caller) {
            (Call::Hello(_), _) => Response::Handshake(self.peers.own_handshake().clone()),
            (_, Caller::Foreign) | (Call::Invite(..) | Call::Raft { .. }, Caller::Blank) => {
                Response::Refused("the caller is not of this cluster".into())
            }
            (Call::Ping(known), _) => Response::Pong(self.pong(known)),
            (Call::Request(request), _) => Response::Answer(self.router.answer(request).await),
            (Call::Report, _) => Response::Report(self.reporter.local().await),
            (Call::Invite(invited, cluster), Caller::InCluster) => {
                self.bootstrap.accept_invitation(invited, cluster)
            }
            (Call::Raft { to, group, call }, Caller::InCluster) => {
                self.respond_in_group(to, group, call).await.unwrap_or_else(Response::Refused)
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
            claims: (known != Some(claims.version)).then(|| claims.clone()),
        }
    }

    async fn respond_in_group(
        &self,
        to: Member,
        id: GroupId,
        call: RaftCall,
    ) -> Result<Response, String> {
        if to != self.peers.me() {
            return Err(format!("this is {}, and not {to}", self.peers.me()));
        }
        self.health.check_available().map_err(|refusal| refusal.message)?;
        let group = self.groups.wait_for(id, GROUP_START_WAIT).await;
        group.ok_or("it has no such group")?.respond(call).await
    }
}
