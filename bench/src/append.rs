//! The append load, which is the same for every engine.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use crate::data::{Noise, Payloads};
use crate::direction::Direction;
use crate::job::Job;
use crate::measure::Worker;
use crate::meter::{Meter, Next, sleep_until};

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

    /// Returns then or at the deadline. A log whose waiters make the writes cannot return early.
    fn wait_until(&mut self, token: &Self::Token, _deadline: Instant) -> Result<()> {
        self.wait(token)
    }
}

/// One for each of the job's threads, with the appender that is made for its number.
pub(crate) fn workers<'a, A: Appender + 'a>(
    job: &'a Job,
    appender: impl Fn(usize) -> A,
) -> Vec<Worker<'a>> {
    let noise = Arc::new(Noise::of_records(job.bs as usize, job.batch));
    let worker = |thread| -> Worker {
        let (appender, noise) = (appender(thread), Arc::clone(&noise));
        Box::new(move |meter| keep_in_flight(job, appender, noise.payloads(), meter))
    };
    (0..job.numjobs).map(worker).collect()
}

/// A latency runs from before the submission, so it includes any wait for admission.
///
/// In a deep pipeline the clock is read once for a *burst* of appends, before the first, and once
/// for all that are then found durable, after the last. So a latency is never understated, and is
/// overstated by two bursts' submissions at most, each a 32nd of the depth or less.
pub(crate) fn keep_in_flight(
    job: &Job,
    mut appender: impl Appender,
    mut payloads: Payloads,
    meter: &mut Meter,
) -> Result<()> {
    let burst = (job.iodepth / 32).min((64 << 10) / job.append_bytes()).max(1);
    let mut tokens = VecDeque::with_capacity(job.iodepth);
    // When each burst began, and how many of its appends are in flight.
    let mut bursts = VecDeque::with_capacity(job.iodepth);
    let mut now = Instant::now();
    loop {
        let next = meter.next(now, burst.min(job.iodepth - tokens.len()));
        match (&next, tokens.front()) {
            (&Next::Go { count, due }, _) => {
                for _ in 0..count {
                    tokens.push_back(appender.append(payloads.take())?);
                }
                bursts.push_back((due.unwrap_or(now), count));
            }
            (&Next::NotBefore(due), Some(oldest)) => appender.wait_until(oldest, due)?,
            (&Next::NotBefore(due), None) => sleep_until(due),
            (Next::Stop, Some(_)) => {}
            (Next::Stop, None) => return Ok(()),
        }
        let before = tokens.len();
        if matches!(next, Next::Stop) || before == job.iodepth {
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
            meter.record(Direction::Write, *began, now, (count * job.batch) as u64);
            (ended, *left) = (ended - count, *left - count);
            bursts.pop_front_if(|(_, left)| *left == 0);
        }
    }
}
