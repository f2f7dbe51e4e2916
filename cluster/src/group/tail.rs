//! The last entries of a log, in memory until they are applied and sent.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use crate::budget::{Charge, Pool};
use crate::entry::{Entry, weight};
use crate::sync::lock;

/// Consecutive entries that end where the log does, or none.
#[derive(Default)]
pub(super) struct Tail(Mutex<VecDeque<(Entry, Charge)>>);

impl Tail {
    /// Older entries make room for it. If that is not enough, it is not kept either.
    pub(super) fn push(&self, entry: Entry, pool: &Pool) {
        let mut entries = lock(&self.0);
        loop {
            match pool.try_charge(weight(&entry)) {
                Ok(charge) => return entries.push_back((entry, charge)),
                Err(_) if entries.pop_front().is_none() => return,
                Err(_) => {}
            }
        }
    }

    pub(super) fn has(&self, index: u64) -> bool {
        lock(&self.0).front().is_some_and(|(first, _)| first.log_id.index <= index)
    }

    /// The first of these entries, until they hold `max_bytes`. It is empty if the very first is not here.
    pub(super) fn get(&self, indexes: &Range<u64>, max_bytes: usize) -> Vec<Entry> {
        let (entries, mut bytes) = (lock(&self.0), 0);
        let skipped =
            entries.front().and_then(|(first, _)| indexes.start.checked_sub(first.log_id.index));
        let from_start =
            entries.iter().skip(skipped.map_or(usize::MAX, |skipped| skipped as usize));
        let wanted = from_start.map(|(entry, _)| entry).take_while(|entry| {
            let fits = bytes < max_bytes && entry.log_id.index < indexes.end;
            bytes += weight(entry);
            fits
        });
        wanted.cloned().collect()
    }

    pub(super) fn forget_before(&self, index: u64) {
        let mut entries = lock(&self.0);
        while entries.pop_front_if(|(first, _)| first.log_id.index < index).is_some() {}
    }

    pub(super) fn clear(&self) {
        *lock(&self.0) = VecDeque::new();
    }
}
