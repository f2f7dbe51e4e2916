//! What a node remembers of itself, in the metadata of one partition of its store.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use barelog::{Info, Partition, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::names::{GroupId, Member, NodeId};
use crate::settings::Settings;
use crate::state::Roster;

const PARTITION: &str = "node";
/// That of all that a server stores, the entries of its groups included.
const FORMAT_VERSION: u32 = 1;

const FORMAT: &str = "format";
const IDENTITY: &str = "identity";
const ROSTER: &str = "roster";
const LEAVERS: &str = "leavers";
const PLANTED: &str = "planted";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub(super) id: u128,
    /// The first roster, which the metadata group begins with.
    pub(super) founders: Roster,
}

impl Cluster {
    /// A store's id is random, and the store begins one cluster at most.
    pub(super) fn new(store_id: u128, founders: Roster) -> Self {
        Self { id: store_id, founders }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) member: Member,
    pub(super) cluster: Option<Cluster>,
    /// The id of the store that may act as `member`. A restore gives a store a new one.
    holder: u128,
}

pub(super) struct Memory(Partition);

impl Memory {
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
        let memory = Self(tokio::task::spawn_blocking(move || store.partition(PARTITION)).await??);
        match memory.get(FORMAT)? {
            Some(FORMAT_VERSION) => {}
            Some(newer) => bail!(
                "a later server wrote this store (format {newer}), and it is untouched; upgrade barelog"
            ),
            None => memory.set(FORMAT, &FORMAT_VERSION).await?,
        }

        let member = Member { node: settings.node, store: info.store_id };
        let Some(stored) = memory.get::<Identity>(IDENTITY)? else {
            return Ok((memory, Identity { member, cluster: None, holder: member.store }));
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
            false => memory.after_restore(stored, member, settings).await?,
        };
        Ok((memory, identity))
    }

    /// A restored store has forgotten its later votes, so it is a stranger to its cluster. One that
    /// was alone goes on, as a new cluster: the old one may have grown since the backup.
    async fn after_restore(
        &self,
        stored: Identity,
        stranger: Member,
        settings: &Settings,
    ) -> anyhow::Result<Identity> {
        let (holder, roster) = (stranger.store, self.roster()?);
        let was_alone = roster.members() == [stored.member].into() && self.leavers()?.is_empty();
        if !was_alone || settings.roster.len() > 1 {
            return Ok(Identity { member: stranger, holder, ..stored });
        }
        let cluster = stored.cluster.map(|old| Cluster::new(holder, old.founders));
        let identity = Identity { member: stored.member, cluster, holder };
        self.set(IDENTITY, &identity).await?;
        Ok(identity)
    }

    pub(super) async fn join(&self, member: Member, cluster: Cluster) -> anyhow::Result<()> {
        self.set_roster(&cluster.founders, &BTreeMap::new()).await?;
        self.set(IDENTITY, &Identity { member, cluster: Some(cluster), holder: member.store }).await
    }

    /// The newest that it has seen. It needs the addresses before the metadata group has a quorum.
    pub(super) fn roster(&self) -> anyhow::Result<Roster> {
        Ok(self.get(ROSTER)?.unwrap_or_default())
    }

    pub(super) async fn set_roster(
        &self,
        roster: &Roster,
        leavers: &BTreeMap<NodeId, String>,
    ) -> anyhow::Result<()> {
        self.set(LEAVERS, leavers).await?;
        self.set(ROSTER, roster).await
    }

    /// The addresses of nodes that have left the roster, and may still vote in some group.
    pub(super) fn leavers(&self) -> anyhow::Result<BTreeMap<NodeId, String>> {
        Ok(self.get(LEAVERS)?.unwrap_or_default())
    }

    /// No group before this one is ever given a new log here: if it has none, it was deleted, and to
    /// begin it again would be to forget votes. No group from this one on has ever run here.
    pub(super) fn planted(&self) -> anyhow::Result<GroupId> {
        Ok(self.get(PLANTED)?.unwrap_or(GroupId::METADATA.next()))
    }

    pub(super) async fn set_planted(&self, next: GroupId) -> anyhow::Result<()> {
        self.set(PLANTED, &next).await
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
