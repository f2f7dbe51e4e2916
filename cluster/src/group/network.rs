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

use crate::disk::DiskStatus;
use crate::entry::{Entry, RaftSnapshot, Types, Vote};
use crate::ids::{GroupId, Member};
use crate::peer::{Call, Channel, Peers, RaftCall, Response};

/// This is for a follower that answers pings and is slow to store. Calls to a dead one end sooner.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the news of a commit waits for an entry to travel with.
const LINGER: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(super) struct NetworkFactory {
    group: GroupId,
    peers: Arc<Peers>,
    disk: DiskStatus,
}

pub(super) struct Network {
    from: NetworkFactory,
    to: Member,
    /// The channel of all its appends, so that those with no entries do not overtake the others.
    channel: Channel,
}

impl NetworkFactory {
    pub(super) fn new(group: GroupId, peers: &Arc<Peers>, disk: &DiskStatus) -> Self {
        Self { group, peers: Arc::clone(peers), disk: disk.clone() }
    }
}

impl RaftNetworkFactory<Types> for NetworkFactory {
    type Network = Network;

    async fn new_client(&mut self, to: Member, _: &EmptyNode) -> Network {
        Network { from: self.clone(), to, channel: Channel::Bulk }
    }

    async fn new_heartbeat_client(&mut self, to: Member, _: &EmptyNode) -> Network {
        Network { from: self.clone(), to, channel: Channel::Control }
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

impl Network {
    async fn call(&self, channel: Channel, call: RaftCall) -> Result<Response, Unreachable<Types>> {
        let NetworkFactory { group, peers, disk } = &self.from;
        // Silence is how a primary with a stalled disk steps down: its followers elect another.
        if disk.is_stalled() || !peers.is_live(self.to) {
            return Err(unreachable("it is out of reach, or a disk has stalled"));
        }
        let call = Call::Raft { to: self.to, group: *group, call };
        peers.call(self.to.node, channel, &call, CALL_TIMEOUT).await.map_err(unreachable)
    }

    async fn ask_for_vote(&self, call: RaftCall) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(Channel::Control, call).await? {
            Response::Vote(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }
}

/// Openraft follows each commit with a request that has no entries, which would hold the next entry up
/// for a round trip. Any later request says all that it does, so it is dropped if one comes soon.
fn coalesce_commits(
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
        stream_append_sequential(self, coalesce_commits(requests).boxed(), option)
    }

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        match self.call(self.channel, RaftCall::Append(request)).await? {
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
        snapshot: RaftSnapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let call = RaftCall::Snapshot(vote, snapshot.snapshot);
        tokio::select! {
            closed = cancel => Err(closed.into()),
            response = self.call(Channel::Bulk, call) => match response? {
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
        match self.call(Channel::Control, RaftCall::Transfer(request)).await? {
            Response::Transfer(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }
}
