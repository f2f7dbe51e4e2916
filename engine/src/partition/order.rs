//! What keeps a partition's submissions in order.

use std::sync::Arc;

use barelog_wal::GroupSequence;

use crate::write::{Era, Lane, WaveId};

#[derive(Debug, Default)]
pub(crate) struct Order {
    /// Where its tokens learn their outcomes. A failure ends a lane.
    lane: Option<Arc<Lane>>,
    submitted: u64,
    /// How many of its submissions were refused. A writer that has seen fewer is stopped.
    pub(crate) failures: u32,
    /// Changes that wait in a wave. While there is one, every later change must wait too.
    pub(crate) parked: u32,
    pub(crate) last_wave: WaveId,
    /// All its changes that have joined a group are in groups before this one.
    pub(crate) groups_end: GroupSequence,
    /// The number of its newest receipt.
    pub(crate) receipt: u32,
    /// The last era in which it paid for its record in the catalog.
    pub(crate) paid_in: Era,
    /// What changes in flight may add to its metadata.
    pub(crate) metadata_growth: u32,
}

impl Order {
    #[inline]
    pub(crate) fn lane(&mut self) -> &Arc<Lane> {
        self.lane.get_or_insert_default()
    }

    /// The next place in the lane.
    pub(crate) fn take_place(&mut self) -> u64 {
        self.submitted += 1;
        self.submitted
    }

    /// Lets the lane go if no token or submission has it, so that a partition at rest has none.
    pub(crate) fn rest(&mut self) {
        if self.lane.take_if(|lane| Arc::strong_count(lane) == 1).is_some() {
            self.submitted = 0;
        }
    }

    /// Stops the writers. What they submit once resumed goes into a new lane.
    pub(crate) fn end_lane(&mut self) {
        self.lane = None;
        self.failures = self.failures.wrapping_add(1);
    }

    /// Whether nothing is in flight, given the first group that is not proven.
    pub(crate) fn is_quiet(&self, unproven: GroupSequence) -> bool {
        self.parked == 0 && self.groups_end <= unproven
    }
}
