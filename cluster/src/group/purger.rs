//! Keeps a replica's log as small as its state allows.
//!
//! The log is purged up to the last snapshot that no kept record lies before. What a follower needs
//! in place of the purged log is therefore that one entry. A follower that has fallen behind installs
//! it, and gets the records by ordinary replication, which can be resumed and needs no second copy.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;

use super::context::Context;
use super::raft::Raft;
use super::replica::Replica;
use super::search;
use crate::entry::{LogId, Payload};
use crate::version::Version;

const RETRY: Duration = Duration::from_secs(1);
/// Fewer needless entries are not worth the checkpoint that discards them.
const DISCARD_EVERY: u64 = 1024;

pub(super) struct Purger {
    raft: Raft,
    replica: Arc<Replica>,
    context: Arc<Context>,
}

impl Purger {
    pub(super) fn new(raft: &Raft, replica: &Arc<Replica>, context: &Arc<Context>) -> Self {
        Self { raft: raft.clone(), replica: Arc::clone(replica), context: Arc::clone(context) }
    }

    pub(super) async fn run(self) {
        loop {
            match self.tidy().await {
                Ok(()) => {
                    self.replica.is_untidy.store(false, Ordering::Relaxed);
                    self.replica.untidied.notified().await;
                    self.replica.is_untidy.store(true, Ordering::Relaxed);
                }
                Err(error) => {
                    tracing::debug!(group = self.replica.id().0, %error, "the log is not purged yet");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    async fn tidy(&self) -> io::Result<()> {
        self.purge().await?;
        self.discard().await?;
        self.set_compression().await
    }

    async fn purge(&self) -> io::Result<()> {
        let Some(index) = self.oldest_needed_snapshot().await? else { return Ok(()) };
        let covers = |snapshot: Option<LogId>| snapshot.is_some_and(|id| id.index >= index);
        if covers(self.replica.log().store().purged()) {
            return Ok(());
        }
        self.replica.advance_base_to(index).await?;
        // Openraft purges all that a snapshot covers, once no follower is being sent it.
        if !covers(self.raft.data_metrics().borrow_watched().snapshot) {
            self.raft.trigger().snapshot().await.map_err(io::Error::other)?;
        }
        self.raft.trigger().purge_log(index).await.map_err(io::Error::other)?;
        let wait = self.raft.wait(Some(RETRY));
        wait.metrics(|now| covers(now.purged), "purge").await.map_err(io::Error::other)?;
        tracing::debug!(group = self.replica.id().0, index, "the log now begins with a snapshot");
        Ok(())
    }

    /// The index of the last snapshot before the first record that is kept.
    async fn oldest_needed_snapshot(&self) -> io::Result<Option<u64>> {
        let (last, kept) = {
            let applied = self.replica.applied();
            (applied.last_snapshot, applied.state.offsets())
        };
        match last {
            Some(last) if last.offset <= kept.start => Ok(Some(last.index)),
            Some(_) if kept.start > 0 => {
                // With all records trimmed, the primary is about to write a later snapshot.
                let offset = kept.start.min(kept.end - 1);
                let entry = search::entry_with_offset(&self.replica, offset).await?.ok();
                Ok(match entry.as_ref().and_then(Payload::of) {
                    Some(Payload::Round(round)) => round.last_snapshot,
                    _ => None,
                })
            }
            _ => Ok(None),
        }
    }

    /// A kept record holds up the purge of all that follows it, such as positions without end.
    async fn discard(&self) -> io::Result<()> {
        let (needless, until) = {
            let applied = self.replica.applied();
            (applied.needless, applied.last_snapshot.map_or(0, |snapshot| snapshot.index))
        };
        let from = needless.from.max(self.replica.bounds().0.index);
        if until < from.max(needless.discarded) + DISCARD_EVERY
            || self.context.values.format() == Version::FIRST
        {
            return Ok(());
        }
        self.replica.save_last_snapshot(until).await?;
        let discarded = self
            .replica
            .log()
            .store()
            .partition()
            .discard(from..until)
            .map_err(io::Error::other)?;
        discarded.await.map_err(io::Error::other)?;
        self.replica.note(|applied| applied.needless.discarded = until);
        Ok(())
    }

    /// A store of release 0.1 refuses until the next start has upgraded it.
    async fn set_compression(&self) -> io::Result<()> {
        let wanted = self.replica.applied().state.policy().compression.into();
        let partition = self.replica.log().store().partition();
        if partition.compression().map_err(io::Error::other)? != wanted {
            let set = move || partition.writer().set_compression(wanted)?.wait();
            if let Err(error) = tokio::task::spawn_blocking(set).await? {
                tracing::debug!(group = self.replica.id().0, %error, "the log is not compressed yet");
            }
        }
        Ok(())
    }
}
