//! A reader's place in a partition.

mod at_hand;
mod damage;

use std::collections::VecDeque;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::time::SystemTime;

use barelog_nvme::{Frozen, Process};
use barelog_segments::{Bytes, Frames, Offset, RecordBatch, Timestamp};

use super::looks::Doubt;
use super::reverse::Reverse;
use super::windows::Window;
use crate::partition::{Partition, Version};
use crate::storage::Load;
use crate::{Error, Result, handle};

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
    /// How often the store had missed groups, if another process writes it.
    gaps: Option<u64>,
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
    /// The time of the last record that it gave.
    last_time: Option<Timestamp>,
    /// Groups were missed, so it must see whether that record is still the same. A record that took
    /// its offset after a truncation would be newer.
    checks_last: bool,
    /// That check has failed.
    is_truncated: bool,
    pub(super) doubt: Option<Box<Doubt>>,
    /// If set, `next` and `end` are those of one step.
    pub(super) reverse: Option<Box<Reverse>>,
}

impl Seen {
    fn of(partition: &Partition, device: &Arc<str>, gaps: Option<u64>) -> Self {
        Self {
            name: Arc::clone(&partition.name),
            device: Arc::clone(device),
            process: Process::current(),
            version: partition.truncations.version(),
            truncations: partition.truncations.durable().count(),
            head_truncations: partition.truncations.head().count(),
            gaps,
        }
    }

    fn is_current(&self, partition: &Partition) -> bool {
        (self.truncations, self.head_truncations)
            == (partition.truncations.durable().count(), partition.truncations.head().count())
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
            last_time: None,
            checks_last: false,
            is_truncated: false,
            doubt: None,
            reverse: None,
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
        Self { in_flight: self.reverse.is_none(), ..self }
    }

    /// Has a new cursor give its durable records from the last to the first, as
    /// [`Records::reverse`](crate::Records::reverse) does.
    #[must_use]
    pub fn reverse(mut self) -> Self {
        self.reverse.get_or_insert_with(|| Box::new(Reverse::new(self.next, self.end)));
        self.in_flight = false;
        self.drop_at_hand();
        self.last_time = None;
        self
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

    /// Whether it has nothing more to wait for, once a refill has found nothing.
    pub(crate) fn is_done(&self) -> bool {
        self.reverse.is_some() || self.next >= Some(self.end)
    }

    /// Says that about this many bytes are going to be read.
    pub(crate) fn expect(&mut self, bytes: usize) {
        self.read_ahead.length = bytes;
    }

    /// The time to look up, if it has found no record yet and has no place to search from.
    pub(super) fn must_seek(&self, partition: &Partition) -> Option<Timestamp> {
        let placed = self.next >= Some(self.first_of(partition))
            && self.seen.as_ref().is_some_and(|seen| seen.is_current(partition));
        self.since.filter(|_| !placed && self.reverse.is_none())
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
        if self.next <= Some(Offset(offset)) {
            (self.next, self.last_time, self.checks_last) =
                (Some(Offset(offset)), self.last_time.filter(|_| self.reverse.is_some()), false);
        }
    }

    /// Fails if records that the cursor has passed were truncated. Going backwards, those are the
    /// ones that it has yet to give, since they would not lead up to the ones that it gave.
    pub(super) fn check_history(
        &mut self,
        partition: &Partition,
        device: &Arc<str>,
        gaps: Option<u64>,
    ) -> Result<()> {
        let passed = match &self.reverse {
            Some(reverse) => self.last_time.map(|_| reverse.end),
            None => self.next,
        };
        let seen = self.seen.get_or_insert_with(|| Seen::of(partition, device, gaps));
        if !seen.is_current(partition) || seen.gaps != gaps {
            let lowest = match self.in_flight {
                true => partition.truncations.head().lowest_since(seen.head_truncations),
                false => partition.truncations.durable().lowest_since(seen.truncations),
            };
            self.checks_last |= seen.gaps != gaps && self.last_time.is_some();
            self.is_truncated |= lowest.is_some() && lowest < passed;
            self.is_truncated |= self.checks_last && Some(partition.durable.next) < passed;
            (*seen, self.awaited, self.read_ahead) =
                (Seen::of(partition, device, gaps), None, ReadAhead::default());
            self.reverse.iter_mut().for_each(|reverse| reverse.drop_step());
        }
        if self.is_truncated { Err(Error::Truncated) } else { Ok(()) }
    }

    /// The offset to read from, unless it was trimmed.
    pub(super) fn resume_at(&mut self, partition: &Partition) -> Result<Offset> {
        let first = self.first_of(partition);
        let next = *self.next.get_or_insert(first);
        if next < first && next < self.end {
            return Err(Error::Trimmed { offset: next.0, first: first.0 });
        }
        self.checks_last &= first < next && next < self.end && self.reverse.is_none();
        Ok(Offset(next.0 - u64::from(self.checks_last)))
    }

    /// The offsets that a cursor which goes backwards has yet to give, unless it is within a step.
    pub(super) fn left_to_reverse(
        &mut self,
        partition: &Partition,
    ) -> Option<Result<Range<Offset>>> {
        let (reverse, bounds) = (self.reverse.as_mut()?, partition.durable);
        if reverse.step.is_some() && self.next >= Some(bounds.first) {
            return None;
        }
        reverse.drop_step();
        reverse.end = reverse.end.min(bounds.next);
        let start = reverse.start.unwrap_or(bounds.first);
        if start < reverse.end && reverse.end <= bounds.first {
            return Some(Err(Error::Trimmed { offset: reverse.end.0 - 1, first: bounds.first.0 }));
        }
        Some(Ok(start.max(bounds.first)..reverse.end))
    }

    /// Has a cursor that goes backwards read these offsets next.
    pub(super) fn begin_step(&mut self, offsets: Range<Offset>) {
        (self.next, self.end) = (Some(offsets.start), offsets.end);
        (self.awaited, self.read_ahead) = (None, ReadAhead::default());
        self.reverse.iter_mut().for_each(|reverse| reverse.step = Some(offsets.clone()));
    }

    fn drop_at_hand(&mut self) {
        self.batches.clear();
        (self.position, self.span) = (0, None);
    }
}
