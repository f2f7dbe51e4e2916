//! How many bytes a partition's newest records have, for its limit of size.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// A run of records is dropped as one, and has about this share of the limit.
const RUNS: u64 = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sizes {
    /// The records before this offset were appended before the limit was set, or are dropped.
    from: u64,
    /// The offset at which each run ends, and its bytes.
    runs: VecDeque<(u64, u64)>,
}

impl Sizes {
    pub(crate) fn from_offset(from: u64) -> Self {
        Self { from, runs: VecDeque::new() }
    }

    pub(crate) fn start(&self) -> u64 {
        self.from
    }

    /// Adds records that end at an offset.
    pub(crate) fn add(&mut self, end: u64, bytes: u64, limit: u64) {
        let open = self.runs.pop_back_if(|(_, held)| *held < limit / RUNS);
        self.runs.push_back((end, open.map_or(0, |(_, held)| held) + bytes));
    }

    /// Puts runs in front that begin at `from`, and end where these begin.
    pub(super) fn prepend(&mut self, from: u64, runs: &[(u64, u64)]) {
        self.from = from;
        runs.iter().rev().for_each(|&run| self.runs.push_front(run));
    }

    /// Forgets the runs that a trim has dropped.
    pub(super) fn trim(&mut self, first: u64) {
        while let Some((end, _)) = self.runs.pop_front_if(|(end, _)| *end <= first) {
            self.from = end;
        }
    }

    /// Forgets the runs without which the others still reach the limit. If the limit is reached,
    /// it returns the offset before which all may go.
    pub(crate) fn enforce(&mut self, limit: u64) -> Option<u64> {
        let mut total: u64 = self.runs.iter().map(|(_, bytes)| bytes).sum();
        while let Some((end, bytes)) = self.runs.pop_front_if(|(_, bytes)| total - *bytes >= limit)
        {
            (self.from, total) = (end, total - bytes);
        }
        (total >= limit).then_some(self.from)
    }

    pub(crate) fn into_runs(self) -> (u64, Vec<(u64, u64)>) {
        (self.from, self.runs.into())
    }
}
