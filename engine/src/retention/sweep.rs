//! Visits the partitions that have a policy, a few in each poll, and trims them.

use std::collections::VecDeque;
use std::task::{Poll, ready};
use std::time::Duration;

use barelog_segments::{Offset, PartitionId, Timestamp};
use barelog_wal::GroupSequence;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ages::{self, SampleEdit, lead_over_clock};
use super::size::start_of_newest;
use crate::change::Change;
use crate::event::Event;
use crate::metadata::{Kind, offset_in};
use crate::partition::Partitions;
use crate::read::{Cursor, Locator, Reader};
use crate::storage::Storage;
use crate::token::Token;
use crate::write::Step;
use crate::{Error, Result};

const PERIOD: Duration = Duration::from_secs(1);
/// With many partitions the sweeps are this far apart for each, which keeps an idle store idle.
/// After a checkpoint, which shows that it is not, a tenth will do.
const PERIOD_PER_PARTITION: Duration = Duration::from_micros(100);
const PARTITIONS_PER_STEP: usize = 64;

/// What retention wants changed in one partition.
pub(crate) struct Expiry {
    pub(crate) partition: PartitionId,
    /// The first offset to keep, if there are records to drop.
    pub(crate) before: Option<Offset>,
    pub(crate) samples: Vec<SampleEdit>,
}

/// What a visit to a partition keeps while it waits for the device. Each poll works the rest out
/// again, since the partition may have changed.
#[derive(Default)]
struct Visit {
    /// Looks for the first record that is no older than this time.
    search: Option<(Timestamp, Cursor)>,
    /// The first offsets of the segments whose indexes are lost. A failed load is reported once, so
    /// to ask for one of these again would take the answer from the search, and from any reader.
    lost: Vec<Offset>,
}

/// A sweep that is under way.
struct Sweep {
    /// The partitions before this one are done.
    next: PartitionId,
    /// The visit to that one.
    visit: Visit,
    waits_for_device: bool,
    /// How many partitions it may still visit in this poll.
    visits_left: usize,
    /// A submission is waiting to hear of its end.
    urged: bool,
    /// The first group that was unproven when it began, unless it has left something undone.
    covers: Option<GroupSequence>,
}

#[derive(Default)]
pub(crate) struct Sweeps {
    /// None runs during a restore.
    suspended: bool,
    running: Option<Box<Sweep>>,
    urged: bool,
    /// When the last one ended, and how many checkpoints there had been.
    last: Option<(Duration, u64)>,
    covered: Option<GroupSequence>,
    /// For a partition, a time that none of its records is older than.
    oldest: FxHashMap<PartitionId, Timestamp>,
    /// The partitions whose times were found to be ahead of the clock.
    warned_of: FxHashSet<PartitionId>,
    /// A sweep sees only what is durable. These are the offsets that it must not pass meanwhile,
    /// because of holds, truncations and policies in flight.
    guards: FxHashMap<PartitionId, VecDeque<(Token, Offset)>>,
}

impl Sweeps {
    pub(crate) fn new(suspended: bool) -> Self {
        Self { suspended, ..Self::default() }
    }

    /// Notes what an admitted submission asks of retention.
    pub(crate) fn guard(&mut self, steps: &[Step], token: &Token, partitions: &Partitions) {
        for step in steps {
            let id = step.writer.partition.id;
            let applies = || partitions.retained.contains(&id) || self.guards.contains_key(&id);
            let floor = match step.change() {
                Some(Change::SetMetadata { key, .. }) if Kind::Retention.name_in(key).is_some() => {
                    Some(Offset(0))
                }
                Some(Change::SetMetadata { key, value: Some(value) })
                    if Kind::Hold.name_in(key).is_some() && applies() =>
                {
                    offset_in(value)
                }
                Some(&Change::Truncate { from }) if applies() => Some(from),
                _ => None,
            };
            if let Some(floor) = floor {
                let guards = self.guards.entry(id).or_default();
                while guards.pop_front_if(|(token, _)| token.outcome().is_some()).is_some() {}
                guards.push_back((token.clone(), floor));
            }
        }
    }

