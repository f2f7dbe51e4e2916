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

    /// Never waits.
    fn is_durable(&mut self, token: &Self::Token) -> Result<bool>;

    /// Returns once the append is durable.
    fn wait(&mut self, token: &Self::Token) -> Result<()>;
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

/// A latency runs from before the submission, so it includes any wait for admission.
///
/// In a deep pipeline the clock is read once for a *burst* of appends, before the first, and once
/// for all that are then found durable, after the last. So a latency is never understated, and is
/// overstated by two bursts' submissions at most, each a 32nd of the depth or less.
fn keep_in_flight(
    job: &Job,
    mut appender: impl Appender,
    mut payloads: Payloads,
    timer: &Timer,
    latencies: &mut Latencies,
) -> Result<()> {
    let burst = (job.iodepth / 32).min((64 << 10) / job.append_bytes()).max(1);
    let mut tokens = VecDeque::with_capacity(job.iodepth);
    // When each burst began, and how many of its appends are in flight.
    let mut bursts = VecDeque::with_capacity(job.iodepth);
    let mut now = Instant::now();
    let mut submitting = true;
    while submitting || !tokens.is_empty() {
        if submitting {
            let count = burst.min(job.iodepth - tokens.len());
            for _ in 0..count {
                tokens.push_back(appender.append(payloads.take())?);
            }
            bursts.push_back((now, count));
        }
        let before = tokens.len();
        if !submitting || before == job.iodepth {
            appender.wait(&tokens[0])?;
            tokens.pop_front();
        }
        while let Some(token) = tokens.front()
            && appender.is_durable(token)?
        {
            tokens.pop_front();
        }
        now = Instant::now();
        let mut ended = before - tokens.len();
        while ended > 0 {
            let (began, left) = &mut bursts[0];
            let count = ended.min(*left);
            latencies.record(now - *began, (count * job.batch) as u64);
            (ended, *left) = (ended - count, *left - count);
            bursts.pop_front_if(|(_, left)| *left == 0);
        }
        submitting = timer.is_running(now);
    }
    Ok(())
}
