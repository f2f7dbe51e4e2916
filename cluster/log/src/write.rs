//! Changes a log. The tokens of a partition resolve in order, which gives Raft its one order of
//! votes and entries.

use std::io;
use std::time::Duration;

use barelog::{Batch, Error, Partition, Store, Token, Writer};
use openraft::entry::RaftEntry;
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, RaftTypeConfig};

use crate::codec::{self, PURGED, VOTE};
use crate::read::LogReader;

/// How often a busy store is tried again, since it does not announce all memory that comes back.
const RETRY: Duration = Duration::from_millis(20);

/// The writing side of a log. Nothing else changes the log's partition, or what its readers see.
pub(crate) struct LogWriter<C: RaftTypeConfig> {
    store: Store,
    writer: Writer,
    reader: LogReader<C>,
}

impl<C: RaftTypeConfig> LogWriter<C> {
    pub(crate) fn new(store: Store, reader: LogReader<C>) -> Self {
        Self { store, writer: nonblocking_writer(&reader.view().partition), reader }
    }

    /// Submits the entries, and returns the token of the last. A partition holds a prefix of what
    /// was submitted, so that token stands for all of them.
    pub(crate) async fn append(
        &mut self,
        entries: impl Iterator<Item = C::Entry>,
    ) -> io::Result<Option<Token>> {
        let mut last = None;
        for entry in entries {
            let (index, record) = (entry.index(), [codec::encode(&entry)?]);
            // A log that was never used may begin at any index.
            if last.is_none() && index > 0 && self.is_unused()? {
                drop(admit::<C>(&self.store, || self.writer.trim(index)).await?);
            }
            last = Some(admit::<C>(&self.store, || self.writer.append_at(index, &record)).await?);
        }
        Ok(last)
    }

    pub(crate) async fn submit_metadata(&mut self, key: &[u8], value: &[u8]) -> io::Result<Token> {
        admit::<C>(&self.store, || self.writer.set_metadata(key, value)).await
    }

    pub(crate) async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        self.submit_metadata(VOTE, &codec::encode(vote)?).await?.await.map_err(io::Error::other)?;
        self.reader.publish(|view| view.vote = Some(vote.clone()));
        Ok(())
    }

    pub(crate) async fn truncate_after(&mut self, last: Option<LogIdOf<C>>) -> io::Result<()> {
        let from = last.next_index().max(self.reader.view().purged.next_index());
        commit::<C>(&self.store, || self.writer.truncate(from)).await
    }

    pub(crate) async fn replace_from(
        &mut self,
        index: u64,
        entries: &[C::Entry],
    ) -> io::Result<()> {
        let mut batch = Batch::new();
        batch.truncate(&self.writer, index).expect(&self.writer, index);
        for entry in entries {
            batch.append(&self.writer, &codec::encode(entry)?);
        }
        commit::<C>(&self.store, || self.store.try_submit(&mut batch)).await
    }

    /// Purges the log up to `last`, whose entry stays readable if the log has it.
    pub(crate) async fn purge(&mut self, last: LogIdOf<C>) -> io::Result<()> {
        if self.has_purged(&last) {
            return Ok(());
        }
        // An entry that cannot be read is kept, to be mended.
        let keeps_last = holds(&self.reader, &last).await.unwrap_or(true);
        let mut batch = Batch::new();
        batch.set_metadata(&self.writer, PURGED, &codec::encode(&last)?);
        batch.trim(&self.writer, last.index + u64::from(!keeps_last));
        // Readers stop at the new start before their records go.
        self.reader.publish(|view| view.purged = Some(last));
        commit::<C>(&self.store, || self.store.try_submit(&mut batch)).await
    }

    /// Makes `entry` the last purged one, and replaces the partition if the log lacks that entry.
    pub(crate) async fn install(&mut self, entry: &C::Entry) -> io::Result<()> {
        let id = entry.log_id();
        if holds(&self.reader, &id).await? || self.has_purged(&id) {
            return self.purge(id).await;
        }
        let (old, index) = (self.reader.view().partition, id.index);
        let (record, purged) = (codec::encode(entry)?, codec::encode(&id)?);
        let replaced = C::spawn_blocking(move || replace(&old, index, &record, &purged));
        let partition = replaced.await?.map_err(io::Error::other)?;
        self.writer = nonblocking_writer(&partition);
        self.reader.publish(|view| (view.partition, view.purged) = (partition, Some(id)));
        Ok(())
    }

    pub(crate) async fn delete(&mut self) -> io::Result<()> {
        commit::<C>(&self.store, || self.writer.delete()).await
    }

    fn has_purged(&self, id: &LogIdOf<C>) -> bool {
        self.reader.view().purged.as_ref() >= Some(id)
    }

    fn is_unused(&self) -> io::Result<bool> {
        Ok(self.reader.view().partition.next_offset().map_err(io::Error::other)? == 0)
    }
}

async fn holds<C: RaftTypeConfig>(log: &LogReader<C>, id: &LogIdOf<C>) -> io::Result<bool> {
    Ok(log.entry(id.index).await?.is_some_and(|held| held.log_id() == *id))
}

/// Submits a change, and waits without blocking the executor while the store is busy.
async fn admit<C: RaftTypeConfig>(
    store: &Store,
    mut submit: impl FnMut() -> barelog::Result<Token>,
) -> io::Result<Token> {
    loop {
        match submit() {
            Err(Error::Busy(_)) => drop(C::timeout(RETRY, store.room()).await),
            admitted => return admitted.map_err(io::Error::other),
        }
    }
}

/// Submits a change, and returns once it is durable.
async fn commit<C: RaftTypeConfig>(
    store: &Store,
    submit: impl FnMut() -> barelog::Result<Token>,
) -> io::Result<()> {
    admit::<C>(store, submit).await?.await.map_err(io::Error::other)
}

/// Atomically replaces a partition by one that has the same metadata, and one record at `index`.
fn replace(
    old: &Partition,
    index: u64,
    record: &[u8],
    purged: &[u8],
) -> barelog::Result<Partition> {
    let mut install = old.writer().install(index)?;
    let new = install.writer();
    for (key, value) in old.all_metadata()? {
        drop(new.set_metadata(&key, &value)?);
    }
    drop((new.set_metadata(PURGED, purged)?, new.append(record)?));
    let (partition, token) = install.commit()?;
    token.wait().map(|()| partition)
}

fn nonblocking_writer(partition: &Partition) -> Writer {
    let mut writer = partition.writer();
    writer.set_timeout(Some(Duration::ZERO));
    writer
}
