//! A handle to one partition.

use std::ops::{Range, RangeBounds};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::SystemTime;

use super::handle::Handle;
use super::task::block_on;
use super::{Durable, Records, Writer};
use crate::polled::{self, Core, Cursor};
use crate::{Compression, Record, Result, Retention};

/// A named, ordered run of records in a [`Store`](crate::Store). Only its reads do I/O.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// let log = store.partition("log")?;
/// log.writer().append_many(&["a", "b", "c"])?.wait()?;
/// assert_eq!(log.offsets()?, 0..3);
/// let last_two = log.read(1..).collect::<Result<Vec<_>, _>>()?;
/// assert_eq!((last_two[0].offset(), &*last_two[1]), (1, &b"c"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Partition {
    pub(super) store: Arc<Handle>,
    /// As of when the handle was made.
    writer: polled::Writer,
    name: Arc<str>,
}

impl Partition {
    pub(super) fn new(store: &Arc<Handle>, core: &Core, handle: polled::Partition) -> Result<Self> {
        let writer = core.writer(handle)?;
        Ok(Self { store: store.clone(), writer, name: core.name_of(handle)? })
    }

    pub(super) fn handle(&self) -> polled::Partition {
        self.writer.partition
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A new writer. A partition may have any number, on any threads.
    pub fn writer(&self) -> Writer {
        // If the partition or the store is gone, the writer's calls say so.
        let current = self.store.with_core(|core| core.writer(self.handle()));
        Writer::new(self.store.clone(), current.unwrap_or(self.writer))
    }

    /// The durable records with these offsets, in order. A range with no start begins at the
    /// first record that is kept; a start before that gives [`Error::Trimmed`](crate::Error::Trimmed).
    pub fn read(&self, offsets: impl RangeBounds<u64>) -> Records {
        Records::new(&self.store, Cursor::new(self.handle(), offsets))
    }

    /// The durable records whose timestamps are `time` or later, in order.
    pub fn read_since(&self, time: SystemTime) -> Records {
        Records::new(&self.store, Cursor::since(self.handle(), time))
    }

    /// The offset of the first durable record of `time` or later, or the durable end if there is none.
    pub fn offset_at(&self, time: SystemTime) -> Result<u64> {
        wait_for(self.offset_at_async(time))
    }

    /// Like [`offset_at`](Self::offset_at), for any executor.
    pub async fn offset_at_async(&self, time: SystemTime) -> Result<u64> {
        let mut records = self.read_since(time);
        let first = records.next_async().await.transpose()?.map(|record| record.offset());
        Ok(first.or(records.cursor.and_then(|cursor| cursor.offset())).unwrap_or_default())
    }

    /// One record, or `None` if no durable record has this offset yet.
    pub fn get(&self, offset: u64) -> Result<Option<Record>> {
        self.read(offset..=offset).next().transpose()
    }

    /// Like [`get`](Self::get), for any executor.
    pub async fn get_async(&self, offset: u64) -> Result<Option<Record>> {
        self.read(offset..=offset).next_async().await.transpose()
    }

    /// The durable records from `offset` on, as long as their payload fits in `max_bytes`; an empty
    /// one counts as a byte. If there is a record at `offset` it is returned whatever its size, so
    /// a consumer always gets on. An error behind the first record is left for the next fetch.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
    /// let topic = store.partition("topic")?;
    /// let mut writer = topic.writer();
    /// writer.append_many(&["one", "two", "three"])?.wait()?;
    ///
    /// let records = topic.fetch(topic.position("billing")?.unwrap_or(0), 8)?;
    /// assert_eq!(records.len(), 2);
    /// writer.set_position("billing", records[1].offset() + 1)?.wait()?;
    /// assert_eq!(topic.position("billing")?, Some(2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn fetch(&self, offset: u64, max_bytes: usize) -> Result<Vec<Record>> {
        wait_for(self.fetch_async(offset, max_bytes))
    }

    /// Like [`fetch`](Self::fetch), for any executor.
    pub async fn fetch_async(&self, offset: u64, max_bytes: usize) -> Result<Vec<Record>> {
        let mut cursor = Cursor::new(self.handle(), offset..);
        cursor.expect(max_bytes);
        let (mut fetched, mut bytes) = (Vec::new(), 0);
        let mut records = Records::new(&self.store, cursor);
        while let Some(next) = records.next_async().await {
            let size = |record: &Record| record.len().max(1);
            let record = match next {
                first if fetched.is_empty() => first?,
                Ok(record) if size(&record) <= max_bytes - bytes => record,
                _ => break,
            };
            bytes += size(&record);
            fetched.push(record);
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(fetched)
    }

    /// Resolves when the durable end is past `offset`, whoever appends the record, and whenever.
    /// Unlike a token, it does not say which record got the offset.
    ///
    /// It fails if the partition is deleted, or the store halts or closes. In a read-only store that
    /// has no owner, an offset that is not durable is [`Error::OutOfRange`](crate::Error::OutOfRange).
    ///
    /// ```
    /// # let store = barelog::Store::in_memory()?;
    /// let log = store.partition("log")?;
    /// let offset = log.writer().append(b"entry")?.offset();
    /// log.durable(offset).wait()?; // or `.await`
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn durable(&self, offset: u64) -> Durable {
        Durable::new(&self.store, self.handle(), offset)
    }

    /// The offsets of the durable records.
    pub fn offsets(&self) -> Result<Range<u64>> {
        self.store.with_core(|core| core.offsets(self.handle()))
    }

    /// The offset that the next record will get, after those in flight.
    pub fn next_offset(&self) -> Result<u64> {
        self.store.with_core(|core| core.next_offset(self.handle()))
    }

    /// The durable value of a key of the metadata.
    pub fn metadata(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.store.with_core(|core| Ok(core.metadata(self.handle(), key)?.map(<[u8]>::to_vec)))
    }

    /// All durable metadata, in the order of its keys.
    pub fn all_metadata(&self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let owned = |(key, value): (&[u8], &[u8])| (key.to_vec(), value.to_vec());
        self.store.with_core(|core| Ok(core.all_metadata(self.handle())?.map(owned).collect()))
    }

    /// A consumer's durable position.
    pub fn position(&self, name: &str) -> Result<Option<u64>> {
        self.store.with_core(|core| core.position(self.handle(), name))
    }

    /// The durable positions of all consumers, in the order of their names.
    pub fn positions(&self) -> Result<Vec<(String, u64)>> {
        self.store.with_core(|core| core.positions(self.handle()))
    }

    /// The durable holds, in the order of their names.
    pub fn holds(&self) -> Result<Vec<(String, u64)>> {
        self.store.with_core(|core| core.holds(self.handle()))
    }

    /// The durable compression.
    pub fn compression(&self) -> Result<Compression> {
        self.store.with_core(|core| core.compression(self.handle()))
    }

    /// The durable retention.
    pub fn retention(&self) -> Result<Retention> {
        self.store.with_core(|core| core.retention(self.handle()))
    }
}

fn wait_for<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    match block_on(None, |waker| future.as_mut().poll(&mut Context::from_waker(waker))) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a wait without a deadline ends with an output"),
    }
}
