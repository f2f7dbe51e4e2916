//! What a node keeps about itself and its cluster, beside the logs of its groups.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use barelog::Info;
use serde::{Deserialize, Serialize};

use crate::generation::History;
use crate::ids::{GroupId, Member, NodeId};
use crate::peer::{Generations, Seen};
use crate::roster::{Cluster, Roster};
use crate::settings::Settings;
use crate::time::Time;
use crate::values::Values;

// The stored keys.
const IDENTITY: &str = "identity";
const ROSTER: &str = "roster";
const REMOVED: &str = "leavers";
const NEXT_GROUP: &str = "planted";
const LAST_INCARNATION: &str = "incarnation";
const HISTORY: &str = "generations";
const SEEN: &str = "peers' generations";
const GONE_BACK: &str = "gone back";
const REJOIN: &str = "rejoin";
const SALVAGED: &str = "salvaged";

/// A blank store that a rebuild has made asks to be a member by itself.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Rejoin {
    /// The id of the store whose place it takes.
    pub(super) replaces: u128,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) member: Member,
    pub(super) cluster: Option<Cluster>,
    /// The id of the store that may act as `member`. A restore gives a store a new one.
    holder: u128,
}

/// Which replicas the node has made. Only after a salvage is one of them given a new log. Otherwise, if it has
/// none, it was destroyed, and to begin it again would be to forget votes. No other has ever run here.
#[derive(Clone, Copy)]
pub(super) struct Made {
    /// Those of incarnation 0 in all groups before this one.
    pub(super) next_group: GroupId,
    /// Those of any other incarnation up to this one.
    pub(super) last_incarnation: u64,
}

impl Made {
    pub(super) fn has(&self, group: GroupId, incarnation: u64) -> bool {
        if incarnation == 0 {
            group < self.next_group
        } else {
            incarnation <= self.last_incarnation
        }
    }

    pub(super) fn add(&mut self, group: GroupId, incarnation: u64) {
        self.next_group = self.next_group.max(group.next());
        self.last_incarnation = self.last_incarnation.max(incarnation);
    }
}

#[derive(Clone)]
pub(super) struct PersistentState(Values);

impl PersistentState {
    pub(super) fn new(values: Values) -> Self {
        Self(values)
    }

    pub(super) async fn identity(
        &self,
        info: &Info,
        settings: &Settings,
    ) -> anyhow::Result<Identity> {
        let member = Member { node: settings.node, store: info.store_id };
        let Some(stored) = self.0.get::<Identity>(IDENTITY)? else {
            return Ok(Identity { member, cluster: None, holder: member.store });
        };
        ensure!(
            stored.member.node == member.node,
            "the store belongs to node {0}, and is untouched; start it with --node {0}, or give node \
             {1} a store of its own",
            stored.member.node,
            member.node
        );
        match stored.holder == member.store {
            true => Ok(stored),
            false => self.after_restore(stored, member, settings).await,
        }
    }

    /// A restored store has forgotten its later votes, so it is no member of its cluster. A node that
    /// was alone goes on, as a new cluster: the old one may have grown since the backup.
    async fn after_restore(
        &self,
        stored: Identity,
        restored: Member,
        settings: &Settings,
    ) -> anyhow::Result<Identity> {
        let (holder, roster) = (restored.store, self.roster()?);
        let was_alone = roster.members() == [stored.member].into() && self.removed()?.is_empty();
        if !was_alone || settings.roster.len() > 1 {
            return Ok(Identity { member: restored, holder, ..stored });
        }
        let cluster = stored.cluster.map(|old| Cluster { id: holder, ..old });
        let identity = Identity { member: stored.member, cluster, holder };
        self.0.set(IDENTITY, &identity).await?;
        Ok(identity)
    }

    /// Lets a salvaged copy of a store act as the member that the original was.
    pub(super) async fn hand_over(
        &self,
        node: NodeId,
        original: u128,
        copy: u128,
    ) -> anyhow::Result<()> {
        let identity = self
            .0
            .get::<Identity>(IDENTITY)?
            .filter(|stored| stored.member.node == node && stored.holder == original);
        self.0
            .set(IDENTITY, &Identity { holder: copy, ..identity.context("it is not this node's")? })
            .await?;
        let mut history: History = self.0.get(HISTORY)?.unwrap_or_default();
        history.include_rest_of_start();
        self.set_salvaged(true).await?;
        self.set_history(&history).await
    }

