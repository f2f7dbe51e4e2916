//! A group's log and the state that it is applied to, as openraft's state machine.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::SnapshotMetaOf;
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::sync::{Notify, watch};

use super::entry::{Command, Entry, Log, LogId, Snapshot, StoredMembership, Types, snapshot_of};
use super::locate::Landmarks;
use crate::names::GroupId;
use crate::state::State;

/// The key of the index of the last image that was applied, and so is known to be committed.
const LAST_IMAGE: &str = "image";
/// What an entry costs a restart beside its records, in bytes.
const ENTRY_WEIGHT: usize = 2 << 10;

pub(super) struct Replica {
    pub(super) id: GroupId,
    pub(super) log: Log,
    pub(super) applied: watch::Sender<Applied>,
    pub(super) landmarks: Landmarks,
    /// The image that the log begins with, or is about to.
    pub(super) base: watch::Sender<Option<Entry>>,
    /// Rung by a trim, or a new image.
    pub(super) may_shrink: Notify,
}

pub(super) struct Applied {
    pub(super) last: Option<LogId>,
    pub(super) membership: StoredMembership,
    pub(super) state: State,
    pub(super) image: Option<ImagePlace>,
    /// The weight of the entries since then.
    pub(super) since_image: usize,
}

#[derive(Clone, Copy)]
pub(super) struct ImagePlace {
    pub(super) index: u64,
    pub(super) next_offset: u64,
}

impl Applied {
    fn take_in(&mut self, entry: &Entry) {
        self.last = Some(entry.log_id);
        self.since_image += ENTRY_WEIGHT;
        match &entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                self.membership = StoredMembership::new(self.last, membership.clone());
            }
            EntryPayload::Normal(Command::Round(round)) => {
                round.changes.iter().for_each(|change| self.state.apply(change, round.time));
                self.since_image += round.records().map(|records| records.size()).sum::<usize>();
            }
            EntryPayload::Normal(Command::Image(image)) => {
                (self.membership, self.state) = (image.membership.clone(), image.state.clone());
                let next_offset = self.state.offsets().end;
                self.image = Some(ImagePlace { index: entry.log_id.index, next_offset });
                self.since_image = 0;
            }
        }
    }
}

impl Replica {
    /// Begins at the log's last committed image, or with `initial` if it has none.
    pub(super) async fn load(id: GroupId, mut log: Log, initial: State) -> io::Result<Self> {
        let purged = log.get_log_state().await?.last_purged_log_id.map(|id| id.index);
        let mut applied = Applied {
            last: None,
            membership: StoredMembership::default(),
            state: initial,
            image: None,
            since_image: 0,
        };
        if let Some(index) = log.value(LAST_IMAGE)?.max(purged) {
            applied.take_in(&image_at(&log, index).await?);
        }
        let base = match purged {
            Some(index) => Some(image_at(&log, index).await?),
            None => None,
        };
        let (applied, base) = (watch::Sender::new(applied), watch::Sender::new(base));
        Ok(Self {
            id,
            log,
            applied,
            landmarks: Landmarks::default(),
            base,
            may_shrink: Notify::new(),
        })
    }

    fn take_in(&self, entry: &Entry) {
        let is_image = matches!(Command::of(entry), Some(Command::Image(_)));
        self.applied.send_modify(|applied| {
            let first = applied.state.offsets().start;
            applied.take_in(entry);
            let offsets = applied.state.offsets();
            self.landmarks.note(entry.log_id.index + 1, offsets.end);
            if is_image || offsets.start > first {
                self.may_shrink.notify_one();
            }
        });
    }

    /// Moves the base on, never back.
    pub(super) fn advance_base(&self, image: Entry) {
        self.base.send_modify(|base| {
            if base.as_ref().is_none_or(|base| base.log_id < image.log_id) {
                *base = Some(image);
            }
        });
    }

    fn snapshot(&self) -> Option<Snapshot> {
        self.base.borrow().clone().and_then(snapshot_of)
    }
}

pub(super) async fn image_at(log: &Log, index: u64) -> io::Result<Entry> {
    let image = log.entry(index).await?.and_then(snapshot_of).map(|found| found.snapshot);
    image.ok_or_else(|| io::Error::other(format!("{log:?} has no image at index {index}")))
}

#[derive(Clone)]
pub(crate) struct Machine(pub(super) Arc<Replica>);

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Entry;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let applied = self.0.applied.borrow();
        Ok((applied.last, applied.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut image = None;
        while let Some((entry, responder)) = entries.try_next().await? {
            self.0.take_in(&entry);
            responder.into_iter().for_each(|responder| responder.send(()));
            if let Some(Command::Image(_)) = Command::of(&entry) {
                image = Some(entry.log_id.index);
            }
        }
        match image {
            Some(index) => self.0.log.set_value(LAST_IMAGE, &index).await,
            None => Ok(()),
        }
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        image: Entry,
    ) -> io::Result<()> {
        self.0.log.install(&image).await?;
        self.0.take_in(&image);
        tracing::info!(group = self.0.id.0, index = image.log_id.index, "installed an image");
        self.0.advance_base(image);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.0.snapshot())
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Entry;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.0.snapshot().ok_or_else(|| io::Error::other("no image was chosen for the snapshot"))
    }
}
