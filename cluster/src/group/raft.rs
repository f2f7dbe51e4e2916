//! A group's instance of openraft, and its settings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Config, SnapshotPolicy};

use super::network::NetworkFactory;
use super::state_machine::StateMachine;
use super::storage::Log;
use crate::entry::Types;
use crate::ids::ReplicaId;

pub(super) type Raft = openraft::Raft<Types, StateMachine>;

/// Returns once the metrics tell of the log, and no longer of a blank node.
pub(super) async fn start(
    me: ReplicaId,
    config: Config,
    network: NetworkFactory,
    log: &Log,
    state_machine: StateMachine,
) -> io::Result<Raft> {
    let config = Arc::new(config.validate().map_err(io::Error::other)?);
    let raft = Raft::new(me, config, network, log.clone(), state_machine)
        .await
        .map_err(io::Error::other)?;
    let mut server = raft.server_metrics();
    while server.borrow_watched().membership_config.log_id().is_none() {
        server.changed().await.map_err(io::Error::other)?;
    }
    Ok(raft)
}

pub(super) fn heartbeat_deadline(election_timeout: Duration) -> Duration {
    election_timeout * 5 / 6
}

/// For so long after it has heard from its leader, openraft gives no vote.
pub(super) fn lease(election_timeout: Duration) -> Duration {
    2 * election_timeout
}

pub(super) fn config(election_timeout: Duration, still_leads: bool) -> Config {
    let millis = |time: Duration| time.as_millis() as u64;
    Config {
        heartbeat_interval: millis(heartbeat_deadline(election_timeout)),
        // The deadline of each vote.
        election_timeout_min: millis(election_timeout),
        election_timeout_max: millis(lease(election_timeout)),
        enable_tick: false,
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(still_leads),
        // Otherwise a follower that has dropped a damaged entry would stop the primary.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        // The log bounds a message by its bytes.
        max_payload_entries: 1 << 16,
        ..Config::default()
    }
}
