//! Starts a job's threads together, and counts time, CPU and latency.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};

/// The latency of every I/O that completed, in nanoseconds, and so their number.
pub(crate) struct Latencies(pub(crate) Histogram<u64>);

impl Latencies {
    fn new() -> Self {
        const HOUR: u64 = 3_600_000_000_000;
        Self(Histogram::new_with_max(HOUR, 3).expect("the bounds are valid"))
    }

    pub(crate) fn record(&mut self, latency: Duration, ios: u64) {
        self.0.saturating_record_n(latency.as_nanos() as u64, ios);
    }
}

/// Tells the threads when to stop submitting.
pub(crate) struct Timer {
    start: Instant,
    runtime: Duration,
    failed: AtomicBool,
}

impl Timer {
    pub(crate) fn is_running(&self, now: Instant) -> bool {
        now - self.start < self.runtime && !self.failed.load(Relaxed)
    }
}

/// What the whole process used, an engine's own threads included.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    pub(crate) user: Duration,
    pub(crate) system: Duration,
    pub(crate) context_switches: u64,
    pub(crate) allocations: u64,
}

impl Cpu {
    fn now() -> Result<Self> {
        let usage = getrusage(UsageWho::RUSAGE_SELF).context("cannot read the CPU time")?;
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        let switches = usage.voluntary_context_switches() + usage.involuntary_context_switches();
        Ok(Self {
            user: duration(usage.user_time()),
            system: duration(usage.system_time()),
            context_switches: switches as u64,
            allocations: crate::allocations::count(),
        })
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            user: self.user.saturating_sub(earlier.user),
            system: self.system.saturating_sub(earlier.system),
            context_switches: self.context_switches - earlier.context_switches,
            allocations: self.allocations - earlier.allocations,
        }
    }
}

/// All the threads of a run, as one.
pub(crate) struct Measurement {
    /// From the start until the last I/O in flight has completed.
    pub(crate) elapsed: Duration,
    pub(crate) cpu: Cpu,
    pub(crate) latencies: Latencies,
}

/// Runs each worker on a thread of its own. If one fails, the others stop.
pub(crate) fn run<W>(runtime: Duration, workers: Vec<W>) -> Result<Measurement>
where
    W: FnOnce(&Timer, &mut Latencies) -> Result<()> + Send,
{
    // It is set to `None` if the run cannot start.
    let gate = &OnceLock::<Option<Timer>>::new();
    thread::scope(|scope| {
        let spawn = |(number, worker): (usize, W)| {
            let mut latencies = Latencies::new();
            thread::Builder::new().name(format!("job-{number}")).spawn_scoped(scope, move || {
                if let Some(timer) = gate.wait() {
                    worker(timer, &mut latencies)
                        .inspect_err(|_| timer.failed.store(true, Relaxed))?;
                }
                anyhow::Ok(latencies)
            })
        };
        let threads: Result<Vec<_>, _> = workers.into_iter().enumerate().map(spawn).collect();
        let ready = threads
            .context("cannot start the threads; lower --numjobs")
            .and_then(|threads| Ok((threads, Cpu::now()?)));
        let start = Instant::now();
        gate.get_or_init(|| ready.is_ok().then(|| Timer { start, runtime, failed: false.into() }));
        let (threads, cpu_before) = ready?;

        let join = |thread: thread::ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        };
        let each: Vec<Latencies> = threads.into_iter().map(join).collect::<Result<_>>()?;
        let (elapsed, cpu) = (start.elapsed(), Cpu::now()?.since(cpu_before));
        let mut latencies = Latencies::new();
        each.iter().for_each(|one| latencies.0 += &one.0);
        Ok(Measurement { elapsed, cpu, latencies })
    })
}
