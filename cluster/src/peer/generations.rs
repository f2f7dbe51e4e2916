//! This node's generations, and the last that it has heard of from each peer.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tokio_util::sync::CancellationToken;

use crate::generation::{Generation, History};
use crate::ids::{Member, NodeId};
use crate::sync::lock;

/// Only a node's latest store is remembered.
pub(crate) type Seen = BTreeMap<NodeId, (Member, Generation)>;

#[derive(Default)]
pub(crate) struct Generations {
    /// As far as it is durable.
    own: Mutex<History>,
    seen: Mutex<Seen>,
    gone_back: CancellationToken,
}

impl Generations {
    pub(crate) fn new(own: History, seen: Seen) -> Self {
        Self { own: Mutex::new(own), seen: Mutex::new(seen), ..Self::default() }
    }

    pub(crate) fn history(&self) -> History {
        lock(&self.own).clone()
    }

    pub(crate) fn current(&self) -> Generation {
        lock(&self.own).current()
    }

    pub(crate) fn publish(&self, stored: History) {
        *lock(&self.own) = stored;
    }

    pub(crate) fn seen(&self) -> Seen {
        lock(&self.seen).clone()
    }

    pub(super) fn last_of(&self, peer: Member) -> Option<Generation> {
        lock(&self.seen).get(&peer.node).filter(|(member, _)| *member == peer).map(|seen| seen.1)
    }

    pub(super) fn note(&self, peer: Member, generation: Generation) {
        let known = self.last_of(peer).unwrap_or_default();
        lock(&self.seen).insert(peer.node, (peer, generation.max(known)));
    }

    /// Compares what each of the two has heard of the other with that one's history.
    pub(super) fn check(
        &self,
        peer: Member,
        theirs: &History,
        seen: Option<Generation>,
    ) -> Result<(), String> {
        if seen.is_some_and(|seen| !self.history().includes(seen)) {
            self.gone_back.cancel();
        }
        if self.gone_back.is_cancelled() {
            return Err("this node's store is an old copy of itself".into());
        }
        if self.last_of(peer).is_some_and(|last| !theirs.includes(last)) {
            return Err(
                "its store is an old copy of itself, so it has no vote until it is rebuilt".into(),
            );
        }
        self.note(peer, theirs.current());
        Ok(())
    }

    /// Resolves when a peer has shown that this node's store has gone back.
    pub(crate) async fn gone_back(&self) {
        self.gone_back.cancelled().await;
    }
}
