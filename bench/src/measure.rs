//! Starts a stage's threads together, and watches them until the last has ended.

use std::ops::RangeFrom;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::time::Instant;
use std::{panic, thread};

use anyhow::{Context, Result};
use nix::sys::prctl;

use crate::direction::Direction;
use crate::job::Job;
use crate::logs::Logs;
use crate::meter::{LONGEST_SLEEP, Meter, Tally, sleep_until};
use crate::status::{Sampler, Status, Watched};
use crate::usage::{DeviceWork, Reading, Usage};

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

/// Runs each worker on a thread of its own. If one fails, the others stop. The threads take
/// their `numbers` in turn, and name their logs by them.
pub(crate) fn run<'a>(
    jobs: Vec<(&'a Job, Vec<Worker>)>,
    numbers: &mut RangeFrom<usize>,
    device: impl Fn() -> Option<DeviceWork>,
) -> Result<Stage<'a>> {
    let (mut watched, mut workers) = (Vec::new(), Vec::new());
    let ramp = jobs.iter().map(|(job, _)| job.ramp_time).max().unwrap_or_default();
    for (job, threads) in jobs {
        for ((thread, work), number) in threads.into_iter().enumerate().zip(&mut *numbers) {
            watched.push(Watched::new(job, thread));
            workers.push((thread, work, Logs::create(&job.logs, &job.name, number)?));
        }
    }
    let mut sampler = Sampler::new(watched.len());
    // The start, or `None` if the stage cannot start.
    let gate = &OnceLock::<Option<Instant>>::new();
    let stopped = &AtomicBool::new(false);
    // Nothing is sent: it disconnects when the last thread ends.
    let (running, all_ended) = mpsc::channel();
    thread::scope(|scope| {
        let threads = workers.into_iter().zip(&watched).map(|((thread, work, logs), watched)| {
            let &Watched { job, delay, ref progress } = watched;
            let (tallies, running) = (Direction::ALL.map(|_| Tally::new()), running.clone());
            let measure = move || {
                if job.is_paced() {
                    // By default a sleep may last 50 µs too long, which would count as latency.
                    prctl::set_timerslack(1).context("cannot ask for punctual timers")?;
                }
                let start = gate.wait().context("the stage did not start")? + delay;
                wait_until(start, stopped);
                let mut meter =
                    Meter::new((job, thread), start, (tallies, logs), progress, stopped);
                let worked = work(&mut meter);
                progress.has_ended.store(true, Relaxed);
                worked.and_then(|()| meter.finish()).with_context(|| job.filename.to_string())
            };
            thread::Builder::new().name(format!("job-{}", job.number)).spawn_scoped(
                scope,
                move || {
                    let _running = running;
                    Ok((job, measure().inspect_err(|_| stopped.store(true, Relaxed))?))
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

        let mut status = Status::new(&watched, &mut sampler, start, stopped);
        if !ramp.is_zero() && !status.show_until(&all_ended, Some(start + ramp)) {
            before = Reading::now(device())?;
        }
        status.show_until(&all_ended, None);
        let last = Reading::now(device())?;
        let [_, written] = status.so_far(Direction::Write);
        drop(status);
        let (usage, whole) = (last.since(before), (last.since(first), written));
        let join = |thread: thread::ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        };
        let mut threads = threads.into_iter().map(join).collect::<Result<Vec<_>>>()?;
        sampler.add_to(threads.iter_mut().map(|(_, tallies)| tallies));
        Ok(Stage { threads, usage, whole })
    })
}

/// Waits out a `startdelay`, unless another thread fails meanwhile.
fn wait_until(start: Instant, stopped: &AtomicBool) {
    while Instant::now() < start && !stopped.load(Relaxed) {
        sleep_until(start.min(Instant::now() + LONGEST_SLEEP));
    }
}
