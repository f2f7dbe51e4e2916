//! Visits the partitions that have a policy, a few in each poll, and trims them.

use std::collections::VecDeque;
use std::task::{Poll, ready};
use std::time::Duration;

use barelog_segments::{Offset, PartitionId, Timestamp};
use barelog_wal::GroupSequence;
use rustc_hash::FxHashMap;

use super::size::start_of_newest;
use crate::format::key::{Kind, offset_in};
use crate::partition::Partitions;
use crate::polled::{Core, Cursor, Token};
use crate::read::Locator;
use crate::write::{Bells, Operation, Step};
use crate::{Error, Result};

const PERIOD: Duration = Duration::from_secs(1);
/// With many partitions the sweeps are this far apart for each, which keeps an idle store idle.
/// After a checkpoint, which shows that it is not, a tenth will do.
const PERIOD_PER_PARTITION: Duration = Duration::from_micros(100);
const PARTITIONS_PER_STEP: usize = 64;

/// A sweep that is under way.
struct Sweep {
    /// The partitions before this one are done.
    next: PartitionId,
    /// Looks for the first record of that one that is no older than this time.
    search: Option<(Timestamp, Cursor)>,
    waits_for_device: bool,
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
            let applies = || partitions.retained.contains_key(&id) || self.guards.contains_key(&id);
            let floor = match step.operation {
                Operation::SetMetadata(key, _) if Kind::Retention.name_in(key).is_some() => {
                    Some(Offset(0))
                }
                Operation::SetMetadata(key, Some(value))
                    if Kind::Hold.name_in(key).is_some() && applies() =>
                {
                    offset_in(value)
                }
                Operation::Truncate(from) if applies() => Some(from),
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
}

impl Core {
    /// When [`sweep`](Self::sweep) next has something to do that no completion announces.
    pub(crate) fn sweep_due(&self) -> Option<Duration> {
        let (sweeps, count) = (&self.sweeps, self.partitions.retained.len() as u32);
        match (&sweeps.running, sweeps.last) {
            (Some(sweep), _) => {
                (!sweep.waits_for_device || !self.storage.queue.is_busy()).then_some(Duration::ZERO)
            }
            _ if sweeps.urged => Some(Duration::ZERO),
            // The end of a sweep also drops the guards that are spent.
            _ if sweeps.suspended || (count == 0 && sweeps.guards.is_empty()) => None,
            (None, None) => Some(Duration::ZERO),
            (None, Some((ended, checkpoints))) if checkpoints < self.checkpoints.published => {
                Some(ended + PERIOD_PER_PARTITION * count / 10)
            }
            (None, Some((ended, _))) => Some(ended + PERIOD.max(PERIOD_PER_PARTITION * count)),
        }
    }

    /// Does a bounded part of a sweep, if one is due.
    pub(crate) fn sweep(&mut self) {
        let mut sweep = match self.sweeps.running.take() {
            Some(sweep) => sweep,
            None if self.sweep_due().is_some_and(|due| due <= self.storage.clock.elapsed()) => {
                Box::new(Sweep {
                    next: PartitionId(0),
                    search: None,
                    waits_for_device: false,
                    urged: std::mem::take(&mut self.sweeps.urged),
                    covers: Some(self.writes.log.proven().sequence),
                })
            }
            None => return,
        };
        for _ in 0..PARTITIONS_PER_STEP {
            let Some((&id, _)) = self.partitions.retained.range(sweep.next..).next() else {
                return self.end_sweep(&sweep);
            };
            sweep.search.take_if(|(_, cursor)| cursor.partition.id != id);
            let visited = self.visit(id, &mut sweep.search);
            sweep.waits_for_device = visited.is_pending();
            match visited {
                Poll::Pending => break,
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(Error::Busy(_))) => sweep.covers = None,
                Poll::Ready(Err(error)) => {
                    tracing::warn!(%error, "retention leaves a partition as it is")
                }
            }
            sweep.next = PartitionId(id.0 + 1);
        }
        self.sweeps.running = Some(sweep);
    }

    fn end_sweep(&mut self, sweep: &Sweep) {
        let sweeps = &mut self.sweeps;
        sweeps.guards.retain(|_, guards| guards.iter().any(|(token, _)| token.outcome().is_none()));
        sweeps.last = Some((self.storage.clock.elapsed(), self.checkpoints.published));
        sweeps.covered = sweep.covers;
        // If it found the store busy, so would the next: the bell rings when that is over.
        if sweep.urged && sweep.covers.is_some() {
            self.writes.rung |= Bells::ROOM;
        }
    }

    fn visit(
        &mut self,
        id: PartitionId,
        search: &mut Option<(Timestamp, Cursor)>,
    ) -> Poll<Result<()>> {
        let partition = &self.partitions[id];
        let holds = partition.marks(Kind::Hold).map(|(_, offset)| offset);
        let floor = holds.chain(self.sweeps.floor(id)).fold(partition.durable.next, Offset::min);
        let first = partition.head.first;
        let applies = floor > first && !partition.durable.staged && !partition.head.deleted;
        let Some(retention) = partition.retention().filter(|_| applies) else {
            return Poll::Ready(Ok(()));
        };

        let mut before = first;
        if let Some(size) = retention.max_bytes {
            let mut locator = Locator { id, partition, indexes: &mut self.reads.indexes };
            before = ready!(start_of_newest(size, &mut locator, &mut self.storage))?;
        }
        if let Some(cutoff) =
            retention.max_age.and_then(|age| self.storage.clock.now().checked_sub(age))
        {
            before = before.max(ready!(self.first_since(id, cutoff.into(), search))?);
        }
        let before = before.min(floor);
        if before > first {
            let writer = self.writer(self.handle(id))?;
            drop(self.trim(&writer, before.0)?);
            tracing::debug!(partition = ?self.partitions[id].name, before = before.0, "retention trims");
        }
        Poll::Ready(Ok(()))
    }

    /// An offset before which all records are older than `cutoff`. It reads only if one is.
    fn first_since(
        &mut self,
        id: PartitionId,
        cutoff: Timestamp,
        search: &mut Option<(Timestamp, Cursor)>,
    ) -> Poll<Result<Offset>> {
        let durable = self.partitions[id].durable;
        if durable.timestamp < cutoff {
            return Poll::Ready(Ok(durable.next));
        }
        if self.partitions.retained[&id] >= cutoff {
            return Poll::Ready(Ok(durable.first));
        }
        let handle = self.handle(id);
        // While it waited for the device, the policy may have come to keep more.
        search.take_if(|(sought, _)| *sought > cutoff);
        let (_, cursor) =
            search.get_or_insert_with(|| (cutoff, Cursor::since(handle, cutoff.into())));
        Poll::Ready(Ok(match ready!(self.read(cursor)) {
            Some(Ok(record)) => {
                if record.offset() == durable.first.0 {
                    self.partitions.retained.insert(id, record.timestamp().into());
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
