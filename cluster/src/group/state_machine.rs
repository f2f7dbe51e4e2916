//! A replica, as openraft's state machine.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotMetaOf;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::replica::Replica;
use crate::entry::{Entry, LogId, Payload, RaftSnapshot, StoredMembership, Types};

#[derive(Clone)]
pub(super) struct StateMachine {
    replica: Arc<Replica>,
    /// Openraft's shutdown does not wait for its state machine.
    _in_use: TaskTrackerToken,
}

impl StateMachine {
    pub(super) fn new(replica: &Arc<Replica>, in_use: TaskTrackerToken) -> Self {
        Self { replica: Arc::clone(replica), _in_use: in_use }
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Entry;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let applied = self.replica.applied();
        Ok((applied.last, applied.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut last_snapshot = None;
        while let Some((entry, responder)) = entries.try_next().await? {
            self.replica.apply(&entry);
            responder.into_iter().for_each(|responder| responder.send(()));
            if let Some(Payload::Snapshot(_)) = Payload::of(&entry) {
                last_snapshot = Some(entry.log_id.index);
            }
        }
        match last_snapshot {
            Some(index) => self.replica.save_last_snapshot(index).await,
            None => Ok(()),
        }
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        snapshot: Entry,
    ) -> io::Result<()> {
        self.replica.install(snapshot).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<RaftSnapshot>> {
        Ok(self.replica.base())
    }
}

/// Snapshots are entries of the log, so nothing is built: the purger has chosen one.
impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Entry;

    async fn build_snapshot(&mut self) -> io::Result<RaftSnapshot> {
        self.replica.base().ok_or_else(|| io::Error::other("no snapshot was chosen to purge up to"))
    }
}
