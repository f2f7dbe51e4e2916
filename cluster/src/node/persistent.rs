//! A node's persistent state, which it keeps in the metadata of one partition of its store.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use barelog::{Info, Partition, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ids::{GroupId, Member, NodeId};
use crate::roster::{Cluster, Roster};
use crate::settings::Settings;

const PARTITION: &str = "node";
/// The version of all that a server stores, the entries of its groups included.
const FORMAT_VERSION: u32 = 1;

// The stored keys.
const FORMAT: &str = "format";
const IDENTITY: &str = "identity";
const ROSTER: &str = "roster";
const REMOVED: &str = "leavers";
const NEXT_GROUP: &str = "planted";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) member: Member,
    pub(super) cluster: Option<Cluster>,
    /// The id of the store that may act as `member`. A restore gives a store a new one.
    holder: u128,
}

#[derive(Clone)]
pub(super) struct PersistentState(Partition);

impl PersistentState {
    pub(super) async fn open(
        store: &Store,
        info: &Info,
        settings: &Settings,
    ) -> anyhow::Result<(Self, Identity)> {
        let own = info.partitions.iter().find(|partition| partition.name == PARTITION);
        ensure!(
            info.partitions.is_empty() || own.is_some_and(|own| own.next_offset == 0),
            "the store has partitions that no server made, and they are untouched; give the server \
             a new store, and copy records with `barelog read` and `barelog append`"
        );
        let store = store.clone();
        let state = Self(tokio::task::spawn_blocking(move || store.partition(PARTITION)).await??);
        match state.get(FORMAT)? {
            Some(FORMAT_VERSION) => {}
            Some(newer) => bail!(
                "a later server wrote this store (format {newer}), and it is untouched; upgrade barelog"
            ),
            None => state.set(FORMAT, &FORMAT_VERSION).await?,
        }

        let member = Member { node: settings.node, store: info.store_id };
        let Some(stored) = state.get::<Identity>(IDENTITY)? else {
            return Ok((state, Identity { member, cluster: None, holder: member.store }));
        };
        ensure!(
            stored.member.node == member.node,
            "the store belongs to node {0}, and is untouched; start it with --node {0}, or give node \
             {1} a store of its own",
            stored.member.node,
            member.node
        );
        let identity = match stored.holder == member.store {
            true => stored,
            false => state.after_restore(stored, member, settings).await?,
        };
        Ok((state, identity))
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
        self.set(IDENTITY, &identity).await?;
        Ok(identity)
    }

    pub(super) async fn join(&self, member: Member, cluster: Cluster) -> anyhow::Result<()> {
        self.set_roster(&cluster.initial_roster, &BTreeMap::new()).await?;
        self.set(IDENTITY, &Identity { member, cluster: Some(cluster), holder: member.store }).await
    }

    /// The newest roster that the node has seen. The node needs its addresses before the metadata
    /// group has a quorum.
    pub(super) fn roster(&self) -> anyhow::Result<Roster> {
        Ok(self.get(ROSTER)?.unwrap_or_default())
    }

    pub(super) async fn set_roster(
        &self,
        roster: &Roster,
        removed: &BTreeMap<NodeId, String>,
    ) -> anyhow::Result<()> {
        self.set(REMOVED, removed).await?;
        self.set(ROSTER, roster).await
    }

    /// The addresses of nodes that have left the roster, and may still vote in some group.
    pub(super) fn removed(&self) -> anyhow::Result<BTreeMap<NodeId, String>> {
        Ok(self.get(REMOVED)?.unwrap_or_default())
    }

    /// No group before this one is ever given a new log here: if it has none, it was deleted, and to
    /// begin it again would be to forget votes. No group from this one on has ever run here.
    pub(super) fn next_group(&self) -> anyhow::Result<GroupId> {
        Ok(self.get(NEXT_GROUP)?.unwrap_or(GroupId::METADATA.next()))
    }

    pub(super) async fn set_next_group(&self, next: GroupId) -> anyhow::Result<()> {
        self.set(NEXT_GROUP, &next).await
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> anyhow::Result<Option<T>> {
        let value = self.0.metadata(key.as_bytes())?.map(|bytes| postcard::from_bytes(&bytes));
        value.transpose().with_context(|| format!("the store's {key:?} is not a server's"))
    }

    async fn set(&self, key: &'static str, value: &(impl Serialize + Sync)) -> anyhow::Result<()> {
        let (mut writer, value) = (self.0.writer(), postcard::to_allocvec(value)?);
        let write = move || writer.set_metadata(key.as_bytes(), &value)?.wait();
        Ok(tokio::task::spawn_blocking(write).await??)
    }
}
