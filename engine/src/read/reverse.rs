//! Reading backwards. Frames can only be walked forwards, so a cursor reads one *step* of records
//! forwards, usually a span, and gives those in reverse before it takes the step below.

use std::ops::Range;

use barelog_segments::Offset;

use super::Record;
use crate::Result;

/// The most records in a step, since a span may have millions.
pub(super) const LONGEST_STEP: u64 = 1 << 16;

#[derive(Debug)]
pub(super) struct Reverse {
    /// The lowest offset to give. `None` stands for the first record that is kept.
    pub(super) start: Option<Offset>,
    /// The offsets from here on were given. Until the first step it may lie past the partition's end.
    pub(super) end: Offset,
    /// The offsets of the step that is being read.
    pub(super) step: Option<Range<Offset>>,
    /// What that step has yielded, in order, each with its first offset.
    pub(super) items: Vec<(Offset, Result<Record>)>,
}

impl Reverse {
    pub(super) fn new(start: Option<Offset>, end: Offset) -> Self {
        Self { start, end, step: None, items: Vec::new() }
    }

    /// Gives up the step at hand, so that it is read again.
    pub(super) fn drop_step(&mut self) {
        self.step = None;
        self.items.clear();
    }

    /// The next item of a step that has been read.
    pub(super) fn pop(&mut self) -> Option<Result<Record>> {
        let (offset, item) = self.items.pop()?;
        self.end = offset;
        Some(item)
    }
}
