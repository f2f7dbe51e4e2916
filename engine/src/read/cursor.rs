//! A reader's place in a partition, and the records that it has at hand.

use std::collections::VecDeque;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use barelog_nvme::{Extent, Frozen, Salt};
use barelog_segments::{Batch, Frames, Offset, Records, Span, Step};

use super::Record;
use super::windows::Window;
use crate::partition::Partition;
use crate::{Damage, Error, Part, Result, polled};

#[derive(Debug, Default)]
pub(super) struct ReadAhead {
    /// How many bytes to ask for next time.
    pub(super) length: usize,
    /// All before this is asked for.
    pub(super) horizon: Offset,
    /// More is asked for when the cursor gets here.
    pub(super) resume_at: Offset,
}

impl ReadAhead {
    pub(super) fn stop_until(&mut self, offset: Offset) {
        (self.length, self.resume_at) = (0, offset);
    }
}

/// A place in a partition, for [`Core::read`](crate::polled::Core::read).
///
/// It checks and decodes what the core has handed it without the core, so behind a lock only
/// the handing over takes the lock.
#[derive(Debug)]
pub struct Cursor {
    pub(crate) partition: polled::Partition,
    /// `None` stands for the first record that is kept.
    next: Option<Offset>,
    pub(super) end: Offset,
    /// The partition's name, and how many truncations it had had, at the last refill.
    seen: Option<(Arc<str>, u64)>,
    pub(super) awaited: Option<Arc<Window>>,
    pub(super) read_ahead: ReadAhead,
    /// Checked batches. The first is cut to begin at its next record, which is at `position`.
    batches: VecDeque<Batch<Frozen>>,
    position: usize,
    span: Option<(Frames, Frozen)>,
}

impl Cursor {
    /// A cursor over these offsets. A range with no start begins at the first record that is kept.
    pub fn new(partition: polled::Partition, offsets: impl RangeBounds<u64>) -> Self {
        let next = match offsets.start_bound() {
            Bound::Included(&start) => Some(Offset(start)),
            Bound::Excluded(&before) => Some(Offset(before) + 1),
            Bound::Unbounded => None,
        };
        let end = match offsets.end_bound() {
            Bound::Included(&last) => Offset(last) + 1,
            Bound::Excluded(&end) => Offset(end),
            Bound::Unbounded => Offset::MAX,
        };
        let (seen, awaited, read_ahead, batches, position, span) = Default::default();
        Self { partition, next, end, seen, awaited, read_ahead, batches, position, span }
    }

    /// Moves on to `offset`, past records that cannot be read.
    pub(crate) fn skip_to(&mut self, offset: u64) {
        self.next = self.next.max(Some(Offset(offset)));
    }

    /// Checks the cursor against what has happened to the partition, and returns its offset.
    pub(super) fn catch_up(&mut self, partition: &Partition) -> Result<Offset> {
        let (first, now) = (partition.durable.first, partition.truncations);
        let next = *self.next.get_or_insert(first);
        let (_, seen) = self.seen.get_or_insert_with(|| (Arc::clone(&partition.name), now.count));
        if *seen != now.count {
            if *seen + 1 != now.count || now.last_from < next {
                return Err(Error::Truncated);
            }
            (*seen, self.awaited, self.read_ahead) = (now.count, None, ReadAhead::default());
        }
        if next < first && next < self.end {
            return Err(Error::Trimmed { offset: next.0, first: first.0 });
        }
        Ok(next)
    }

    /// Takes batches from memory, which count up to `end`.
    pub(super) fn take_batches(
        &mut self,
        batches: impl Iterator<Item = Batch<Frozen>>,
        end: Offset,
    ) {
        self.batches.extend(batches);
        if let Some(last) = self.batches.back_mut() {
            last.count = (last.end().min(end).min(self.end) - last.first_offset) as u32;
        }
    }

    /// Takes the bytes of a span, whose records count up to `end`.
    pub(super) fn take_span(&mut self, salt: Salt, span: Span, end: Offset, bytes: Frozen) {
        let wanted = self.next.unwrap_or(span.first_offset)..end.min(self.end);
        self.span = Some((Frames::new(salt, self.partition.id, span, wanted), bytes));
    }

    /// The next record, if the cursor has it at hand. After damage it goes on behind it.
    pub(crate) fn next_at_hand(&mut self) -> Option<Result<Record>> {
        loop {
            let Some(batch) = self.batches.front_mut() else {
                let (frames, bytes) = self.span.as_mut()?;
                match frames.next(bytes) {
                    Some(Step::Batch(batch)) => {
                        self.batches.push_back(batch.with(bytes.slice(batch.records.clone())))
                    }
                    Some(Step::Lost(lost)) => {
                        return Some(Err(self.lose(Part::Records, lost.extent, lost.offsets.end)));
                    }
                    None => self.span = None,
                }
                continue;
            };
            let (offset, timestamp, end) = (batch.first_offset, batch.timestamp, batch.end());
            let found = Records::at(&batch.records, self.position).next();
            let wanted = found.clone().filter(|_| Some(offset) >= self.next);
            let record =
                wanted.map(|range| Record { offset, timestamp, bytes: batch.records.slice(range) });
            (batch.first_offset, batch.count) = (offset + 1, batch.count - 1);
            self.position = found.as_ref().map_or(0, |range| range.end);
            if batch.count == 0 || found.is_none() {
                self.batches.pop_front();
                self.position = 0;
            }
            match record {
                Some(record) => {
                    self.next = Some(offset + 1);
                    return Some(Ok(record));
                }
                None if found.is_none() => {
                    return Some(Err(self.lose(Part::Wal, Extent::default(), end)));
                }
                None => {}
            }
        }
    }

    /// Reports the records up to `end` as damaged, and moves past them.
    fn lose(&mut self, part: Part, extent: Extent, end: Offset) -> Error {
        let offsets = self.next.replace(end).unwrap_or(end)..end;
        let name = self.seen.as_ref().map_or("", |(name, _)| name);
        Damage::new(part, extent).of(name, &offsets).into()
    }
}
