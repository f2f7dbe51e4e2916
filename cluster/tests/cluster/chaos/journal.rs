//! Makes up requests for one partition, and records what comes of them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::caller::Caller;
use super::history::{Operation, Outcome, Request, Tag};
use crate::rig::until;

/// A caller then cancels its request, so its outcome is unknown.
const GIVE_UP: Duration = Duration::from_secs(5);
const CONSUMERS: u8 = 2;

/// Shared, so that a record that strays into another partition is nobody's there.
static SERIALS: AtomicU32 = AtomicU32::new(1);

pub(super) struct Journal {
    pub(super) partition: &'static str,
    /// How many of the records that it has read are left by a trim.
    keeps: u64,
    began: Instant,
    /// In the order of their ends.
    history: Mutex<Vec<Operation>>,
    /// The highest next offset that any answer has shown.
    next: AtomicU64,
    /// Every offset before it has a read in the history.
    read: AtomicU64,
    /// The last position that any consumer was to get.
    position: AtomicU64,
}

pub(super) fn record(size: u32) -> Tag {
    Tag { serial: SERIALS.fetch_add(1, Relaxed), size }
}

fn any_record(rng: &mut Rng) -> Tag {
    record(match rng.u8(..100) {
        0 => rng.u32(4 << 10..80 << 10),
        1..10 => rng.u32(256..5 << 10),
        _ => rng.u32(Tag::SMALLEST..256),
    })
}

impl Journal {
    pub(super) fn new(partition: &'static str, keeps: u64, began: Instant) -> Self {
        let (history, next, read, position) = Default::default();
        Self { partition, keeps, began, history, next, read, position }
    }

    pub(super) fn history(&self) -> MutexGuard<'_, Vec<Operation>> {
        self.history.lock().unwrap()
    }

    pub(super) fn any_request(&self, rng: &mut Rng) -> Request {
        let (next, consumer, dice) = (self.next.load(Relaxed), rng.u8(..CONSUMERS), rng.u8(..20));
        let mut append = |count: std::ops::Range<usize>, expected| {
            let records = (0..rng.usize(count)).map(|_| any_record(rng)).collect();
            Request::Append { records, expected }
        };
        match dice {
            0..6 => append(1..2, None),
            6..8 => append(2..6, None),
            8..10 => append(1..3, Some(next)),
            10..14 => Request::Read { from: next.saturating_sub(rng.u64(..8)) },
            14..16 => Request::Describe,
            16..18 if self.position.fetch_max(next, Relaxed) < next => {
                Request::SetPosition { consumer, offset: next }
            }
            _ => Request::Position { consumer },
        }
    }

    pub(super) async fn ask(&self, caller: &Caller, request: Request) -> Outcome {
        let start = self.began.elapsed();
        let outcome = tokio::time::timeout(GIVE_UP, caller.ask(self.partition, &request)).await;
        let (outcome, mut history) = (outcome.unwrap_or(Outcome::Unknown), self.history());
        let done =
            Operation { start, end: self.began.elapsed(), request, outcome: outcome.clone() };
        self.next.fetch_max(done.next_offsets().map_or(0, |(_, after)| after), Relaxed);
        history.push(done);
        outcome
    }

    /// Reads to the end, and says whether it got there.
    async fn read_from(&self, caller: &Caller, mut from: u64) -> bool {
        loop {
            match self.ask(caller, Request::Read { from }).await {
                Outcome::Records { records, next } if !records.is_empty() || from >= next => {
                    from += records.len() as u64;
                    self.read.fetch_max(from, Relaxed);
                    if from >= next {
                        return true;
                    }
                }
                _ => return false,
            }
        }
    }

    /// Trims only what it has read, so the history still shows the whole log. Says whether it did.
    pub(super) async fn read_and_trim(&self, caller: &Caller) -> bool {
        let is_read = self.read_from(caller, self.read.load(Relaxed)).await;
        match self.read.load(Relaxed).checked_sub(self.keeps).filter(|_| is_read) {
            Some(before) => {
                matches!(self.ask(caller, Request::Trim { before }).await, Outcome::Offsets { .. })
            }
            None => false,
        }
    }

    /// Reads all that is kept, and every position.
    pub(super) async fn read_all(&self, caller: &Caller) {
        let is_read = async || match self.ask(caller, Request::Describe).await {
            Outcome::Offsets { first, .. } => self.read_from(caller, first).await,
            _ => false,
        };
        until(&format!("all of {} is read", self.partition), is_read).await;
        for consumer in 0..CONSUMERS {
            self.ask(caller, Request::Position { consumer }).await;
        }
    }

    /// Waits until an append that began after `moment` is acknowledged.
    pub(super) async fn takes_writes(&self, moment: Instant) {
        let moment = moment - self.began;
        let has_stored = async || {
            let history = self.history();
            let mut since = history.iter().rev().take_while(|done| done.end > moment);
            since.any(|done| done.start > moment && matches!(done.outcome, Outcome::Stored { .. }))
        };
        until(&format!("{} takes writes", self.partition), has_stored).await;
    }
}