    fn floor(&self, id: PartitionId) -> Option<Offset> {
        let in_flight = self.guards.get(&id)?.iter().filter(|(token, _)| token.outcome().is_none());
        in_flight.map(|&(_, floor)| floor).min()
    }

    /// Asks for a sweep on behalf of a submission that lacks space. Returns false if none is
    /// needed, because the last one saw all that there is.
    pub(crate) fn urge(&mut self, partitions: &Partitions, unproven: GroupSequence) -> bool {
        let needed =
            !self.suspended && !partitions.retained.is_empty() && self.covered != Some(unproven);
        self.urged |= needed;
        needed
    }

    pub(crate) fn is_active(&self) -> bool {
        self.urged || self.running.is_some()
    }

    /// When a sweep next has something to do that no completion announces. `checkpoints` is how
    /// many have been published.
    pub(crate) fn due(
        &self,
        partitions: &Partitions,
        storage: &Storage,
        checkpoints: u64,
    ) -> Option<Duration> {
        let count = partitions.retained.len() as u32;
        match (&self.running, self.last) {
            (Some(sweep), _) => {
                (!sweep.waits_for_device || !storage.queue.is_busy()).then_some(Duration::ZERO)
            }
            _ if self.urged => Some(Duration::ZERO),
            // The end of a sweep also drops the guards that are spent.
            _ if self.suspended || (count == 0 && self.guards.is_empty()) => None,
            (None, None) => Some(Duration::ZERO),
            (None, Some((ended, earlier))) if earlier < checkpoints => {
                Some(ended + PERIOD_PER_PARTITION * count / 10)
            }
            (None, Some((ended, _))) => Some(ended + PERIOD.max(PERIOD_PER_PARTITION * count)),
        }
    }

    /// Lets the sweep that is running or due do a bounded part of its work in this poll.
    pub(crate) fn begin_step(&mut self, reader: &Reader, checkpoints: u64) {
        let due = || self.due(reader.partitions, reader.storage, checkpoints);
        if self.running.is_none() && due().is_some_and(|due| due <= reader.storage.clock.elapsed())
        {
            self.running = Some(Box::new(Sweep {
                next: PartitionId(0),
                visit: Visit::default(),
                waits_for_device: false,
                visits_left: 0,
                urged: std::mem::take(&mut self.urged),
                covers: Some(reader.writes.proven().sequence),
            }));
        }
        self.running.iter_mut().for_each(|sweep| sweep.visits_left = PARTITIONS_PER_STEP);
    }

    /// The next partition to change in this poll.
    pub(crate) fn next_expiry(
        &mut self,
        reader: &mut Reader,
        checkpoints: u64,
        events: &mut Vec<Event>,
    ) -> Option<Expiry> {
        let (mut sweep, mut expiry) = (self.running.take()?, None);
        while expiry.is_none() && sweep.visits_left > 0 {
            let Some(&id) = reader.partitions.retained.range(sweep.next..).next() else {
                self.end(&sweep, reader, checkpoints, events);
                return None;
            };
            if id != sweep.next {
                sweep.go_to(id);
            }
            let visited = self.visit(id, &mut sweep.visit, reader);
            sweep.waits_for_device = visited.is_pending();
            match visited {
                Poll::Pending => break,
                Poll::Ready(Ok(found)) => expiry = found,
                Poll::Ready(Err(error)) => sweep.pass_over(&error),
            }
            sweep.go_to(PartitionId(id.0 + 1));
            sweep.visits_left -= 1;
        }
        self.running = Some(sweep);
        expiry
    }

    /// Notes that the last change was not admitted.
    pub(crate) fn refused(&mut self, error: &Error) {
        self.running.iter_mut().for_each(|sweep| sweep.pass_over(error));
    }

    fn end(&mut self, sweep: &Sweep, reader: &Reader, checkpoints: u64, events: &mut Vec<Event>) {
        self.guards.retain(|_, guards| guards.iter().any(|(token, _)| token.outcome().is_none()));
        self.warned_of.retain(|id| reader.partitions.retained.contains(id));
        self.oldest.retain(|id, _| reader.partitions.retained.contains(id));
        self.last = Some((reader.storage.clock.elapsed(), checkpoints));
        self.covered = sweep.covers;
        // If it found the store busy, so would the next. Room is reported when that is over.
        if sweep.urged && sweep.covers.is_some() {
            events.push(Event::Room);
        }
    }

