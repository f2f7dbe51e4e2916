//! Counts and shows the records that are durable.

use std::ops::Range;

use anyhow::Context;
use indicatif::ProgressBar;

use crate::output::Output;

/// The offsets could not be printed, while the store went on with what was in flight.
#[derive(Debug, thiserror::Error)]
#[error("their offsets are lost, and `barelog info` shows where the partition ends")]
pub(super) struct Unacknowledged;

pub(super) struct Tally {
    pub(super) count: u64,
    progress: ProgressBar,
    acks: Option<Output>,
}

impl Tally {
    pub(super) fn new(progress: ProgressBar, acks: bool) -> Self {
        Self { count: 0, progress, acks: acks.then(Output::new) }
    }

    pub(super) fn add(&mut self, mut offsets: Range<u64>, bytes: u64) -> anyhow::Result<()> {
        self.count += offsets.end - offsets.start;
        self.progress.inc(bytes);
        let Some(output) = &mut self.acks else { return Ok(()) };
        let printed = offsets.try_for_each(|offset| output.line(offset));
        printed.and_then(|()| output.flush()).context(Unacknowledged)
    }
}
