//! Decodes the records that a cursor has at hand, forwards or backwards.

use std::ops::Range;

use barelog_nvme::{Extent, Frozen, Salt};
use barelog_segments::{Bytes, Frames, LOST, Offset, RecordBatch, Records, Scanned, Span};

use super::Cursor;
use crate::read::Record;
use crate::{Damage, Part, Result};

impl Cursor {
    /// Takes batches from memory, which count up to `end`.
    pub(in crate::read) fn take_batches(
        &mut self,
        batches: impl Iterator<Item = RecordBatch<Bytes>>,
        end: Offset,
    ) {
        self.batches.extend(batches);
        if let Some(last) = self.batches.back_mut() {
            last.count = (last.end().min(end).min(self.end) - last.first_offset) as u32;
        }
    }

    /// Takes the bytes of a span, of which these offsets are wanted.
    pub(in crate::read) fn take_span(
        &mut self,
        salt: Salt,
        span: Span,
        offsets: Range<Offset>,
        bytes: Frozen,
    ) {
        let wanted = offsets.start..offsets.end.min(self.end);
        self.span = Some((Frames::new(salt, self.partition.id, span, wanted), bytes));
    }

    /// The next record, if the cursor has it at hand. After damage it goes on behind it.
    #[inline]
    pub(crate) fn next_at_hand(&mut self) -> Option<Result<Record>> {
        // The next refill finds out what has happened. A child of `fork` has no buffers at all.
        if !self
            .seen
            .as_ref()
            .is_some_and(|seen| seen.version.is_current() && seen.process.is_current())
        {
            self.drop_at_hand();
            return None;
        }
        if self.reverse.is_some() { self.next_in_reverse() } else { self.next_forwards() }
    }

    /// Reads the step to its end, and then gives what that has yielded.
    #[inline(never)]
    fn next_in_reverse(&mut self) -> Option<Result<Record>> {
        // Going forwards would change these.
        let (since, newest) = (self.since.take(), self.last_time);
        let mut reverse = self.reverse.take()?;
        while let (Some(offset), Some(_)) = (self.next, &reverse.step)
            && let Some(item) = self.next_forwards()
        {
            reverse.items.push((offset, item));
        }
        reverse.step.take_if(|step| self.next >= Some(step.end));
        let mut item = reverse.step.is_none().then(|| reverse.pop()).flatten();
        let time = item.as_ref().and_then(|item| Some(item.as_ref().ok()?.timestamp));
        // Times never decrease, so a newer record has taken the offset after a truncation.
        self.is_truncated |= newest.is_some() && time > newest;
        if self.is_truncated || (time.is_some() && time < since) {
            reverse.drop_step();
            (reverse.end, item) = (Offset(0), None);
        }
        (self.since, self.last_time, self.reverse) = (since, time.or(newest), Some(reverse));
        item
    }

    fn next_forwards(&mut self) -> Option<Result<Record>> {
        loop {
            let Some(batch) = self.batches.front_mut() else {
                let (frames, bytes) = self.span.as_mut()?;
                match frames.next(bytes) {
                    Some(Scanned::Batch(batch)) => self
                        .batches
                        .push_back(batch.with(frames.records(bytes, batch.records.clone()))),
                    Some(Scanned::Lost(lost)) => {
                        let damage = Damage::new(Part::Records, lost.extent)
                            .in_generation(frames.generation());
                        if let Some(error) = self.lose(damage, lost.offsets.end) {
                            return Some(Err(error));
                        }
                    }
                    None => self.span = None,
                }
                continue;
            };
            let (offset, timestamp, end) = (batch.first_offset, batch.timestamp, batch.end());
            if Some(timestamp) < self.since {
                self.next = self.next.max(Some(end));
                self.batches.pop_front();
                continue;
            }
            let found = Records::at(&batch.records, self.position).next();
            let part =
                if found.is_none() && *batch.records == *LOST { Part::Lost } else { Part::Wal };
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
                    (self.next, self.since, self.last_time) =
                        (Some(offset + 1), None, Some(timestamp));
                    return Some(Ok(record));
                }
                None if found.is_none() => {
                    if let Some(error) = self.lose(Damage::new(part, Extent::default()), end) {
                        return Some(Err(error));
                    }
                }
                None if self.checks_last && Some(offset + 1) == self.next => {
                    (self.checks_last, self.is_truncated) =
                        (false, Some(timestamp) != self.last_time);
                    if self.is_truncated {
                        self.drop_at_hand();
                    }
                }
                None => {}
            }
        }
    }
}
