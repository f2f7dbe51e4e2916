//! The public handle, which joins a log's reader and writer behind openraft's traits.

use std::fmt::{self, Debug};
use std::io;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use barelog::{Partition, Store};
use futures_util::Stream;
use openraft::async_runtime::Mutex;
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, MutexOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, OptionalSend, RaftLogReader, RaftTypeConfig};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{self, FORMAT, FORMAT_VERSION, PURGED, VOTE};
use crate::read::{LogReader, View, bounds};
use crate::write::LogWriter;

/// No further entry joins a message to a follower once the message has this many bytes.
const MESSAGE_BYTES: usize = 4 << 20;

/// One Raft group's log and vote. It is openraft's log store and its log reader; clones are cheap
/// and share the log.
///
/// A state machine may keep its snapshots in the log itself, as entries. For that, the last entry
/// that is purged stays readable through [`entry`](Self::entry), and [`install`](Self::install)
/// makes a log begin with one.
#[derive(Clone)]
pub struct LogStore<C: RaftTypeConfig> {
    reader: LogReader<C>,
    writer: Arc<MutexOf<C, LogWriter<C>>>,
    /// Held while a value becomes durable, since an install carries over only those that are.
    values: Arc<MutexOf<C, ()>>,
}

impl<C: RaftTypeConfig> LogStore<C> {
    /// Opens the log in the partition of this name, or makes an empty one. Open each log once.
    pub async fn open(store: &Store, name: &str) -> io::Result<Self> {
        let (handle, name) = (store.clone(), name.to_owned());
        let partition = C::spawn_blocking(move || claim(&handle, &name)).await??;
        let (vote, purged) = (codec::load(&partition, VOTE)?, codec::load(&partition, PURGED)?);
        let reader = LogReader::new(View { partition, vote, purged });
        let writer = LogWriter::new(store.clone(), reader.clone());
        Ok(Self { reader, writer: Arc::new(C::mutex(writer)), values: Arc::new(C::mutex(())) })
    }

    /// Opens a log of which a salvage may have lost changes of metadata, while it kept the entries and the trims.
    /// Each purge of the log must have kept its last entry.
    #[doc(hidden)]
    pub async fn open_salvaged(store: &Store, name: &str) -> io::Result<Self> {
        let partition = store.partition_async(name).await.map_err(io::Error::other)?;
        if codec::load::<u32>(&partition, FORMAT)?.is_none() {
            let marked = partition.writer().set_metadata(FORMAT, &codec::encode(&FORMAT_VERSION)?);
            marked.map_err(io::Error::other)?.await.map_err(io::Error::other)?;
        }
        let (mut log, first) =
            (Self::open(store, name).await?, partition.offsets().map_err(io::Error::other)?.start);
        if first > log.purged().index().unwrap_or(0)
            && let Ok(Some(entry)) = log.entry(first).await
        {
            log.purge(entry.log_id()).await?;
        }
        Ok(log)
    }

    /// The entry with this index, if the log has it or it is the last one that was purged.
    pub async fn entry(&self, index: u64) -> io::Result<Option<C::Entry>> {
        self.reader.entry(index).await
    }

    /// Makes `entry` the last purged one, for a replica that has fallen behind a purged log.
    ///
    /// A log that has this very entry keeps what follows it. Any other is replaced through
    /// barelog's atomic install: after a crash it is the old log or the new one. The vote and the
    /// caller's values stay.
    pub async fn install(&self, entry: &C::Entry) -> io::Result<()> {
        let _values = self.values.lock().await;
        self.writer.lock().await.install(entry).await
    }

    /// The entries with these indexes that are not purged, until they hold `max_bytes`.
    pub async fn entries(
        &self,
        indexes: Range<u64>,
        max_bytes: usize,
    ) -> io::Result<Vec<C::Entry>> {
        self.reader.collect(bounds(&indexes), max_bytes).await
    }

    /// The vote, as far as it is durable.
    #[doc(hidden)]
    pub fn vote(&self) -> Option<VoteOf<C>> {
        self.reader.view().vote
    }

    /// The last entry that was purged.
    #[doc(hidden)]
    pub fn purged(&self) -> Option<LogIdOf<C>> {
        self.reader.view().purged
    }

    /// The log's partition, to ask for its offsets, to compress it or to discard entries. Do not
    /// append to it, and do not keep it: an install replaces it.
    #[doc(hidden)]
    pub fn partition(&self) -> Partition {
        self.reader.view().partition
    }

