//! Linearizable reads.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use openraft::{LogIdOptionExt, RaftLogReader};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::leadership::Leadership;
use super::replica::Replica;
use super::search;
use crate::entry::Payload;
use crate::records::Records;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Page, Range, Read, Reply, Start};

/// Empty records must fill a page too.
const RECORD_WEIGHT: usize = 1;

pub(super) struct Reader {
    replica: Arc<Replica>,
    leadership: Arc<Leadership>,
    permits: Arc<Semaphore>,
    draining: CancellationToken,
    stopped: CancellationToken,
}

impl Reader {
    pub(super) fn new(
        replica: &Arc<Replica>,
        leadership: &Arc<Leadership>,
        permits: &Arc<Semaphore>,
        draining: &CancellationToken,
        stopped: &CancellationToken,
    ) -> Self {
        Self {
            replica: Arc::clone(replica),
            leadership: Arc::clone(leadership),
            permits: Arc::clone(permits),
            draining: draining.clone(),
            stopped: stopped.clone(),
        }
    }

    pub(super) async fn read(&self, read: Read) -> Answer {
        self.leadership.confirm().await?;
        let range = {
            let applied = self.replica.applied();
            let Some(partition) = applied.state.partition().filter(|found| !found.deleted) else {
                return Ok(Reply::Deleted);
            };
            match read {
                Read::Describe => {
                    return Ok(Reply::Offsets { first: partition.first, next: partition.next });
                }
                Read::Positions => return Ok(Reply::Positions(partition.positions.clone())),
                Read::Range(range) => range,
            }
        };
        loop {
            let first = self.first_offset();
            match self.read_range(range).await {
                Ok(answer) => return answer,
                // The log was purged under it.
                Err(_) if self.first_offset() > first => {}
                Err(error) => return Err(unreadable(&error)),
            }
        }
    }

    async fn read_range(&self, range: Range) -> io::Result<Answer> {
        let from = match range.start {
            Start::First => self.first_offset(),
            Start::At(offset) => offset,
            Start::Since(time) => {
                search::offset_at_time(&self.replica, time).await?.max(self.first_offset())
            }
        };
        if !range.wait.is_zero() {
            self.wait_for_record(from, range.wait).await;
        }
        let (kept, end_index) = {
            let applied = self.replica.applied();
            if applied.state.is_deleted() {
                return Ok(Ok(Reply::Deleted));
            }
            (applied.state.offsets(), applied.last.next_index())
        };
        let from = match range.start {
            Start::At(offset) if offset < kept.start => {
                let first = kept.start;
                let text =
                    format!("offset {offset} was trimmed; the first that is kept is {first}");
                return Ok(Err(Reason::Trimmed { first }.because(text)));
            }
            _ => from.max(kept.start),
        };
        let until = kept.end.min(from.saturating_add(range.count.min(Records::MAX_COUNT)));
        let mut page = Page { records: Vec::new(), next: from, end: kept.end };
        if from < until {
            let _permit = self.permits.acquire().await;
            self.fill(&mut page, until, end_index, range.max_bytes).await?;
        }
        Ok(Ok(Reply::Page(page)))
    }

    fn first_offset(&self) -> u64 {
        self.replica.applied().state.offsets().start
    }

    /// Waits up to `wait` for a record at `offset`. A deletion or a stop ends the wait too.
    async fn wait_for_record(&self, offset: u64, wait: Duration) {
        let mut applied = self.replica.subscribe();
        let arrived =
            applied.wait_for(|now| now.state.offsets().end > offset || now.state.is_deleted());
        let arrived = self.stopped.run_until_cancelled(tokio::time::timeout(wait, arrived));
        drop(self.draining.run_until_cancelled(arrived).await);
    }

    /// Adds records to the page, up to the offset `until` or until they take `room` bytes.
    async fn fill(
        &self,
        page: &mut Page,
        until: u64,
        end_index: u64,
        mut room: usize,
    ) -> io::Result<()> {
        let first = search::entry_with_offset(&self.replica, page.next).await?;
        let first = first.ok_or(io::ErrorKind::NotFound)?;
        let mut log = self.replica.log().clone();
        let rest = log.entries_stream(first.log_id.index + 1..end_index).await;
        let mut entries = pin!(stream::iter([Ok(first)]).chain(rest));
        while page.next < until {
            let entry = match entries.next().await {
                Some(Ok(entry)) => entry,
                // An error behind the first record is left for the next read.
                _ => break,
            };
            let Some(Payload::Round(round)) = Payload::of(&entry) else { continue };
            let Some(passed) = page.next.checked_sub(round.first_offset) else { break };
            self.replica.index().note(entry.log_id.index, round.first_offset);
            let records = round.records().flat_map(|records| records.each());
            for record in records.skip(passed as usize).take((until - page.next) as usize) {
                let weight = record.len().max(RECORD_WEIGHT);
                if weight > room && !page.records.is_empty() {
                    return Ok(());
                }
                room = room.saturating_sub(weight);
                page.records.push((round.time, record));
                page.next += 1;
            }
        }
        Ok(())
    }
}

fn unreadable(error: &io::Error) -> Refusal {
    match error.get_ref().and_then(|source| source.downcast_ref()) {
        Some(barelog::Error::Damaged(_) | barelog::Error::Unreadable { .. }) => Reason::Damaged
            .because(format_args!(
                "the primary cannot read its copy: {error}. Other replicas have their own: stop \
                 this node, wipe it, and add it again"
            )),
        _ => Refusal::unavailable(format_args!("the log changed under the read ({error})")),
    }
}
