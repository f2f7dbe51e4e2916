//! All partitions, and how a durable group changes them.

use std::collections::BTreeMap;
use std::mem;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use barelog_nvme::prefetch;
use barelog_segments::{Batch, LOST, MOST_LOST, Offset, PartitionId, Timestamp};
use barelog_wal::Group;
use rustc_hash::{FxHashMap, FxHashSet};

use super::layer::SpareLists;
use super::{Held, Layer, Partition, Recent};
use crate::format::catalog::Stored;
use crate::format::entry::{Append, Change, Entry, Malformed, take_other};
use crate::format::key::{Kind, offset_value};

#[derive(Debug)]
pub(crate) struct Partitions {
    /// A deleted partition stays here until a checkpoint has released its space.
    by_id: FxHashMap<PartitionId, Box<Partition>>,
    /// A name is taken from its creation's admission until its deletion is durable.
    by_name: BTreeMap<Arc<str>, PartitionId>,
    /// Those that have a live layer.
    changed: Vec<PartitionId>,
    /// Those that have a retention policy, each with a time that none of its records is older than.
    pub(crate) retained: BTreeMap<PartitionId, Timestamp>,
    /// Staged ones that nobody will change any more. They go, unless they get their name.
    pub(crate) left_staged: Vec<PartitionId>,
    /// Watched ones that have changed, until their readers are told.
    pub(crate) stirred: FxHashSet<PartitionId>,
    spare_lists: SpareLists,
    pub(crate) next_id: PartitionId,
    pub(crate) recent: Recent,
}

impl Partitions {
    pub(crate) fn new(next_id: PartitionId) -> Self {
        let (by_id, by_name, changed, retained, left_staged, stirred, spare_lists, recent) =
            Default::default();
        Self {
            by_id,
            by_name,
            changed,
            retained,
            left_staged,
            stirred,
            spare_lists,
            next_id,
            recent,
        }
    }

    /// Adds a partition that a checkpoint lists, or a new one that holds its name.
    pub(crate) fn insert(
        &mut self,
        id: PartitionId,
        name: &str,
        stored: Option<Stored>,
    ) -> Result<(), Malformed> {
        let staged = stored.as_ref().is_some_and(|stored| stored.staged);
        self.left_staged.extend(staged.then_some(id));
        self.add(id, Partition::new(name, staged, stored))
    }

    /// Adds a new partition that does not hold its name.
    pub(crate) fn stage(&mut self, id: PartitionId, name: &str) -> Result<(), Malformed> {
        self.add(id, Partition::new(name, true, None))
    }

    fn add(&mut self, id: PartitionId, partition: Partition) -> Result<(), Malformed> {
        let after = PartitionId(id.0.checked_add(1).ok_or(Malformed)?);
        if self.by_id.contains_key(&id) {
            return Err(Malformed);
        }
        if !partition.durable.staged {
            self.give_name(id, Arc::clone(&partition.name))?;
        }
        self.next_id = self.next_id.max(after);
        self.retained.extend(partition.retention().map(|_| (id, Timestamp(0))));
        self.by_id.insert(id, Box::new(partition));
        Ok(())
    }

    fn give_name(&mut self, id: PartitionId, name: Arc<str>) -> Result<(), Malformed> {
        if *self.by_name.entry(name).or_insert(id) == id { Ok(()) } else { Err(Malformed) }
    }

    fn take_name(&mut self, id: PartitionId) {
        let name = Arc::clone(&self[id].name);
        if self.find(&name) == Some(id) {
            self.by_name.remove(&name);
        }
    }

    /// Forgets a partition whose deletion is published, or whose creation was not admitted.
    pub(crate) fn remove(&mut self, id: PartitionId) {
        self.take_name(id);
        self.by_id.remove(&id);
    }

    /// Tells the readers of records in flight that the partition's head has moved.
    pub(crate) fn stir_head(&mut self, id: PartitionId) {
        if mem::take(&mut self[id].watched.head) {
            self.stirred.insert(id);
        }
    }

