//! A reader's place in a partition, and the records that it has at hand.

use std::collections::VecDeque;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::SystemTime;

use barelog_nvme::{Extent, Frozen, Process, Salt};
use barelog_segments::{
    Bytes, Frames, LOST, Offset, RecordBatch, Records, Scanned, Span, Timestamp,
};

use super::Record;
use super::windows::Window;
use crate::partition::{Partition, Version};
use crate::storage::Load;
use crate::{Damage, Error, Part, Result, handle};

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

/// What a cursor knew of its partition at its last refill.
#[derive(Debug)]
struct Seen {
    name: Arc<str>,
    device: Arc<str>,
    process: Process,
    version: Version,
    truncations: u64,
    head_truncations: u64,
}

/// A place in a partition, for [`Core::read`](crate::polled::Core::read).
///
/// The cursor checks and decodes its records without the core, so a caller that shares the core
/// needs its lock only to fetch more.
#[derive(Debug)]
pub struct Cursor {
    pub(crate) partition: handle::Partition,
    /// `None` stands for the first record that is kept.
    next: Option<Offset>,
    pub(super) end: Offset,
    /// Older records are passed over, until it has given one.
    since: Option<Timestamp>,
    pub(crate) in_flight: bool,
    seen: Option<Seen>,
    pub(super) awaited: Option<Arc<Window>>,
    pub(super) read_ahead: ReadAhead,
    /// Checked batches. The first is cut to begin at its next record, which is at `position`.
    batches: VecDeque<RecordBatch<Bytes>>,
    position: usize,
    span: Option<(Frames, Frozen)>,
}

impl Seen {
    fn of(partition: &Partition, device: &Arc<str>) -> Self {
        Self {
            name: Arc::clone(&partition.name),
            device: Arc::clone(device),
            process: Process::current(),
            version: partition.truncations.version(),
            truncations: partition.truncations.durable().count,
            head_truncations: partition.truncations.head().count,
        }
    }

    fn is_current(&self, partition: &Partition) -> bool {
        (self.truncations, self.head_truncations)
            == (partition.truncations.durable().count, partition.truncations.head().count)
    }
}

impl Cursor {
    /// A cursor over these offsets. A range with no start begins at the first record that is kept.
    pub fn new(partition: handle::Partition, offsets: impl RangeBounds<u64>) -> Self {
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
        let (since, in_flight, seen, awaited, read_ahead, batches, position, span) =
            Default::default();
        Self {
            partition,
            next,
            end,
            since,
            in_flight,
            seen,
            awaited,
            read_ahead,
            batches,
            position,
            span,
        }
    }

    /// A cursor that begins at the first record of this time or later.
    pub fn since(partition: handle::Partition, time: SystemTime) -> Self {
        Self { since: Some(time.into()), ..Self::new(partition, ..) }
    }

    /// Has it also see the records that are admitted and not yet durable, as
    /// [`Records::in_flight`](crate::Records::in_flight) does.
    #[must_use]
    pub fn in_flight(self) -> Self {
        Self { in_flight: true, ..self }
    }

    /// The offset that it is at, once it has been read from.
    pub(crate) fn offset(&self) -> Option<u64> {
        self.next.map(|next| next.0)
    }

    /// The read that it is waiting for, if that is one of records.
    pub(crate) fn awaited_load(&self) -> Option<Arc<Load>> {
        self.awaited
            .as_ref()
            .map(|window| Arc::clone(&window.load))
            .filter(|load| load.poll().is_pending())
    }

    /// Whether it has come to the end of its range.
    pub(crate) fn is_done(&self) -> bool {
        self.next >= Some(self.end)
    }

    /// Says that about this many bytes are going to be read.
    pub(crate) fn expect(&mut self, bytes: usize) {
        self.read_ahead.length = bytes;
    }

    /// The time to look up, if it has found no record yet and has no place to search from.
    pub(super) fn must_seek(&self, partition: &Partition) -> Option<Timestamp> {
        let placed = self.next >= Some(self.first_of(partition))
            && self.seen.as_ref().is_some_and(|seen| seen.is_current(partition));
        self.since.filter(|_| !placed)
    }

    pub(super) fn restart_at(&mut self, offset: Offset, partition: &Partition) {
        (self.next, self.seen, self.awaited) =
            (Some(offset.max(self.first_of(partition))), None, None);
    }

    fn first_of(&self, partition: &Partition) -> Offset {
        if self.in_flight { partition.head.first } else { partition.durable.first }
    }

    /// A cursor over the rest of this one's offsets from `offset` on, whatever they hold now.
    pub(crate) fn renewed(&self, offset: u64) -> Self {
        Self::new(self.partition, offset.max(self.next.unwrap_or_default().0)..self.end.0)
    }

    /// Moves on to `offset`, past records that cannot be read.
    pub(crate) fn skip_to(&mut self, offset: u64) {
        self.next = self.next.max(Some(Offset(offset)));
    }

    /// Checks the cursor against what has happened to the partition, and returns its offset.
    pub(super) fn catch_up(&mut self, partition: &Partition, device: &Arc<str>) -> Result<Offset> {
        let first = self.first_of(partition);
        let next = *self.next.get_or_insert(first);
        let seen = self.seen.get_or_insert_with(|| Seen::of(partition, device));
        if !seen.is_current(partition) {
            let (count, now) = match self.in_flight {
                true => (seen.head_truncations, partition.truncations.head()),
                false => (seen.truncations, partition.truncations.durable()),
            };
            if count != now.count && (count + 1 != now.count || now.last_from < next) {
                return Err(Error::Truncated);
            }
            (*seen, self.awaited, self.read_ahead) =
                (Seen::of(partition, device), None, ReadAhead::default());
        }
        if next < first && next < self.end {
            return Err(Error::Trimmed { offset: next.0, first: first.0 });
        }
        Ok(next)
    }

    /// Takes batches from memory, which count up to `end`.
    pub(super) fn take_batches(
        &mut self,
        batches: impl Iterator<Item = RecordBatch<Bytes>>,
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
        // The next refill finds out what has happened. A child of `fork` has no buffers at all.
        if !self
            .seen
            .as_ref()
            .is_some_and(|seen| seen.version.is_current() && seen.process.is_current())
        {
            self.batches.clear();
            (self.position, self.span) = (0, None);
            return None;
        }
        loop {
            let Some(batch) = self.batches.front_mut() else {
                let (frames, bytes) = self.span.as_mut()?;
                match frames.next(bytes) {
                    Some(Scanned::Batch(batch)) => self
                        .batches
                        .push_back(batch.with(frames.records(bytes, batch.records.clone()))),
                    Some(Scanned::Lost(lost)) => {
                        return Some(Err(self.lose(Part::Records, lost.extent, lost.offsets.end)));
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
                    (self.next, self.since) = (Some(offset + 1), None);
                    return Some(Ok(record));
                }
                None if found.is_none() => {
                    return Some(Err(self.lose(part, Extent::default(), end)));
                }
                None => {}
            }
        }
    }

    /// Reports the records up to `end` as damaged, and moves past them.
    fn lose(&mut self, part: Part, extent: Extent, end: Offset) -> Error {
        let offsets = self.next.replace(end).unwrap_or(end)..end;
        let (name, device) = self.seen.as_ref().map_or(("", ""), |seen| (&seen.name, &seen.device));
        Error::from(Damage::new(part, extent).of(name, &offsets)).on(device)
    }
}
