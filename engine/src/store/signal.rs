//! Lets threads sleep until one of a set of events. One system call wakes all who wait for an event.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::sync::{AtomicU32, Futex};
use super::wake_mask::WakeMask;

/// How often a signal had been raised, read before its sleeper looked at what it waits for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seen(u32);

#[derive(Debug, Default)]
pub(super) struct Signal {
    futex: Futex,
    sleepers: AtomicU32,
}

impl Signal {
    pub(super) fn look(&self) -> Seen {
        Seen(self.futex.word.load(SeqCst))
    }

    /// Calls `pause` until the signal is raised after `seen`, for at most `patience`. Says whether it was.
    pub(super) fn spin(&self, seen: Seen, patience: Duration, pause: impl Fn()) -> bool {
        let started = Instant::now();
        while self.look().0 == seen.0 {
            if started.elapsed() >= patience {
                return false;
            }
            pause();
        }
        true
    }

    /// Sleeps unless the signal was raised since `seen`. It may return early.
    pub(super) fn sleep(&self, seen: Seen, mask: WakeMask, patience: Option<Duration>) {
        self.sleepers.fetch_add(1, SeqCst);
        self.futex.wait(seen.0, NonZeroU32::new(mask.0).unwrap_or(NonZeroU32::MAX), patience);
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Wakes at most `most` of those who sleep on any of `mask`, and says whether there was one.
    pub(super) fn raise(&self, mask: WakeMask, most: u32) -> bool {
        let Some(bits) = NonZeroU32::new(mask.0) else { return false };
        self.futex.word.fetch_add(1, SeqCst);
        self.sleepers.load(SeqCst) > 0 && self.futex.wake(bits, most) > 0
    }
}
