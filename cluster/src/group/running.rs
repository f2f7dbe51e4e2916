//! One run of openraft for a group, from a wake until the group is parked or stopped.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::context::Context;
use super::leadership::Leadership;
use super::learners::Learners;
use super::membership::Membership;
use super::network::NetworkFactory;
use super::proposals::{self, Proposer};
use super::purger::Purger;
use super::raft::{self, Raft};
use super::replica::Replica;
use super::state_machine::StateMachine;
use super::writer::Writer;
use crate::task;

pub(super) struct Running {
    pub(super) raft: Raft,
    pub(super) leadership: Arc<Leadership>,
    pub(super) membership: Arc<Membership>,
    pub(super) proposer: Proposer,
    /// When it was last asked for, or last got an entry to a follower.
    pub(super) used: Arc<Mutex<Instant>>,
    election_timeout: Duration,
    stopped: CancellationToken,
    /// The writer, the purger and the state machine.
    tasks: TaskTracker,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Running {
    /// With `still_leads`, this node goes on in the term that it was parked in.
    pub(super) async fn start(
        context: &Arc<Context>,
        replica: &Arc<Replica>,
        still_leads: bool,
        permit: Option<OwnedSemaphorePermit>,
    ) -> io::Result<Self> {
        let (stopped, tasks) = (CancellationToken::new(), TaskTracker::new());
        let (used, election_timeout) =
            (Arc::new(Mutex::new(Instant::now())), context.election_timeout());
        let learners = Learners::new(replica.log());
        let network = NetworkFactory::new(replica, context, &learners, &used);
        let state_machine = StateMachine::new(replica, tasks.token());
        let config = raft::config(election_timeout, still_leads);
        let raft = raft::start(
            replica.log().assignment().me,
            config,
            network,
            replica.log(),
            state_machine,
        )
        .boxed()
        .await?;
        learners.follow(raft.server_metrics());
        let leadership = Arc::new(Leadership::new(&raft, context));
        let membership = Arc::new(Membership::new(&raft, replica, context));

        let (proposer, queue) = proposals::queue();
        let writer = Writer::new(&raft, replica, &leadership, &membership);
        let purger = Purger::new(&raft, replica, context);
        for work in [writer.run(queue).boxed(), purger.run().boxed()] {
            task::spawn(
                tasks.track_future(stopped.clone().run_until_cancelled_owned(work).map(drop)),
            );
        }
        Ok(Self {
            raft,
            leadership,
            membership,
            proposer,
            used,
            election_timeout,
            stopped,
            tasks,
            _permit: permit,
        })
    }

    /// Afterwards nothing of this run changes the log or the state.
    pub(super) async fn stop(&self) {
        self.stopped.cancel();
        let _ = self.raft.shutdown().boxed().await;
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// The error that has stopped openraft, unless it was told to stop.
    pub(super) fn failure(&self) -> Option<String> {
        let failure = self.raft.metrics().borrow_watched().running_state.clone().err();
        failure.filter(|_| !self.stopped.is_cancelled()).map(|fatal| fatal.to_string())
    }

    /// Openraft's timeouts are fixed at its start, and the round trip may have outgrown them.
    pub(super) fn needs_restart(&self, context: &Context) -> bool {
        raft::heartbeat_deadline(self.election_timeout) < context.peers.round_trip() * 3 / 2
            || self.leadership.is_stuck.load(Ordering::Relaxed)
    }
}
