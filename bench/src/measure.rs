//! Starts a stage's threads together, and watches them until the last has ended.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, Result};
use crossbeam::utils::CachePadded;
use indicatif::ProgressBar;
use nix::sys::prctl;

use crate::job::Job;
use crate::meter::{Direction, Meter, Progress, Tally};
use crate::units;
use crate::usage::{DeviceWork, Reading, Usage};

const REFRESH: Duration = Duration::from_millis(500);
/// How often the bytes written are held against `--write_limit`.
const LIMIT_CHECK: Duration = Duration::from_millis(50);

/// All that one thread does.
pub(crate) type Worker<'a> = Box<dyn FnOnce(&mut Meter) -> Result<()> + Send + 'a>;

/// Jobs that ran at the same time.
pub(crate) struct Stage<'a> {
    /// Each thread's job, and its tally for each [`Direction`].
    pub(crate) threads: Vec<(&'a Job, [Tally; 3])>,
    /// From the end of the longest ramp.
    pub(crate) usage: Usage,
    /// From the start, and the bytes that the threads wrote since. What is in flight at the end of a
    /// ramp would flatter a ratio of bytes.
    pub(crate) whole: (Usage, u64),
}

/// Runs each worker on a thread of its own. If one fails, the others stop.
pub(crate) fn run<'a>(
    jobs: Vec<(&'a Job, Vec<Worker>)>,
    device: impl Fn() -> Option<DeviceWork>,
) -> Result<Stage<'a>> {
    let each = |(job, workers): &(&'a Job, Vec<Worker>)| vec![*job; workers.len()];
    let progress: Vec<_> =
        jobs.iter().flat_map(each).map(|job| (job, CachePadded::default())).collect();
    let ramp = jobs.iter().map(|(job, _)| job.ramp_time).max().unwrap_or_default();
    // The start, or `None` if the stage cannot start.
    let gate = &OnceLock::<Option<Instant>>::new();
    let stopped = &AtomicBool::new(false);
    // Nothing is sent: it disconnects when the last thread ends.
    let (running, all_ended) = mpsc::channel();
    thread::scope(|scope| {
        let workers = jobs.into_iter().flat_map(|(_, workers)| workers.into_iter().enumerate());
        let threads = workers.zip(&progress).map(|((thread, work), &(job, ref progress))| {
            let (tallies, running) = (Direction::ALL.map(|_| Tally::new()), running.clone());
            thread::Builder::new().name(format!("job-{}", job.number)).spawn_scoped(
                scope,
                move || {
                    let _running = running;
                    if job.rate_iops.is_some() {
                        // By default a sleep may last 50 µs too long, which would count as latency.
                        prctl::set_timerslack(1).context("cannot ask for punctual timers")?;
                    }
                    let start = gate.wait().context("the stage did not start")?;
                    let mut meter = Meter::new((job, thread), start, tallies, progress, stopped);
                    work(&mut meter)
                        .inspect_err(|_| stopped.store(true, Relaxed))
                        .with_context(|| job.filename.to_string())?;
                    Ok((job, meter.finish()))
                },
            )
        });
        let ready = (threads.collect::<Result<Vec<_>, _>>())
            .context("cannot start the threads; lower --numjobs")
            .and_then(|threads| Ok((threads, Reading::now(device())?)));
        drop(running);
        let start = Instant::now();
        gate.get_or_init(|| ready.is_ok().then_some(start));
        let (threads, first) = ready?;
        let mut before = first;

        let mut status = Status::new(&progress, start, stopped);
        if !ramp.is_zero() && !status.show_until(&all_ended, Some(start + ramp)) {
            before = Reading::now(device())?;
        }
        status.show_until(&all_ended, None);
        let last = Reading::now(device())?;
        let (_, written) = status.so_far(Direction::Write);
        let (usage, whole) = (last.since(before), (last.since(first), written));
        let join = |thread: thread::ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        };
        Ok(Stage { threads: threads.into_iter().map(join).collect::<Result<_>>()?, usage, whole })
    })
}

/// Stops the threads at their limit, and shows live progress if standard error is a terminal.
struct Status<'a> {
    line: ProgressBar,
    threads: &'a [(&'a Job, CachePadded<Progress>)],
    start: Instant,
    write_limit: Option<u64>,
    stopped: &'a AtomicBool,
    /// When it was last drawn, and the I/Os and bytes read and written until then.
    last: (Instant, [(u64, u64); 2]),
}

impl<'a> Status<'a> {
    fn new(
        threads: &'a [(&'a Job, CachePadded<Progress>)],
        start: Instant,
        stopped: &'a AtomicBool,
    ) -> Self {
        let write_limit = threads.iter().filter_map(|(job, _)| job.write_limit).min();
        let (line, last) = (ProgressBar::new_spinner(), (start, [(0, 0); 2]));
        Self { line, threads, start, write_limit, stopped, last }
    }

    /// Returns whether the threads ended before the deadline.
    fn show_until(&mut self, all_ended: &Receiver<()>, deadline: Option<Instant>) -> bool {
        let period = if self.write_limit.is_some() { LIMIT_CHECK } else { REFRESH };
        loop {
            let left =
                deadline.map_or(period, |time| time.saturating_duration_since(Instant::now()));
            match all_ended.recv_timeout(left.min(period)) {
                Err(RecvTimeoutError::Timeout) if left < period => return false,
                Err(RecvTimeoutError::Timeout) => {}
                _ => return true,
            }
            if self.write_limit.is_some_and(|limit| self.so_far(Direction::Write).1 >= limit) {
                self.stopped.store(true, Relaxed);
            }
            if !self.line.is_hidden() && self.last.0.elapsed() >= REFRESH {
                self.draw();
            }
        }
    }

    /// The I/Os, and their bytes.
    fn so_far(&self, direction: Direction) -> (u64, u64) {
        self.threads.iter().fold((0, 0), |(ios, bytes), (job, progress)| {
            let more = progress[direction as usize].load(Relaxed);
            (ios + more, bytes + more * job.bs)
        })
    }

    fn draw(&mut self) {
        let now = Instant::now();
        let so_far = [Direction::Read, Direction::Write].map(|direction| self.so_far(direction));
        let (then, before) = std::mem::replace(&mut self.last, (now, so_far));
        let rate = |later: u64, earlier: u64| (later - earlier) as f64 / (now - then).as_secs_f64();
        let mut text = format!("Jobs: {} [{}s]", self.threads.len(), (now - self.start).as_secs());
        for ((letter, later), earlier) in ['r', 'w'].into_iter().zip(so_far).zip(before) {
            if later.0 > 0 {
                let (iops, bandwidth) = (rate(later.0, earlier.0), rate(later.1, earlier.1));
                text += &format!(
                    "[{letter}={}/s, {} IOPS]",
                    units::bytes(bandwidth),
                    units::count(iops)
                );
            }
        }
        let ends = self.threads.iter().map(|(job, _)| job.runtime.map(|time| time + job.ramp_time));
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
