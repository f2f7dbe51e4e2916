//! A cluster's policy for a partition, as a store keeps it.

use std::time::Duration;

use barelog::{Compression, Partition, Retention, Token};
use barelog_client::Policy;

/// It is kept as metadata, since a store's own retention would drop records from the copy.
const KEY: &[u8] = b"cluster/policy";

pub(super) fn save(partition: &Partition, policy: Policy) -> anyhow::Result<Token> {
    Ok(partition.writer().set_metadata(KEY, &serde_json::to_vec(&policy)?)?)
}

/// A partition that no cluster had gives its own retention and compression.
pub(super) fn load(partition: &Partition) -> anyhow::Result<Policy> {
    if let Some(saved) = partition.metadata(KEY)? {
        return Ok(serde_json::from_slice(&saved)?);
    }
    let Retention { max_age, max_bytes, .. } = partition.retention()?;
    let policy = Policy::default().compression(match partition.compression()? {
        Compression::Lz4 => barelog_client::Compression::Lz4,
        Compression::Zstd => barelog_client::Compression::Zstd,
        _ => barelog_client::Compression::None,
    });
    // A cluster takes no limit of zero.
    let (max_age, max_bytes) =
        (max_age.map(|age| age.max(Duration::from_millis(1))), max_bytes.map(|bytes| bytes.max(1)));
    Ok(max_bytes
        .into_iter()
        .fold(max_age.into_iter().fold(policy, Policy::max_age), Policy::max_bytes))
}
