//! What the partitions that are busy have been lent of the store's budgets, and their runs.

use std::sync::Arc;

use barelog_nvme::Clock;
use barelog_segments::PartitionId;

use super::Charge;
use crate::Error;
use crate::open_run::{Gathered, OpenRun, RECORD_OVERHEAD, Staging};

pub(super) struct Lease {
    pub(super) partition: PartitionId,
    pub(super) run: Arc<OpenRun>,
    /// What it gets for each group.
    pub(super) size: usize,
    /// What is reserved for the run's records and its room. A lease with none is suspended.
    pub(super) reserved: usize,
    /// What was taken from the run, until it is in a group. Its memory is the run's next.
    pub(super) taken: Gathered,
    pub(super) idle_groups: u8,
}

impl Lease {
    /// Frees the memory of a suspended lease's run, which writers may keep, and returns its size.
    pub(super) fn end(self) -> usize {
        self.run.lock().gathered = Gathered::default();
        self.size
    }
}

pub(super) struct Leases {
    pub(super) staging: Arc<Staging>,
    pub(super) all: Vec<Lease>,
    /// The sum of their sizes, which bounds the memory of their runs.
    pub(super) sizes: usize,
    /// The sum of what they have reserved.
    pub(super) reserved: usize,
    /// A lease was wanted for which the WAL is too small.
    pub(super) outgrew_wal: bool,
}

impl Leases {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        Self {
            staging: Arc::new(Staging::new(clock)),
            all: Vec::new(),
            sizes: 0,
            reserved: 0,
            outgrew_wal: false,
        }
    }

    /// Whether a run may hold records.
    #[inline]
    pub(super) fn has_staged(&self) -> bool {
        self.staging.any()
    }

    pub(super) fn staged_bytes(&self) -> usize {
        self.staged().1
    }

    /// How many records the runs hold, and their payload.
    pub(super) fn staged(&self) -> (usize, usize) {
        self.all.iter().fold((0, 0), |(count, payload), lease| {
            let gathered = &lease.run.lock().gathered;
            (count + gathered.run.count(), payload + gathered.payload)
        })
    }

    /// Closes every run, and gives the tokens of its records this outcome.
    pub(super) fn abandon(&mut self, error: &Error) {
        for lease in self.all.drain(..) {
            let mut state = lease.run.lock();
            state.room = 0;
            if lease.reserved > 0 {
                state.outcomes.end(error);
            }
        }
        self.staging.reset();
    }
}

/// What a lease of this size holds at most.
pub(super) fn charge_of(size: usize) -> Charge {
    let batches = size / RECORD_OVERHEAD;
    Charge::small_batches(batches, size - batches * (RECORD_OVERHEAD - 5))
}

/// What the records of a run hold until they are packed or have their checkpoint.
pub(super) fn charge_for(taken: &Gathered) -> Charge {
    Charge::small_batches(taken.run.count(), taken.payload + 3 * taken.run.count())
}
