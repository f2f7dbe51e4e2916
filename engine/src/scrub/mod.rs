//! The scrub: finds damage before a reader does, while a lost copy can still be replaced.
//!
//! This file decides when a [`Pass`] runs, and how fast. A store that is not in use has
//! [`verify`](crate::verify()) instead.

mod finding;
mod pass;
mod report;

use std::mem;
use std::task::Poll;
use std::time::Duration;

pub(crate) use self::finding::{Finding, check_next};
pub(crate) use self::pass::Context;
use self::pass::{Advance, Pass};
pub use self::report::Scrub;
use crate::event::{Event, Trigger};
use crate::storage::Storage;
use crate::token::Token;
use crate::{Error, Result};

const LONGEST_BURST: Duration = Duration::from_millis(10);

pub(crate) struct Scrubs {
    /// The pass that is running, and those who wait for it.
    running: Option<(Box<Pass>, Vec<Token>)>,
    /// They wait for the next pass, since the running one may be past what they want checked.
    requests: Vec<Token>,
    /// In bytes a second: that of the running pass, and the highest that a request has asked for.
    rate: u64,
    requested_rate: u64,
    /// When there is something to do, unless the device or a request will say so.
    due: Option<Duration>,
    /// When the pass has earned its next step.
    paced_until: Duration,
    last: Option<Scrub>,
    /// Another process has changed the store under the running pass.
    is_overtaken: bool,
}

impl Scrubs {
    pub(crate) fn new(storage: &Storage) -> Self {
        let (running, requests, paced_until, last) = Default::default();
        let (rate, requested_rate, due) = (0, 0, next_pass(storage));
        Self {
            running,
            requests,
            rate,
            requested_rate,
            due,
            paced_until,
            last,
            is_overtaken: false,
        }
    }

    pub(crate) fn due(&self) -> Option<Duration> {
        self.due
    }

    /// The same, but for the start of a periodic pass, until which the store counts as idle.
    pub(crate) fn step_due(&self) -> Option<Duration> {
        self.due.filter(|_| self.running.is_some() || !self.requests.is_empty())
    }

    /// Asks for a pass that begins after this call.
    pub(crate) fn request(&mut self, rate: u64) -> Token {
        self.requested_rate = self.requested_rate.max(rate);
        let token = Token::background();
        self.requests.push(token.clone());
        // A periodic pass gives way.
        self.running.take_if(|(_, tokens)| tokens.is_empty());
        if self.running.is_none() {
            self.due = Some(Duration::ZERO);
        }
        token
    }

    /// Fails every token, since no pass will end.
    pub(crate) fn abandon(&self, error: &Error) {
        let running = self.running.iter().flat_map(|(_, tokens)| tokens);
        running.chain(&self.requests).for_each(|token| token.resolve(Err(error)));
    }

    /// Fails the running pass, which could mistake reused space for damage.
    pub(crate) fn overtake(&mut self) {
        self.is_overtaken = true;
    }

    pub(crate) fn last(&self) -> Option<&Scrub> {
        self.last.as_ref()
    }

    /// Whether it is time for a [`step`](Self::step).
    #[inline]
    pub(crate) fn is_ready(&self, storage: &Storage) -> bool {
        self.due.map_or(self.running.is_some(), |due| due <= storage.clock.elapsed())
    }

    /// Takes one step of the scrub.
    pub(crate) fn step(&mut self, mut context: Context, events: &mut Vec<Event>) {
        let now = context.reader.storage.clock.elapsed();
        let (mut pass, tokens) = self.running.take().unwrap_or_else(|| {
            tracing::info!("a scrub begins");
            self.paced_until = now;
            self.is_overtaken = false;
            self.rate =
                mem::take(&mut self.requested_rate).max(context.reader.storage.options.scrub_rate);
            (Box::new(Pass::new(&context)), mem::take(&mut self.requests))
        });
        let queue = &context.reader.storage.queue;
        let outcome = match self.is_overtaken || (queue.is_beside_writer() && queue.has_writer()) {
            false => pass.step(&mut context),
            true => Poll::Ready(Err(Error::Unsuitable(
                "another process writes the store, so only that one can scrub it; check it with \
                 `barelog verify` instead"
                    .into(),
            ))),
        };
        let earned = Duration::from_secs_f64(pass.take_cost() as f64 / self.rate as f64);
        // Waits for the device count towards the pace, and a long one buys only a short burst.
        let since = self.paced_until.max(now.saturating_sub(LONGEST_BURST));
        self.paced_until = since + earned;
        self.due = match outcome {
            Poll::Pending => Some(self.paced_until).filter(|&until| until > now),
            Poll::Ready(Ok(Advance::More)) => Some(self.paced_until),
            Poll::Ready(Ok(Advance::Done)) => {
                return self.end(Ok(pass.report), &tokens, context.reader.storage, events);
            }
            Poll::Ready(Err(error)) => {
                return self.end(Err(error), &tokens, context.reader.storage, events);
            }
        };
        self.running = Some((pass, tokens));
    }

    fn end(
        &mut self,
        outcome: Result<Scrub>,
        tokens: &[Token],
        storage: &Storage,
        events: &mut Vec<Event>,
    ) {
        match &outcome {
            Ok(Scrub { records, bytes, damage, .. }) => {
                tracing::info!(records, bytes, damage = damage.len(), "a scrub has ended");
            }
            Err(error) => tracing::warn!(%error, "a scrub has failed"),
        }
        tokens.iter().for_each(|token| token.resolve(outcome.as_ref().map(drop)));
        events.push(Event::Resolved(Trigger::Background));
        self.last = outcome.ok().or(self.last.take());
        self.due = if self.requests.is_empty() { next_pass(storage) } else { Some(Duration::ZERO) };
    }
}

impl Drop for Scrubs {
    fn drop(&mut self) {
        self.abandon(&Error::Closed);
    }
}

fn next_pass(storage: &Storage) -> Option<Duration> {
    storage.clock.elapsed().checked_add(storage.options.scrub_interval?)
}
