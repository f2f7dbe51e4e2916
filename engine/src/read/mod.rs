//! Reading: find where an offset lies, load it, and hand it to a cursor.

mod cursor;
mod in_flight;
mod indexes;
mod locate;
mod looks;
mod reader;
mod record;
mod reverse;
mod windows;

use std::sync::Arc;
use std::task::{Poll, ready};

use barelog_nvme::{Pool, Queue};
use barelog_segments::Offset;

pub use self::cursor::Cursor;
pub(crate) use self::indexes::{IndexFault, Indexes};
pub(crate) use self::locate::Locator;
use self::locate::{BATCHES_AT_ONCE, Located};
use self::looks::Looks;
pub(crate) use self::reader::Reader;
pub use self::record::Record;
use self::windows::{Urgency, Windows};
use crate::options::Allotment;
use crate::partition::{Partition, Partitions};
use crate::storage::Storage;
use crate::write::Writes;
use crate::{Error, Result};

/// How far a cursor reads ahead at its second span. It doubles from there.
const FIRST_READ_AHEAD: usize = 128 << 10;

/// The caches that all readers of a store share.
pub(crate) struct Reads {
    windows: Windows,
    indexes: Indexes,
    most_read_ahead: usize,
    /// Set if another process may write the store.
    pub(crate) looks: Option<Looks>,
}

impl Reads {
    pub(crate) fn new(queue: &Queue, allotment: Allotment) -> Self {
        let windows = Windows::new(queue.pool(allotment.reads));
        Self {
            windows,
            indexes: Indexes::new(allotment.indexes),
            most_read_ahead: (allotment.reads / 18).min(4 << 20),
            looks: None,
        }
    }

    /// The cache of indexes, which checkpoints and retention read through too.
    pub(crate) fn indexes(&mut self) -> &mut Indexes {
        &mut self.indexes
    }

    pub(crate) fn pool(&mut self) -> &mut Pool {
        &mut self.windows.pool
    }

    /// Whether the pool is short of memory that its owner was to map ahead.
    pub(crate) fn lacks_memory(&self) -> bool {
        self.windows.awaits_supply || self.windows.pool.is_short()
    }

    /// Notes that the pool has memory again, and says whether a reader was waiting for that.
    pub(crate) fn end_shortage(&mut self) -> bool {
        std::mem::take(&mut self.windows.awaits_supply)
    }

    /// Notes that groups were missed, so that any offset may hold another record now.
    pub(crate) fn note_gap(&mut self) {
        self.windows.clear();
        self.looks.iter_mut().for_each(|looks| looks.gaps += 1);
    }

