//! How a durable group changes the partitions.

use std::mem;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use barelog_nvme::prefetch;
use barelog_segments::{LOST, MOST_LOST, Offset, RecordBatch};
use barelog_wal::Group;

use super::{Held, Partition, Partitions};
use crate::error::Malformed;
use crate::format::entry::{Append, Change, Entry, take_other};
use crate::metadata::{Kind, offset_value};

impl Partitions {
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
            layer.push(
                RecordBatch { first_offset, timestamp, count, records },
                &mut self.spare_lists,
            );
        }
        if mem::take(&mut partition.watched.durable) {
            self.moved.push(id);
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
            self.moved.push(id);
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
                        Some(_) => self.retained.insert(id),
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
