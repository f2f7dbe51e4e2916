//! Openraft's own suite for log stores.

use std::io;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, SnapshotMeta, StorageError};

use crate::{Log, Rig, Types};

type Applied = (Option<LogIdOf<Types>>, StoredMembershipOf<Types>);

/// The suite wants a state machine too. This one has no state but Raft's own.
#[derive(Clone, Default)]
struct Machine {
    applied: Applied,
    snapshot: std::sync::Arc<std::sync::Mutex<Option<SnapshotMetaOf<Types>>>>,
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = ();
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<Applied> {
        Ok(self.applied.clone())
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.0 = Some(entry.log_id);
            if let EntryPayload::Membership(members) = entry.payload {
                self.applied.1 = StoredMembershipOf::<Types>::new(self.applied.0, members);
            }
            responder.into_iter().for_each(|responder| responder.send(String::new()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, (): ()) -> io::Result<()> {
        self.applied = (meta.last_log_id, meta.last_membership.clone());
        *self.snapshot.lock().unwrap() = Some(meta.clone());
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, ()>>> {
        let meta = self.snapshot.lock().unwrap().clone();
        Ok(meta.map(|meta| SnapshotOf::<Types, ()> { meta, snapshot: () }))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = ();

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, ()>> {
        let (last_log_id, last_membership) = self.applied.clone();
        *self.snapshot.lock().unwrap() = Some(SnapshotMeta { last_log_id, last_membership });
        Ok(self.get_current_snapshot().await?.unwrap())
    }
}

struct Builder;

impl StoreBuilder<Types, Log, Machine> for Builder {
    async fn build(&self) -> Result<((), Log, Machine), StorageError<Types>> {
        Ok(((), Rig::new(0).log().await, Machine::default()))
    }
}

#[tokio::test]
async fn it_passes_openrafts_suite() {
    Suite::test_all(Builder).await.unwrap();
}
