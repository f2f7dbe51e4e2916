//! Generations, by which peers notice a node that was started on an old copy of its store.
//!
//! A node stores a new generation at each start, and soon after each write to a log. Its peers
//! remember the last one that they have heard of. A store that lacks that one has gone back.

use serde::{Deserialize, Serialize};

/// How many starts a store remembers.
const STARTS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Generation {
    /// The time of the start. It is later than that of the store's last start, whatever the clock says.
    pub(crate) start: u64,
    count: u64,
}

/// The last generation of each of a store's latest starts, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct History(Vec<Generation>);

impl History {
    pub(crate) fn current(&self) -> Generation {
        self.0.last().copied().unwrap_or_default()
    }

    pub(crate) fn start(&mut self, time: u64) {
        self.0.push(Generation { start: time.max(self.current().start + 1), count: 0 });
        self.0.drain(..self.0.len().saturating_sub(STARTS));
    }

    pub(crate) fn advance(&mut self) {
        self.0.last_mut().into_iter().for_each(|current| current.count += 1);
    }

    /// For a store that may have lost its last generations, and has made good what they stood for.
    pub(crate) fn include_rest_of_start(&mut self) {
        self.0.last_mut().into_iter().for_each(|current| current.count = u64::MAX);
    }

    /// Whether the store may once have had this generation.
    pub(crate) fn includes(&self, seen: Generation) -> bool {
        let is_forgotten = self.0.len() == STARTS && seen.start < self.0[0].start;
        // A running node's count may have passed that in a copy of its history.
        is_forgotten
            || seen.start == self.current().start
            || self.0.iter().any(|own| own.start == seen.start && own.count >= seen.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn started(mut history: History, times: std::ops::Range<u64>) -> History {
        times.for_each(|time| history.start(time));
        history
    }

    #[test]
    fn a_copy_lacks_what_came_after_it_however_often_it_starts() {
        let mut real = started(History::default(), 1..3);
        let copy_while_running = real.clone();
        real.advance();
        let (before_stop, copy_while_stopped) = (real.current(), real.clone());
        let real = started(real, 3..4);

        assert!(started(real.clone(), 10..500).includes(before_stop));
        assert!(!started(copy_while_running, 10..40).includes(before_stop));
        assert!(started(copy_while_stopped.clone(), 10..40).includes(before_stop));
        assert!(!started(copy_while_stopped, 10..40).includes(real.current()));
    }
}
