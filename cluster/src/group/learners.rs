//! Tells a leader's streams which followers a move is filling.
//!
//! Only the leader knows. A follower hears of its vote from an entry, which it must not refuse, and the
//! placement tells neither whether it has got that vote nor whether the leader still sends to it.

use std::sync::{Arc, OnceLock};

use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use openraft::type_config::alias::WatchReceiverOf;

use super::storage::Log;
use crate::entry::Types;
use crate::ids::ReplicaId;

/// Openraft's role, vote and membership, as they change.
pub(super) type ServerMetrics = WatchReceiverOf<Types, RaftServerMetrics<Types>>;

/// It is made before openraft, which needs its network to start.
#[derive(Clone)]
pub(super) struct Learners {
    log: Log,
    server: Arc<OnceLock<ServerMetrics>>,
}

impl Learners {
    pub(super) fn new(log: &Log) -> Self {
        Self { log: log.clone(), server: Arc::default() }
    }

    pub(super) fn follow(&self, server: ServerMetrics) {
        self.server.get_or_init(|| server);
    }

    /// Whether a move has made this replica, and it is not known to have a vote. If that is out of
    /// date, a voter may refuse one message, and is sent it again. An old replica that is to get its vote
    /// back does not count, since nothing would end a move that waits for it.
    pub(super) fn contains(&self, replica: ReplicaId) -> bool {
        let has_vote = |server: &ServerMetrics| {
            server.borrow_watched().membership_config.voter_ids().any(|voter| voter == replica)
        };
        replica.incarnation != 0
            && !self.log.assignment().placement().established().contains(&replica)
            && !self.server.get().is_some_and(has_vote)
    }
}
