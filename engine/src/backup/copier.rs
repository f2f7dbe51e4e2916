//! Writes the items of a store's partitions.

use std::task::Poll;

use barelog_segments::{LOST, Offset, PartitionId, Timestamp, encoded_length, put_record};

use super::items::{self, Item, ItemWriter, RUN};
use super::manifest::{Listed, Manifest};
use super::tail::Tail;
use crate::metadata::COMPRESSION;
use crate::open::Opened;
use crate::read::Cursor;
use crate::{Error, Record, Result};

/// Records of one time that have no item yet.
#[derive(Default)]
struct Run {
    time: Timestamp,
    count: u32,
    records: Vec<u8>,
}

pub(super) struct Copier<'a, 'b> {
    items: ItemWriter<'a>,
    run: Run,
    /// Records after the run that a salvage left as lost.
    lost: u64,
    /// Hears how many bytes are written, after each item. It may end the backup.
    written: &'b mut dyn FnMut(u64) -> Result<()>,
}

impl<'a, 'b> Copier<'a, 'b> {
    /// Writes all partitions and the end mark. With a base, it leaves out the records that that has.
    pub(super) fn copy(
        items: ItemWriter<'a>,
        (mut store, base): (Opened, Option<&Manifest>),
        written: &'b mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<ItemWriter<'a>> {
        let mut copier = Self { items, run: Run::default(), lost: 0, written };
        let ids: Vec<_> = store.partitions.named().map(|(id, _)| id).collect();
        let (partitions, mut records) = (ids.len() as u64, 0);
        for id in ids {
            let from = copier.begin(&mut store, id, base)?;
            copier.partition(&mut store, id, from)?;
            // The count is the catalog's, so a record that was passed over fails the verification.
            records += store.partitions[id].durable.next - from;
        }
        copier.write(Item::End { partitions, records })?;
        Ok(copier.items)
    }

    /// Writes what precedes a partition's records, and returns the offset of the first to copy.
    fn begin(
        &mut self,
        store: &mut Opened,
        id: PartitionId,
        base: Option<&Manifest>,
    ) -> Result<Offset> {
        let (name, first_offset) =
            (&store.partitions[id].name.clone(), store.partitions[id].durable.first);
        let listed = base
            .and_then(|base| base.partitions.get(&**name))
            .filter(|listed| listed.id == Some(id));
        let (from, tail) = match listed {
            Some(listed) => shared_with(listed, store, id)?,
            None => (first_offset, Tail::empty(Timestamp(0), first_offset)),
        };
        // A restore must know this before it gets the records.
        let compression = store.partitions[id].metadata(COMPRESSION);
        match base {
            None => self.items.begin(name, first_offset, (id, compression))?,
            Some(_) => {
                self.write(Item::Continued { name, first_offset, id, from, tail, compression })?
            }
        }
        Ok(from)
    }

    fn partition(&mut self, store: &mut Opened, id: PartitionId, from: Offset) -> Result<()> {
        let bounds = store.partitions[id].durable;
        self.run.time = Timestamp::default();
        let mut cursor = Cursor::new(store.reader().handle(id), from.0..);
        while let Some(next) = next_record(store, &mut cursor) {
            match next {
                Ok(record) => self.add(&record)?,
                Err(Error::Damaged(damage)) => {
                    let lost = damage.lost_offsets().ok_or(Error::Damaged(damage))?;
                    self.lost += lost.end - lost.start;
                }
                Err(error) => return Err(error),
            }
        }
        self.end_loss(bounds.timestamp)?;
        if bounds.timestamp > self.run.time {
            self.write(Item::Run { time: bounds.timestamp, count: 0, length: 0 })?;
        }
        let mut metadata =
            store.partitions[id].all_metadata().filter(|(key, _)| *key != COMPRESSION);
        metadata.try_for_each(|(key, value)| self.write(Item::Metadata { key, value }))
    }

    fn add(&mut self, record: &Record) -> Result<()> {
        let (time, length) = (Timestamp::from(record.timestamp()), encoded_length(record.len()));
        if time != self.run.time || self.run.records.len() + length > RUN || self.lost > 0 {
            self.end_loss(time)?;
        }
        let run = &mut self.run;
        let start = run.records.len();
        run.records.resize(start + length, 0);
        put_record(&mut run.records[start..], record);
        (run.time, run.count) = (time, run.count + 1);
        Ok(())
    }

    /// Ends the run, and the lost records after it, which are no newer than `time`.
    fn end_loss(&mut self, time: Timestamp) -> Result<()> {
        self.end_run()?;
        let mut runs = items::lost_runs(std::mem::take(&mut self.lost), time);
        runs.try_for_each(|run| self.items.write(run, LOST))
    }

    fn end_run(&mut self) -> Result<()> {
        let Run { time, count, ref records } = self.run;
        if count == 0 {
            return Ok(());
        }
        self.write(Item::Run { time, count, length: records.len() as u32 })
    }

    /// Writes an item, and the records at hand.
    fn write(&mut self, item: Item) -> Result<()> {
        self.items.write(item, &self.run.records)?;
        self.run.records.clear();
        self.run.count = 0;
        (self.written)(self.items.chunks.written())
    }
}

fn next_record(store: &mut Opened, cursor: &mut Cursor) -> Option<Result<Record>> {
    loop {
        match store.reader().read(cursor) {
            Poll::Pending => store.storage.wait_for_loads(),
            Poll::Ready(next) => return next,
        }
    }
}

/// The offset up to which a partition still has the records that a base has, with their tail.
fn shared_with(base: &Listed, store: &mut Opened, id: PartitionId) -> Result<(Offset, Tail)> {
    let (Tail { time, start, .. }, bounds) = (base.tail, store.partitions[id].durable);
    let mut cursor = Cursor::since(store.reader().handle(id), time.into());
    // From the first record that is not older on, for as long as the records could be the tail's.
    let (mut found, mut end, mut encoded) = (None, bounds.next, Vec::new());
    while let Some(next) = next_record(store, &mut cursor) {
        let record = match next {
            Ok(record) => record,
            Err(Error::Damaged(damage)) => {
                end = Offset(damage.lost_offsets().ok_or(Error::Damaged(damage))?.start);
                break;
            }
            Err(error) => return Err(error),
        };
        let offset = Offset(record.offset());
        if offset >= base.held.end || Timestamp::from(record.timestamp()) != time {
            end = offset;
            break;
        }
        encoded.resize(encoded_length(record.len()), 0);
        put_record(&mut encoded, &record);
        found.get_or_insert(Tail::empty(time, offset)).add((offset, offset + 1), time, &encoded);
    }
    let found = found.unwrap_or(Tail::empty(time, end));
    if found == base.tail && end == base.held.end {
        return Ok((end, found));
    }
    let from = found.start.min(start).max(bounds.first);
    Ok((from, Tail::empty(time, from)))
}
