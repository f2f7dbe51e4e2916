//! A group's log as openraft and readers see it: its tail is in memory, and damage is mended as it is met.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, TryStreamExt, stream};
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use tokio::sync::Notify;

use super::assignment::Assignment;
use super::context::Context;
use super::damage::{self, Stored};
use super::log::LogStore;
use super::repair::Repairer;
use super::tail::Tail;
use super::unmended::Unmended;
use crate::entry::{Entry, LogId, Payload, Types, Vote, has_records};
use crate::ids::GroupId;
use crate::sync::lock;

/// No further entry joins a message to a follower once the message has this many bytes.
const MESSAGE_BYTES: usize = 4 << 20;
/// The same for a message that does not go on from the last, and so is likely to be a probe.
const PROBE_BYTES: usize = 16 << 10;
pub(super) const CHUNK_BYTES: usize = 1 << 20;
const MAX_BLANKS: u64 = 4096;
/// How long replication pauses at damage that cannot be mended yet.
const RETRY: Duration = Duration::from_millis(250);

/// Clones share the log.
#[derive(Clone)]
pub(super) struct Log {
    shared: Arc<Shared>,
    /// The index after the last entry that this clone has read for a follower.
    sent: Option<u64>,
}

struct Shared {
    store: LogStore,
    tail: Tail,
    repairer: Repairer,
    assignment: Arc<Assignment>,
    appended: Notify,
    context: Arc<Context>,
}

/// What a log has from an index on.
pub(super) enum Chunk {
    /// Empty at the end of the log, and where it is purged.
    Entries(Vec<Entry>),
    /// The entries up to and with this one are discarded or lost. Blanks of its leader stand in for them.
    Gap(LogId),
}

impl Log {
    pub(super) fn new(
        group: GroupId,
        incarnation: u64,
        store: LogStore,
        context: &Arc<Context>,
    ) -> io::Result<Self> {
        let assignment = Arc::new(Assignment::load(group, incarnation, &store, context)?);
        let (repairer, context) =
            (Repairer::new(group, &assignment, &store, context), Arc::clone(context));
        let (tail, appended) = Default::default();
        Ok(Self {
            shared: Arc::new(Shared { store, tail, repairer, assignment, appended, context }),
            sent: None,
        })
    }

    pub(super) fn assignment(&self) -> &Assignment {
        &self.shared.assignment
    }

    pub(super) fn store(&self) -> &LogStore {
        &self.shared.store
    }

    pub(super) fn tail(&self) -> &Tail {
        &self.shared.tail
    }

    pub(super) fn repairer(&self) -> &Repairer {
        &self.shared.repairer
    }

    pub(super) fn last(&self) -> Option<LogId> {
        lock(&self.repairer().known).last
    }

    /// Resolves when the log has a later entry than this.
    pub(super) async fn grown_beyond(&self, last: Option<LogId>) {
        loop {
            let appended = self.shared.appended.notified();
            if self.last() > last {
                return;
            }
            appended.await;
        }
    }

