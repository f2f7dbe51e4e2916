//! Copies the intact records of the plans, and leaves the others as lost.

use std::mem;
use std::ops::Range;

use barelog_segments::{
    Frames, LOST, Offset, PartitionId, RecordBatch, Records, Scanned, Span, Spans, Timestamp,
};

use super::Salvage;
use super::damaged_store::DamagedStore;
use super::plan::{Plan, Source};
use crate::backup::items::{Item, Visit, lost_runs};
use crate::limits::MAX_METADATA;
use crate::metadata::{COMPRESSION, entry_size};
use crate::{Damage, Part, Progress, Result};

/// The partition that is being filled in the new store.
pub(super) struct Output<'a, 'b> {
    put: &'a mut Visit<'b>,
    next: Offset,
    pub(super) lost: Vec<Range<Offset>>,
    records: u64,
    bytes: u64,
}

impl<'a, 'b> Output<'a, 'b> {
    pub(super) fn begin(put: &'a mut Visit<'b>, name: &str, first_offset: Offset) -> Result<Self> {
        put(Item::Partition { name, first_offset }, &[], 0)?;
        Ok(Self { put, next: first_offset, lost: Vec::new(), records: 0, bytes: 0 })
    }

    /// Appends the records of a checked batch that are `wanted` and not there yet.
    pub(super) fn add(&mut self, batch: RecordBatch<&[u8]>, wanted: &Range<Offset>) -> Result<()> {
        let offsets =
            batch.first_offset.max(wanted.start).max(self.next)..batch.end().min(wanted.end);
        if offsets.is_empty() || batch.records == LOST {
            return Ok(());
        }
        let (before, count) =
            (offsets.start - batch.first_offset, (offsets.end - offsets.start) as u32);
        let start = Records::at(batch.records, 0).end_of(before as u32);
        let end = start.and_then(|start| Records::at(batch.records, start).end_of(count));
        let Some(records) = start.zip(end).map(|(start, end)| &batch.records[start..end]) else {
            return Ok(());
        };
        self.lose_until(offsets.start, batch.timestamp)?;
        let payload = Records::at(records, 0).map(|record| record.len()).sum();
        let run = Item::Run { time: batch.timestamp, count, length: records.len() as u32 };
        (self.put)(run, records, payload)?;
        self.next = offsets.end;
        self.records += u64::from(count);
        self.bytes += payload as u64;
        Ok(())
    }

    fn lose_until(&mut self, end: Offset, time: Timestamp) -> Result<()> {
        if self.next >= end {
            return Ok(());
        }
        let start = mem::replace(&mut self.next, end);
        self.lost.push(start..end);
        lost_runs(end - start, time).try_for_each(|run| (self.put)(run, LOST, 0))
    }
}

pub(super) struct Copier<'a> {
    pub(super) source: &'a mut DamagedStore,
    pub(super) report: Salvage,
    pub(super) progress: Progress,
    pub(super) tell: &'a mut dyn FnMut(Progress),
}

impl Copier<'_> {
    /// Returns the offsets that are lost.
    pub(super) fn partition(
        &mut self,
        (id, plan): (PartitionId, &Plan),
        put: &mut Visit,
    ) -> Result<Vec<Range<Offset>>> {
        let Plan { name, bounds, pieces, metadata, skipped, .. } = plan;
        let mut output = Output::begin(put, name, bounds.first)?;
        if let Some(value) = metadata.get(COMPRESSION) {
            (output.put)(Item::Metadata { key: COMPRESSION, value }, &[], 0)?;
        }
        output.lost.extend((!skipped.is_empty()).then(|| skipped.clone()));
        for (offsets, source) in pieces.iter().filter(|(offsets, _)| offsets.end > bounds.first) {
            let offsets = offsets.start.max(bounds.first)..offsets.end;
            match *source {
                Source::Wal(first_offset, timestamp, records) => {
                    let count = (offsets.end - first_offset) as u32;
                    output
                        .add(RecordBatch { first_offset, timestamp, count, records }, &offsets)?;
                }
                Source::Span(ref span) => self.span((id, name), span, offsets, &mut output)?,
                Source::Segment(ref segment) => {
                    let list = self.source.index(segment)?.0.unwrap_or_default();
                    for (span, offsets) in (Spans { list: &list, offsets }).from(Offset(0)) {
                        self.span((id, name), span, offsets, &mut output)?;
                    }
                }
            }
        }
        output.lose_until(bounds.next, bounds.timestamp)?;
        (output.put)(Item::Run { time: bounds.timestamp, count: 0, length: 0 }, &[], 0)?;
        // A removal that is lost can leave too much. Retention, holds and positions come first.
        let mut room = MAX_METADATA;
        for (key, value) in metadata.iter().rev() {
            if let Some(left) = room.checked_sub(entry_size(key, value)) {
                (output.put)(Item::Metadata { key, value }, &[], 0)?;
                room = left;
            }
        }
        self.report.partitions += 1;
        self.report.records += output.records;
        self.report.bytes += output.bytes;
        self.report
            .lost
            .extend(output.lost.iter().map(|lost| ((**name).into(), lost.start.0..lost.end.0)));
        Ok(output.lost)
    }

    fn span(
        &mut self,
        (id, name): (PartitionId, &str),
        span: &Span,
        offsets: Range<Offset>,
        output: &mut Output,
    ) -> Result<()> {
        let bytes = self.source.read(&span.place)?;
        let mut frames = Frames::new(self.source.format.salt, id, span.clone(), offsets.clone());
        while let Some(step) = frames.next(&bytes) {
            match step {
                Scanned::Batch(batch) => output
                    .add(batch.with(&frames.records(&bytes, batch.records.clone())), &offsets)?,
                Scanned::Lost(lost) => {
                    self.source
                        .damage
                        .push(Damage::new(Part::Records, lost.extent).of(name, &lost.offsets));
                }
            }
        }
        self.advance(bytes.len() as u64);
        Ok(())
    }

    pub(super) fn advance(&mut self, bytes: u64) {
        self.progress.done += bytes;
        self.progress.total = self.progress.total.max(self.progress.done);
        (self.tell)(self.progress);
    }
}