    /// Puts copies from another replica in the place of damaged entries, as [`Partition::mend`] does.
    /// They must have consecutive indexes, and be the very entries that this log had.
    pub async fn mend(&self, copies: &[C::Entry]) -> io::Result<()> {
        let records = copies.iter().map(codec::encode).collect::<io::Result<Vec<_>>>()?;
        let first = copies.first().map_or(0, |entry| entry.index());
        let token = self.partition().mend(first, &records).map_err(io::Error::other)?;
        drop(records);
        token.await.map_err(io::Error::other)
    }

    /// Replaces the entries from `index` on, all at once. Raft must not be running on the log.
    #[doc(hidden)]
    pub async fn replace_from(&self, index: u64, entries: &[C::Entry]) -> io::Result<()> {
        self.writer.lock().await.replace_from(index, entries).await
    }

    /// A value that [`set_value`](Self::set_value) has stored.
    pub fn value<T: DeserializeOwned>(&self, key: &str) -> io::Result<Option<T>> {
        codec::load(&self.reader.view().partition, &codec::users_key(key))
    }

    /// Stores a small value beside the log, such as how far it is applied. Once this returns it is
    /// durable, and so is every entry that was appended before.
    pub async fn set_value(&self, key: &str, value: &(impl Serialize + Sync)) -> io::Result<()> {
        let (key, value) = (codec::users_key(key), codec::encode(value)?);
        let _values = self.values.lock().await;
        // Appends go on while it becomes durable.
        let token = self.writer.lock().await.submit_metadata(&key, &value).await?;
        token.await.map_err(io::Error::other)
    }

    /// Deletes the log, with its vote. The group must have been shut down for good.
    pub async fn delete(&self) -> io::Result<()> {
        self.writer.lock().await.delete().await
    }
}

impl<C: RaftTypeConfig> RaftLogReader<C> for LogStore<C> {
    async fn try_get_log_entries<R>(&mut self, indexes: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        self.reader.collect(bounds(&indexes), usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<C::Entry>> {
        let entries = self.reader.collect(bounds(&(start..end)), MESSAGE_BYTES).await?;
        // A deposed leader's log may be purged under it, and openraft checks for no gap here.
        Ok(if self.reader.view().purged.next_index() > start { Vec::new() } else { entries })
    }

    async fn entries_stream<R>(
        &mut self,
        indexes: R,
    ) -> impl Stream<Item = io::Result<C::Entry>> + OptionalSend
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        self.reader.stream(bounds(&indexes))
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        Ok(self.reader.view().vote)
    }
}

impl<C: RaftTypeConfig> RaftLogStorage<C> for LogStore<C> {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<C>> {
        let View { partition, purged, .. } = self.reader.view();
        let last = match partition.next_offset().map_err(io::Error::other)?.checked_sub(1) {
            Some(index) => self.reader.entry(index).await?.map(|entry| entry.log_id()),
            None => None,
        };
        Ok(LogState { last_log_id: last.or(purged.clone()), last_purged_log_id: purged })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        self.writer.lock().await.save_vote(vote).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<C>) -> io::Result<()>
    where
        I: IntoIterator<Item = C::Entry> + OptionalSend,
        I::IntoIter: OptionalSend,
    {
        let mut writer = self.writer.lock().await;
        match writer.append(entries.into_iter()).await? {
            Some(token) => drop(C::spawn(async move {
                callback.io_completed(token.await.map_err(io::Error::other));
            })),
            None => callback.io_completed(Ok(())),
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<C>>) -> io::Result<()> {
        self.writer.lock().await.truncate_after(last).await
    }

    async fn purge(&mut self, last: LogIdOf<C>) -> io::Result<()> {
        self.writer.lock().await.purge(last).await
    }
}

impl<C: RaftTypeConfig> Debug for LogStore<C> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("LogStore").field(&self.reader.view().partition.name()).finish()
    }
}

/// The partition, once it is known to hold a log of our format. A new one is marked as such.
fn claim(store: &Store, name: &str) -> io::Result<Partition> {
    let partition = store.partition(name).map_err(io::Error::other)?;
    let refuse = |text: String| Err(io::Error::new(io::ErrorKind::InvalidData, text));
    match codec::load::<u32>(&partition, FORMAT)? {
        Some(FORMAT_VERSION) => Ok(partition),
        Some(newer) => refuse(format!(
            "the Raft log {name:?} has format {newer}, which is newer than this release reads, \
             and is untouched; upgrade barelog"
        )),
        None if partition.next_offset().map_err(io::Error::other)? > 0 => refuse(format!(
            "the partition {name:?} holds something other than a Raft log, and is untouched; \
             choose another name"
        )),
        None => {
            let marked = partition.writer().set_metadata(FORMAT, &codec::encode(&FORMAT_VERSION)?);
            marked.and_then(|token| token.wait()).map_err(io::Error::other)?;
            Ok(partition)
        }
    }
}
