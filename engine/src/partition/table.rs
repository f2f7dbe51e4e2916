//! All partitions, and how a durable group changes them.

use std::collections::BTreeMap;
use std::mem;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use barelog_segments::{Batch, Offset, PartitionId};
use barelog_wal::Group;
use rustc_hash::FxHashMap;

use super::{Held, Layer, Partition, Recent, Truncations};
use crate::format::catalog::Stored;
use crate::format::entry::{Change, Entry, Malformed, entries};

#[derive(Debug)]
pub(crate) struct Partitions {
    /// A deleted partition stays here until a checkpoint has released its space.
    by_id: FxHashMap<PartitionId, Box<Partition>>,
    /// A name is taken from its creation's admission until its deletion is durable.
    by_name: BTreeMap<Arc<str>, PartitionId>,
    /// Those that have a live layer.
    changed: Vec<PartitionId>,
    pub(crate) next_id: PartitionId,
    pub(crate) recent: Recent,
}

impl Partitions {
    pub(crate) fn new(next_id: PartitionId) -> Self {
        let (by_id, by_name, changed, recent) = Default::default();
        Self { by_id, by_name, changed, next_id, recent }
    }

    pub(crate) fn insert(
        &mut self,
        id: PartitionId,
        name: &str,
        stored: Option<Stored>,
    ) -> Result<(), Malformed> {
        if self.by_id.contains_key(&id) || self.by_name.contains_key(name) {
            return Err(Malformed);
        }
        self.next_id = self.next_id.max(PartitionId(id.0.checked_add(1).ok_or(Malformed)?));
        let name = Arc::<str>::from(name);
        self.by_name.insert(Arc::clone(&name), id);
        self.by_id.insert(id, Box::new(Partition::new(name, stored)));
        Ok(())
    }

    /// Forgets a partition whose deletion is published, or whose creation was not admitted.
    pub(crate) fn remove(&mut self, id: PartitionId) {
        if let Some(partition) = self.by_id.remove(&id).filter(|gone| !gone.durable.deleted) {
            self.by_name.remove(&partition.name);
        }
    }

    pub(crate) fn get(&self, id: PartitionId) -> Option<&Partition> {
        self.by_id.get(&id).map(|partition| &**partition)
    }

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

    pub(crate) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Has the next checkpoint look at a partition.
    pub(crate) fn touch(&mut self, id: PartitionId) -> Option<&mut Partition> {
        let partition = self.by_id.get_mut(&id).filter(|partition| !partition.durable.deleted)?;
        partition.live.get_or_insert_with(|| {
            self.changed.push(id);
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

    /// After a replay, has admission go on from what is durable.
    pub(crate) fn catch_heads_up(&mut self) {
        for id in &self.changed {
            self.by_id.entry(*id).and_modify(|partition| partition.head = partition.durable);
        }
    }

    /// Makes a durable group visible. Acknowledging and replaying both come through here.
    pub(crate) fn apply(&mut self, group: &Group) -> Result<(), Malformed> {
        let number = self.recent.push(group.start.sequence, group.entries.clone());
        entries(&group.entries).try_for_each(|found| {
            let (entry, records) = found?;
            self.apply_entry(entry, number, records)
        })
    }

    fn apply_entry(
        &mut self,
        entry: Entry,
        group: u32,
        records: Range<usize>,
    ) -> Result<(), Malformed> {
        let require = |holds: bool| if holds { Ok(()) } else { Err(Malformed) };
        if let Change::Create { name } = entry.change
            && self.find(name) != Some(entry.partition)
        {
            self.insert(entry.partition, name, None)?;
        }
        let partition = self.touch(entry.partition).ok_or(Malformed)?;
        let (durable, Some(layer)) = (&mut partition.durable, &mut partition.live) else {
            return Err(Malformed);
        };
        match entry.change {
            Change::Append { first_offset, timestamp, count, length } => {
                require(first_offset == durable.next && count <= length)?;
                durable.append(count, timestamp);
                if let Some(length) = NonZeroU32::new(length).filter(|_| count > 0) {
                    let records = Held::Small { group, position: records.start as u32, length };
                    layer.batches.push_back(Batch { first_offset, timestamp, count, records });
                }
            }
            Change::Body { span, count, .. } => {
                require(span.first_offset == durable.next && count > 0)?;
                durable.append(count, span.timestamp);
                layer.push_body(span, count);
            }
            Change::Create { .. } => {}
            Change::Trim { before } => {
                durable.trim(before);
                layer.keep(durable.offsets());
            }
            Change::Truncate { from } => {
                let before = durable.next;
                durable.truncate(from);
                layer.keep(durable.offsets());
                if durable.next < before {
                    let count = partition.truncations.count + 1;
                    partition.truncations = Truncations { count, last_from: durable.next };
                }
            }
            Change::Delete => {
                durable.delete();
                layer.keep(durable.offsets());
                let name = Arc::clone(&partition.name);
                self.by_name.remove(&name);
                return Ok(());
            }
            Change::SetMetadata { key, value } => {
                layer.metadata.insert(key.into(), value.map(Into::into));
            }
        }
        require(durable.next <= Offset::MAX)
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
