//! Reads what a replica has applied. The primary has confirmed its place before, which makes the read
//! linearizable.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use openraft::LogIdOptionExt;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::replica::Replica;
use super::search;
use super::storage::Chunk;
use super::unmended::Unmended;
use crate::entry::{Entry, Payload};
use crate::ids::PartitionId;
use crate::records::Records;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Details, Page, Range, Read, Reply, Start};

/// Empty records must fill a page too.
const RECORD_WEIGHT: usize = 1;
/// What a read is taken to hold at the least, in bytes.
const READ_WEIGHT: usize = 1 << 20;

pub(super) struct Reader<'a> {
    pub(super) replica: &'a Replica,
    pub(super) context: &'a Context,
    pub(super) stopped: &'a CancellationToken,
}

impl Reader<'_> {
    pub(super) async fn read(&self, read: Read) -> Answer {
        let range = {
            let applied = self.replica.applied();
            let Some(partition) = applied.state.partition().filter(|found| !found.deleted) else {
                return Ok(Reply::Deleted);
            };
            let (first, next) = (partition.first, partition.next);
            match read {
                Read::Describe => return Ok(Reply::Offsets { first, next }),
                Read::Details => {
                    let peers = &self.context.peers;
                    let (id, primary) = (
                        PartitionId::new(peers.own_handshake().cluster, self.replica.id()),
                        peers.me().node,
                    );
                    let (policy, positions) = (partition.policy, partition.positions.clone());
                    return Ok(Reply::Details(Box::new(Details {
                        id,
                        primary,
                        first,
                        next,
                        policy,
                        positions,
                    })));
                }
                Read::Positions => return Ok(Reply::Positions(partition.positions.clone())),
                Read::Range(range) => range,
            }
        };
        loop {
            let first = self.first_offset();
            match self.read_range(range).await {
                // The log was purged under it.
                Ok(Err(Refusal { reason: Reason::Lost { .. }, .. })) | Err(_)
                    if self.first_offset() > first => {}
                Ok(answer) => return answer,
                Err(error) => return Err(unreadable(&error)),
            }
        }
    }

    async fn read_range(&self, range: Range) -> io::Result<Answer> {
        let from = match range.start {
            Start::First => self.first_offset(),
            Start::At(offset) => offset,
            Start::Since(time) => {
                let _charge = self.charge(0).await;
                search::offset_at_time(self.replica, time).await?.max(self.first_offset())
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
            let _charge = self.charge(range.max_bytes).await;
            match search::entry_with_offset(self.replica, from).await? {
                Ok(first) => self.fill(&mut page, first, until, end_index, range.max_bytes).await,
                Err(next) => {
                    let text = format!(
                        "the records from {from} to {} are lost: every copy is damaged, or an import left them out; read on from {next}",
                        next.saturating_sub(1)
                    );
                    return Ok(Err(Reason::Lost { next }.because(text)));
                }
            }
        }
        Ok(Ok(Reply::Page(page)))
    }

    /// An entry is in memory as it is stored and as it is decoded.
    async fn charge(&self, max_bytes: usize) -> crate::budget::Charge {
        let largest = self.replica.applied().largest;
        self.context.budget.reads.charge(READ_WEIGHT.max(max_bytes + 2 * largest)).await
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
        drop(self.context.draining.run_until_cancelled(arrived).await);
    }

    /// Adds records from this entry on, up to the offset `until` or until they take `max_bytes`.
    async fn fill(
        &self,
        page: &mut Page,
        first: Entry,
        until: u64,
        end_index: u64,
        max_bytes: usize,
    ) {
        let (mut next_index, mut entries, mut room) =
            (first.log_id.index + 1, vec![first], max_bytes);
        loop {
            for entry in entries.drain(..) {
                let Some(Payload::Round(round)) = Payload::of(&entry) else { continue };
                let Some(passed) = page.next.checked_sub(round.first_offset) else { return };
                self.replica.index().note(entry.log_id.index, round.first_offset);
                // A slice would keep all of a large entry in memory.
                let copies = round.size() > max_bytes.max(READ_WEIGHT);
                if copies {
                    self.replica
                        .note(|applied| applied.largest = applied.largest.max(round.size()));
                }
                for (time, record) in
                    round.each().skip(passed as usize).take((until - page.next) as usize)
                {
                    let weight = record.len().max(RECORD_WEIGHT);
                    if weight > room && !page.records.is_empty() {
                        return;
                    }
                    room = room.saturating_sub(weight);
                    let is_small = record.len() < round.size() / 2;
                    page.records.push((
                        time,
                        if copies && is_small { Bytes::copy_from_slice(&record) } else { record },
                    ));
                    page.next += 1;
                }
            }
            if page.next == until || room == 0 {
                return;
            }
            let indexes = next_index..end_index.min(next_index + until - page.next);
            match self.replica.log().read(indexes, room).await {
                Ok(Chunk::Entries(more)) if !more.is_empty() => {
                    (next_index, entries) = (next_index + more.len() as u64, more)
                }
                Ok(Chunk::Gap(last)) => next_index = last.index + 1,
                // An error behind the first record is left for the next read.
                _ => return,
            }
        }
    }
}

fn unreadable(error: &io::Error) -> Refusal {
    match Unmended::of(error) {
        Some(unmended) => Reason::Damaged.because(format_args!(
            "the primary cannot read its copy: {unmended}; try again when all nodes are up"
        )),
        None => Refusal::unavailable(format_args!("the log changed under the read ({error})")),
    }
}
