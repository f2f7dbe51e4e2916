//! How a durable group changes the partitions.

use std::mem;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use barelog_nvme::prefetch;
use barelog_segments::{LOST, MOST_LOST, RecordBatch};
use barelog_wal::Group;

use super::{Held, Partition, Partitions};
use crate::change::{CatalogGrowth, Effect};
use crate::error::Malformed;
use crate::format::entry::{Append, Entry, take_other};
use crate::metadata::{Kind, offset_value, points_past};

impl Partitions {
    /// Makes a durable group visible. Acknowledging and replaying both come through here.
    /// `echo` hears where the entries lie that [reshape](crate::change::Change::reshapes) a partition.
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
        Malformed::unless(fits)?;
        partition.durable.append(first_offset, count, timestamp)?;
        if let (Some(length), Some(layer), 1..) =
            (NonZeroU32::new(length), &mut partition.live, count)
        {
            let records = Held::Small { group, position, length };
            layer.push(
                RecordBatch { first_offset, timestamp, count, records },
                &mut self.spare_lists,
            );
        }
        if mem::take(&mut partition.watched.durable) {
            self.moved.push(id);
        }
        Ok(())
    }

    #[inline(never)]
    fn apply_other(&mut self, Entry { partition: id, change }: Entry) -> Result<(), Malformed> {
        if let CatalogGrowth::Partition { name } = change.catalog_growth() {
            // Admission has added a new partition already. A replay has not.
            if let Some(known) = self.get(id) {
                Malformed::unless(!change.contradicts(&known.name, &known.durable))?;
            } else {
                self.stage(id, name)?;
                self.left_staged.push(id);
            }
        }
        let partition = Self::touch_in(&mut self.by_id, &mut self.changed, id).ok_or(Malformed)?;
        if mem::take(&mut partition.watched.durable) {
            self.moved.push(id);
        }
        let Effect { added, drops, rewinds, renames, metadata } =
            partition.durable.apply(&change)?;
        let (bounds, layer) = (partition.durable, partition.live.as_mut().ok_or(Malformed)?);
        if let Some(batch) = added {
            layer.push_body(batch.records.ok_or(Malformed)?.clone(), batch.count);
        }
        if drops {
            layer.keep(bounds.offsets());
            self.drops += 1;
        }
        if let Some((key, value)) = metadata {
            layer.metadata.insert(key.into(), value.map(Into::into));
            if Kind::Retention.name_in(key).is_some() {
                match value {
                    Some(_) => self.retained.insert(id),
                    None => self.retained.remove(&id),
                };
            }
        }
        if rewinds {
            rewind(partition);
        }
        if renames && bounds.deleted {
            self[id].truncations.invalidate_readers();
            self.take_name(id);
            self.retained.remove(&id);
        } else if renames {
            self.give_name(id, Arc::clone(&self[id].name))?;
        }
        Ok(())
    }
}

/// Tells readers of a truncation, and moves the positions and holds past it to the new end.
fn rewind(partition: &mut Partition) {
    let end = partition.durable.next;
    partition.truncations.note_durable(end);
    let beyond = partition.all_metadata().filter(|(key, value)| points_past(key, value, end));
    let edits: Vec<_> = beyond.map(|(key, _)| (key.into(), Some(offset_value(end)))).collect();
    if let Some(live) = &mut partition.live {
        live.metadata.extend(edits);
    }
}
