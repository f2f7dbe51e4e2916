//! Lets threads sleep until one of a set of bells is rung. One system call wakes all of a bell.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};
use rustix::time::{ClockId, clock_gettime};

use crate::write::Bells;

/// How often a signal had been rung, read before its sleeper looked at what it waits for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seen(u32);

#[derive(Debug, Default)]
pub(super) struct Signal {
    rings: AtomicU32,
    sleepers: AtomicU32,
}

impl Signal {
    pub(super) fn look(&self) -> Seen {
        Seen(self.rings.load(SeqCst))
    }

    /// Sleeps unless the signal was rung since `seen`. It may return early.
    pub(super) fn sleep(&self, seen: Seen, bells: Bells, patience: Option<Duration>) {
        let until = |patience| {
            clock_gettime(ClockId::Monotonic).checked_add(Timespec::try_from(patience).ok()?)
        };
        let bits = NonZeroU32::new(bells.0).unwrap_or(NonZeroU32::MAX);
        self.sleepers.fetch_add(1, SeqCst);
        // Each failure is an early return: a changed count, a signal handler, or the deadline.
        let _ = futex::wait_bitset(
            &self.rings,
            Flags::PRIVATE,
            seen.0,
            patience.and_then(until).as_ref(),
            bits,
        );
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Wakes at most `most` of those who sleep on any of `bells`, and says whether there was one.
    pub(super) fn ring(&self, bells: Bells, most: u32) -> bool {
        let Some(bits) = NonZeroU32::new(bells.0) else { return false };
        self.rings.fetch_add(1, SeqCst);
        self.sleepers.load(SeqCst) > 0
            && futex::wake_bitset(&self.rings, Flags::PRIVATE, most.min(i32::MAX as u32), bits)
                .is_ok_and(|woken| woken > 0)
    }
}
