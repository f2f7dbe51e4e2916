//! Compaction: wins back the space that dropped records have left between live ones, and at the end
//! of a file.
//!
//! This file decides when a [`Pass`] runs. A pass chooses [`victims`], has a [`search`] find the
//! lists that name spans there, and has ordinary checkpoints move those. So a crash at any point
//! leaves the old place or the new, and readers go on as they do across any checkpoint.

mod pass;
mod search;
mod victims;

use std::task::Poll;
use std::time::Duration;

pub(crate) use self::pass::Context;
use self::pass::{Effort, Pass};
use crate::event::{Event, Trigger};
use crate::partition::Partitions;
use crate::storage::Storage;
use crate::token::Token;
use crate::{Error, Result};

/// Less than this is not worth a pass in the background.
const LEAST_GAIN: u64 = 16 << 20;
/// How often it looks for space that was dropped.
const PERIOD: Duration = Duration::from_secs(1);
/// A file is shortened once it has been far too long for this time, with few writes.
const OVERSIZED_FOR: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Compactions {
    /// The pass that is running, and those who wait for it.
    running: Option<(Box<Pass>, Vec<Token>)>,
    /// They wait for the next pass, since the running one may be past what they have dropped.
    requests: Vec<Token>,
    /// A submission lacks space.
    urged: bool,
    /// The token of the close, which follows the running pass.
    then_close: Option<Token>,
    /// Whether the pass stopped only to let others have the core.
    yielded: bool,
    /// The dead bytes that the last pass left, which another would leave too.
    residue: u64,
    /// What the file would have won when the last pass had done what it could.
    surplus_left: u64,
    /// With the bytes that the device had written by then.
    oversized_since: Option<(Duration, u64)>,
    next_look: Duration,
    /// How many changes had dropped records at the last look.
    drops_seen: u64,
}

impl Compactions {
    /// Asks for a thorough pass that begins after this call.
    pub(crate) fn request(&mut self) -> Token {
        let token = Token::background();
        self.requests.push(token.clone());
        token
    }

    /// Asks for a pass on behalf of a submission that lacks space. Returns false if none would help.
    pub(crate) fn urge(&mut self, storage: &Storage) -> bool {
        self.urged |= storage.room_for_compaction > 0 && self.running.is_none();
        self.is_active()
    }

    /// Makes the closing checkpoint, after giving back what the last trims have freed, if that is much.
    pub(crate) fn close(&mut self, context: Context) -> Token {
        let waiting = self.running.take().into_iter().flat_map(|(_, tokens)| tokens);
        waiting.chain(self.requests.drain(..)).for_each(|token| token.resolve(Err(&Error::Closed)));
        let (storage, spare) = (&*context.storage, context.writes.spare(context.storage));
        let gives_back = storage.queue.geometry().growable && !storage.options.restoring;
        if !gives_back
            || !(has_dropped_much(context.partitions, storage) || self.is_oversized(storage, spare))
        {
            (self.next_look, self.urged) = (Duration::MAX, false);
            return context.checkpoints.request(context.writes, true);
        }
        (self.running, self.yielded) =
            (Some((Box::new(Pass::new(Effort::Closing)), Vec::new())), true);
        self.then_close.insert(Token::background()).clone()
    }

    pub(crate) fn is_active(&self) -> bool {
        self.running.is_some() || self.urged || !self.requests.is_empty()
    }

    /// Whether a [`step`](Self::step) has something to do that no completion announces.
    pub(crate) fn is_due(&self) -> bool {
        if self.running.is_some() { self.yielded } else { self.is_active() }
    }

    /// When it next looks for work by itself.
    pub(crate) fn next_look(&self, partitions: &Partitions) -> Option<Duration> {
        let has_news = partitions.drops != self.drops_seen || self.oversized_since.is_some();
        (has_news && self.running.is_none()).then_some(self.next_look)
    }

    /// Begins a pass if one is due, and takes a step of it.
    pub(crate) fn step(&mut self, mut context: Context, events: &mut Vec<Event>) {
        if self.running.is_none() && self.next_look < Duration::MAX {
            self.running = self.choose(&mut context).map(|effort| {
                tracing::debug!(?effort, "a compaction begins");
                self.urged = false;
                (Box::new(Pass::new(effort)), std::mem::take(&mut self.requests))
            });
        }
        let Some((pass, _)) = &mut self.running else { return };
        let outcome = pass.step(&mut context);
        self.yielded = matches!(outcome, Poll::Ready(Ok(false)));
        if let Poll::Ready(outcome @ (Ok(true) | Err(_))) = outcome {
            self.end(outcome.map(drop), context, events);
        }
    }

