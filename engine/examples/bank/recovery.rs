//! Rebuilds the table: the last complete snapshot, and then the log.

use barelog::Partition;

use crate::error::Result;
use crate::table::{Table, apply};

pub(crate) const LOG: &str = "log";
pub(crate) const SNAPSHOT: &str = "snapshot";
/// The key of the snapshot's metadata that says where the last complete one ends.
pub(crate) const SNAPSHOT_END: &[u8] = b"end";

/// There is no torn record to look for: barelog holds a prefix of what was appended, checked.
pub(crate) fn recover(snapshot: &Partition, log: &Partition) -> Result<Table> {
    let end = match snapshot.metadata(SNAPSHOT_END)? {
        Some(bytes) => u64::from_le_bytes(bytes[..].try_into()?),
        None => 0,
    };
    let mut table = Table::new();
    for record in snapshot.read(..end).chain(log.read(..)) {
        apply(&mut table, postcard::from_bytes(&record?)?);
    }
    Ok(table)
}
