//! Purges the log up to the last image that no kept record lies before.
//!
//! So a snapshot is only ever that one entry. A replica that has fallen behind it installs it, and
//! gets the records by ordinary replication, which can be resumed and needs no second copy.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;

use super::Group;
use super::entry::Command;
use super::replica::image_at;

const RETRY: Duration = Duration::from_secs(1);

impl Group {
    pub(super) async fn keep_shrinking(self: Arc<Self>) {
        loop {
            match self.shrink().await {
                Ok(()) => self.replica.may_shrink.notified().await,
                Err(error) => {
                    tracing::debug!(group = self.id().0, %error, "the log is not purged yet");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    async fn shrink(&self) -> io::Result<()> {
        let Some(index) = self.last_needed_image().await? else { return Ok(()) };
        if self.raft.data_metrics().borrow_watched().snapshot.is_some_and(|id| id.index >= index) {
            return Ok(());
        }
        self.replica.advance_base(image_at(&self.replica.log, index).await?);
        // Openraft purges all that a snapshot covers, once no follower is being sent it.
        self.raft.trigger().snapshot().await.map_err(io::Error::other)?;
        let taken = self.raft.wait(Some(RETRY));
        let taken =
            taken.metrics(|now| now.snapshot.is_some_and(|id| id.index >= index), "snapshot");
        taken.await.map_err(io::Error::other)?;
        tracing::debug!(group = self.id().0, index, "the log now begins with an image");
        Ok(())
    }

    async fn last_needed_image(&self) -> io::Result<Option<u64>> {
        let (image, kept) = {
            let applied = self.replica.applied.borrow();
            (applied.image, applied.state.offsets())
        };
        match image {
            Some(image) if image.next_offset <= kept.start => Ok(Some(image.index)),
            // With all records trimmed, the primary is about to write a later image.
            Some(_) if kept.start > 0 => {
                let entry = self.replica.locate(kept.start.min(kept.end - 1)).await?;
                Ok(match entry.as_ref().and_then(Command::of) {
                    Some(Command::Round(round)) => round.image,
                    _ => None,
                })
            }
            _ => Ok(None),
        }
    }
}
