//! A group's log on this node, and the state that the log has been applied to. It outlives each run
//! of openraft.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use openraft::entry::RaftEntry;
use openraft::{EntryPayload, LogIdOptionExt};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use super::applied::{Applied, Needless};
use super::damage;
use super::index::{Boundary, SparseIndex};
use super::storage::{CHUNK_BYTES, Chunk, Log};
use crate::entry::{Entry, LogId, Payload, RaftSnapshot, StoredMembership, to_raft_snapshot};
use crate::ids::GroupId;
use crate::state::State;
use crate::sync::lock;

/// The stored key of the index of the last snapshot that was applied, and so is known to be committed.
const LAST_SNAPSHOT: &str = "image";
/// The stored key of the [`Progress`].
const PROGRESS: &str = "applied";

pub(super) struct Replica {
    id: GroupId,
    log: Log,
    applied: watch::Sender<Applied>,
    index: SparseIndex,
    /// The snapshot that the log begins with, or is about to.
    base: Mutex<Option<Entry>>,
    /// Set by a trim, a snapshot or a new policy, until the purger has seen to it.
    pub(super) is_untidy: AtomicBool,
    pub(super) untidied: Notify,
}

/// How far the log was applied when the group was last parked or stopped.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Progress {
    last: Option<LogId>,
    next_offset: u64,
    needless: Needless,
}

impl Replica {
    /// It is of no use until it is [loaded](Self::load).
    pub(super) fn new(id: GroupId, log: Log, initial: State) -> Self {
        let (index, base, is_untidy, untidied) = Default::default();
        Self {
            id,
            log,
            applied: watch::Sender::new(Applied::new(initial)),
            index,
            base,
            is_untidy,
            untidied,
        }
    }

    /// Applies what is known to be committed, from the last snapshot on, and checks that the rest can
    /// be read. Returns the latest membership in the log. After an error it can be called again.
    pub(super) async fn load(&self) -> io::Result<StoredMembership> {
        let (store, known) = (self.log.store(), &self.log.repairer().known);
        let saved: Progress = store.value(PROGRESS)?.unwrap_or_default();
        let purged = store.purged();
        let snapshot = store.value(LAST_SNAPSHOT)?.max(purged.index());
        let last = saved.last.max(purged).max(self.applied().last);
        // The first entry is the same on every node.
        let committed = last.next_index().max(snapshot.unwrap_or(0) + 1);
        {
            let mut known = lock(known);
            (known.committed, known.last) = (committed, last);
        }
        if let Some(purged) = purged {
            self.advance_base_to(purged.index).await?;
        }
        let snapshot = match snapshot {
            Some(index) => self.snapshot_at(index).await?,
            None => None,
        };
        snapshot.or(lock(&self.base).clone()).inspect(|snapshot| self.apply(snapshot));

        let (mut last, mut membership, end) = (self.applied().last, None, damage::end(store)?);
        while last.next_index() < end {
            let next = last.next_index();
            let entries = match self
                .log
                .read(next..if next < committed { committed } else { end }, CHUNK_BYTES)
                .await?
            {
                Chunk::Entries(entries) if entries.is_empty() => {
                    return Err(io::Error::other(format!("the log lacks entry {next}")));
                }
                Chunk::Entries(entries) => entries,
                Chunk::Gap(last) => vec![Entry::new_blank(last)],
            };
            for entry in entries {
                last = Some(entry.log_id);
                match entry.payload {
                    _ if next < committed => self.apply(&entry),
                    EntryPayload::Membership(later) => {
                        lock(known).voters.extend(later.voter_ids());
                        membership = Some(StoredMembership::new(last, later))
                    }
                    // The members of a snapshot were committed when it was written.
                    EntryPayload::Normal(Payload::Snapshot(snapshot)) => {
                        lock(known).voters = snapshot.membership.voter_ids().collect();
                    }

                    _ => {}
                }
            }
        }
        lock(known).last = last;
        self.applied.send_modify(|applied| {
            if applied.last.index() == saved.last.index() {
                applied.state.skip_to(saved.next_offset);
                applied.needless = saved.needless;
            }
            self.is_untidy.store(applied.state.offsets().start > 0, Ordering::Relaxed);
        });
        Ok(membership.unwrap_or_else(|| self.applied().membership.clone()))
    }

    /// Afterwards the whole log is durable, and a restart knows how much of it is committed.
    pub(super) async fn save_progress(&self) -> io::Result<()> {
        let progress = {
            let applied = self.applied();
            Progress {
                last: applied.last,
                next_offset: applied.state.offsets().end,
                needless: applied.needless,
            }
        };
        let store = self.log.store();
        match progress.last == self.log.last() && store.value(PROGRESS)?.as_ref() == Some(&progress)
        {
            true => Ok(()),
            false => store.set_value(PROGRESS, &progress).await,
        }
    }

