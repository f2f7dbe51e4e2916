//! Tells one thread when to start each I/O and when to stop, and counts what it did.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use barelog::Extent;
use hdrhistogram::Histogram;

use crate::direction::Direction;
use crate::job::Job;
use crate::logs::{Completed, Logs};
use crate::pace::{Pace, RateCheck};
use crate::samples::Samples;

/// A thread that waits longer would not see that another has failed.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// The I/Os of one direction that completed after the ramp.
#[derive(Clone)]
pub(crate) struct Tally {
    /// In nanoseconds.
    pub(crate) latencies: Histogram<u64>,
    pub(crate) bytes: u64,
    /// Until the last of them had completed.
    pub(crate) elapsed: Duration,
    /// Of the I/Os a second, and of the bytes a second.
    pub(crate) samples: [Samples; 2],
}

impl Tally {
    pub(crate) fn new() -> Self {
        const HOUR: u64 = 3_600_000_000_000;
        let latencies = Histogram::new_with_max(HOUR, 3).expect("the bounds are valid");
        Self { latencies, bytes: 0, elapsed: Duration::ZERO, samples: Default::default() }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.latencies += &other.latencies;
        (self.bytes, self.elapsed) = (self.bytes + other.bytes, self.elapsed.max(other.elapsed));
        self.samples.iter_mut().zip(&other.samples).for_each(|(sum, more)| sum.add(more));
    }

    pub(crate) fn ios(&self) -> u64 {
        self.latencies.len()
    }

    pub(crate) fn per_second(&self, amount: u64) -> f64 {
        if amount == 0 { 0.0 } else { amount as f64 / self.elapsed.as_secs_f64() }
    }
}

/// What a thread has done so far in each direction, the ramp included.
#[derive(Default)]
pub(crate) struct Progress {
    ios: [AtomicU64; 3],
    /// The bytes of its blocks beyond the least size, which is that of every record.
    more_bytes: [AtomicU64; 3],
    pub(crate) has_ended: AtomicBool,
}

impl Progress {
    /// The I/Os, and their bytes.
    pub(crate) fn so_far(&self, job: &Job, direction: Direction) -> [u64; 2] {
        let ios = self.ios[direction as usize].load(Relaxed);
        [ios, ios * job.bs + self.more_bytes[direction as usize].load(Relaxed)]
    }
}

pub(crate) enum Next {
    /// Start this many operations. At a fixed rate it is one, whose latency counts from `due`.
    Go {
        count: usize,
        due: Option<Instant>,
    },
    /// Ask again then.
    NotBefore(Instant),
    Stop,
}

/// What looks at each completion. Most jobs have none.
struct Observers {
    logs: Option<Logs>,
    rate_checks: [Option<RateCheck>; 2],
    outcome: Result<()>,
}

