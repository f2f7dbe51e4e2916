//! The scrub: finds damage before a reader does, while a lost copy can still be replaced.
//!
//! This file decides when a [`Pass`] runs, and how fast. A store that is not in use has
//! [`verify()`] instead.

mod finding;
mod pass;
mod verify;

use std::mem;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use self::pass::{Advance, Pass};
pub use self::verify::{Verification, verify};
use crate::polled::{Core, Token};
use crate::storage::Storage;
use crate::write::Bells;
use crate::{Damage, Error, Result};

const LONGEST_BURST: Duration = Duration::from_millis(10);

/// What one scrub found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scrub {
    /// When it began.
    pub began: SystemTime,
    /// How many partitions it went through.
    pub partitions: u64,
    /// How many records are intact.
    pub records: u64,
    /// Their payload bytes.
    pub bytes: u64,
    /// The damage, in up to 10,000 places. A writable store has repaired that with an intact
    /// copy, as far as its space allowed.
    pub damage: Vec<Damage>,
    /// How many more places there are.
    pub unlisted_damage: u64,
}

pub(crate) struct Scrubs {
    /// The pass that is running, and those who wait for it.
    running: Option<(Box<Pass>, Vec<Token>)>,
    /// They wait for the next pass, since the running one may be past what they want checked.
    requests: Vec<Token>,
    /// When there is something to do, unless the device or a request will say so.
    due: Option<Duration>,
    /// When the pass has earned its next step.
    paced_until: Duration,
    last: Option<Scrub>,
}

impl Scrubs {
    pub(crate) fn new(storage: &Storage) -> Self {
        let (running, requests, paced_until, last) = Default::default();
        Self { running, requests, due: next_pass(storage), paced_until, last }
    }

    pub(crate) fn due(&self) -> Option<Duration> {
        self.due
    }

    /// The same, but for the start of a periodic pass, until which the store counts as idle.
    pub(crate) fn step_due(&self) -> Option<Duration> {
        self.due.filter(|_| self.running.is_some() || !self.requests.is_empty())
    }
}

impl Drop for Scrubs {
    fn drop(&mut self) {
        let running = self.running.iter().flat_map(|(_, tokens)| tokens);
        running.chain(&self.requests).for_each(|token| token.resolve(Err(&Error::Closed)));
    }
}

fn next_pass(storage: &Storage) -> Option<Duration> {
    storage.clock.elapsed().checked_add(storage.options.scrub_interval?)
}

impl Core {
    /// Asks for a scrub, as [`Store::scrub`](crate::Store::scrub) does. It advances as the core
    /// is polled, and when the token is resolved, [`last_scrub`](Self::last_scrub) has its report.
    pub fn scrub(&mut self) -> Token {
        // A scrub is background work, which no waiting caller should take on.
        let token = Token::alone(Bells::CHECKPOINT);
        let scrubs = &mut self.scrubs;
        scrubs.requests.push(token.clone());
        // A periodic pass gives way.
        scrubs.running.take_if(|(_, tokens)| tokens.is_empty());
        if scrubs.running.is_none() {
            scrubs.due = Some(Duration::ZERO);
        }
        token
    }

    /// The report of the last scrub that has finished since the open, if any.
    pub fn last_scrub(&self) -> Option<&Scrub> {
        self.scrubs.last.as_ref()
    }

    /// Takes one step of the scrub, if it is time.
    #[inline]
    pub(crate) fn advance_scrub(&mut self) {
        let ready = match self.scrubs.due {
            Some(due) => due <= self.storage.clock.elapsed(),
            None => self.scrubs.running.is_some(),
        };
        if ready {
            self.step_scrub();
        }
    }

    fn step_scrub(&mut self) {
        let now = self.storage.clock.elapsed();
        let (mut pass, tokens) = self.scrubs.running.take().unwrap_or_else(|| {
            tracing::info!("a scrub begins");
            self.scrubs.paced_until = now;
            (Box::new(Pass::new(self)), mem::take(&mut self.scrubs.requests))
        });
        let outcome = pass.step(self);
        let rate = self.storage.options.scrub_rate;
        let earned = Duration::from_secs_f64(pass.take_cost() as f64 / rate as f64);
        // Waits for the device count towards the pace, and a long one buys only a short burst.
        let since = self.scrubs.paced_until.max(now.saturating_sub(LONGEST_BURST));
        self.scrubs.paced_until = since + earned;
        self.scrubs.due = match outcome {
            Poll::Pending => Some(self.scrubs.paced_until).filter(|&until| until > now),
            Poll::Ready(Ok(Advance::More)) => Some(self.scrubs.paced_until),
            Poll::Ready(Ok(Advance::Done)) => return self.end_scrub(Ok(pass.report), &tokens),
            Poll::Ready(Err(error)) => return self.end_scrub(Err(error), &tokens),
        };
        self.scrubs.running = Some((pass, tokens));
    }

    fn end_scrub(&mut self, outcome: Result<Scrub>, tokens: &[Token]) {
        match &outcome {
            Ok(Scrub { records, bytes, damage, .. }) => {
                tracing::info!(records, bytes, damage = damage.len(), "a scrub has ended");
            }
            Err(error) => tracing::warn!(%error, "a scrub has failed"),
        }
        tokens.iter().for_each(|token| token.resolve(outcome.as_ref().map(drop)));
        self.writes.rung |= Bells::CHECKPOINT;
        let scrubs = &mut self.scrubs;
        scrubs.last = outcome.ok().or(scrubs.last.take());
        scrubs.due = if scrubs.requests.is_empty() {
            next_pass(&self.storage)
        } else {
            Some(Duration::ZERO)
        };
    }
}
