//! Answers a peer's calls.

use std::fmt::Display;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::Node;
use crate::group::snapshot_of;
use crate::names::{GroupId, Member};
use crate::peer::{self, Call, Greeting, Pong, RaftCall, Response};

/// A new group's first candidate may be ahead of this node by the time that its log takes to make.
const PLANTING: Duration = Duration::from_millis(250);

impl Node {
    pub(crate) async fn serve_peer(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite) {
        let (own, mut caller) = (self.context.peers.greeting(), None::<Greeting>);
        let served = peer::serve(stream, |call| {
            if let Call::Hello(greeting) = &call {
                caller = (!greeting.is_foreign_to(own)).then(|| greeting.clone());
            }
            let is_member = caller.as_ref().map(|caller| caller.cluster.is_some());
            Arc::clone(&self).respond(call, is_member)
        });
        if let Some(Err(error)) = self.stopped.run_until_cancelled(served).await {
            tracing::debug!(%error, "a peer's connection has ended");
        }
    }

    /// `is_member` is `None` for a caller of another cluster, and false for one with a blank store.
    async fn respond(self: Arc<Self>, call: Call, is_member: Option<bool>) -> Response {
        match (call, is_member) {
            (Call::Hello(_), _) => Response::Greeting(self.context.peers.greeting().clone()),
            (Call::Ping(known), Some(_)) => {
                if known.is_none() {
                    self.context.peers.redial();
                }
                Response::Pong(self.pong(known))
            }
            (Call::Request(request), Some(_)) => Response::Answer(self.answer(request).await),
            (Call::View, Some(_)) => Response::View(self.view().await),
            (Call::Invite(invited, cluster), Some(true)) => {
                self.accept_invitation(invited, cluster)
            }
            (Call::Raft { to, group, call }, Some(true)) => {
                self.respond_for(to, group, call).await.unwrap_or_else(Response::Refused)
            }
            _ => Response::Refused("the caller is not of this cluster".into()),
        }
    }

    fn pong(&self, known: Option<u64>) -> Pong {
        let claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        Pong {
            stalled: self.context.is_stalled(),
            room: self.room(),
            claims: (known != Some(claims.version)).then(|| claims.clone()),
        }
    }

    async fn respond_for(
        &self,
        to: Member,
        id: GroupId,
        call: RaftCall,
    ) -> Result<Response, String> {
        fn text(error: impl Display) -> String {
            error.to_string()
        }
        if to != self.context.me {
            return Err(format!("this is {}, and not {to}", self.context.me));
        }
        self.check_fit().map_err(|refusal| refusal.message)?;
        let group = self.groups.awaited(id, PLANTING).await.ok_or("it has no such group")?;
        let raft = &group.raft;
        Ok(match call {
            RaftCall::Append(request) => {
                Response::Append(raft.append_entries(request).await.map_err(text)?)
            }
            RaftCall::PreVote(request)
                if group.stands_by_primary(request.vote.leader_id.node_id).await =>
            {
                return Err("the group has a primary".into());
            }
            RaftCall::PreVote(request) => {
                Response::Vote(raft.pre_vote(request).await.map_err(text)?)
            }
            RaftCall::Vote(request) => Response::Vote(raft.vote(request).await.map_err(text)?),
            RaftCall::Snapshot(vote, image) => {
                let snapshot = snapshot_of(image).ok_or("the snapshot holds no image")?;
                Response::Snapshot(raft.install_full_snapshot(vote, snapshot).await.map_err(text)?)
            }
            RaftCall::Transfer(request) => {
                Response::Transfer(raft.handle_transfer_leader(request).await.map_err(text)?)
            }
        })
    }
}
