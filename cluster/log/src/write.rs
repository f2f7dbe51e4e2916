//! Changes the log. The tokens of a partition resolve in order, which gives Raft its one order of
//! votes and entries.

use std::io;
use std::time::Duration;

use barelog::{Batch, Error, Token, Writer};
use openraft::async_runtime::Mutex;
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, OptionalSend, RaftTypeConfig};

use crate::LogStore;
use crate::codec::{self, PURGED, VOTE};
use crate::store::View;

/// Not all memory that comes back to a busy store is announced.
const RETRY: Duration = Duration::from_millis(20);

impl<C: RaftTypeConfig> LogStore<C> {
    async fn admit(&self, mut submit: impl FnMut() -> barelog::Result<Token>) -> io::Result<Token> {
        loop {
            match submit() {
                Err(Error::Busy(_)) => drop(C::timeout(RETRY, self.0.store.room()).await),
                admitted => return admitted.map_err(io::Error::other),
            }
        }
    }

    pub(crate) async fn store_durably(
        &self,
        submit: impl FnMut() -> barelog::Result<Token>,
    ) -> io::Result<()> {
        self.admit(submit).await?.await.map_err(io::Error::other)
    }

    pub(crate) async fn purge_with(&self, writer: &mut Writer, last: LogIdOf<C>) -> io::Result<()> {
        if self.view().purged.as_ref() >= Some(&last) {
            return Ok(());
        }
        let keeps_last = self.entry(last.index).await?.is_some_and(|held| held.log_id() == last);
        let mut batch = Batch::new();
        batch.set_metadata(&*writer, PURGED, &codec::encode(&last)?);
        batch.trim(&*writer, last.index + u64::from(!keeps_last));
        // Readers stop at the new start before their records go.
        self.change_view(|view| view.purged = Some(last));
        self.store_durably(|| self.0.store.try_submit(&mut batch)).await
    }
}

impl<C: RaftTypeConfig> RaftLogStorage<C> for LogStore<C> {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<C>> {
        let View { partition, purged, .. } = self.view();
        let last = match partition.next_offset().map_err(io::Error::other)?.checked_sub(1) {
            Some(index) => self.entry(index).await?.map(|entry| entry.log_id()),
            None => None,
        };
        Ok(LogState { last_log_id: last.or(purged.clone()), last_purged_log_id: purged })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        let (encoded, mut writer) = (codec::encode(vote)?, self.0.writer.lock().await);
        self.store_durably(|| writer.set_metadata(VOTE, &encoded)).await?;
        self.change_view(|view| view.vote = Some(vote.clone()));
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<C>) -> io::Result<()>
    where
        I: IntoIterator<Item = C::Entry> + OptionalSend,
        I::IntoIter: OptionalSend,
    {
        let (mut writer, mut last) = (self.0.writer.lock().await, None);
        for entry in entries {
            let (index, record) = (entry.index(), [codec::encode(&entry)?]);
            if last.is_none() && index > 0 && self.is_unused()? {
                drop(self.admit(|| writer.trim(index)).await?);
            }
            last = Some(self.admit(|| writer.append_at(index, &record)).await?);
        }
        match last {
            // A partition holds a prefix of what was submitted, so the last token speaks for all.
            Some(token) => drop(C::spawn(async move {
                callback.io_completed(token.await.map_err(io::Error::other));
            })),
            None => callback.io_completed(Ok(())),
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<C>>) -> io::Result<()> {
        let mut writer = self.0.writer.lock().await;
        let from = last.next_index().max(self.view().purged.next_index());
        self.store_durably(|| writer.truncate(from)).await
    }

    async fn purge(&mut self, last: LogIdOf<C>) -> io::Result<()> {
        self.purge_with(&mut *self.0.writer.lock().await, last).await
    }
}

impl<C: RaftTypeConfig> LogStore<C> {
    /// Such a log may begin at any index.
    fn is_unused(&self) -> io::Result<bool> {
        Ok(self.view().partition.next_offset().map_err(io::Error::other)? == 0)
    }
}
