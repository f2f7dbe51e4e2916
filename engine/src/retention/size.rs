//! Finds where a partition's newest so many bytes begin.

use std::task::{Poll, ready};

use barelog_segments::{Offset, Span, Spans};

use crate::Result;
use crate::read::Locator;
use crate::storage::Storage;

/// Counts runs of records off, from the newest back.
struct Countdown {
    missing: u64,
    /// All from here on is counted.
    start: Offset,
}

impl Countdown {
    /// Takes runs, as their first offsets and bytes, until they are enough. Those at or past
    /// `start` are hidden by a truncation.
    fn take(&mut self, runs: impl DoubleEndedIterator<Item = (Offset, u64)>) {
        for (first_offset, bytes) in runs.rev() {
            if self.missing == 0 {
                return;
            }
            if first_offset < self.start {
                (self.missing, self.start) = (self.missing.saturating_sub(bytes), first_offset);
            }
        }
    }

    fn take_spans(&mut self, spans: &Spans) {
        let run = |(span, offsets): (&Span, std::ops::Range<Offset>)| {
            (offsets.start, span.place.length() as u64)
        };
        self.take(spans.from(Offset(0)).map(run).collect::<Vec<_>>().into_iter());
    }
}

/// The offset from which the durable records take at least `bytes`, or else their first.
///
/// `lost` has the first offsets of the segments whose indexes earlier calls could not have. Each
/// counts as one run, and is not read again.
pub(super) fn start_of_newest(
    bytes: u64,
    lost: &mut Vec<Offset>,
    locator: &mut Locator,
    storage: &mut Storage,
) -> Poll<Result<Offset>> {
    let partition = locator.partition;
    let first = partition.durable.first;
    let mut countdown = Countdown { missing: bytes, start: partition.durable.next };
    for layer in partition.layers() {
        countdown
            .take(layer.batches.iter().map(|batch| (batch.first_offset, layer.bytes_of(batch))));
    }
    if let Some(stored) = &partition.stored {
        countdown.take_spans(&stored.index.newest().spans());
        for segment in stored.index.segments().iter().rev() {
            if countdown.missing == 0 || countdown.start <= first {
                break;
            }
            let hidden = segment.offsets.start >= countdown.start;
            let truncated = segment.offsets.end > countdown.start;
            let whole = !truncated && segment.size.stored <= countdown.missing;
            let list = if hidden || whole || lost.contains(&segment.offsets.start) {
                None
            } else {
                let list = ready!(locator.indexes.get(storage, locator.id, segment)?);
                list.inspect_err(|_| lost.push(segment.offsets.start)).ok()
            };
            match list {
                Some(list) => {
                    countdown.take_spans(&Spans { list: &list, offsets: segment.offsets.clone() })
                }
                None => {
                    // Only its index could tell how much a truncation has left of it.
                    let bytes = if truncated { 0 } else { segment.size.stored };
                    countdown.take([(segment.offsets.start, bytes)].into_iter())
                }
            }
        }
    }
    Poll::Ready(Ok(countdown.start.max(first)))
}
