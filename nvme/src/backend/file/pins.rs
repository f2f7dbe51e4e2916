//! Readers' pins, as locks on bytes far beyond the end of any device.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::{Mutex, PoisonError};

use super::byte_locks::{set_locks, would_conflict};
use crate::Scope;

const FIRST_BYTE: libc::off_t = 1 << 62;
/// The whole device and each slice have a range of this many bytes, one for each number.
const RANGE: libc::off_t = 1 << 46;
/// Slices whose names give the same range only see more pins than are meant for them.
const RANGES: u64 = 1 << 15;

/// The pins of one open. The kernel has one lock for them all, up to the highest number.
pub(super) struct Pins {
    start: libc::off_t,
    by_id: Mutex<BTreeMap<u64, u64>>,
}

impl Pins {
    pub(super) fn new(scope: Scope) -> Self {
        let range = scope.keys().last().unwrap_or(0) % RANGES;
        Self { start: FIRST_BYTE + RANGE * range as libc::off_t, by_id: Mutex::default() }
    }

    fn byte_of(&self, number: u64) -> libc::off_t {
        self.start + number.min(RANGE as u64 - 2) as libc::off_t
    }

    pub(super) fn set(&self, file: &File, id: u64, through: Option<u64>) {
        let mut by_id = self.by_id.lock().unwrap_or_else(PoisonError::into_inner);
        match through {
            Some(through) => by_id.insert(id, through),
            None => by_id.remove(&id),
        };
        let end = by_id.values().max().map_or(self.start, |&highest| self.byte_of(highest) + 1);
        // A pin is only advice: a reader without one finds out when its space is reused.
        if end > self.start {
            let _ = set_locks(file, self.start..end, libc::F_RDLCK);
        }
        let _ = set_locks(file, end..self.start + RANGE, libc::F_UNLCK);
    }

    /// Whether another open has a pin that covers `number`.
    pub(super) fn cover(&self, file: &File, number: u64) -> bool {
        let byte = self.byte_of(number);
        would_conflict(file, byte..byte + 1, libc::F_WRLCK).unwrap_or(false)
    }
}
