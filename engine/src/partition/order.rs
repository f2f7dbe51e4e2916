//! What keeps a partition's submissions in order.

use std::sync::Arc;

use barelog_wal::GroupSequence;

use crate::ids::{BodyBatchId, Epoch};
use crate::open_run::OpenRun;
use crate::token::Outcomes;

#[derive(Debug, Default)]
pub(crate) struct Order {
    /// Where its tokens learn their outcomes. A failure starts a new set.
    outcomes: Option<Arc<Outcomes>>,
    pub(crate) submitted: u64,
    /// Where its small appends go while it has a lease. The run then has its head.
    pub(crate) run: Option<Arc<OpenRun>>,
    /// How many of its submissions were refused. A writer that has seen fewer is stopped.
    pub(crate) failures: u32,
    /// Changes that wait in a body batch. While there is one, every later change must wait too.
    pub(crate) queued: u32,
    pub(crate) last_body_batch: BodyBatchId,
    /// All its changes that have joined a group are in groups before this one.
    pub(crate) groups_end: GroupSequence,
    /// The number of its newest element in the queue of unresolved tokens.
    pub(crate) last_tokens: u32,
    /// The last epoch in which it paid for its record in the catalog.
    pub(crate) paid_in: Epoch,
    /// How many of its small appends in a row found another in flight.
    pub(crate) streak: u8,
    /// What changes in flight may add to its metadata.
    pub(crate) metadata_growth: u32,
}

impl Order {
    #[inline]
    pub(crate) fn outcomes(&mut self) -> &Arc<Outcomes> {
        self.outcomes.get_or_insert_default()
    }

    /// The number of the next submission among the outcomes.
    pub(crate) fn next_number(&mut self) -> u64 {
        self.submitted += 1;
        self.submitted
    }

    /// Frees the outcomes if no token or submission has them, so that an idle partition has none.
    pub(crate) fn shrink(&mut self) {
        if self.outcomes.take_if(|outcomes| Arc::strong_count(outcomes) == 1).is_some() {
            self.submitted = 0;
        }
    }

    /// Stops the writers. What they submit once resumed has new outcomes.
    pub(crate) fn stop_writers(&mut self) {
        self.outcomes = None;
        self.failures = self.failures.wrapping_add(1);
    }

    /// Whether nothing is in flight, given the first group that is not proven.
    pub(crate) fn is_quiet(&self, unproven: GroupSequence) -> bool {
        self.queued == 0 && self.groups_end <= unproven
    }
}