    /// The first of these entries, until they hold `max_bytes`.
    pub(super) fn read(
        &self,
        indexes: Range<u64>,
        max_bytes: usize,
    ) -> BoxFuture<'_, io::Result<Chunk>> {
        async move {
            let (cached, first) = (self.tail().get(&indexes, max_bytes), indexes.start);
            if !cached.is_empty() || indexes.is_empty() {
                return Ok(Chunk::Entries(cached));
            }
            let gone = match damage::read(self.store(), indexes.clone(), max_bytes).await? {
                Stored::Entries(entries) => return Ok(Chunk::Entries(entries)),
                Stored::Discarded(gone) => {
                    self.repairer().check_dispensable(&gone).map(|()| gone)?
                }
                Stored::Damaged(range) | Stored::Unreadable(range) => {
                    match self.repairer().lost_at(first)? {
                        Some(lost) => lost,
                        None => {
                            let mut entries =
                                self.repairer().repair(first..range.end).await?.entries;
                            entries.retain(|entry| indexes.contains(&entry.log_id.index));
                            return Ok(Chunk::Entries(entries));
                        }
                    }
                }
            };
            Ok(Chunk::Gap(damage::stand_in(self.store(), gone.end.min(indexes.end) - 1).await?))
        }
        .boxed()
    }

    /// The same, with the blanks of a gap spelt out.
    pub(super) async fn entries(
        &self,
        indexes: Range<u64>,
        max_bytes: usize,
    ) -> io::Result<Vec<Entry>> {
        let first = indexes.start;
        Ok(match self.read(indexes, max_bytes).await? {
            Chunk::Entries(entries) => entries,
            Chunk::Gap(last) => {
                let blank = |index| Entry::new_blank(LogId { index, ..last });
                (first..=last.index.min(first + MAX_BLANKS)).map(blank).collect()
            }
        })
    }

    /// Makes the log begin with a snapshot from another replica.
    pub(super) async fn install(&self, snapshot: &Entry) -> io::Result<()> {
        self.require_version_of(snapshot).await?;
        self.tail().clear();
        self.clear_the_way_for(snapshot.log_id).await?;
        if self.store().purged() < Some(snapshot.log_id) {
            self.store().install(snapshot).await?;
        }
        let keeps_more = damage::end(self.store())? > snapshot.log_id.index + 1;
        let mut known = lock(&self.repairer().known);
        known.last =
            if keeps_more { known.last.max(Some(snapshot.log_id)) } else { Some(snapshot.log_id) };
        Ok(())
    }

    /// An install compares the snapshot with this log's entry at its index, which may be damaged.
    async fn clear_the_way_for(&self, snapshot: LogId) -> io::Result<()> {
        let (store, index) = (self.store(), snapshot.index);
        let (Stored::Damaged(range) | Stored::Unreadable(range) | Stored::Discarded(range)) =
            damage::read(store, index..index + 1, 1).await?
        else {
            return Ok(());
        };
        let is_committed = index < lock(&self.repairer().known).committed;
        match damage::intact_from(store, range.end).await? {
            // What follows the same leader's entry, or a committed one, may have been acknowledged.
            Some(next) if is_committed || next.leader_id == snapshot.leader_id => {
                store.clone().purge(snapshot).await
            }
            None if is_committed => store.clone().purge(snapshot).await,
            None if range.end == index + 1 => self.replace_from(index, &[]).await,
            _ => Err(Unmended::error(&range, "a peer's snapshot cannot be matched to them"))
                .inspect_err(|error| self.reload_after(error)),
        }
    }

    /// Replaces the entries from an index on. Raft must not be running on the log.
    pub(super) async fn replace_from(&self, index: u64, entries: &[Entry]) -> io::Result<()> {
        for entry in entries {
            self.require_version_of(entry).await?;
        }
        self.repairer().forget_lost_from(index).await?;
        self.store().replace_from(index, entries).await
    }

    async fn require_version_of(&self, entry: &Entry) -> io::Result<()> {
        let version = Payload::of(entry).map(Payload::version).unwrap_or_default();
        self.shared.context.values.require(version).await.map_err(io::Error::other)
    }

    /// Openraft stops at any error. If that is damage, it costs only this replica's service.
    fn reload_after(&self, error: &io::Error) {
        use barelog::Error::{Damaged, Unreadable};
        if Unmended::of(error).is_some()
            || matches!(damage::engine_error(error), Some(Damaged(_) | Unreadable { .. }))
        {
            self.repairer().needs_reload.store(true, Ordering::Relaxed);
        }
    }

    fn stream(
        &self,
        indexes: &impl RangeBounds<u64>,
    ) -> stream::BoxStream<'static, io::Result<Entry>> {
        let start = match indexes.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match indexes.end_bound() {
            Bound::Included(&last) => last + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        let start = (self.clone(), start.max(self.store().purged().next_index()));
        let chunks = stream::try_unfold(start, move |(log, start): (Self, u64)| async move {
            let entries = log
                .entries(start..end, CHUNK_BYTES)
                .await
                .inspect_err(|error| log.reload_after(error))?;
            let next = (log, start + entries.len() as u64);
            io::Result::Ok(
                (!entries.is_empty()).then(|| (stream::iter(entries.into_iter().map(Ok)), next)),
            )
        });
        Box::pin(chunks.try_flatten())
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, indexes: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.stream(&indexes).try_collect().await
    }

    async fn entries_stream<R>(
        &mut self,
        indexes: R,
    ) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.stream(&indexes)
    }

    /// With no entries openraft sends a heartbeat, and asks again.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let goes_on = self.sent == Some(start) || self.tail().has(start);
        match self.entries(start..end, if goes_on { MESSAGE_BYTES } else { PROBE_BYTES }).await {
            // A deposed leader's log may be purged under it.
            Ok(_) if self.store().purged().next_index() > start => Ok(Vec::new()),
            Ok(entries) => {
                self.sent = Some(start + entries.len() as u64);
                Ok(entries)
            }
            Err(error) if Unmended::of(&error).is_some() => {
                tokio::time::sleep(RETRY).await;
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.store().vote())
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(LogState { last_log_id: self.last(), last_purged_log_id: self.store().purged() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.shared.context.has_promised.store(true, Ordering::Relaxed);
        self.store().clone().save_vote(vote).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let (entries, context): (Vec<_>, _) = (entries.into_iter().collect(), &self.shared.context);
        for entry in &entries {
            self.require_version_of(entry).await?;
        }
        self.store().clone().append(entries.clone(), callback).await?;
        context.has_promised.store(true, Ordering::Relaxed);
        for entry in entries {
            if has_records(&entry) {
                context.appended.fetch_add(1, Ordering::Relaxed);
            }
            lock(&self.repairer().known).last = Some(entry.log_id);
            self.tail().push(entry, &context.budget.tails);
        }
        self.shared.appended.notify_waiters();
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.tail().clear();
        // An install may have overtaken it.
        let (kept, end) = (last.max(self.store().purged()), self.last().next_index());
        if kept.next_index() < end {
            self.repairer().forget_lost_from(kept.next_index()).await?;

            lock(&self.repairer().known).last = kept;
        }
        self.store().clone().truncate_after(last).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.tail().forget_before(last.index + 1);
        self.store().clone().purge(last).await?;
        self.shared.context.has_purged.store(true, Ordering::Relaxed);
        Ok(())
    }
}
