//! Tells one thread when to start each I/O and when to stop, and counts what it did.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use crate::job::Job;
use crate::pattern::Pattern;

/// What fio files an I/O under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
    Sync,
}

impl Direction {
    pub(crate) const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Sync];

    pub(crate) fn name(self) -> &'static str {
        ["read", "write", "sync"][self as usize]
    }
}

/// The I/Os of one direction that completed after the ramp.
#[derive(Clone)]
pub(crate) struct Tally {
    /// In nanoseconds.
    pub(crate) latencies: Histogram<u64>,
    pub(crate) bytes: u64,
    /// Until the last of them had completed.
    pub(crate) elapsed: Duration,
}

impl Tally {
    pub(crate) fn new() -> Self {
        const HOUR: u64 = 3_600_000_000_000;
        let latencies = Histogram::new_with_max(HOUR, 3).expect("the bounds are valid");
        Self { latencies, bytes: 0, elapsed: Duration::ZERO }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.latencies += &other.latencies;
        (self.bytes, self.elapsed) = (self.bytes + other.bytes, self.elapsed.max(other.elapsed));
    }

    pub(crate) fn ios(&self) -> u64 {
        self.latencies.len()
    }

    pub(crate) fn per_second(&self, amount: u64) -> f64 {
        if amount == 0 { 0.0 } else { amount as f64 / self.elapsed.as_secs_f64() }
    }
}

/// A thread's I/Os so far in each direction, the ramp's included.
pub(crate) type Progress = [AtomicU64; 3];

pub(crate) enum Next {
    /// Start this many operations. At a fixed rate it is one, whose latency counts from `due`.
    Go {
        count: usize,
        due: Option<Instant>,
    },
    NotBefore(Instant),
    Stop,
}

pub(crate) struct Meter<'a> {
    job: &'a Job,
    ramp_end: Instant,
    end: Option<Instant>,
    /// At a fixed rate, when the first operation is due, and the seconds between two.
    pace: Option<(Instant, f64)>,
    started: u64,
    /// The operations that may still start after the ramp.
    left: u64,
    stopped: &'a AtomicBool,
    progress: &'a Progress,
    tallies: [Tally; 3],
}

impl<'a> Meter<'a> {
    pub(crate) fn new(
        (job, thread): (&'a Job, usize),
        start: Instant,
        tallies: [Tally; 3],
        progress: &'a Progress,
        stopped: &'a AtomicBool,
    ) -> Self {
        let pace = job.rate_iops.map(|rate| {
            let ios = if job.rw == Pattern::Append { job.batch as f64 } else { 1.0 };
            // As in fio, the rate limits each direction of a mix, and so the commoner one.
            let share = job.read_percent.max(100 - job.read_percent) as f64 / 100.0;
            let interval = ios * share / rate as f64;
            // The threads take turns, so that together they offer an even rate.
            let phase = interval * thread as f64 / job.numjobs as f64;
            (start + Duration::from_secs_f64(phase), interval)
        });
        let ramp_end = start + job.ramp_time;
        let end = job.runtime.map(|runtime| ramp_end + runtime);
        Self { job, ramp_end, end, pace, started: 0, left: u64::MAX, stopped, progress, tallies }
    }

    /// Ends a job that is not time based after its passes, each of so many operations.
    pub(crate) fn set_pass(&mut self, operations: u64) {
        self.left = self.job.passes.map_or(u64::MAX, |passes| passes.saturating_mul(operations));
    }

    #[inline]
    fn due(&self) -> Option<Instant> {
        let (first, interval) = self.pace?;
        Some(first + Duration::from_secs_f64(interval * self.started as f64))
    }

    /// Whether no more operations start. However late a thread gets to run, its first one does.
    #[inline]
    pub(crate) fn is_over(&self, now: Instant) -> bool {
        let is_late =
            |end| (self.started > 0 && now >= end) || self.due().is_some_and(|due| due >= end);
        self.end.is_some_and(is_late) || self.left == 0 || self.stopped.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn next(&mut self, now: Instant, most: usize) -> Next {
        if self.is_over(now) {
            return Next::Stop;
        }
        let due = self.due();
        if let Some(due) = due.filter(|&due| due > now) {
            return Next::NotBefore(due);
        }
        let count = if due.is_some() { 1 } else { self.left.min(most as u64) };
        self.started += count;
        self.left -= if now >= self.ramp_end { count } else { 0 };
        Next::Go { count: count as usize, due }
    }

    /// Counts I/Os that began together and were found complete together.
    #[inline]
    pub(crate) fn record(&mut self, direction: Direction, began: Instant, now: Instant, ios: u64) {
        let progress = &self.progress[direction as usize];
        progress.store(progress.load(Relaxed) + ios, Relaxed);
        if let Some(elapsed) = now.checked_duration_since(self.ramp_end) {
            let tally = &mut self.tallies[direction as usize];
            tally.latencies.saturating_record_n((now - began).as_nanos() as u64, ios);
            tally.bytes += if direction == Direction::Sync { 0 } else { ios * self.job.bs };
            tally.elapsed = elapsed;
        }
    }

    /// A thread at a fixed rate stops early if nothing more is due, but has had the whole runtime.
    pub(crate) fn finish(mut self) -> [Tally; 3] {
        let was_cut_short = self.left == 0 || self.stopped.load(Relaxed);
        if let Some(runtime) = self.job.runtime.filter(|_| self.pace.is_some() && !was_cut_short) {
            for tally in self.tallies.iter_mut().filter(|tally| tally.ios() > 0) {
                tally.elapsed = tally.elapsed.max(runtime);
            }
        }
        self.tallies
    }
}

pub(crate) fn sleep_until(time: Instant) {
    std::thread::sleep(time.saturating_duration_since(Instant::now()));
}
