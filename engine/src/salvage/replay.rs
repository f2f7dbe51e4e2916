//! Applies what is left of the WAL to the plans, across its holes.

use std::collections::BTreeMap;
use std::ops::Range;

use barelog_nvme::Extent;
use barelog_segments::{Offset, PartitionId, Span};
use barelog_wal::{GroupSequence, Remains};

use super::damaged_store::DamagedStore;
use super::locate::Origin;
use super::plan::{Plan, Plans};
use crate::change::{CatalogGrowth, Change};
use crate::format::entry::{Entry, entries};
use crate::metadata::{Kind, offset_in};
use crate::{Damage, Part};

/// No hole in a WAL holds so many records. A longer leap is a trim past the end, or the history of
/// a partition that the catalog has lost.
const LONGEST_GAP: u64 = 1 << 32;

/// Entries by their group and their place in it.
type Echoes<'a> = BTreeMap<(GroupSequence, usize), &'a [u8]>;

pub(super) fn replay<'a>(source: &mut DamagedStore, lap: &'a [u8], plans: &mut Plans<'a>) {
    let (ring, mut start) = (source.superblock.ring(), source.superblock.wal);
    let (mut groups, uncertain_end) = (source.groups(lap), source.has_uncertain_end());
    if source.origin == Origin::Traces
        && let Some(last) = groups.iter().rposition(|group| is_covered(group, plans))
    {
        (start.sequence, start.position) =
            (groups[last].sequence.next(), groups[last].positions.end);
        groups.drain(..=last);
    }
    let carried = groups.iter().flat_map(|group| group.echoes.iter().flatten());
    let echoes: Echoes = carried.map(|echo| ((echo.group, echo.position), echo.entry)).collect();
    let end = groups.last().map_or(start.position, |last| last.positions.end);
    // Of a group and the copy that a handover made, the first that is whole counts.
    groups.sort_by_key(|group| (group.sequence, !group.is_whole()));
    groups.dedup_by_key(|group| group.sequence);

    let mut replay = Replay { plans, echoes, names: BTreeMap::new(), unechoed: None };
    replay.learn_names();
    let mut damaged = |positions: Range<u64>| {
        let length = positions.end.saturating_sub(positions.start).max(ring.block_size.into());
        let extent = ring.extents(positions.start, length.min(ring.length()))[0];
        source.damage.push(Damage::new(Part::Wal, extent));
    };
    let (mut next, mut position) = (start.sequence, start.position);
    for group in &groups {
        if next < group.sequence {
            damaged(position..group.positions.start);
            replay.cross((next, 0)..(group.sequence, 0));
        }
        if !group.is_whole() {
            damaged(group.positions.clone());
        }
        replay.group(group);
        (next, position) = (group.sequence.next(), group.positions.end);
    }
    // Nothing shows a last group that is gone whole, but a watermark, or a read that fails.
    let proven = source.superblock.handover.as_ref().is_some_and(|it| it.watermark > next);
    let after = Extent::new(ring.address(end), ring.block_size.into());
    if !lap.is_empty() && (proven || source.unreadable.overlaps(after)) {
        damaged(end..end);
        replay.cross((next, 0)..(next.next(), 0));
    } else if uncertain_end {
        replay.cross((next, 0)..(next.next(), 0));
    }
    replay.plans.may_hold_dropped |= replay.unechoed.is_some();
    replay.reach_positions();
}

/// Whether the checkpoint has records of this group, and so has all groups up to it.
fn is_covered(group: &Remains, plans: &Plans) -> bool {
    let mut found =
        group.intact.iter().flat_map(|run| entries(&group.entries[run.clone()]).flatten());
    found.any(|(Entry { partition, change }, _)| {
        let (Some(added), Some(plan)) = (change.added(), plans.partitions.get(&partition)) else {
            return false;
        };
        added.timestamp <= plan.bounds.timestamp && added.end() <= plan.bounds.next
    })
}

struct Replay<'a, 'b> {
    plans: &'b mut Plans<'a>,
    echoes: Echoes<'a>,
    names: BTreeMap<Box<str>, PartitionId>,
    /// The last group with a hole, until all its echoes have been seen.
    unechoed: Option<GroupSequence>,
}

