//! The append load, which is the same for every engine.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;

use crate::data::{Noise, Payloads};
use crate::job::Job;
use crate::measure::{self, Latencies, Measurement, Timer};

/// One thread's way into a log.
pub(crate) trait Appender: Send {
    /// Stands for an append in flight.
    type Token;

    /// Submits `--batch` records of `--bs` bytes, which lie one after the other in `payload`.
    fn append(&mut self, payload: &[u8]) -> Result<Self::Token>;

    /// Returns once the append is durable.
    fn wait(&mut self, token: Self::Token) -> Result<()>;
}

/// Runs the job, with a thread for each appender.
pub(crate) fn run(job: &Job, appenders: Vec<impl Appender>) -> Result<Measurement> {
    let noise = Noise::new(job.append_bytes());
    let worker = |appender| {
        let payloads = noise.payloads();
        move |timer: &Timer, latencies: &mut Latencies| {
            keep_in_flight(job, appender, payloads, timer, latencies)
        }
    };
    measure::run(job.runtime, appenders.into_iter().map(worker).collect())
}

/// A latency runs from before the submission, so it includes any wait for admission. The clock is
/// read once per append: the end of one is the start of the next.
fn keep_in_flight(
    job: &Job,
    mut appender: impl Appender,
    mut payloads: Payloads,
    timer: &Timer,
    latencies: &mut Latencies,
) -> Result<()> {
    let mut in_flight = VecDeque::with_capacity(job.iodepth);
    let mut now = Instant::now();
    let mut submitting = true;
    loop {
        if submitting {
            in_flight.push_back((appender.append(payloads.take())?, now));
        }
        if submitting && in_flight.len() < job.iodepth {
            now = Instant::now();
        } else {
            let Some((token, submitted)) = in_flight.pop_front() else { return Ok(()) };
            appender.wait(token)?;
            now = Instant::now();
            latencies.record(now - submitted, job.batch as u64);
        }
        submitting = timer.is_running(now);
    }
}
