//! The primitives of the store, under shuttle's scheduler.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use shuttle::sync::Condvar;
pub(super) use shuttle::sync::atomic::{AtomicBool, AtomicU32};
pub(super) use shuttle::sync::{Mutex, MutexGuard};
pub(super) use shuttle::thread;

/// A futex on which no deadline ever passes. So a wake-up that is lost, and that a tick would have
/// made up for, shows as a deadlock.
#[derive(Debug, Default)]
pub(super) struct Futex {
    pub(super) word: AtomicU32,
    sleepers: Mutex<Vec<(thread::ThreadId, u32)>>,
    woken: Condvar,
}

impl Futex {
    pub(super) fn wait(&self, expected: u32, bits: NonZeroU32, _: Option<Duration>) {
        let (mut sleepers, this) = (self.sleepers.lock().unwrap(), thread::current().id());
        if self.word.load(SeqCst) == expected {
            sleepers.push((this, bits.get()));
            while sleepers.iter().any(|(sleeper, _)| *sleeper == this) {
                sleepers = self.woken.wait(sleepers).unwrap();
            }
        }
    }

    pub(super) fn wake(&self, bits: NonZeroU32, most: u32) -> usize {
        let mut sleepers = self.sleepers.lock().unwrap();
        let woken = sleepers
            .extract_if(.., |(_, wanted)| *wanted & bits.get() != 0)
            .take(most as usize)
            .count();
        self.woken.notify_all();
        woken
    }
}

pub(super) fn block_signals() {}

/// A spin ends with a real clock, which no schedule could replay.
pub(super) fn has_several_cpus() -> bool {
    false
}
