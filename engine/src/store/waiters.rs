//! Counts the threads that wait for groups, so that those who commit together stay together.
//!
//! A thread whose group has just been acknowledged often appends again at once. If the next group
//! were written before it could, the threads would split into two halves that take turns, and each
//! append would wait for two commits. So the next group waits until they have all left their waits.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use barelog_wal::GroupSequence;

use super::sync::AtomicU32;

#[derive(Debug, Default)]
pub(super) struct Waiters {
    all: AtomicU32,
    /// Those who came while `group` was the next to be written. Both change only under the lock.
    joined: AtomicU32,
    group: AtomicU32,
}

impl Waiters {
    /// Notes which group is the next to be written.
    #[inline]
    pub(super) fn follow(&self, next: GroupSequence) {
        let next = next.0 as u32;
        if self.group.load(Relaxed) != next {
            self.group.store(next, Relaxed);
            self.joined.store(0, Relaxed);
        }
    }

    /// Counts a thread that has the lock.
    #[inline]
    pub(super) fn enter(&self) {
        self.joined.store(self.joined.load(Relaxed).wrapping_add(1), Relaxed);
        self.all.fetch_add(1, SeqCst);
    }

    /// Returns whether only those are left who wait for the next group, and there are some.
    #[inline]
    pub(super) fn leave(&self) -> bool {
        let left = self.all.fetch_sub(1, SeqCst) - 1;
        left > 0 && left <= self.joined.load(SeqCst)
    }

    /// How many wait.
    pub(super) fn count(&self) -> u32 {
        self.all.load(SeqCst)
    }

    /// Whether some still wait for an earlier group.
    #[inline]
    pub(super) fn any_earlier(&self) -> bool {
        self.all.load(SeqCst) > self.joined.load(SeqCst)
    }
}
