//! What nodes say to each other. The encodings never change. A later [`Version`] adds variants at the
//! end, and those are sent only to a peer that speaks it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};

use crate::entry::{Entry, LogId, Term, Types, Vote};
use crate::generation::{Generation, History};
use crate::ids::{GroupId, Member, NodeId, ReplicaId};
use crate::report::{Report, Survey};
use crate::request::{Answer, Request};
use crate::roster::{Cluster, Roster};
use crate::version::Version;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// The first call on a connection.
    Hello(Handshake),
    /// Carries the version of the claims that the caller knows.
    Ping(Option<u64>),
    /// Tells a node with a blank store that it is a member.
    Invite(Member, Cluster),
    Raft {
        to: ReplicaId,
        group: GroupId,
        call: RaftCall,
    },
    /// To be answered by the node itself, without forwarding.
    Request(Request),
    Report,
    /// The second call on a connection, from version 2 on.
    Greet(Greeting),
    Fetch {
        to: ReplicaId,
        group: GroupId,
        fetch: Fetch,
    },
    Survey,
}

impl Call {
    /// The version that a peer must speak to be sent it.
    pub(super) fn version(&self) -> Version {
        match self {
            Self::Request(request) => request.version(),
            call => Version::current_if(matches!(
                call,
                Self::Greet(_)
                    | Self::Fetch { .. }
                    | Self::Survey
                    | Self::Raft { call: RaftCall::AppendToLearner(_), .. }
            )),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RaftCall {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(Vote, Entry),
    Transfer(TransferLeaderRequest<Types>),
    /// Entries for a replica that a move is filling. No commit needs it, so it refuses them when room is short.
    AppendToLearner(AppendEntriesRequest<Types>),
}

impl RaftCall {
    pub(crate) fn has_entries(&self) -> bool {
        matches!(self, Self::Append(request) | Self::AppendToLearner(request) if !request.entries.is_empty())
    }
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
    Greeting(Greeting),
    /// It takes the place of `Pong` after a greeting.
    PongWith(Pong, Vitals),
    Copies(Box<Copies>),
    Survey(Box<Survey>),
    /// From a replica that a move is filling: its node wants no more of any move for so long.
    AppendAndPause(AppendEntriesResponse<Types>, Duration),
}

/// What two nodes tell each other beyond the handshake.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(crate) version: Version,
    pub(crate) profile: Profile,
    pub(crate) history: History,
    /// The receiver's last generation that the sender has heard of.
    pub(crate) seen: Option<Generation>,
}

/// How a node was started. It holds for as long as a connection lasts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Profile {
    /// Whether its store is too new for release 0.1 in any case.
    pub(crate) is_upgraded: bool,
    pub(crate) zone: Option<String>,
    /// Its `--replicas`.
    pub(crate) replicas: Option<usize>,
}

/// What version 2 adds to a pong.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Vitals {
    pub(crate) generation: Generation,
    /// Whether it has room for further replicas.
    pub(crate) has_room: bool,
}

/// Asks a replica for its copies of entries that are damaged here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fetch {
    pub(crate) indexes: Range<u64>,
    /// An intact entry of the caller's. A log that has it is the same as the caller's up to there.
    pub(crate) anchor: Option<LogId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Copies {
    /// Those from the first index on, as many as fit, with `None` for each that the replica lacks.
    pub(crate) entries: Vec<Option<Entry>>,
    /// `None` if damage keeps the replica from telling.
    pub(crate) has_anchor: Option<bool>,
    /// The entries before this index are known to be committed.
    pub(crate) committed: u64,
    /// The snapshot that the log begins with, if the first index lies at or before it.
    pub(crate) base: Option<Entry>,
    /// Whether its log may have lost its last entries without a trace.
    pub(crate) is_salvaged: bool,
    /// Whom it has last voted for.
    pub(crate) voted: Option<Term>,
    /// The last entry that is intact.
    pub(crate) last: Option<LogId>,
    /// The index after the last entry, intact or not.
    pub(crate) end: u64,
    /// The version of the placement that it has stored, or 0.
    pub(crate) placement: u64,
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
    /// The first version of the claims that had this roster.
    #[serde(skip)]
    pub(crate) roster_since: u64,
}

impl Claims {
    /// What a caller that knows this version lacks. A roster that it has is left out.
    pub(crate) fn news_for(&self, known: Option<u64>) -> Option<Self> {
        let roster = || {
            if known >= Some(self.roster_since) { Roster::default() } else { self.roster.clone() }
        };
        (known != Some(self.version)).then(|| Self {
            groups: self.groups.clone(),
            roster: roster(),
            ..*self
        })
    }
}
