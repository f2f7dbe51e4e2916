//! One Raft group on this node: a partition, or the metadata.
//!
//! A [`Group`] joins these parts. Each owns its state, and uses only parts that stand above it here.
//!
//! | Part | Its job |
//! |---|---|
//! | [`log`] | Opens the group's log in the store, and gives it its first entry |
//! | [`replica`], [`index`], [`search`] | The log, the state that it is applied to, and the way from an offset to its entry |
//! | [`state_machine`], [`network`], [`raft`] | Connect openraft to the replica and to the peers |
//! | [`leadership`] | Knows who the primary is, and runs the election timer |
//! | [`membership`] | Chooses the next step towards the cluster's roster |
//! | [`proposals`], [`writer`] | Queue commands, decide them, and commit them in rounds |
//! | [`reader`] | Serves linearizable reads |
//! | [`purger`] | Drops the log that a trim has made needless |
//! | [`rpc`] | Answers the Raft calls of other members |

mod index;
mod leadership;
mod log;
mod membership;
mod network;
mod proposals;
mod purger;
mod raft;
mod reader;
mod replica;
mod rpc;
mod search;
mod state_machine;
mod writer;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream};
use openraft::async_runtime::WatchReceiver;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use self::leadership::Leadership;
pub(crate) use self::log::GroupLog;
use self::membership::Membership;
use self::network::NetworkFactory;
use self::proposals::Proposer;
use self::purger::Purger;
use self::raft::Raft;
use self::reader::Reader;
use self::replica::Replica;
use self::writer::Writer;
use crate::command::Command;
use crate::disk::DiskStatus;
use crate::ids::GroupId;
use crate::peer::{Peers, RaftCall, Response};
use crate::request::{Answer, Read};
use crate::roster::Roster;
use crate::state::{Catalog, Contents, State};
use crate::task;

/// The handles that a node lends to each of its groups.
pub(crate) struct Context {
    pub(crate) peers: Arc<Peers>,
    pub(crate) disk: DiskStatus,
    /// The newest roster that the node knows of.
    pub(crate) roster: watch::Receiver<Roster>,
    pub(crate) election_timeout: Duration,
    /// Bounds the memory of all groups' reads.
    pub(crate) read_permits: Arc<Semaphore>,
    /// Cancelled when the server is about to stop, so that no read waits for records.
    pub(crate) draining: CancellationToken,
}

pub(crate) struct Group {
    name: String,
    raft: Raft,
    replica: Arc<Replica>,
    leadership: Arc<Leadership>,
    membership: Arc<Membership>,
    proposer: Proposer,
    reader: Reader,
    stopped: CancellationToken,
}

impl Group {
    /// Runs the group on its log, whose entries are applied to `initial`.
    pub(crate) async fn start(
        context: &Context,
        log: GroupLog,
        initial: Contents,
    ) -> io::Result<Self> {
        let Context { peers, disk, roster, election_timeout, read_permits, draining } = context;
        let (id, name, stopped) = (log.id(), log.name()?, CancellationToken::new());
        let replica = Arc::new(Replica::load(id, log.into_store(), State::new(initial)).await?);
        let network = NetworkFactory::new(id, peers, disk);
        let raft = raft::start(peers.me(), *election_timeout, network, &replica).boxed().await?;
        let leadership = Arc::new(Leadership::new(id, &raft, peers, disk, &stopped));
        let membership = Arc::new(Membership::new(&raft, peers, roster));
        let reader = Reader::new(&replica, &leadership, read_permits, draining, &stopped);

        let (proposer, queue) = proposals::queue();
        let writer = Writer::new(&raft, &replica, &leadership, &membership);
        let purger = Purger::new(&raft, &replica);
        for work in [writer.run(queue).boxed(), purger.run().boxed()] {
            task::spawn(stopped.clone().run_until_cancelled_owned(work).map(drop));
        }
        Ok(Self { name, raft, replica, leadership, membership, proposer, reader, stopped })
    }

    pub(crate) async fn stop(&self) {
        self.stopped.cancel();
        let _ = self.raft.shutdown().boxed().await;
    }

    /// Stops the group for good, and frees its log.
    pub(crate) async fn destroy(&self) -> io::Result<()> {
        self.stop().await;
        self.replica.log().delete().await
    }

    /// Has the primary decide a command. The answer comes once a quorum has the outcome.
    pub(crate) async fn propose(&self, command: Command) -> Answer {
        self.proposer.propose(command).await
    }

    pub(crate) fn read(&self, read: Read) -> BoxFuture<'_, Answer> {
        self.reader.read(read).boxed()
    }

    /// Answers another member's Raft call, or says why not.
    pub(crate) async fn respond(&self, call: RaftCall) -> Result<Response, String> {
        rpc::respond(&self.raft, &self.leadership, call).await
    }

    pub(crate) fn id(&self) -> GroupId {
        self.replica.id()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn leadership(&self) -> &Leadership {
        &self.leadership
    }

    pub(crate) fn membership(&self) -> &Membership {
        &self.membership
    }

    /// The error that has stopped the group, unless it was told to stop.
    pub(crate) fn failure(&self) -> Option<String> {
        let failure = self.raft.metrics().borrow_watched().running_state.clone().err();
        failure.filter(|_| !self.stopped.is_cancelled()).map(|fatal| fatal.to_string())
    }

    /// The offsets as far as this replica has applied its log.
    pub(crate) fn offsets(&self) -> Range<u64> {
        self.replica.applied().state.offsets()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.replica.applied().state.is_deleted()
    }

    /// For the metadata group: the catalog, now and after each change.
    pub(crate) fn catalogs(&self) -> impl Stream<Item = Catalog> + use<> {
        let mut applied = self.replica.subscribe();
        applied.mark_changed();
        futures_util::stream::unfold(applied, |mut applied| async move {
            applied.changed().await.ok()?;
            let contents = applied.borrow_and_update().state.contents.clone();
            let Contents::Catalog(catalog) = contents else { return None };
            Some((catalog, applied))
        })
    }
}