    pub(super) fn id(&self) -> GroupId {
        self.id
    }

    pub(super) fn log(&self) -> &Log {
        &self.log
    }

    pub(super) fn index(&self) -> &SparseIndex {
        &self.index
    }

    /// No entry is applied while the result is held.
    pub(super) fn applied(&self) -> watch::Ref<'_, Applied> {
        self.applied.borrow()
    }

    /// Changes what is only noted beside the state.
    pub(super) fn note(&self, change: impl FnOnce(&mut Applied)) {
        self.applied.send_if_modified(|applied| {
            change(applied);
            false
        });
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Applied> {
        self.applied.subscribe()
    }

    pub(super) fn has_applied_all(&self) -> bool {
        let last = self.log.last();
        self.applied().last >= last
    }

    /// Whether a follower that has the entries before this index lacks only some of the very latest.
    pub(super) fn is_in_sync(&self, next: u64) -> bool {
        let applied = self.applied().last.next_index();
        next >= applied || self.log.tail().has(next)
    }

    /// The two ends of the entries that are kept and applied.
    pub(super) fn bounds(&self) -> (Boundary, Boundary) {
        let after = |base: &Entry| Boundary {
            index: base.log_id.index + 1,
            offset: Payload::of(base).map_or(0, |snapshot| snapshot.offsets().end),
        };
        let low = lock(&self.base).as_ref().map_or(Boundary { index: 0, offset: 0 }, after);
        let applied = self.applied();
        (low, Boundary { index: applied.last.next_index(), offset: applied.state.offsets().end })
    }

    /// Applies the next committed entry, unless that is done already.
    pub(super) fn apply(&self, entry: &Entry) {
        let is_snapshot = matches!(Payload::of(entry), Some(Payload::Snapshot(_)));
        self.applied.send_if_modified(|applied| {
            if entry.log_id.index < applied.last.next_index() {
                return false;
            }
            let before = (applied.state.offsets().start, applied.state.policy());
            applied.apply(entry);
            let offsets = applied.state.offsets();
            self.index.note(entry.log_id.index + 1, offsets.end);
            if is_snapshot || (offsets.start, applied.state.policy()) != before {
                self.is_untidy.store(true, Ordering::Relaxed);
                self.untidied.notify_one();
            }
            let mut known = lock(&self.log.repairer().known);
            known.committed = known.committed.max(entry.log_id.index + 1);
            if is_snapshot || matches!(entry.payload, EntryPayload::Membership(_)) {
                known.voters = applied.membership.voter_ids().collect();
            }
            true
        });
    }

    /// Records that the snapshot at `index` is applied, so that a restart begins there.
    pub(super) async fn save_last_snapshot(&self, index: u64) -> io::Result<()> {
        self.log.store().set_value(LAST_SNAPSHOT, &index).await
    }

    /// Makes the log begin with a snapshot that another replica has sent.
    pub(super) async fn install(&self, snapshot: Entry) -> io::Result<()> {
        self.log.install(&snapshot).await?;
        self.apply(&snapshot);
        tracing::info!(group = self.id.0, index = snapshot.log_id.index, "installed a snapshot");
        self.advance_base(snapshot);
        Ok(())
    }

    /// Makes the log's own snapshot at `index` the base, so that what is before it can be purged.
    pub(super) async fn advance_base_to(&self, index: u64) -> io::Result<()> {
        let lost = || {
            io::Error::other(format!(
                "no replica has the snapshot at index {index}; delete the partition, and restore it from a backup"
            ))
        };
        self.advance_base(self.snapshot_at(index).await?.ok_or_else(lost)?);
        Ok(())
    }

    pub(super) fn base(&self) -> Option<RaftSnapshot> {
        lock(&self.base).clone().and_then(to_raft_snapshot)
    }

    /// The base never moves back.
    fn advance_base(&self, snapshot: Entry) {
        let mut base = lock(&self.base);
        if base.as_ref().is_none_or(|base| base.log_id < snapshot.log_id) {
            *base = Some(snapshot);
        }
    }

    /// `None` if it is lost.
    async fn snapshot_at(&self, index: u64) -> io::Result<Option<Entry>> {
        let entry = self.log.entries(index..index + 1, 1).await?.pop();
        Ok(entry.and_then(to_raft_snapshot).map(|found| found.snapshot))
    }
}
