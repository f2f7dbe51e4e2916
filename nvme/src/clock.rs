//! Time as an argument, so that a simulation can supply its own.

use std::time::{Duration, SystemTime};

use nix::time::ClockId;

/// A source of time.
pub trait Clock: Send + Sync {
    /// Time since some fixed moment; it never goes back. Deadlines use this.
    fn elapsed(&self) -> Duration;
    /// The same, but it may lag by some milliseconds if that makes it cheaper to read.
    fn roughly_elapsed(&self) -> Duration {
        self.elapsed()
    }
    /// The time since 1970, which may jump. Timestamps use this.
    fn since_epoch(&self) -> Duration;
    /// The same, as a time of day.
    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.since_epoch()
    }
}

/// The operating system's clocks.
#[derive(Debug)]
pub(crate) struct SystemClock(Duration);

/// Every append reads a clock, and nix's wrapper cannot be inlined.
#[inline]
fn read(clock: ClockId) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // Linux has had these clocks since 2.6, and reading them cannot fail otherwise.
    // SAFETY: the call writes only to `time`, which is a valid `timespec`.
    unsafe { libc::clock_gettime(clock.as_raw(), &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Default for SystemClock {
    fn default() -> Self {
        Self(read(ClockId::CLOCK_MONOTONIC_COARSE))
    }
}

impl Clock for SystemClock {
    fn elapsed(&self) -> Duration {
        read(ClockId::CLOCK_MONOTONIC).saturating_sub(self.0)
    }

    fn roughly_elapsed(&self) -> Duration {
        read(ClockId::CLOCK_MONOTONIC_COARSE).saturating_sub(self.0)
    }

    fn since_epoch(&self) -> Duration {
        read(ClockId::CLOCK_REALTIME)
    }
}