    /// Gives a cursor its next records. Returns false at the end.
    fn refill(
        &mut self,
        cursor: &mut Cursor,
        partitions: &Partitions,
        writes: &mut Writes,
        storage: &mut Storage,
    ) -> Poll<Result<bool>> {
        if let (Some(looks), Some(doubt)) = (&mut self.looks, &mut cursor.doubt)
            && ready!(looks.settle(doubt))?
        {
            self.windows.clear();
        }
        let id = cursor.partition.id;
        let partition =
            partitions.get(id).filter(|found| !found.durable.deleted).ok_or(Error::StaleHandle)?;
        let mut locator = Locator { id, partition, indexes: &mut self.indexes };
        if let Some(time) = cursor.must_seek(partition) {
            let mut offset = ready!(locator.seek(time, storage))?;
            if cursor.in_flight {
                offset = offset.min(writes.in_flight((id, partition), offset, 0).0);
            }
            cursor.restart_at(offset, partition);
        }
        cursor.check_history(
            partition,
            &storage.device,
            self.looks.as_ref().map(|looks| looks.gaps),
        )?;
        if let Some(left) = cursor.left_to_reverse(partition).transpose()? {
            if left.is_empty() {
                return Poll::Ready(Ok(false));
            }
            let start = ready!(locator.start_of_step(left.end, storage))?;
            cursor.begin_step(start.max(left.start)..left.end);
        }
        let offset = cursor.resume_at(partition)?;
        let mut end = cursor.end.min(partition.durable.next);
        if cursor.in_flight && offset < cursor.end {
            let (settled, batches) = writes.in_flight((id, partition), offset, BATCHES_AT_ONCE);
            if offset >= settled {
                return Poll::Ready(in_flight::deliver(batches, offset, cursor, &mut self.windows));
            }
            end = end.min(settled);
        }
        if offset >= end {
            return Poll::Ready(Ok(false));
        }
        cursor.read_ahead.length =
            cursor.read_ahead.length.min(self.most_read_ahead.max(FIRST_READ_AHEAD));
        if cursor.awaited.is_none() {
            let located = ready!(locator.locate(offset, storage))?;
            if let Located::Device(span, span_end) = &located
                && let Some(bytes) = partitions.recent.packed(span)
            {
                cursor.take_span(
                    storage.format.salt,
                    span.clone(),
                    offset..end.min(*span_end),
                    bytes,
                );
                return Poll::Ready(Ok(true));
            }
            if let Located::Memory(layer, layer_end) = located {
                let batches = layer
                    .batches_from(offset)
                    .take_while(|batch| batch.first_offset < layer_end.min(end));
                cursor.take_batches(
                    batches.take(BATCHES_AT_ONCE).map_while(|batch| {
                        let (entries, range) = partitions.recent.records(batch.records)?;
                        Some(batch.with(entries.slice(range).into()))
                    }),
                    layer_end.min(end),
                );
                return Poll::Ready(Ok(true));
            }
            let wanted = (offset..end, cursor.read_ahead.length);
            cursor.awaited =
                Some(ready!(self.windows.fetch(&mut locator, wanted, Urgency::Demand, storage))?);
            self.read_ahead(cursor, partition, offset..end, storage);
        }
        let Some(window) = cursor.awaited.as_ref().map(Arc::clone) else { return Poll::Pending };
        let loaded = ready!(window.poll());
        cursor.awaited = None;
        let (span, offsets, range) = window.span_of(offset);
        match loaded {
            Ok(bytes) => cursor.take_span(
                storage.format.salt,
                span.clone(),
                offset..offsets.end.min(end),
                bytes.slice(range),
            ),
            Err(cause) => {
                self.windows.forget(&window);
                if window.is_one_span() {
                    return Poll::Ready(Err(Error::Unreadable {
                        offsets: offset.0..offsets.end.0,
                        cause: *cause,
                    }));
                }
                // Only the records that the device cannot read are to fail, so go span by span.
                cursor.read_ahead.stop_until(window.end());
            }
        }
        Poll::Ready(Ok(true))
    }

    /// Keeps the device one step ahead of a cursor that has come back for more.
    fn read_ahead(
        &mut self,
        cursor: &mut Cursor,
        partition: &Partition,
        offsets: std::ops::Range<Offset>,
        storage: &mut Storage,
    ) {
        let ahead = &mut cursor.read_ahead;
        if offsets.start < ahead.resume_at {
            return;
        }
        let length = ahead.length;
        ahead.length =
            (2 * length).clamp(FIRST_READ_AHEAD, self.most_read_ahead.max(FIRST_READ_AHEAD));
        ahead.horizon =
            ahead.horizon.max(cursor.awaited.as_ref().map_or(offsets.start, |window| window.end()));
        ahead.resume_at = if length == 0 { offsets.start } else { ahead.horizon };
        let mut locator =
            Locator { id: cursor.partition.id, partition, indexes: &mut self.indexes };
        let mut requested = 0;
        while requested < length && ahead.horizon < offsets.end {
            let wanted = (ahead.horizon..offsets.end, length);
            // Whatever stands in the way is met again, and reported, when the cursor gets there.
            let Poll::Ready(Ok(window)) =
                self.windows.fetch(&mut locator, wanted, Urgency::Ahead, storage)
            else {
                break;
            };
            (ahead.horizon, requested) = (window.end(), requested + window.length());
        }
    }
}
