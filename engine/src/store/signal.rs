//! Lets threads sleep until one of a set of bells is rung. One system call wakes all of a bell.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::sync::{AtomicU32, Futex};
use crate::write::Bells;

/// How often a signal had been rung, read before its sleeper looked at what it waits for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seen(u32);

#[derive(Debug, Default)]
pub(super) struct Signal {
    rings: Futex,
    sleepers: AtomicU32,
}

impl Signal {
    pub(super) fn look(&self) -> Seen {
        Seen(self.rings.word.load(SeqCst))
    }

    /// Sleeps unless the signal was rung since `seen`. It may return early.
    pub(super) fn sleep(&self, seen: Seen, bells: Bells, patience: Option<Duration>) {
        self.sleepers.fetch_add(1, SeqCst);
        self.rings.wait(seen.0, NonZeroU32::new(bells.0).unwrap_or(NonZeroU32::MAX), patience);
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Wakes at most `most` of those who sleep on any of `bells`, and says whether there was one.
    pub(super) fn ring(&self, bells: Bells, most: u32) -> bool {
        let Some(bits) = NonZeroU32::new(bells.0) else { return false };
        self.rings.word.fetch_add(1, SeqCst);
        self.sleepers.load(SeqCst) > 0 && self.rings.wake(bits, most) > 0
    }
}
