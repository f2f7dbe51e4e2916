//! All partitions, by id and by name.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use barelog_segments::PartitionId;
use rustc_hash::FxHashMap;

use super::layer::SpareLists;
use super::{Layer, Partition, Recent};
use crate::error::Malformed;
use crate::format::catalog::Stored;

#[derive(Debug)]
pub(crate) struct Partitions {
    /// A deleted partition stays here until a checkpoint has released its space.
    pub(super) by_id: FxHashMap<PartitionId, Box<Partition>>,
    /// A name is taken from its creation's admission until its deletion is durable.
    by_name: BTreeMap<Arc<str>, PartitionId>,
    /// Those that have a live layer.
    pub(super) changed: Vec<PartitionId>,
    /// Those that have a retention policy.
    pub(crate) retained: BTreeSet<PartitionId>,
    /// Staged ones that nobody will change any more. They go, unless they get their name.
    pub(crate) left_staged: Vec<PartitionId>,
    /// Watched ones whose bounds have moved, until the core has reported that.
    pub(crate) moved: Vec<PartitionId>,
    pub(super) spare_lists: SpareLists,
    pub(crate) next_id: PartitionId,
    pub(crate) recent: Recent,
    /// How many durable changes may have dropped records.
    pub(crate) drops: u64,
}

impl Partitions {
    pub(crate) fn new(next_id: PartitionId) -> Self {
        let (by_id, by_name, changed, retained, left_staged, moved, spare_lists, recent) =
            Default::default();
        Self {
            by_id,
            by_name,
            changed,
            retained,
            left_staged,
            moved,
            spare_lists,
            next_id,
            recent,
            drops: 0,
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
        self.retained.extend(partition.retention().map(|_| id));
        self.by_id.insert(id, Box::new(partition));
        Ok(())
    }

    pub(super) fn give_name(&mut self, id: PartitionId, name: Arc<str>) -> Result<(), Malformed> {
        if *self.by_name.entry(name).or_insert(id) == id { Ok(()) } else { Err(Malformed) }
    }

    pub(super) fn take_name(&mut self, id: PartitionId) {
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

    /// Notes that the partition's head has moved, if a reader of records in flight is watching it.
    pub(crate) fn notify_head(&mut self, id: PartitionId) {
        if mem::take(&mut self[id].watched.head) {
            self.moved.push(id);
        }
    }

    /// Wakes the readers of every partition that is watched.
    pub(crate) fn notify_all(&mut self) {
        for (&id, partition) in &mut self.by_id {
            self.moved.extend(mem::take(&mut partition.watched).durable.then_some(id));
        }
    }

    /// Has the readers of an earlier state of the same store go on in this one.
    pub(crate) fn take_readers_from(&mut self, mut earlier: Self) {
        earlier.notify_all();
        self.moved = earlier.moved;
        for (id, old) in earlier.by_id {
            match self.get_mut(id).filter(|new| !new.durable.deleted) {
                Some(new) => new.truncations = old.truncations,
                None => old.truncations.invalidate_readers(),
            }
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
    pub(super) fn touch_in<'a>(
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
            self[id].order.shrink();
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
        self.left_staged.retain(|id| self.by_id[id].durable.staged);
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
