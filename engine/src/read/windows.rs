//! The cache of records from the device. A *window* is spans that lie side by side, read at once.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, ready};

use barelog_nvme::{Buffer, Extent, Frozen, IoError, Pool};
use barelog_segments::{Offset, PartitionId, Span};

use super::locate::{Located, Locator};
use crate::error::system;
use crate::storage::{Load, Storage};
use crate::{Error, Resource, Result};

/// No span is added to a window that has this many bytes.
const LONGEST: usize = 1 << 20;

/// The partition, its truncations plus the store's patches, and the first offset. What an offset holds
/// changes only by those, so a window stays right wherever checkpoints move its records.
type Key = (PartitionId, u64, Offset);

#[derive(Debug)]
pub(super) struct Window {
    key: Key,
    /// Each with the offset at which its records end, and its bytes in the load.
    spans: Vec<(Span, Offset, Range<usize>)>,
    pub(super) load: Arc<Load>,
}

impl Window {
    pub(super) fn poll(&self) -> Poll<&Result<Frozen, IoError>> {
        self.load.poll()
    }

    pub(super) fn end(&self) -> Offset {
        self.spans[self.spans.len() - 1].1
    }

    pub(super) fn length(&self) -> usize {
        self.spans[self.spans.len() - 1].2.end
    }

    pub(super) fn is_one_span(&self) -> bool {
        self.spans.len() == 1
    }

    /// The span that holds an offset of the window, with its offsets and its bytes.
    pub(super) fn span_of(&self, offset: Offset) -> (&Span, Range<Offset>, Range<usize>) {
        let (span, end, bytes) =
            &self.spans[self.spans.partition_point(|(_, end, _)| *end <= offset)];
        (span, span.first_offset..*end, bytes.clone())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// A reader waits for it.
    Demand,
    /// It is only read ahead, and can be left out.
    Ahead,
}

pub(super) struct Windows {
    pub(super) pool: Pool,
    /// A reader was told to wait, because the pool was short.
    pub(super) awaits_supply: bool,
    by_key: BTreeMap<Key, Arc<Window>>,
    /// Oldest first. A cursor keeps the window that it waits for, so eviction cannot starve it.
    order: VecDeque<Key>,
}

impl Windows {
    pub(super) fn new(pool: Pool) -> Self {
        Self { pool, awaits_supply: false, by_key: BTreeMap::new(), order: VecDeque::new() }
    }

    /// The window that holds the first of `offsets`. A new one takes in the spans that follow on
    /// the device, as far as `offsets` and `length` go.
    pub(super) fn fetch(
        &mut self,
        locator: &mut Locator,
        (offsets, length): (Range<Offset>, usize),
        urgency: Urgency,
        storage: &mut Storage,
    ) -> Poll<Result<Arc<Window>>> {
        let changes = locator.partition.truncations.durable().count() + storage.patches;
        let key = |offset| (locator.id, changes, offset);
        let (from, to) = (key(Offset(0)), key(offsets.start));
        if let Some((_, window)) = self
            .by_key
            .range(from..=to)
            .next_back()
            .filter(|(_, window)| window.end() > offsets.start)
        {
            return Poll::Ready(Ok(Arc::clone(window)));
        }
        let Located::Device(first, mut end) = ready!(locator.locate(offsets.start, storage))?
        else {
            return Poll::Ready(Err(Error::Busy(Resource::Memory)));
        };
        let (block, key) = (storage.format.block(), (from.0, from.1, first.first_offset));
        let (mut blocks, skip) = first.place.blocks(block);
        let bytes = skip..skip + first.place.length();
        let mut spans = vec![(first, end, bytes)];
        while let [run] = &mut blocks[..]
            && end < offsets.end
            && (run.length as usize) < length.min(LONGEST)
            && let Poll::Ready(Ok(Located::Device(next, next_end))) = locator.locate(end, storage)
            && let [extent] = *next.place.extents()
            && (run.end().0 - block..=run.end().0).contains(&extent.start.0)
            && extent.length as usize <= LONGEST
        {
            let start = (extent.start - run.start) as usize;
            *run = Extent::new(
                run.start,
                run.length.max((extent.end() - run.start).next_multiple_of(block)),
            );
            spans.push((next, next_end, start..start + extent.length as usize));
            end = next_end;
        }

        let length = blocks.iter().map(|extent| extent.length as usize).sum();
        let buffer = ready!(self.buffer(length, urgency))?;
        let load = storage.loads.start(&mut storage.queue, blocks, buffer, 0..length);
        let window = Arc::new(Window { key, spans, load });
        if self.by_key.insert(key, Arc::clone(&window)).is_none() {
            self.order.push_back(key);
        }
        Poll::Ready(Ok(window))
    }

    /// A buffer for a reader that has nothing to wait for.
    pub(super) fn buffer_at_once(&mut self, length: usize) -> Result<Buffer> {
        match self.buffer(length, Urgency::Demand) {
            Poll::Ready(buffer) => buffer,
            Poll::Pending => self.pool.take_past_limit(length).map_err(system),
        }
    }

    /// Evicts until the pool has a buffer. What is left then is in records that callers keep,
    /// which a reader must not wait for.
    fn buffer(&mut self, length: usize, urgency: Urgency) -> Poll<Result<Buffer>> {
        if urgency == Urgency::Ahead && length > self.pool.largest() / 4 {
            return Poll::Pending;
        }
        if self.pool.is_short() {
            let buffer = self.pool.reuse(length);
            self.awaits_supply |= buffer.is_none();
            return buffer.map_or(Poll::Pending, |buffer| Poll::Ready(Ok(buffer)));
        }
        loop {
            if let Some(buffer) = self.pool.take(length).map_err(system)? {
                return Poll::Ready(Ok(buffer));
            }
            match self.order.front().map(|key| self.by_key.get(key)) {
                Some(Some(oldest)) if oldest.poll().is_pending() => return Poll::Pending,
                Some(_) => drop(self.order.pop_front().and_then(|key| self.by_key.remove(&key))),
                None if urgency == Urgency::Ahead => return Poll::Pending,
                None => return Poll::Ready(self.pool.take_past_limit(length).map_err(system)),
            }
        }
    }

    /// Drops every window, so that readers ask the device again.
    pub(super) fn clear(&mut self) {
        self.by_key.clear();
        self.order.clear();
    }

    /// Drops a window whose read failed, so that the next reader asks the device again.
    pub(super) fn forget(&mut self, window: &Arc<Window>) {
        if self.by_key.get(&window.key).is_some_and(|cached| Arc::ptr_eq(cached, window)) {
            self.by_key.remove(&window.key);
            self.order.retain(|key| *key != window.key);
        }
    }
}
