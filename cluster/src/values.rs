//! The node's own values, in the metadata of one partition of its store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, bail, ensure};
use barelog::{Info, Partition, Store};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::version::Version;

const PARTITION: &str = "node";
/// The key of the version of all that a server stores, the entries of its groups included.
const FORMAT: &str = "format";

#[derive(Clone)]
pub(crate) struct Values {
    partition: Partition,
    format: Arc<AtomicU32>,
}

impl Values {
    /// Claims a blank store, and refuses one that is not a server's or is a later server's.
    pub(crate) async fn open(store: &Store, info: &Info) -> anyhow::Result<Self> {
        let own = info.partitions.iter().find(|partition| partition.name == PARTITION);
        ensure!(
            info.partitions.is_empty() || own.is_some_and(|own| own.next_offset == 0),
            "the store has partitions that no server made, and they are untouched; give the server \
             a new store, and copy records with `barelog read` and `barelog append`"
        );
        let values =
            Self { partition: store.partition_async(PARTITION).await?, format: Arc::default() };
        match values.get(FORMAT)? {
            Some(format @ (Version::FIRST | Version::CURRENT)) => {
                values.format.store(format.0, Ordering::Relaxed)
            }
            Some(Version(newer)) => bail!(
                "a later server wrote this store (format {newer}), and it is untouched; upgrade barelog"
            ),
            None => values.require(Version::FIRST).await?,
        }
        Ok(values)
    }

    /// The latest version of which the store may hold anything.
    pub(crate) fn format(&self) -> Version {
        Version(self.format.load(Ordering::Relaxed))
    }

    /// Call it before anything of this version is stored, so that an earlier server refuses the store.
    pub(crate) async fn require(&self, version: Version) -> anyhow::Result<()> {
        if version > self.format() {
            self.set(FORMAT, &version).await?;
            self.format.fetch_max(version.0, Ordering::Relaxed);
        }
        Ok(())
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> anyhow::Result<Option<T>> {
        let value =
            self.partition.metadata(key.as_bytes())?.map(|bytes| postcard::from_bytes(&bytes));
        value.transpose().with_context(|| format!("the store's {key:?} is not a server's"))
    }

    pub(crate) async fn set(
        &self,
        key: &'static str,
        value: &(impl Serialize + Sync),
    ) -> anyhow::Result<()> {
        let (mut writer, value) = (self.partition.writer(), postcard::to_allocvec(value)?);
        let write = move || writer.set_metadata(key.as_bytes(), &value)?.wait();
        Ok(tokio::task::spawn_blocking(write).await??)
    }
}