    pub(super) async fn join(&self, member: Member, cluster: Cluster) -> anyhow::Result<()> {
        if self.rejoin()?.is_none() {
            self.set_roster(&cluster.initial_roster, &BTreeMap::new()).await?;
        }
        self.0
            .set(IDENTITY, &Identity { member, cluster: Some(cluster), holder: member.store })
            .await
    }

    /// The newest roster that the node has seen. The node needs its addresses before the metadata
    /// group has a quorum.
    pub(super) fn roster(&self) -> anyhow::Result<Roster> {
        Ok(self.0.get(ROSTER)?.unwrap_or_default())
    }

    pub(super) async fn set_roster(
        &self,
        roster: &Roster,
        removed: &BTreeMap<NodeId, String>,
    ) -> anyhow::Result<()> {
        self.0.set(REMOVED, removed).await?;
        self.0.set(ROSTER, roster).await
    }

    /// The addresses of nodes that have left the roster, and may still vote in some group.
    pub(super) fn removed(&self) -> anyhow::Result<BTreeMap<NodeId, String>> {
        Ok(self.0.get(REMOVED)?.unwrap_or_default())
    }

    pub(super) fn made(&self) -> anyhow::Result<Made> {
        Ok(Made {
            next_group: self.0.get(NEXT_GROUP)?.unwrap_or(GroupId::METADATA.next()),
            last_incarnation: self.0.get(LAST_INCARNATION)?.unwrap_or(0),
        })
    }

    pub(super) async fn set_made(&self, made: Made) -> anyhow::Result<()> {
        let stored = self.made()?;
        if made.last_incarnation > stored.last_incarnation {
            self.0.set(LAST_INCARNATION, &made.last_incarnation).await?;
        }
        if made.next_group > stored.next_group {
            self.0.set(NEXT_GROUP, &made.next_group).await?;
        }
        Ok(())
    }

    /// Begins a new generation, and stores it. With `forgets`, no store counts as an old copy.
    pub(super) async fn start_generation(&self, forgets: bool) -> anyhow::Result<Generations> {
        let mut history: History = self.0.get(HISTORY)?.unwrap_or_default();
        history.start(Time::now().0);
        self.set_history(&history).await?;
        if forgets {
            self.set_seen(&Seen::new()).await?;
            self.set_gone_back(false).await?;
        }
        Ok(Generations::new(history, self.0.get(SEEN)?.unwrap_or_default()))
    }

    pub(super) async fn set_history(&self, history: &History) -> anyhow::Result<()> {
        self.0.set(HISTORY, history).await
    }

    pub(super) async fn set_seen(&self, seen: &Seen) -> anyhow::Result<()> {
        self.0.set(SEEN, seen).await
    }

    pub(super) fn has_gone_back(&self) -> anyhow::Result<bool> {
        Ok(self.0.get(GONE_BACK)?.unwrap_or(false))
    }

    pub(super) async fn set_gone_back(&self, has: bool) -> anyhow::Result<()> {
        self.0.set(GONE_BACK, &has).await
    }

    /// Whether a salvage may have lost whole replicas, or counted some that were never made.
    pub(super) fn is_salvaged(&self) -> anyhow::Result<bool> {
        Ok(self.0.get(SALVAGED)?.unwrap_or(false))
    }

    pub(super) async fn set_salvaged(&self, is: bool) -> anyhow::Result<()> {
        self.0.set(SALVAGED, &is).await
    }

    pub(super) fn rejoin(&self) -> anyhow::Result<Option<Rejoin>> {
        self.0.get(REJOIN)
    }

    pub(super) async fn set_rejoin(&self, roster: &Roster, rejoin: &Rejoin) -> anyhow::Result<()> {
        self.0.set(ROSTER, roster).await?;
        self.0.set(REJOIN, rejoin).await
    }
}
