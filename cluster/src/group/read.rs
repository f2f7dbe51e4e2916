//! Linearizable reads.

use std::io;
use std::pin::pin;

use futures_util::{StreamExt, stream};
use openraft::{LogIdOptionExt, RaftLogReader};

use super::Group;
use super::entry::Command;
use crate::records::Records;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Page, Range, Read, Reply, Start};

/// Empty records must fill a page too.
const RECORD_WEIGHT: usize = 1;

impl Group {
    pub(crate) async fn read(&self, read: Read) -> Answer {
        self.confirm().await?;
        let range = {
            let applied = self.replica.applied.borrow();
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
            let first = self.offsets().start;
            match self.read_range(range).await {
                Ok(answer) => return answer,
                // The log was purged under it.
                Err(_) if self.offsets().start > first => {}
                Err(error) => return Err(unreadable(&error)),
            }
        }
    }

    async fn read_range(&self, range: Range) -> io::Result<Answer> {
        let from = match range.start {
            Start::First => self.offsets().start,
            Start::At(offset) => offset,
            Start::Since(time) => self.replica.offset_at(time).await?.max(self.offsets().start),
        };
        if !range.wait.is_zero() {
            let mut applied = self.replica.applied.subscribe();
            let news =
                applied.wait_for(|now| now.state.offsets().end > from || now.state.is_deleted());
            let news = tokio::time::timeout(range.wait, news);
            drop(
                self.context
                    .draining
                    .run_until_cancelled(self.stopped.run_until_cancelled(news))
                    .await,
            );
        }
        let (kept, end_index) = {
            let applied = self.replica.applied.borrow();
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
        let until = kept.end.min(from.saturating_add(range.count.min(Records::MOST)));
        let mut page = Page { records: Vec::new(), next: from, end: kept.end };
        if from < until {
            let _turn = self.context.readers.acquire().await;
            self.fill(&mut page, until, end_index, range.max_bytes).await?;
        }
        Ok(Ok(Reply::Page(page)))
    }

    async fn fill(
        &self,
        page: &mut Page,
        until: u64,
        end_index: u64,
        mut room: usize,
    ) -> io::Result<()> {
        let first = self.replica.locate(page.next).await?.ok_or(io::ErrorKind::NotFound)?;
        let mut log = self.replica.log.clone();
        let rest = log.entries_stream(first.log_id.index + 1..end_index).await;
        let mut entries = pin!(stream::iter([Ok(first)]).chain(rest));
        while page.next < until {
            let entry = match entries.next().await {
                Some(Ok(entry)) => entry,
                // An error behind the first record is left for the next read.
                _ => break,
            };
            let Some(Command::Round(round)) = Command::of(&entry) else { continue };
            let Some(passed) = page.next.checked_sub(round.first_offset) else { break };
            self.replica.landmarks.note(entry.log_id.index, round.first_offset);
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
