//! Purges the log up to the last snapshot that no kept record lies before.
//!
//! What a follower needs in place of the purged log is therefore that one entry. A follower that has
//! fallen behind installs it, and gets the records by ordinary replication, which can be resumed and
//! needs no second copy.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;

use super::raft::Raft;
use super::replica::Replica;
use super::search;
use crate::entry::{LogId, Payload};

const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Purger {
    raft: Raft,
    replica: Arc<Replica>,
}

impl Purger {
    pub(super) fn new(raft: &Raft, replica: &Arc<Replica>) -> Self {
        Self { raft: raft.clone(), replica: Arc::clone(replica) }
    }

    pub(super) async fn run(self) {
        loop {
            match self.purge().await {
                Ok(()) => self.replica.purgeable().await,
                Err(error) => {
                    tracing::debug!(group = self.replica.id().0, %error, "the log is not purged yet");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    async fn purge(&self) -> io::Result<()> {
        let Some(index) = self.oldest_needed_snapshot().await? else { return Ok(()) };
        let covers = |snapshot: Option<LogId>| snapshot.is_some_and(|id| id.index >= index);
        if covers(self.raft.data_metrics().borrow_watched().snapshot) {
            return Ok(());
        }
        self.replica.advance_base_to(index).await?;
        // Openraft purges all that a snapshot covers, once no follower is being sent it.
        self.raft.trigger().snapshot().await.map_err(io::Error::other)?;
        let wait = self.raft.wait(Some(RETRY));
        wait.metrics(|now| covers(now.snapshot), "snapshot").await.map_err(io::Error::other)?;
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
                let entry = search::entry_with_offset(&self.replica, offset).await?;
                Ok(match entry.as_ref().and_then(Payload::of) {
                    Some(Payload::Round(round)) => round.last_snapshot,
                    _ => None,
                })
            }
            _ => Ok(None),
        }
    }
}
