//! Which of a group's replicas this one is, and which others the group is to have.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};

use super::context::Context;
use super::log::LogStore;
use crate::ids::{GroupId, ReplicaId};
use crate::placement::Placement;
use crate::sync::lock;

/// The stored key of the placement.
const PLACEMENT: &str = "placement";

pub(super) struct Assignment {
    pub(super) me: ReplicaId,
    group: GroupId,
    store: LogStore,
    context: Arc<Context>,
    /// `None` while the group follows the roster.
    placement: Mutex<Option<Arc<Placement>>>,
}

impl Assignment {
    pub(super) fn load(
        group: GroupId,
        incarnation: u64,
        store: &LogStore,
        context: &Arc<Context>,
    ) -> io::Result<Self> {
        Ok(Self {
            me: ReplicaId { member: context.peers.me(), incarnation },
            group,
            store: store.clone(),
            context: Arc::clone(context),
            placement: Mutex::new(store.value(PLACEMENT)?.map(Arc::new)),
        })
    }

    pub(super) fn placement(&self) -> Arc<Placement> {
        lock(&self.placement).clone().unwrap_or_else(|| self.context.everywhere())
    }

    /// That of the stored placement, or 0.
    pub(super) fn version(&self) -> u64 {
        lock(&self.placement).as_ref().map_or(0, |placement| placement.version)
    }

    /// A replica that a placement has made must not follow the roster, though a salvage may lose the placement.
    pub(super) fn is_known(&self) -> bool {
        self.version() >= self.me.incarnation
    }

    /// Adopts a newer placement. It is stored before anything acts on it, so whoever asks all the
    /// replicas of one placement hears of any later one that has taken effect.
    pub(super) async fn set(&self, placement: Placement) -> io::Result<()> {
        if placement.version > self.version() {
            self.store.set_value(PLACEMENT, &placement).await?;
            *lock(&self.placement) = Some(Arc::new(placement));
        }
        Ok(())
    }

    /// The other replicas that may have a vote. `voters` are those that the log names.
    pub(super) fn others(&self, voters: &BTreeSet<ReplicaId>) -> BTreeSet<ReplicaId> {
        let mut all: BTreeSet<_> = match self.is_placed() {
            true => self.placement().replicas().collect(),
            false => self
                .context
                .roster
                .borrow()
                .members()
                .into_iter()
                .map(ReplicaId::from)
                .chain(voters.iter().copied())
                .collect(),
        };
        all.remove(&self.me);
        all
    }

    /// Whether one of the [`others`](Self::others) need not be heard, because it has had no vote. `newest` is the
    /// latest version of a placement that the peers have named.
    pub(super) fn is_bystander(
        &self,
        peer: ReplicaId,
        voters: &BTreeSet<ReplicaId>,
        newest: u64,
    ) -> bool {
        let placement = self.placement();
        let is_learner = match self.is_placed() {
            // The move may have given it a vote since, so it is waited for until its store is given up.
            true => !placement.established().contains(&peer) && self.has_left(peer),
            false => {
                self.version() > 0 && newest <= self.version() && placement.learners.contains(&peer)
            }
        };
        is_learner && !voters.contains(&peer)
    }

    /// Whether the roster no longer has this replica's store.
    pub(super) fn has_left(&self, peer: ReplicaId) -> bool {
        !self.context.roster.borrow().has(peer.member)
    }

    /// Whether this replica may have been a quorum by itself, so that no other has what it has committed.
    pub(super) fn may_be_sole_voter(&self, voters: &BTreeSet<ReplicaId>) -> bool {
        let placement = self.placement();
        [voters, &placement.voters, placement.established()]
            .iter()
            .any(|voters| voters.iter().eq([&self.me]))
    }

    /// Whether a peer with a placement of this version knows of replicas that this one does not.
    pub(super) fn is_behind(&self, version: u64) -> bool {
        self.group != GroupId::METADATA && version > self.version()
    }

    /// The metadata is on every member, whichever of them vote.
    fn is_placed(&self) -> bool {
        self.group != GroupId::METADATA && self.version() > 0
    }
}
