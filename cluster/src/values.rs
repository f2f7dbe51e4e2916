//! The node's own values, in the metadata of one partition of its store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, bail, ensure};
use barelog::limits::MAX_METADATA_VALUE;
use barelog::{Batch, Info, Partition, Store};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::version::Version;

const PARTITION: &str = "node";
/// The key of the version of all that a server stores, the entries of its groups included.
const FORMAT: &str = "format";

#[derive(Clone)]
pub(crate) struct Values {
    store: Store,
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
        let values = Self {
            store: store.clone(),
            partition: store.partition_async(PARTITION).await?,
            format: Arc::default(),
        };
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
        let Some(mut bytes) = self.partition.metadata(key.as_bytes())? else { return Ok(None) };
        for piece in 1.. {
            if bytes.len() < piece * MAX_METADATA_VALUE {
                break;
            }
            bytes.extend(self.partition.metadata(key_of(key, piece).as_bytes())?.iter().flatten());
        }
        postcard::from_bytes(&bytes)
            .map(Some)
            .with_context(|| format!("the store's {key:?} is not a server's"))
    }

    /// A value that is too long for the engine, as a large roster is, goes in pieces. The last is not full.
    pub(crate) async fn set(
        &self,
        key: &'static str,
        value: &(impl Serialize + Sync),
    ) -> anyhow::Result<()> {
        let (value, store) = (postcard::to_allocvec(value)?, self.store.clone());
        let (writer, mut batch) = (self.partition.writer(), Batch::new());
        for (piece, start) in (0..=value.len()).step_by(MAX_METADATA_VALUE).enumerate() {
            let bytes = &value[start..value.len().min(start + MAX_METADATA_VALUE)];
            batch.set_metadata(&writer, key_of(key, piece).as_bytes(), bytes);
        }
        Ok(tokio::task::spawn_blocking(move || store.submit(&mut batch)?.wait()).await??)
    }
}

fn key_of(value: &str, piece: usize) -> String {
    if piece == 0 { value.into() } else { format!("{value}/{piece}") }
}
