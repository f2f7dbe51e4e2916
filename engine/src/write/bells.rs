//! What a waiting thread sleeps on.

use std::ops::BitOrAssign;

use barelog_wal::GroupSequence;

use super::BodyBatchId;

/// A set of events that a thread can sleep until. Groups and body batches share a few bits in turn, so
/// that a group's acknowledgement wakes its own waiters and, as a rule, no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bells(pub(crate) u32);

impl Bells {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self(u32::MAX);
    /// Something that admission waits for may have come back.
    pub(crate) const ROOM: Self = Self(1 << 29);
    pub(crate) const READ: Self = Self(1 << 30);
    pub(crate) const CHECKPOINT: Self = Self(1 << 31);

    pub(crate) fn has(self, bell: Self) -> bool {
        self.0 & bell.0 != 0
    }

    pub(crate) fn of_group(group: GroupSequence) -> Self {
        Self(1 << (group.0 % 13))
    }

    pub(crate) fn of_body_batch(body_batch: BodyBatchId) -> Self {
        Self(1 << (13 + body_batch.0 % 16))
    }
}

impl BitOrAssign for Bells {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
