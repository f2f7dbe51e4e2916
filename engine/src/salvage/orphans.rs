//! Frames that nothing confirms. They may be lost records, or ones that were dropped long ago, so
//! they go to partitions of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use barelog_segments::{
    Bytes, Frames, LOST, Offset, PartitionId, RecordBatch, Scanned, Timestamp, Usage,
};

use super::Unconfirmed;
use super::copy::{Copier, Output};
use super::damaged_store::chunks;
use super::plan::Plans;
use super::search::{Frame, frames_in};
use crate::backup::items::Visit;
use crate::{Progress, Result};

/// After so many offsets with no frame, a new partition begins.
const LONGEST_GAP: u64 = 1 << 24;
const EVERY_OFFSET: Range<Offset> = Offset(0)..Offset::MAX;

/// For each partition, the offsets that are or may be lost, in order.
pub(super) type Missing = BTreeMap<PartitionId, Vec<Range<Offset>>>;

/// Searches all space that is not listed for frames with missing offsets, and copies them.
pub(super) fn copy(
    copier: &mut Copier,
    plans: &Plans,
    missing: &Missing,
    put: &mut Visit,
) -> Result<()> {
    // A partition that no plan has was deleted, unless its record or its creation is lost.
    let first_new = copier.source.superblock.next_partition;
    let wanted = |id: PartitionId| match missing.get(&id) {
        Some(offsets) => &offsets[..],
        None if plans.partitions.contains_key(&id) => &[],
        None if !plans.is_whole || (plans.may_hold_dropped && id >= first_new) => &[EVERY_OFFSET],
        None => &[],
    };
    let area = Usage::from_iter(Some(copier.source.area()).filter(|area| area.length > 0));
    let total = area.beyond(&plans.listed).map(|run| run.length).sum();
    copier.progress = Progress { verifying: true, done: 0, total };
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for run in area.beyond(&plans.listed) {
        for chunk in chunks(run) {
            for (id, frame) in frames_in(copier.source, chunk, run)? {
                if overlapping(wanted(id), &frame).next().is_some() {
                    found.entry(id).or_default().push(frame);
                }
            }
            copier.advance(chunk.length);
        }
    }

    let mut names = plans.names();
    for (id, frames) in found {
        let name = plans
            .partitions
            .get(&id)
            .map_or_else(|| names.for_nameless(id), |plan| plan.name.clone());
        for version in versions(copier, id, frames, wanted(id))? {
            let copy = String::from(names.for_copy(copier.report.unconfirmed.len() + 1, &name));
            let offsets = version.offsets.clone();
            let mut output = Output::begin(put, &copy, offsets.start)?;
            for (frame, part) in version.parts {
                for batch in batches(copier, id, &frame)? {
                    output.add(batch.with(&batch.records), &part)?;
                }
            }
            let (partition, offsets) = ((*name).into(), offsets.start.0..offsets.end.0);
            copier.report.unconfirmed.push(Unconfirmed { partition, offsets, copy });
        }
    }
    Ok(())
}

/// The parts of `wanted` that a batch has.
fn overlapping<'a, B>(
    wanted: &'a [Range<Offset>],
    batch: &RecordBatch<B>,
) -> impl Iterator<Item = Range<Offset>> + use<'a, B> {
    let (start, end) = (batch.first_offset, batch.end());
    let from = wanted.partition_point(|offsets| offsets.end <= start);
    let parts =
        wanted[from..].iter().map(move |offsets| offsets.start.max(start)..offsets.end.min(end));
    parts.take_while(|part| !part.is_empty())
}

/// The intact batches of a frame.
fn batches(copier: &mut Copier, id: PartitionId, frame: &Frame) -> Result<Vec<RecordBatch<Bytes>>> {
    let (span, salt) = (frame.records.clone(), copier.source.format.salt);
    let bytes = copier.source.read(&span.place)?;
    let mut frames = Frames::new(salt, id, span, frame.first_offset..frame.end());
    let mut intact = Vec::new();
    while let Some(step) = frames.next(&bytes) {
        if let Scanned::Batch(batch) = step {
            intact.push(batch.with(frames.records(&bytes, batch.records.clone())));
        }
    }
    intact.retain(|batch| *batch.records != *LOST);
    Ok(intact)
}

/// Records that could be one history: their offsets rise, and their times never fall.
struct Version {
    offsets: Range<Offset>,
    timestamp: Timestamp,
    parts: Vec<(Frame, Range<Offset>)>,
}

/// Sorts the wanted batches into as few versions as it can. Checkpoints leave old copies of a
/// batch behind, of which one is enough.
fn versions(
    copier: &mut Copier,
    id: PartitionId,
    mut frames: Vec<Frame>,
    wanted: &[Range<Offset>],
) -> Result<Vec<Version>> {
    frames.sort_by_key(|frame| (frame.first_offset, frame.timestamp));
    let (mut versions, mut seen) =
        (Vec::<Version>::new(), BTreeSet::<(Offset, Timestamp, u32)>::new());
    for frame in frames {
        seen = seen.split_off(&(frame.first_offset, Timestamp(0), 0));
        for batch in batches(copier, id, &frame)? {
            let RecordBatch { first_offset, timestamp, ref records, .. } = batch;
            if !seen.insert((first_offset, timestamp, crc32c::crc32c(records))) {
                continue;
            }
            for part in overlapping(wanted, &batch) {
                let continues = |version: &&mut Version| {
                    (version.offsets.end.0..version.offsets.end.0 + LONGEST_GAP)
                        .contains(&part.start.0)
                        && version.timestamp <= timestamp
                };
                let Some(version) = versions.iter_mut().find(continues) else {
                    let parts = vec![(frame.clone(), part.clone())];
                    versions.push(Version { offsets: part, timestamp, parts });
                    continue;
                };
                (version.offsets.end, version.timestamp) = (part.end, timestamp);
                match version.parts.last_mut() {
                    Some((same, last)) if *same == frame && last.end == part.start => {
                        last.end = part.end
                    }
                    _ => version.parts.push((frame.clone(), part)),
                }
            }
        }
    }
    Ok(versions)
}
