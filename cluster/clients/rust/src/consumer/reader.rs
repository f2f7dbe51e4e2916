//! Fetches one page after another for a consumer, through any number of failovers.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::target::Target;
use crate::{Error, ErrorKind, Fetch, Record, Result};

const PAGE_BYTES: u64 = 4 << 20;
const LONG_POLL: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Reader {
    pub(super) target: Target,
    /// The same without the partition's id, which a primary of release 0.1 refuses.
    pub(super) fallback: Option<Target>,
    pub(super) timeout: Duration,
    /// `None` for the first record that is kept.
    pub(super) from: Option<u64>,
    /// The highest end that it has seen.
    pub(super) end: u64,
}

impl Reader {
    /// It ends after an error, or when the consumer is dropped.
    pub(super) async fn run(mut self, pages: mpsc::Sender<Result<Vec<Record>>>) {
        loop {
            let page = tokio::select! {
                page = self.next_page() => page,
                () = pages.closed() => return,
            };
            let has_failed = page.is_err();
            if pages.send(page).await.is_err() || has_failed {
                return;
            }
        }
    }

    async fn next_page(&mut self) -> Result<Vec<Record>> {
        loop {
            let fetch = self
                .from
                .map_or_else(Fetch::first, Fetch::from)
                .max_bytes(PAGE_BYTES)
                .wait(LONG_POLL);
            match fetch.send(&self.target, self.timeout).await {
                Ok(page) if page.end_offset < self.end => {
                    return Err(Error::new(
                        ErrorKind::WrongPartition,
                        "the partition was deleted and made again while it was being read",
                    ));
                }
                Ok(page) if page.records.is_empty() => self.end = page.end_offset,
                Ok(page) => {
                    (self.from, self.end) = (Some(page.next_offset), page.end_offset);
                    return Ok(page.records);
                }
                Err(error) if error.is_transient() => sleep(PAUSE).await,
                Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Conflict) => {
                    self.target = self.fallback.take().ok_or(error)?;
                }
                Err(error) => return Err(error),
            }
        }
    }
}
