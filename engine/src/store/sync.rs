//! The threads, locks and futex that the store is built on. Its unit tests put a model checker's
//! in their place.

use std::num::NonZeroU32;
pub(super) use std::sync::atomic::{AtomicBool, AtomicU32};
pub(super) use std::sync::{Mutex, MutexGuard};
pub(super) use std::thread;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use rustix::thread::futex::{self, Flags, Timespec};
use rustix::time::{ClockId, clock_gettime};

#[derive(Debug, Default)]
pub(super) struct Futex {
    pub(super) word: AtomicU32,
}

impl Futex {
    /// Sleeps if the word is `expected`, until a wake that shares one of `bits`.
    pub(super) fn wait(&self, expected: u32, bits: NonZeroU32, patience: Option<Duration>) {
        let until = patience.and_then(|patience| {
            clock_gettime(ClockId::Monotonic).checked_add(Timespec::try_from(patience).ok()?)
        });
        // Each failure is an early return: a changed word, a signal handler, or the deadline.
        let _ = futex::wait_bitset(&self.word, Flags::PRIVATE, expected, until.as_ref(), bits);
    }

    /// Wakes at most `most` sleepers, and returns how many.
    pub(super) fn wake(&self, bits: NonZeroU32, most: u32) -> usize {
        futex::wake_bitset(&self.word, Flags::PRIVATE, most.min(i32::MAX as u32), bits).unwrap_or(0)
    }
}

/// Leaves the host's signals to the host's threads, except a profiler's, which is for the thread
/// that used the CPU.
pub(super) fn block_signals() {
    let mut signals = SigSet::all();
    signals.remove(Signal::SIGPROF);
    // It fails only for a set that is not valid.
    let _ = signals.thread_block();
}

pub(super) fn has_several_cpus() -> bool {
    rustix::thread::sched_getaffinity(None).is_ok_and(|cpus| cpus.count() > 1)
}
