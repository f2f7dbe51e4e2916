//! Finds the records of a segment that has lost both copies of its index.

use std::collections::BTreeMap;

use barelog_nvme::Extent;
use barelog_segments::PartitionId;

use super::damaged_store::{DamagedStore, chunks};
use super::plan::{Plans, Source, Unindexed};
use super::search::{Frame, frames_in};
use crate::Result;

/// Puts the frames of segments that have lost their index back into the plans, if that is safe.
///
/// What is in use and not listed is exactly their spans. A span may end in records that were
/// truncated, and then only the newer frame with the same offsets tells. So if a single header is
/// missing, none of the frames is taken for current.
pub(super) fn rebuild_indexes(
    source: &mut DamagedStore,
    plans: &mut Plans,
    unindexed: &Unindexed,
) -> Result<()> {
    let Unindexed { segments, used } = unindexed;
    if !plans.is_whole || segments.is_empty() {
        return Ok(());
    }
    let Some(frames) = all_frames(source, used.beyond(&plans.listed))? else { return Ok(()) };
    for (id, frames) in frames {
        let (Some(current), Some(plan)) = (current(frames), plans.partitions.get_mut(&id)) else {
            continue;
        };
        for (_, wanted) in segments.iter().filter(|(of, _)| *of == id) {
            for frame in &current {
                let offsets = frame.first_offset.max(wanted.start)..frame.end().min(wanted.end);
                if !offsets.is_empty() {
                    plans.listed.add_place(&frame.records.place);
                    plan.pieces.push((offsets, Source::Span(frame.records.clone())));
                }
            }
        }
        plan.pieces.sort_by_key(|(offsets, _)| offsets.start);
    }
    Ok(())
}

/// The frames in `runs`, if those hold nothing else but the padding of blocks.
fn all_frames(
    source: &mut DamagedStore,
    runs: impl Iterator<Item = Extent>,
) -> Result<Option<BTreeMap<PartitionId, Vec<Frame>>>> {
    let (block, mut found) = (source.format.block(), BTreeMap::<_, Vec<_>>::new());
    for run in runs {
        let mut end = run.start;
        let mut gaps = Vec::new();
        for chunk in chunks(run) {
            for (id, frame) in frames_in(source, chunk, run)? {
                let extent = frame.records.place.extents()[0];
                gaps.extend((end != extent.start).then_some((end, extent.start)));
                end = extent.end();
                found.entry(id).or_default().push(frame);
            }
        }
        for (from, to) in gaps.into_iter().chain((end != run.end()).then_some((end, run.end()))) {
            if to.0 != from.0.next_multiple_of(block)
                || source.read(&Extent::between(from, to).into())?.iter().any(|&byte| byte != 0)
            {
                return Ok(None);
            }
        }
    }
    Ok(Some(found))
}

/// Replays frames in the order of their times, each of which truncates what it overlaps. There is
/// no answer if two of one time overlap.
fn current(mut frames: Vec<Frame>) -> Option<Vec<Frame>> {
    frames.sort_by_key(|frame| (frame.timestamp, frame.first_offset));
    let mut kept = Vec::<Frame>::new();
    for frame in frames {
        if kept
            .last()
            .is_some_and(|it| it.timestamp == frame.timestamp && it.end() > frame.first_offset)
        {
            return None;
        }
        while kept.pop_if(|last| last.first_offset >= frame.first_offset).is_some() {}
        if let Some(last) = kept.last_mut() {
            last.count = (last.end().min(frame.first_offset) - last.first_offset) as u32;
        }
        kept.push(frame);
    }
    Some(kept)
}
