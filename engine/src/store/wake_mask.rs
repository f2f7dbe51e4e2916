//! What a waiting thread sleeps on.

use std::ops::BitOrAssign;

use crate::event::{Event, Trigger};

/// The events that a thread sleeps until, as the bits of a futex. Groups and body batches share a
/// few bits in rotation, so that an acknowledgement wakes its own waiters and, as a rule, no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct WakeMask(pub(super) u32);

const GROUP_BITS: u32 = 13;
const BODY_BATCH_BITS: u32 = 16;

impl WakeMask {
    pub(super) const NONE: Self = Self(0);
    pub(super) const ALL: Self = Self(u32::MAX);
    /// Something that admission waits for may have come back.
    pub(super) const ROOM: Self = Self(1 << 29);
    pub(super) const READ: Self = Self(1 << 30);
    const BACKGROUND: Self = Self(1 << 31);

    pub(super) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl From<Trigger> for WakeMask {
    fn from(trigger: Trigger) -> Self {
        match trigger {
            Trigger::Group(number) => Self(1 << (number % GROUP_BITS)),
            Trigger::BodyBatch(id) => Self(1 << (GROUP_BITS + id.0 % BODY_BATCH_BITS)),
            Trigger::Background => Self::BACKGROUND,
        }
    }
}

impl From<Event> for WakeMask {
    fn from(event: Event) -> Self {
        match event {
            Event::Resolved(trigger) => trigger.into(),
            Event::Room => Self::ROOM,
            Event::Read => Self::READ,
            // Followers wait as tasks, each for its own partition.
            Event::Moved(_) => Self::NONE,
            Event::Halted => Self::ALL,
        }
    }
}

impl BitOrAssign for WakeMask {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
