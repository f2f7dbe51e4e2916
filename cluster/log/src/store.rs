//! The handle, and what it offers beyond openraft's traits.

use std::sync::{Arc, PoisonError, RwLock};
use std::{fmt, io};

use barelog::{Partition, Store, Writer};
use openraft::RaftTypeConfig;
use openraft::async_runtime::Mutex;
use openraft::entry::RaftEntry;
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, MutexOf, VoteOf};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{self, FORMAT, FORMAT_VERSION, PURGED, VOTE};

/// One Raft group's log and vote. It is openraft's log store and its log reader; clones are cheap
/// and share the log.
///
/// A state machine may keep its snapshots in the log itself, as entries. For that, the last entry
/// that is purged stays readable through [`entry`](Self::entry), and [`install`](Self::install)
/// makes a log begin with one.
#[derive(Clone)]
pub struct LogStore<C: RaftTypeConfig>(pub(crate) Arc<Shared<C>>);

pub(crate) struct Shared<C: RaftTypeConfig> {
    pub(crate) store: Store,
    /// Whoever holds it is the only one who changes the partition, or the view.
    pub(crate) writer: MutexOf<C, Writer>,
    view: RwLock<View<C>>,
}

#[derive(Clone)]
pub(crate) struct View<C: RaftTypeConfig> {
    /// An install replaces it.
    pub(crate) partition: Partition,
    pub(crate) vote: Option<VoteOf<C>>,
    pub(crate) purged: Option<LogIdOf<C>>,
}

impl<C: RaftTypeConfig> LogStore<C> {
    /// Opens the log in the partition of this name, or makes an empty one. Open each log once.
    pub async fn open(store: &Store, name: &str) -> io::Result<Self> {
        let (handle, name) = (store.clone(), name.to_owned());
        let partition = C::spawn_blocking(move || claim(&handle, &name)).await??;
        let (vote, purged) = (codec::load(&partition, VOTE)?, codec::load(&partition, PURGED)?);
        Ok(Self(Arc::new(Shared {
            store: store.clone(),
            writer: C::mutex(impatient_writer(&partition)),
            view: RwLock::new(View { partition, vote, purged }),
        })))
    }

    /// The entry with this index, if the log has it or it is the last one that was purged.
    pub async fn entry(&self, index: u64) -> io::Result<Option<C::Entry>> {
        let mut records = self.view().partition.read(index..=index).in_flight();
        match records.next_async().await {
            None | Some(Err(barelog::Error::Trimmed { .. })) => Ok(None),
            Some(record) => codec::decode(&record.map_err(io::Error::other)?).map(Some),
        }
    }

    /// Makes `entry` the last purged one, for a replica that has fallen behind a purged log.
    ///
    /// A log that has this very entry keeps what follows it. Any other is replaced through
    /// barelog's atomic install: after a crash it is the old log or the new one. The vote and the
    /// caller's values stay.
    pub async fn install(&self, entry: &C::Entry) -> io::Result<()> {
        let (id, mut writer) = (entry.log_id(), self.0.writer.lock().await);
        let held = self.entry(id.index).await?.is_some_and(|held| held.log_id() == id);
        if held || self.view().purged.as_ref() >= Some(&id) {
            return self.purge_with(&mut writer, id).await;
        }
        let (old, index) = (self.view().partition, id.index);
        let (record, purged) = (codec::encode(entry)?, codec::encode(&id)?);
        let replace = move || {
            let mut install = old.writer().install(index)?;
            let new = install.writer();
            for (key, value) in old.all_metadata()? {
                drop(new.set_metadata(&key, &value)?);
            }
            drop((new.set_metadata(PURGED, &purged)?, new.append(&record)?));
            let (partition, token) = install.commit()?;
            token.wait().map(|()| partition)
        };
        let partition = C::spawn_blocking(replace).await?.map_err(io::Error::other)?;
        *writer = impatient_writer(&partition);
        self.change_view(|view| (view.partition, view.purged) = (partition, Some(id)));
        Ok(())
    }

    /// A value that [`set_value`](Self::set_value) has stored.
    pub fn value<T: DeserializeOwned>(&self, key: &str) -> io::Result<Option<T>> {
        codec::load(&self.view().partition, &codec::users_key(key))
    }

    /// Stores a small value beside the log, such as how far it is applied. Once this returns it is
    /// durable, and so is every entry that was appended before.
    pub async fn set_value(&self, key: &str, value: &(impl Serialize + Sync)) -> io::Result<()> {
        let (key, value) = (codec::users_key(key), codec::encode(value)?);
        let mut writer = self.0.writer.lock().await;
        self.store_durably(|| writer.set_metadata(&key, &value)).await
    }

    /// Deletes the log, with its vote. The group must have been shut down for good.
    pub async fn delete(&self) -> io::Result<()> {
        let mut writer = self.0.writer.lock().await;
        self.store_durably(|| writer.delete()).await
    }

    pub(crate) fn view(&self) -> View<C> {
        self.0.view.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn change_view(&self, change: impl FnOnce(&mut View<C>)) {
        change(&mut self.0.view.write().unwrap_or_else(PoisonError::into_inner));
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

/// A writer that never blocks the executor.
fn impatient_writer(partition: &Partition) -> Writer {
    let mut writer = partition.writer();
    writer.set_timeout(Some(std::time::Duration::ZERO));
    writer
}

impl<C: RaftTypeConfig> fmt::Debug for LogStore<C> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("LogStore").field(&self.view().partition.name()).finish()
    }
}
