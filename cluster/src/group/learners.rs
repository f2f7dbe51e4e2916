//! Tells a leader's streams which followers a move is filling.
//!
//! Only the leader knows. A follower hears of its vote from an entry, which it must not refuse, and the
//! placement tells neither whether it has got that vote nor whether the leader still sends to it.

use std::sync::{Arc, OnceLock};

use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use openraft::type_config::alias::WatchReceiverOf;

use crate::entry::Types;
use crate::ids::ReplicaId;

/// Openraft's role, vote and membership, as they change.
pub(super) type ServerMetrics = WatchReceiverOf<Types, RaftServerMetrics<Types>>;

/// It is made before openraft, which needs its network to start.
#[derive(Clone, Default)]
pub(super) struct Learners(Arc<OnceLock<ServerMetrics>>);

impl Learners {
    pub(super) fn follow(&self, server: ServerMetrics) {
        self.0.get_or_init(|| server);
    }

    /// Whether a placement has made this replica, and it is not known to have a vote. If that is out
    /// of date, a voter may refuse one message, and is sent it again.
    pub(super) fn contains(&self, replica: ReplicaId) -> bool {
        let has_vote = |server: &ServerMetrics| {
            server.borrow_watched().membership_config.voter_ids().any(|voter| voter == replica)
        };
        replica.incarnation != 0 && !self.0.get().is_some_and(has_vote)
    }
}