impl<'a> Replay<'a, '_> {
    fn learn_names(&mut self) {
        let named = self.plans.partitions.iter().filter(|(_, plan)| !plan.bounds.staged);
        self.names = named.map(|(&id, plan)| (plan.name.clone(), id)).collect();
    }

    fn group(&mut self, group: &Remains<'a>) {
        if group.echoes.is_none() {
            self.plans.may_hold_dropped |= self.unechoed.is_some();
        }
        self.unechoed.take_if(|hole| group.ends_echoes && group.watermark > *hole);
        let (sequence, mut done) = (group.sequence, 0);
        for run in &group.intact {
            if done < run.start {
                self.cross((sequence, done)..(sequence, run.start));
            }
            done = run.start + self.entries(&group.entries[run.clone()]);
        }
        if done < group.entries.len() {
            self.cross((sequence, done)..(sequence, group.entries.len()));
        }
    }

    /// Passes over a hole, and applies the entries of it that have an echo.
    fn cross(&mut self, hole: Range<(GroupSequence, usize)>) {
        let (end, within) = hole.end;
        // Groups that are gone took the echoes that they carried with them.
        self.plans.may_hold_dropped |= within == 0 && self.unechoed.is_some();
        self.unechoed = Some(GroupSequence(end.0 - u64::from(within == 0)));
        self.plans.may_hold_dropped |= self.unechoed > Some(hole.start.0);
        self.plans.holes += 1;
        for entry in self.echoes.range(hole).map(|(_, &entry)| entry).collect::<Vec<_>>() {
            self.entries(entry);
            self.plans.holes += 1;
        }
    }

    /// Applies the entries up to one that is cut short, and returns their length.
    fn entries(&mut self, bytes: &'a [u8]) -> usize {
        entries(bytes).map_while(Result::ok).fold(0, |_, (entry, records)| {
            self.entry(entry, &bytes[records.clone()]);
            records.end
        })
    }

    fn entry(&mut self, Entry { partition: id, change }: Entry<'a>, records: &'a [u8]) {
        let plan = self.plans.partitions.entry(id).or_default();
        if !plan.name.is_empty() && change.contradicts(&plan.name, &plan.bounds) {
            return;
        }
        if let CatalogGrowth::Partition { name } = change.catalog_growth() {
            (plan.name, plan.holes_seen) = (name.into(), self.plans.holes);
        }
        if let Some(span) = change.span() {
            self.plans.listed.add_place(&span.place);
        }
        bridge(plan, &change, self.plans.holes);
        if plan.apply(&change, records) {
            self.give_name(id);
        }
    }

    /// A name is given only once it is free, so whoever had it before is deleted. That is the partition
    /// with the lower id, and it is this one if the replay has begun before the checkpoint.
    fn give_name(&mut self, id: PartitionId) {
        let plan = &self.plans.partitions[&id];
        if !plan.bounds.staged
            && !plan.bounds.deleted
            && !plan.name.is_empty()
            && let holder = self.names.entry(plan.name.clone()).or_insert(id)
            && *holder != id
        {
            let earlier = id.min(*holder);
            *holder = id.max(*holder);
            self.plans.partitions.entry(earlier).or_default().apply(&Change::Delete, &[]);
        }
    }

    /// A consumer's position shows that the records before it were there.
    fn reach_positions(&mut self) {
        let holes = self.plans.holes;
        for plan in self.plans.partitions.values_mut().filter(|plan| plan.holes_seen < holes) {
            let positions =
                plan.metadata.iter().filter(|(key, _)| Kind::Position.name_in(key).is_some());
            let near = |offset: &Offset| offset.0.saturating_sub(plan.bounds.next.0) <= LONGEST_GAP;
            let reached = positions.filter_map(|(_, value)| offset_in(value)).filter(near).max();
            plan.bounds.next = plan.bounds.next.max(reached.unwrap_or_default());
        }
    }
}

/// Brings a plan to where it must have been before this change, in case a hole hid the way there.
/// `holes` is how many there have been.
fn bridge(plan: &mut Plan, change: &Change, holes: u64) {
    let is_position = |key: &[u8]| Kind::Position.name_in(key).is_some();
    match *change {
        Change::Append { first_offset, .. }
        | Change::Body { span: Span { first_offset, .. }, .. }
        | Change::Packed { span: Span { first_offset, .. }, .. } => {
            if first_offset < plan.bounds.next {
                plan.apply(&Change::Truncate { from: first_offset }, &[]);
            } else if first_offset - plan.bounds.next > LONGEST_GAP {
                plan.skipped = plan.bounds.first..first_offset;
                plan.apply(&Change::Trim { before: first_offset }, &[]);
            }
            (plan.bounds.next, plan.holes_seen) = (first_offset.max(plan.bounds.first), holes);
        }
        Change::Truncate { from } => {
            if from <= plan.bounds.next {
                plan.holes_seen = holes;
            }
            // A position never lies past the end, so one that does counts records that were dropped.
            plan.rewind_to(from.max(plan.bounds.first), is_position);
        }
        Change::Install => plan.bounds.staged = true,
        _ => {}
    }
}
