//! A group's instance of openraft, and its settings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::metrics::RaftServerMetrics;
use openraft::type_config::alias::WatchReceiverOf;
use openraft::{Config, SnapshotPolicy};

use super::network::NetworkFactory;
use super::replica::Replica;
use super::state_machine::StateMachine;
use crate::entry::Types;
use crate::ids::Member;

pub(super) type Raft = openraft::Raft<Types, StateMachine>;
/// The role, vote and membership of a [`Raft`], as they change.
pub(super) type ServerMetrics = WatchReceiverOf<Types, RaftServerMetrics<Types>>;

pub(super) async fn start(
    me: Member,
    election_timeout: Duration,
    network: NetworkFactory,
    replica: &Arc<Replica>,
) -> io::Result<Raft> {
    let config = Arc::new(config(election_timeout).validate().map_err(io::Error::other)?);
    let (log, state_machine) = (replica.log().clone(), StateMachine::new(replica));
    Raft::new(me, config, network, log, state_machine).await.map_err(io::Error::other)
}

fn config(election_timeout: Duration) -> Config {
    let timeout = election_timeout.as_millis() as u64;
    Config {
        // Also the deadline of each heartbeat, and five ticks of the election timer.
        heartbeat_interval: timeout * 5 / 6,
        // Also the deadline of each vote.
        election_timeout_min: timeout,
        election_timeout_max: 2 * timeout,
        enable_tick: false,
        enable_pre_vote: Some(true),
        // A primary sends entries before they are durable here, so a restart must end its term.
        enable_leader_restore: Some(false),
        // Otherwise one node that was started on an old copy of its file would stop the primary.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        backoff: "20ms 40ms 80ms ...2s".into(),
        ..Config::default()
    }
}
