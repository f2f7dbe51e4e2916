//! A group's calls to one member, as openraft's network.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use openraft::base::{BoxFuture, BoxStream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, StreamAppendResult,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};

use super::{Call, Lane, RaftCall, Response};
use crate::group::{Context, Entry, Snapshot, Types, Vote};
use crate::names::{GroupId, Member};

/// For a follower that answers pings and is slow to store. A dead one ends its calls sooner.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long the news of a commit waits for an entry to travel with.
const LINGER: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct Network {
    context: Arc<Context>,
    group: GroupId,
}

pub(crate) struct Route {
    network: Network,
    to: Member,
    /// That of its appends, so that those with no entries do not pass the others.
    lane: Lane,
}

impl Network {
    pub(crate) fn new(context: &Arc<Context>, group: GroupId) -> Self {
        Self { context: Arc::clone(context), group }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Route;

    async fn new_client(&mut self, to: Member, _: &EmptyNode) -> Route {
        Route { network: self.clone(), to, lane: Lane::Bulk }
    }

    async fn new_heartbeat_client(&mut self, to: Member, _: &EmptyNode) -> Route {
        Route { network: self.clone(), to, lane: Lane::Control }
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
    async fn call(&self, lane: Lane, call: RaftCall) -> Result<Response, Unreachable<Types>> {
        let Network { context, group } = &self.network;
        // Silence is how a primary with a stalled disk steps down: its followers elect another.
        if context.is_stalled() || !context.peers.is_live(self.to) {
            return Err(unreachable("it is out of reach, or a disk has stalled"));
        }
        let call = Call::Raft { to: self.to, group: *group, call };
        context.peers.call(self.to.node, lane, &call, PATIENCE).await.map_err(unreachable)
    }

    async fn ask_for_vote(&self, call: RaftCall) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(Lane::Control, call).await? {
            Response::Vote(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }
}

/// Openraft follows each commit with a request that has no entries, which would hold the next entry up
/// for a round trip. Any later request says all that it does, so it is dropped if one comes soon.
fn without_needless(
    requests: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
) -> impl Stream<Item = AppendEntriesRequest<Types>> {
    stream::unfold(requests.fuse(), async |mut requests| {
        let mut request = requests.next().await?;
        if request.entries.is_empty()
            && let Ok(Some(later)) = tokio::time::timeout(LINGER, requests.next()).await
        {
            request = later;
        }
        Some((request, requests))
    })
}

impl RaftNetworkV2<Types> for Route {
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
        stream_append_sequential(self, without_needless(requests).boxed(), option)
    }

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        match self.call(self.lane, RaftCall::Append(request)).await? {
            Response::Append(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(RaftCall::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(RaftCall::PreVote(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            response = self.call(Lane::Bulk, RaftCall::Snapshot(vote, snapshot.snapshot)) => match response? {
                Response::Snapshot(response) => Ok(response),
                other => Err(unexpected(other).into()),
            },
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.call(Lane::Control, RaftCall::Transfer(request)).await? {
            Response::Transfer(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }
}
