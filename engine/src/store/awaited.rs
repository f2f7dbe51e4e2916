//! What a task can wait for.

use std::sync::Arc;

use barelog_segments::PartitionId;
use rustc_hash::FxHashSet;

use super::wake_mask::WakeMask;
use crate::polled;
use crate::storage::Load;

pub(super) enum Awaited {
    Token(polled::Token),
    Event(WakeMask),
    Load(Arc<Load>),
    /// A change of a partition that is watched.
    Partition(PartitionId),
}

impl Awaited {
    /// Whether the task has reason to run, after `events` and changes of the partitions in `moved`.
    pub(super) fn has_come(&self, events: WakeMask, moved: &FxHashSet<PartitionId>) -> bool {
        events == WakeMask::ALL
            || match self {
                Self::Token(token) => token.outcome().is_some(),
                Self::Event(mask) => events.has(*mask),
                Self::Load(load) => load.poll().is_ready(),
                Self::Partition(id) => moved.contains(id),
            }
    }
}