pub(crate) struct Meter<'a> {
    job: &'a Job,
    ramp_end: Instant,
    end: Option<Instant>,
    pace: Option<Pace>,
    has_started: bool,
    /// The operations that may still start after the ramp.
    left: u64,
    /// The same in bytes, for blocks.
    bytes_left: u64,
    stopped: &'a AtomicBool,
    progress: &'a Progress,
    tallies: [Tally; 3],
    observers: Option<Box<Observers>>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(
        (job, thread): (&'a Job, usize),
        start: Instant,
        (tallies, logs): ([Tally; 3], Option<Logs>),
        progress: &'a Progress,
        stopped: &'a AtomicBool,
    ) -> Self {
        // The threads take turns, so that together they offer an even rate.
        let delay = (job.operation_bytes() * thread as u64) as f64 / job.numjobs as f64;
        let (ramp_end, rate_checks) = (start + job.ramp_time, job.rates.map(RateCheck::new));
        let is_observed = logs.is_some() || rate_checks.iter().any(Option::is_some);
        Self {
            job,
            ramp_end,
            end: job.runtime.map(|runtime| ramp_end + runtime),
            pace: Pace::new(job.rates, start, delay, job.seed_for("pace", thread)),
            has_started: false,
            left: u64::MAX,
            bytes_left: u64::MAX,
            stopped,
            progress,
            tallies,
            observers: is_observed
                .then(|| Box::new(Observers { logs, rate_checks, outcome: Ok(()) })),
        }
    }

    /// Ends a job that is not time based after its passes over a working set of so many bytes.
    pub(crate) fn set_pass(&mut self, working_set: u64) {
        let Some(passes) = self.job.passes else { return };
        let bytes = self.job.io_size.map_or(working_set, |amount| amount.of(working_set)).max(1);
        let ios = bytes.div_ceil(self.job.bs).min(self.job.number_ios.unwrap_or(u64::MAX));
        (self.left, self.bytes_left) = (ios.saturating_mul(passes), bytes.saturating_mul(passes));
    }

    #[inline]
    fn due(&self) -> Option<Instant> {
        self.pace.as_ref()?.due()
    }

    /// Whether no more operations start. However late a thread gets to run, its first one does.
    #[inline]
    pub(crate) fn is_over(&self, now: Instant) -> bool {
        let is_late =
            |end| (self.has_started && now >= end) || self.due().is_some_and(|due| due >= end);
        self.end.is_some_and(is_late) || self.left == 0 || self.stopped.load(Relaxed)
    }

    /// For records, which all have one size.
    #[inline(always)]
    pub(crate) fn next(&mut self, now: Instant, most: usize) -> Next {
        let next = self.admit(now, most);
        if let (Next::Go { .. }, Some(pace)) = (&next, &mut self.pace) {
            pace.advance(self.job.operation_bytes());
        }
        next
    }

    /// The direction of a mix's next block.
    #[inline]
    pub(crate) fn choose(&mut self, wanted: Direction, now: Instant) -> Direction {
        self.pace.as_mut().map_or(wanted, |pace| pace.choose(wanted, now))
    }

    /// For a block. If it is to go, `start` starts it and returns its size.
    #[inline]
    pub(crate) fn next_block(
        &mut self,
        now: Instant,
        start: impl FnOnce() -> Result<u64>,
    ) -> Result<Next> {
        let next = self.admit(now, 1);
        if let Next::Go { .. } = next {
            let bytes = start()?;
            self.pace.iter_mut().for_each(|pace| pace.advance(bytes));
            if now >= self.ramp_end {
                self.bytes_left = self.bytes_left.saturating_sub(bytes);
                self.left = self.left.min(self.bytes_left);
            }
        }
        Ok(next)
    }

    #[inline(always)]
    fn admit(&mut self, now: Instant, most: usize) -> Next {
        if self.is_over(now) {
            return Next::Stop;
        }
        let due = self.due();
        if let Some(due) = due.filter(|&due| due > now) {
            return Next::NotBefore(due.min(now + LONGEST_SLEEP));
        }
        let count = if due.is_some() { 1 } else { self.left.min(most as u64) };
        self.has_started = true;
        self.left -= if now >= self.ramp_end { count } else { 0 };
        Next::Go { count: count as usize, due }
    }

    /// Counts records or flushes that began together and were found complete together.
    #[inline]
    pub(crate) fn record(&mut self, direction: Direction, began: Instant, now: Instant, ios: u64) {
        let size = if direction == Direction::Sync { 0 } else { self.job.bs };
        self.count(direction, (began, now), ios, (size, 0));
    }

    #[inline]
    pub(crate) fn record_block(
        &mut self,
        direction: Direction,
        began: Instant,
        now: Instant,
        block: Extent,
    ) {
        add(
            &self.progress.more_bytes[direction as usize],
            block.length.saturating_sub(self.job.bs),
        );
        self.count(direction, (began, now), 1, (block.length, block.start.0));
    }

    #[inline(always)]
    fn count(
        &mut self,
        direction: Direction,
        (began, now): (Instant, Instant),
        ios: u64,
        (size, offset): (u64, u64),
    ) {
        add(&self.progress.ios[direction as usize], ios);
        if let Some(time) = now.checked_duration_since(self.ramp_end) {
            let (tally, latency) = (&mut self.tallies[direction as usize], now - began);
            tally.latencies.saturating_record_n(latency.as_nanos() as u64, ios);
            (tally.bytes, tally.elapsed) = (tally.bytes + ios * size, time);
            if self.observers.is_some() {
                self.observe(Completed { direction, time, latency, ios, size, offset });
            }
        }
    }

    #[cold]
    fn observe(&mut self, done: Completed) {
        let Some(observers) = self.observers.as_deref_mut() else { return };
        let Observers { logs, rate_checks, outcome } = observers;
        if done.direction == Direction::Sync || done.ios == 0 || outcome.is_err() {
            return;
        }
        let (direction, time) = (done.direction as usize, done.time);
        let bytes = self.tallies[direction].bytes;
        *outcome = (logs.as_mut().map_or(Ok(()), |logs| logs.add(done)))
            .and(rate_checks[direction].as_mut().map_or(Ok(()), |it| it.check(time, bytes)));
        self.stopped.fetch_or(outcome.is_err(), Relaxed);
    }

    /// A thread at a fixed rate stops early if nothing more is due, but has had the whole runtime.
    pub(crate) fn finish(mut self) -> Result<[Tally; 3]> {
        let was_cut_short = self.left == 0 || self.stopped.load(Relaxed);
        if let Some(runtime) = self.job.runtime.filter(|_| self.pace.is_some() && !was_cut_short) {
            for tally in self.tallies.iter_mut().filter(|tally| tally.ios() > 0) {
                tally.elapsed = tally.elapsed.max(runtime);
            }
        }
        if let Some(observers) = self.observers {
            observers.outcome.and(observers.logs.map_or(Ok(()), Logs::finish))?;
        }
        Ok(self.tallies)
    }
}

/// Only one thread writes a counter, so this needs no atomic addition.
#[inline]
fn add(counter: &AtomicU64, more: u64) {
    counter.store(counter.load(Relaxed) + more, Relaxed);
}

pub(crate) fn sleep_until(time: Instant) {
    std::thread::sleep(time.saturating_duration_since(Instant::now()));
}