    /// What is to change in a partition, if anything.
    fn visit(
        &mut self,
        id: PartitionId,
        Visit { search, lost }: &mut Visit,
        reader: &mut Reader,
    ) -> Poll<Result<Option<Expiry>>> {
        let (partition, now) = (&reader.partitions[id], reader.storage.now());
        let applies = !partition.durable.staged && !partition.head.deleted;
        let Some(retention) = partition.retention().filter(|_| applies) else {
            return Poll::Ready(Ok(None));
        };
        let end = self.floor(id).unwrap_or(Offset::MAX).min(partition.durable.next);
        let floor = partition.marks(Kind::Hold).map(|(_, offset)| offset).fold(end, Offset::min);
        let first = partition.head.first;

        let (mut before, mut samples) = (first, Vec::new());
        if let Some(max_age) = retention.max_age {
            if let Some(lead) = lead_over_clock(partition, now)
                && self.warned_of.insert(id)
            {
                let (device, partition) = (&reader.storage.device, &partition.name);
                tracing::warn!(
                    ?device,
                    ?partition,
                    ?lead,
                    "times are ahead of the clock, so retention goes by true age"
                );
            }
            (before, samples) = ages::review(partition, end, now, max_age);
        }
        if let Some(size) = retention.max_bytes.filter(|_| floor > first) {
            let mut locator = Locator { id, partition, indexes: reader.reads.indexes() };
            before = before.max(ready!(start_of_newest(size, lost, &mut locator, reader.storage))?);
        }
        let max_age = retention.max_age.filter(|_| floor > first);
        if let Some(cutoff) = max_age.and_then(|age| reader.storage.clock.now().checked_sub(age)) {
            before = before.max(ready!(self.first_since(id, cutoff.into(), search, reader))?);
        }
        let before = Some(before.min(floor)).filter(|&before| before > first);
        let changes = before.is_some() || !samples.is_empty();
        Poll::Ready(Ok(changes.then_some(Expiry { partition: id, before, samples })))
    }

    /// An offset before which all records are older than `cutoff`. It reads only if one is.
    fn first_since(
        &mut self,
        id: PartitionId,
        cutoff: Timestamp,
        search: &mut Option<(Timestamp, Cursor)>,
        reader: &mut Reader,
    ) -> Poll<Result<Offset>> {
        let durable = reader.partitions[id].durable;
        if durable.timestamp < cutoff {
            return Poll::Ready(Ok(durable.next));
        }
        if self.oldest.get(&id).copied().unwrap_or_default() >= cutoff {
            return Poll::Ready(Ok(durable.first));
        }
        let handle = reader.handle(id);
        // While it waited for the device, the policy may have come to keep more.
        search.take_if(|(sought, _)| *sought > cutoff);
        let (_, cursor) =
            search.get_or_insert_with(|| (cutoff, Cursor::since(handle, cutoff.into())));
        Poll::Ready(Ok(match ready!(reader.read(cursor)) {
            Some(Ok(record)) => {
                if record.offset() == durable.first.0 {
                    self.oldest.insert(id, record.timestamp().into());
                }
                Offset(record.offset())
            }
            // Such records go once a later one is old enough.
            Some(Err(Error::Damaged(damage))) => {
                damage.records.map_or(durable.first, |(_, lost)| Offset(lost.start))
            }
            Some(Err(Error::Unreadable { offsets, .. })) => Offset(offsets.start),
            Some(Err(error)) => return Poll::Ready(Err(error)),
            None => durable.next,
        }))
    }
}

impl Sweep {
    fn go_to(&mut self, next: PartitionId) {
        (self.next, self.visit) = (next, Visit::default());
    }

    /// Leaves a partition as it is, for the next sweep.
    fn pass_over(&mut self, reason: &Error) {
        match reason {
            Error::Busy(_) => self.covers = None,
            error => tracing::warn!(%error, "retention leaves a partition as it is"),
        }
    }
}