    pub(crate) fn get(&self, id: PartitionId) -> Option<&Partition> {
        self.by_id.get(&id).map(|partition| &**partition)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: PartitionId) -> Option<&mut Partition> {
        self.by_id.get_mut(&id).map(|partition| &mut **partition)
    }

    pub(crate) fn find(&self, name: &str) -> Option<PartitionId> {
        self.by_name.get(name).copied()
    }

    /// Those that have a name, in the order of their names.
    pub(crate) fn named(&self) -> impl ExactSizeIterator<Item = (PartitionId, &Partition)> {
        self.by_name.values().map(|&id| (id, &self[id]))
    }

    /// All of them, in order.
    pub(crate) fn ids(&self) -> Vec<PartitionId> {
        let mut ids: Vec<_> = self.by_id.keys().copied().collect();
        ids.sort_unstable();
        ids
    }

    /// Those that have a live layer.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &Partition> {
        self.changed.iter().map(|&id| &self[id])
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Has the next checkpoint look at a partition.
    pub(crate) fn touch(&mut self, id: PartitionId) -> Option<&mut Partition> {
        Self::touch_in(&mut self.by_id, &mut self.changed, id)
    }

    #[inline(always)]
    fn touch_in<'a>(
        by_id: &'a mut FxHashMap<PartitionId, Box<Partition>>,
        changed: &mut Vec<PartitionId>,
        id: PartitionId,
    ) -> Option<&'a mut Partition> {
        let partition = by_id.get_mut(&id).filter(|partition| !partition.durable.deleted)?;
        partition.live.get_or_insert_with(|| {
            changed.push(id);
            Box::new(Layer::new(partition.durable.next))
        });
        Some(partition)
    }

    /// Freezes every live layer for a checkpoint, and returns their partitions in order.
    pub(crate) fn freeze(&mut self) -> Vec<PartitionId> {
        let mut changed = mem::take(&mut self.changed);
        changed.sort_unstable();
        for &id in &changed {
            let partition = &mut self[id];
            partition.frozen =
                partition.live.take().map(|live| Box::new((*live, partition.durable)));
        }
        changed
    }

    /// Drops the frozen layers, which a checkpoint has stored, and the partitions that ended in them.
    pub(crate) fn thaw(&mut self, ids: impl IntoIterator<Item = PartitionId>) {
        self.spare_lists = SpareLists::default();
        for id in ids {
            let Some((layer, bounds)) = self[id].frozen.take().map(|frozen| *frozen) else {
                continue;
            };
            self.spare_lists.keep(layer);
            self[id].order.rest();
            if bounds.deleted {
                self.remove(id);
            }
        }
    }

    /// After a replay, has admission go on from what is durable.
    pub(crate) fn catch_heads_up(&mut self) {
        for id in &self.changed {
            self.by_id.entry(*id).and_modify(|partition| partition.head = partition.durable);
        }
    }

    /// Makes a durable group visible. Acknowledging and replaying both come through here.
    /// `echo` hears where the entries lie that [reshape](Change::reshapes) a partition.
    pub(crate) fn apply(
        &mut self,
        group: &Group,
        mut echo: impl FnMut(Range<usize>),
    ) -> Result<(), Malformed> {
        let number = self.recent.push(group.start.sequence, group.entries.clone());
        let (bytes, mut position) = (&*group.entries, 0);
        while position < bytes.len() {
            position = match Append::take(bytes, position) {
                Some((append, records)) => {
                    // Each entry says where the next begins. Those to come are likely to be as long.
                    let ahead = records.end + 8 * (records.end - position);
                    prefetch(bytes.get(ahead..ahead + 1).unwrap_or_default());
                    self.apply_append(append, number, records.start as u32)?;
                    records.end
                }
                None => {
                    let (entry, end) = take_other(bytes, position)?;
                    if entry.change.reshapes() {
                        echo(position..end);
                    }
                    self.apply_other(entry)?;
                    end
                }
            };
        }
        Ok(())
    }

    #[inline]
    fn apply_append(&mut self, append: Append, group: u32, position: u32) -> Result<(), Malformed> {
        let Append { partition: id, first_offset, timestamp, count, length } = append;
        let partition = Self::touch_in(&mut self.by_id, &mut self.changed, id).ok_or(Malformed)?;
        let fits = count <= length || (length as usize == LOST.len() && count <= MOST_LOST);
        require(first_offset == partition.durable.next && fits)?;
        partition.durable.append(count, timestamp);
        if let (Some(length), Some(layer), 1..) =
            (NonZeroU32::new(length), &mut partition.live, count)
        {
            let records = Held::Small { group, position, length };
            layer.push(Batch { first_offset, timestamp, count, records }, &mut self.spare_lists);
        }
        if mem::take(&mut partition.watched.durable) {
            self.stirred.insert(id);
        }
        require(partition.durable.next <= Offset::MAX)
    }

    #[inline(never)]
    fn apply_other(&mut self, entry: Entry) -> Result<(), Malformed> {
        let id = entry.partition;
        match entry.change {
            Change::Create { name } if self.find(name) != Some(id) => {
                self.insert(id, name, None)?
            }
            Change::Stage { name } if self.get(id).is_none() => {
                self.stage(id, name)?;
                self.left_staged.push(id);
            }
            _ => {}
        }
        let partition = Self::touch_in(&mut self.by_id, &mut self.changed, id).ok_or(Malformed)?;
        if mem::take(&mut partition.watched.durable) {
            self.stirred.insert(id);
        }
        let (durable, Some(layer)) = (&mut partition.durable, &mut partition.live) else {
            return Err(Malformed);
        };
        match entry.change {
            Change::Append { .. } => return Err(Malformed),
            Change::Body { span, count, .. } => {
                require(span.first_offset == durable.next && count > 0)?;
                durable.append(count, span.timestamp);
                layer.push_body(span, count);
            }
            Change::Create { .. } | Change::Stage { .. } => {}
            Change::Publish => {
                require(mem::take(&mut durable.staged))?;
                let name = Arc::clone(&partition.name);
                return self.give_name(id, name);
            }
            Change::Trim { before } => {
                durable.trim(before);
                layer.keep(durable.offsets());
            }
            Change::Truncate { from } => {
                let before = durable.next;
                durable.truncate(from);
                layer.keep(durable.offsets());
                if durable.next < before {
                    partition.truncations.note_durable(durable.next);
                    pull_marks_back(partition);
                }
            }
            Change::Delete => {
                durable.delete();
                layer.keep(durable.offsets());
                self.take_name(id);
                self.retained.remove(&id);
                return Ok(());
            }
            Change::SetMetadata { key, value } => {
                layer.metadata.insert(key.into(), value.map(Into::into));
                if Kind::Retention.name_in(key).is_some() {
                    match value {
                        Some(_) => self.retained.insert(id, Timestamp(0)),
                        None => self.retained.remove(&id),
                    };
                }
            }
        }
        require(partition.durable.next <= Offset::MAX)
    }
}

fn require(holds: bool) -> Result<(), Malformed> {
    if holds { Ok(()) } else { Err(Malformed) }
}

/// Moves the positions and holds that lie past a truncation to the new end. The offsets there will
/// be other records, which their consumers have yet to see.
fn pull_marks_back(partition: &mut Partition) {
    let end = partition.durable.next;
    let beyond = |kind: Kind| {
        let marks = partition.marks(kind).filter(|(_, offset)| *offset > end);
        marks.map(move |(name, _)| (kind.key(name), Some(offset_value(end))))
    };
    let edits: Vec<_> = beyond(Kind::Position).chain(beyond(Kind::Hold)).collect();
    if let Some(live) = &mut partition.live {
        live.metadata.extend(edits);
    }
}

impl Index<PartitionId> for Partitions {
    type Output = Partition;

    fn index(&self, id: PartitionId) -> &Partition {
        self.get(id).expect("a partition stays while anything refers to it")
    }
}

impl IndexMut<PartitionId> for Partitions {
    fn index_mut(&mut self, id: PartitionId) -> &mut Partition {
        self.get_mut(id).expect("a partition stays while anything refers to it")
    }
}