    /// Notes what a pass could win, and says what kind is due.
    fn choose(&mut self, context: &mut Context) -> Option<Effort> {
        let Context { storage, partitions, writes, checkpoints, .. } = context;
        let (dead, area) = (storage.space.dead(), storage.space.area().length);
        self.residue = self.residue.min(dead);
        // What a backup pins would take space twice if it moved.
        let is_pinned = !storage.pins.is_empty();
        let gain = if is_pinned { 0 } else { dead - self.residue };
        let helps =
            gain >= (area / 64).max(16 * storage.format.block()) && !storage.options.restoring;
        storage.room_for_compaction = if helps { gain.min(area / 32) } else { 0 };
        if !self.requests.is_empty() {
            return Some(Effort::Thorough);
        }
        if self.urged {
            return Some(Effort::ForSpace);
        }
        if area < LEAST_GAIN || storage.options.restoring {
            (self.drops_seen, self.oversized_since) = (partitions.drops, None);
            return None;
        }

        let now = storage.clock.roughly_elapsed();
        let is_oversized = !is_pinned && self.is_oversized(storage, writes.spare(storage));
        // A load that goes through its space would only have to grow the file again.
        let (written, calm) = (storage.queue.counters().bytes_written, area / 16);
        let since = self.oversized_since.filter(|(_, before)| written - before < calm);
        self.oversized_since = is_oversized.then(|| since.unwrap_or((now, written)));
        if storage.clock.elapsed() < self.next_look {
            return None;
        }
        self.next_look = storage.clock.elapsed() + PERIOD;
        if std::mem::replace(&mut self.drops_seen, partitions.drops) != partitions.drops
            && has_dropped_much(partitions, storage)
        {
            // Nobody waits for this checkpoint, so nobody needs to hear that they fail.
            let _ = checkpoints.urge();
            if storage.queue.geometry().growable {
                storage.deallocate_all();
            }
        }
        let shortens = self.oversized_since.is_some_and(|(since, _)| now - since >= OVERSIZED_FOR);
        (shortens || gain >= LEAST_GAIN.max(storage.space.used() / 4))
            .then_some(Effort::Background { shortens })
    }

    /// Whether a file could lose more than half of its area.
    fn is_oversized(&mut self, storage: &Storage, spare: i64) -> bool {
        let surplus = pass::surplus(storage, spare);
        self.surplus_left = self.surplus_left.min(surplus);
        storage.can_shrink()
            && surplus >= self.surplus_left + LEAST_GAIN.max(storage.space.area().length / 2)
    }

    fn end(&mut self, outcome: Result<()>, context: Context, events: &mut Vec<Event>) {
        let Context { storage, writes, checkpoints, .. } = context;
        let Some((pass, tokens)) = self.running.take() else { return };
        match &outcome {
            Ok(()) => {
                tracing::debug!(size = storage.space.area().end().0, "a compaction has ended")
            }
            Err(error) => tracing::warn!(%error, "a compaction has failed"),
        }
        storage.space.fill_from_start(false);
        checkpoints.shrink_wal(false);
        if pass.effort.shortens() {
            (self.surplus_left, self.oversized_since) =
                (pass::surplus(storage, writes.spare(storage)), None);
        }
        (self.residue, storage.room_for_compaction) = (storage.space.dead(), 0);
        tokens.iter().for_each(|token| token.resolve(outcome.as_ref().copied()));
        events.extend([Event::Resolved(Trigger::Background), Event::Room]);
        if let Some(token) = self.then_close.take() {
            drop(checkpoints.request_for(token, writes, true));
            self.next_look = Duration::MAX;
        }
    }

    /// Fails every token, since no pass will end.
    pub(crate) fn abandon(&mut self, error: &Error) {
        let running = self.running.take().into_iter().flat_map(|(_, tokens)| tokens);
        running
            .chain(self.requests.drain(..))
            .chain(self.then_close.take())
            .for_each(|token| token.resolve(Err(error)));
        self.urged = false;
    }
}

/// Whether the next checkpoint would free a good part of the store.
fn has_dropped_much(partitions: &Partitions, storage: &Storage) -> bool {
    let dropped: u64 = partitions.changed().map(|partition| partition.dropped_bytes()).sum();
    dropped >= LEAST_GAIN.max(storage.space.used() / 4)
}
