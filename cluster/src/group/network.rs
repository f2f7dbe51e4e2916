//! A group's calls to one member, as openraft's network.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, Stream, StreamExt, stream};
use openraft::base::{BoxFuture, BoxStream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use tokio::time::sleep;

use super::context::Context;
use super::learners::Learners;
use super::replica::Replica;
use super::stream::{Follower, Sent, Window};
use crate::entry::{Entry, RaftSnapshot, Types, Vote};
use crate::ids::ReplicaId;
use crate::peer::{Call, Channel, RaftCall, Response};

/// This is for a follower that answers pings and is slow to store. Calls to a dead one end sooner.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// The pause after a call that has failed, and between two looks at a follower that is out of reach.
const RETRY: Duration = Duration::from_millis(50);
/// After so many looks openraft is told, since it purges nothing that a follower is being sent.
const LOOKS: usize = 10;

#[derive(Clone)]
pub(super) struct NetworkFactory {
    replica: Arc<Replica>,
    context: Arc<Context>,
    learners: Learners,
    used: Arc<Mutex<Instant>>,
}

pub(super) struct Network {
    route: Route,
    /// `None` for heartbeats, which may overtake entries.
    follower: Option<Follower>,
}

struct Route {
    from: NetworkFactory,
    to: ReplicaId,
}

impl NetworkFactory {
    /// `used` is set whenever a follower comes further.
    pub(super) fn new(
        replica: &Arc<Replica>,
        context: &Arc<Context>,
        learners: &Learners,
        used: &Arc<Mutex<Instant>>,
    ) -> Self {
        let (replica, context) = (Arc::clone(replica), Arc::clone(context));
        Self { replica, context, learners: learners.clone(), used: Arc::clone(used) }
    }
}

impl RaftNetworkFactory<Types> for NetworkFactory {
    type Network = Network;

    async fn new_client(&mut self, to: ReplicaId, _: &EmptyNode) -> Network {
        let follower =
            Follower::new(to, self.replica.log(), &self.context, &self.learners, &self.used);
        Network { route: Route { from: self.clone(), to }, follower: Some(follower) }
    }

    async fn new_heartbeat_client(&mut self, to: ReplicaId, _: &EmptyNode) -> Network {
        Network { route: Route { from: self.clone(), to }, follower: None }
    }
}

fn unreachable(cause: impl fmt::Display) -> Unreachable<Types> {
    Unreachable::from_string(cause)
}

fn unexpected(response: Response) -> Unreachable<Types> {
    match response {
        Response::Refused(cause) => unreachable(cause),
        _ => unreachable("its response is of the wrong kind"),
    }
}

impl Route {
    /// Silence is how a primary with a stalled disk steps down: its followers elect another.
    fn check(&self) -> Result<(), Unreachable<Types>> {
        let Context { peers, disk, .. } = &*self.from.context;
        (!disk.is_stalled() && peers.is_live(self.to.member))
            .then_some(())
            .ok_or_else(|| unreachable("it is out of reach, or a disk has stalled"))
    }

    async fn call(&self, channel: Channel, call: RaftCall) -> Result<Response, Unreachable<Types>> {
        self.check()?;
        let call = Call::Raft { to: self.to, group: self.from.replica.id(), call };
        self.from
            .context
            .peers
            .call(self.to.member.node, channel, call, CALL_TIMEOUT)
            .await
            .map_err(unreachable)
    }

    async fn append(&self, channel: Channel, request: AppendEntriesRequest<Types>) -> Sent {
        let call = match !request.entries.is_empty() && self.from.learners.contains(self.to) {
            true => RaftCall::AppendToLearner(request),
            false => RaftCall::Append(request),
        };
        match self.call(channel, call).await? {
            Response::Append(response) => Ok(response),
            Response::AppendAndPause(response, pause) => {
                self.from.context.throttle.pause(self.to.member.node, pause);
                Ok(response)
            }
            other => Err(unexpected(other).into()),
        }
    }

    /// No entry is read for a follower that cannot be sent it.
    async fn wait_until_in_reach(&self) -> Result<(), Unreachable<Types>> {
        for _ in 0..LOOKS {
            if self.check().is_ok() {
                break;
            }
            sleep(RETRY).await;
        }
        self.check()
    }

    async fn ask_for_vote(&self, call: RaftCall) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(Channel::Control, call).await? {
            Response::Vote(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }
}

impl RaftNetworkV2<Types> for Network {
    type SnapshotData = Entry;

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<
        's,
        Result<BoxStream<'s, Result<StreamAppendResult<Types>, RPCError<Types>>>, RPCError<Types>>,
    >
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        if self.follower.is_none() {
            return stream_append_sequential(self, requests, option);
        }
        let start =
            self.follower.as_mut().map(|follower| (follower, requests.fuse(), Window::default()));
        let route = &self.route;
        let outcomes = stream::unfold(start, move |state| async move {
            let (follower, mut requests, mut window) = state?;
            if let Err(error) = route.wait_until_in_reach().await {
                return Some((Err(error.into()), None));
            }
            let send = |request| route.append(Channel::Bulk, request).boxed();
            match follower.next(&mut requests, &mut window, send).await? {
                Ok((outcome, goes_on)) => {
                    Some((Ok(outcome), goes_on.then_some((follower, requests, window))))
                }
                Err(error) => {
                    sleep(RETRY).await;
                    Some((Err(error), None))
                }
            }
        });
        std::future::ready(Ok(outcomes.boxed())).boxed()
    }

    async fn append_entries(&mut self, request: AppendEntriesRequest<Types>, _: RPCOption) -> Sent {
        self.route.append(Channel::Control, request).await
    }

    /// Openraft would wait with a request's entries in memory, so the pauses are made here.
    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(Duration::from_millis(1))))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.route.ask_for_vote(RaftCall::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.route.ask_for_vote(RaftCall::PreVote(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: RaftSnapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let call = RaftCall::Snapshot(vote, snapshot.snapshot);
        let sent = async {
            self.route.wait_until_in_reach().await?;
            let refusal = match self.route.call(Channel::Bulk, call).await {
                Ok(Response::Snapshot(response)) => return Ok(response),
                other => other.map_or_else(|error| error, unexpected),
            };
            sleep(RETRY).await;
            Err(refusal.into())
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            response = sent => response,
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.route.call(Channel::Control, RaftCall::Transfer(request)).await? {
            Response::Transfer(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }
}
