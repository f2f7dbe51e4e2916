//! Watches a stage's threads from outside, which costs them nothing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;
use indicatif::ProgressBar;

use crate::direction::Direction;
use crate::job::Job;
use crate::meter::{Progress, Tally};
use crate::samples::Samples;
use crate::units;

/// How often the rates are sampled, as in fio, and drawn.
const REFRESH: Duration = Duration::from_millis(500);
/// How often the bytes written are held against `--write_limit`.
const LIMIT_CHECK: Duration = Duration::from_millis(50);

/// One thread.
pub(crate) struct Watched<'a> {
    pub(crate) job: &'a Job,
    /// From the start of the stage to its own.
    pub(crate) delay: Duration,
    pub(crate) progress: CachePadded<Progress>,
}

impl<'a> Watched<'a> {
    pub(crate) fn new(job: &'a Job, thread: usize) -> Self {
        let [shortest, longest] = job.startdelay;
        let share = fastrand::Rng::with_seed(job.seed_for("delay", thread)).f64();
        let delay = shortest + (longest - shortest).mul_f64(share);
        Self { job, delay, progress: CachePadded::default() }
    }
}

/// Samples each thread's rates.
pub(crate) struct Sampler {
    /// When it last did, from the start of the stage.
    last: Duration,
    /// For each thread's reads and writes.
    threads: Vec<[Sampled; 2]>,
}

/// Both hold the I/Os first, and then their bytes.
#[derive(Clone, Copy, Default)]
struct Sampled {
    so_far: [u64; 2],
    rates: [Samples; 2],
}

impl Sampler {
    pub(crate) fn new(threads: usize) -> Self {
        Self { last: Duration::ZERO, threads: vec![Default::default(); threads] }
    }

    /// A sample counts only if its thread was past the ramp and at work for all of it.
    fn sample(&mut self, threads: &[Watched], now: Duration) {
        let then = std::mem::replace(&mut self.last, now);
        for (Watched { job, delay, progress }, sampled) in threads.iter().zip(&mut self.threads) {
            for (direction, sampled) in Direction::TRANSFERS.into_iter().zip(sampled) {
                let before = sampled.so_far;
                sampled.so_far = progress.so_far(job, direction);
                let is_whole = then >= *delay + job.ramp_time && !progress.has_ended.load(Relaxed);
                if is_whole && sampled.so_far[0] > before[0] {
                    for (index, rate) in sampled.rates.iter_mut().enumerate() {
                        let more = sampled.so_far[index].saturating_sub(before[index]);
                        rate.record(more as f64 / (now - then).as_secs_f64());
                    }
                }
            }
        }
    }

    /// Takes each thread's tallies.
    pub(crate) fn add_to<'a>(&self, threads: impl Iterator<Item = &'a mut [Tally; 3]>) {
        for (tallies, sampled) in threads.zip(&self.threads) {
            tallies.iter_mut().zip(sampled).for_each(|(tally, it)| tally.samples = it.rates);
        }
    }
}

/// Stops the threads at their limit, samples their rates, and shows live progress if standard
/// error is a terminal.
pub(crate) struct Status<'a> {
    line: ProgressBar,
    threads: &'a [Watched<'a>],
    sampler: &'a mut Sampler,
    start: Instant,
    write_limit: Option<u64>,
    stopped: &'a AtomicBool,
    /// When it was last drawn, and the I/Os and bytes read and written until then.
    last: (Instant, [[u64; 2]; 2]),
}

impl<'a> Status<'a> {
    pub(crate) fn new(
        threads: &'a [Watched<'a>],
        sampler: &'a mut Sampler,
        start: Instant,
        stopped: &'a AtomicBool,
    ) -> Self {
        let write_limit = threads.iter().filter_map(|thread| thread.job.write_limit).min();
        let (line, last) = (ProgressBar::new_spinner(), (start, [[0; 2]; 2]));
        Self { line, threads, sampler, start, write_limit, stopped, last }
    }

    /// Returns whether the threads ended before the deadline.
    pub(crate) fn show_until(
        &mut self,
        all_ended: &Receiver<()>,
        deadline: Option<Instant>,
    ) -> bool {
        let period = if self.write_limit.is_some() { LIMIT_CHECK } else { REFRESH };
        loop {
            let left =
                deadline.map_or(period, |time| time.saturating_duration_since(Instant::now()));
            match all_ended.recv_timeout(left.min(period)) {
                Err(RecvTimeoutError::Timeout) if left < period => return false,
                Err(RecvTimeoutError::Timeout) => {}
                _ => return true,
            }
            if self.write_limit.is_some_and(|limit| self.so_far(Direction::Write)[1] >= limit) {
                self.stopped.store(true, Relaxed);
            }
            let now = self.start.elapsed();
            if now >= self.sampler.last + REFRESH {
                self.sampler.sample(self.threads, now);
                if !self.line.is_hidden() {
                    self.draw();
                }
            }
        }
    }

    /// The I/Os, and their bytes.
    pub(crate) fn so_far(&self, direction: Direction) -> [u64; 2] {
        let each = self.threads.iter().map(|thread| thread.progress.so_far(thread.job, direction));
        each.fold([0; 2], |sum, more| [sum[0] + more[0], sum[1] + more[1]])
    }

    fn draw(&mut self) {
        let now = Instant::now();
        let so_far = Direction::TRANSFERS.map(|direction| self.so_far(direction));
        let (then, before) = std::mem::replace(&mut self.last, (now, so_far));
        let rate = |later: u64, earlier: u64| (later - earlier) as f64 / (now - then).as_secs_f64();
        let mut text = format!("Jobs: {} [{}s]", self.threads.len(), (now - self.start).as_secs());
        for ((letter, later), earlier) in ['r', 'w'].into_iter().zip(so_far).zip(before) {
            if later[0] > 0 {
                let (iops, bandwidth) = (rate(later[0], earlier[0]), rate(later[1], earlier[1]));
                text += &format!(
                    "[{letter}={}/s, {} IOPS]",
                    units::bytes(bandwidth),
                    units::count(iops)
                );
            }
        }
        let ends =
            self.threads.iter().map(|it| Some(it.delay + it.job.ramp_time + it.job.runtime?));
        if let Some(end) = ends.collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max())
        {
            text += &format!("[eta {}s]", end.saturating_sub(now - self.start).as_secs());
        }
        self.line.set_message(text);
    }
}

impl Drop for Status<'_> {
    fn drop(&mut self) {
        self.line.finish_and_clear();
    }
}
