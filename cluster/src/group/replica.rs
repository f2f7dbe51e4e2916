//! A group's log on this node, and the state that the log has been applied to.

use std::io;

use openraft::storage::RaftLogStorage;
use openraft::{EntryPayload, LogIdOptionExt};
use tokio::sync::{Notify, watch};

use super::index::{Boundary, SparseIndex};
use super::log::LogStore;
use crate::entry::{Entry, LogId, Payload, RaftSnapshot, StoredMembership, to_raft_snapshot};
use crate::ids::GroupId;
use crate::state::State;

/// The stored key of the index of the last snapshot that was applied, and so is known to be committed.
const LAST_SNAPSHOT: &str = "image";
/// What an entry costs a restart beside its records, in bytes.
const ENTRY_WEIGHT: usize = 2 << 10;

pub(super) struct Replica {
    id: GroupId,
    log: LogStore,
    applied: watch::Sender<Applied>,
    index: SparseIndex,
    /// The snapshot that the log begins with, or is about to.
    base: watch::Sender<Option<Entry>>,
    /// Notified by a trim, or by a new snapshot.
    purgeable: Notify,
}

/// What the entries that are applied add up to.
pub(super) struct Applied {
    pub(super) last: Option<LogId>,
    pub(super) membership: StoredMembership,
    pub(super) state: State,
    pub(super) last_snapshot: Option<Boundary>,
    /// The bytes of records since that snapshot, and [`ENTRY_WEIGHT`] for each entry.
    pub(super) weight_since_snapshot: usize,
}

impl Applied {
    fn apply(&mut self, entry: &Entry) {
        self.last = Some(entry.log_id);
        self.weight_since_snapshot += ENTRY_WEIGHT;
        match &entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                self.membership = StoredMembership::new(self.last, membership.clone());
            }
            EntryPayload::Normal(Payload::Round(round)) => {
                round.changes.iter().for_each(|change| self.state.apply(change, round.time));
                self.weight_since_snapshot +=
                    round.records().map(|records| records.size()).sum::<usize>();
            }
            EntryPayload::Normal(Payload::Snapshot(snapshot)) => {
                self.membership = snapshot.membership.clone();
                self.state = snapshot.state.clone();
                let (index, offset) = (entry.log_id.index, self.state.offsets().end);
                self.last_snapshot = Some(Boundary { index, offset });
                self.weight_since_snapshot = 0;
            }
        }
    }
}

impl Replica {
    /// Begins at the log's last committed snapshot, or with `initial` if the log has none.
    pub(super) async fn load(id: GroupId, mut log: LogStore, initial: State) -> io::Result<Self> {
        let purged = log.get_log_state().await?.last_purged_log_id.map(|id| id.index);
        let mut applied = Applied {
            last: None,
            membership: StoredMembership::default(),
            state: initial,
            last_snapshot: None,
            weight_since_snapshot: 0,
        };
        if let Some(index) = log.value(LAST_SNAPSHOT)?.max(purged) {
            applied.apply(&snapshot_at(&log, index).await?);
        }
        let base = match purged {
            Some(index) => Some(snapshot_at(&log, index).await?),
            None => None,
        };
        let (applied, base) = (watch::Sender::new(applied), watch::Sender::new(base));
        Ok(Self { id, log, applied, index: SparseIndex::default(), base, purgeable: Notify::new() })
    }

    pub(super) fn id(&self) -> GroupId {
        self.id
    }

    pub(super) fn log(&self) -> &LogStore {
        &self.log
    }

    pub(super) fn index(&self) -> &SparseIndex {
        &self.index
    }

    /// No entry is applied while the result is held.
    pub(super) fn applied(&self) -> watch::Ref<'_, Applied> {
        self.applied.borrow()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Applied> {
        self.applied.subscribe()
    }

    /// The two ends of the entries that are kept and applied.
    pub(super) fn bounds(&self) -> (Boundary, Boundary) {
        let after = |base: &Entry| Boundary {
            index: base.log_id.index + 1,
            offset: Payload::of(base).map_or(0, |snapshot| snapshot.offsets().end),
        };
        let low = self.base.borrow().as_ref().map_or(Boundary { index: 0, offset: 0 }, after);
        let applied = self.applied();
        (low, Boundary { index: applied.last.next_index(), offset: applied.state.offsets().end })
    }

    /// Applies the next committed entry.
    pub(super) fn apply(&self, entry: &Entry) {
        let is_snapshot = matches!(Payload::of(entry), Some(Payload::Snapshot(_)));
        self.applied.send_modify(|applied| {
            let first = applied.state.offsets().start;
            applied.apply(entry);
            let offsets = applied.state.offsets();
            self.index.note(entry.log_id.index + 1, offsets.end);
            if is_snapshot || offsets.start > first {
                self.purgeable.notify_one();
            }
        });
    }

    /// Records that the snapshot at `index` is applied, so that a restart begins there.
    pub(super) async fn save_last_snapshot(&self, index: u64) -> io::Result<()> {
        self.log.set_value(LAST_SNAPSHOT, &index).await
    }

    /// Makes the log begin with a snapshot that the primary has sent.
    pub(super) async fn install(&self, snapshot: Entry) -> io::Result<()> {
        self.log.install(&snapshot).await?;
        self.apply(&snapshot);
        tracing::info!(group = self.id.0, index = snapshot.log_id.index, "installed a snapshot");
        self.advance_base(snapshot);
        Ok(())
    }

    /// Makes the log's own snapshot at `index` the base, so that what is before it can be purged.
    pub(super) async fn advance_base_to(&self, index: u64) -> io::Result<()> {
        self.advance_base(snapshot_at(&self.log, index).await?);
        Ok(())
    }

    pub(super) fn base(&self) -> Option<RaftSnapshot> {
        self.base.borrow().clone().and_then(to_raft_snapshot)
    }

    /// Resolves once a trim or a snapshot has been applied since it last resolved.
    pub(super) async fn purgeable(&self) {
        self.purgeable.notified().await;
    }

    /// The base never moves back.
    fn advance_base(&self, snapshot: Entry) {
        self.base.send_modify(|base| {
            if base.as_ref().is_none_or(|base| base.log_id < snapshot.log_id) {
                *base = Some(snapshot);
            }
        });
    }
}

async fn snapshot_at(log: &LogStore, index: u64) -> io::Result<Entry> {
    let entry = log.entry(index).await?.and_then(to_raft_snapshot).map(|found| found.snapshot);
    entry.ok_or_else(|| io::Error::other(format!("{log:?} has no snapshot at index {index}")))
}
