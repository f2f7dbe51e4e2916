//! What nodes say to each other. A change to these encodings needs a new [`PROTOCOL`](super::PROTOCOL),
//! unless it adds a variant at the end.

use std::collections::BTreeSet;

use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};

use crate::entry::{Entry, Types, Vote};
use crate::ids::{GroupId, Member, NodeId};
use crate::report::Report;
use crate::request::{Answer, Request};
use crate::roster::{Cluster, Roster};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// The first call on a connection.
    Hello(Handshake),
    /// Carries the version of the claims that the caller knows.
    Ping(Option<u64>),
    /// Tells a node with a blank store that it is a member.
    Invite(Member, Cluster),
    Raft {
        to: Member,
        group: GroupId,
        call: RaftCall,
    },
    /// To be answered by the node itself, without forwarding.
    Request(Request),
    Report,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RaftCall {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(Vote, Entry),
    Transfer(TransferLeaderRequest<Types>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    Refused(String),
    Done,
    Handshake(Handshake),
    Pong(Pong),
    Append(AppendEntriesResponse<Types>),
    Vote(VoteResponse<Types>),
    Snapshot(SnapshotResponse<Types>),
    Transfer(TransferLeaderResponse<Types>),
    Answer(Answer),
    Report(Report),
}

/// Who a node is. It holds for as long as a connection lasts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub(crate) member: Member,
    /// `None` until it has bootstrapped or joined one.
    pub(crate) cluster: Option<u128>,
    /// The nodes that it was told to bootstrap a cluster with.
    pub(crate) bootstrap: Option<BTreeSet<NodeId>>,
}

impl Handshake {
    pub(crate) fn is_foreign_to(&self, other: &Self) -> bool {
        self.cluster.zip(other.cluster).is_some_and(|(ours, theirs)| ours != theirs)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pong {
    pub(crate) stalled: bool,
    pub(crate) headroom: Headroom,
    /// Only if they differ from those that the caller knows.
    pub(crate) claims: Option<Claims>,
}

/// What a node's store can still take.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Headroom {
    /// The free bytes beyond the store's reserve.
    pub(crate) bytes: u64,
    /// Half of the reserve is gone too.
    pub(crate) is_exhausted: bool,
}

/// The groups that a node is the primary of, and the newest roster that it knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Claims {
    pub(crate) version: u64,
    pub(crate) groups: BTreeSet<GroupId>,
    pub(crate) roster: Roster,
}
