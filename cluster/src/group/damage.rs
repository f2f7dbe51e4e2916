//! Reads a log's entries from this node's store alone, and says what is in the way.

use std::io;
use std::ops::Range;

use barelog::{Error, Part};
use openraft::LogIdOptionExt;

use super::log::{LogStore, salvaged};
use crate::entry::{Entry, LogId};

/// What the store has from an index on.
pub(super) enum Stored {
    /// Empty at the end of the log, and where it is purged.
    Entries(Vec<Entry>),
    /// Entries without records, which a later snapshot has made needless.
    Discarded(Range<u64>),
    /// They fail their checksum, or a salvage has lost them.
    Damaged(Range<u64>),
    /// The device gives an error, which may pass.
    Unreadable(Range<u64>),
}

pub(super) fn engine_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

/// What lies at the first of these indexes. Damage is given whole, so it may begin before that.
pub(super) async fn read(
    store: &LogStore,
    mut indexes: Range<u64>,
    max_bytes: usize,
) -> io::Result<Stored> {
    loop {
        let read = match indexes.start + 1 == store.purged().next_index() {
            true => store.entry(indexes.start).await.map(Vec::from_iter),
            false => store.entries(indexes.clone(), max_bytes).await,
        };
        let error = match read {
            Ok(entries)
                if entries.first().is_some_and(|first| first.log_id.index == indexes.start) =>
            {
                return Ok(Stored::Entries(entries));
            }
            Ok(_) => return Ok(Stored::Entries(Vec::new())),
            Err(error) => error,
        };
        let (kind, range): (fn(_) -> _, _) = match engine_error(&error) {
            Some(Error::Unreadable { offsets, .. }) => (Stored::Unreadable, offsets.clone()),
            Some(Error::Damaged(damage)) => match (damage.part, &damage.records) {
                (Part::Lost, Some((_, offsets))) => match salvaged(store)? {
                    Some(holes) if holes.start < offsets.end && offsets.start < holes.end => {
                        (Stored::Damaged, offsets.clone())
                    }
                    _ => (Stored::Discarded, offsets.clone()),
                },
                (_, Some((_, offsets))) => (Stored::Damaged, offsets.clone()),
                (_, None) => return Err(error),
            },
            _ => return Err(error),
        };
        match range.start > indexes.start {
            true if range.start < indexes.end => indexes.end = range.start,
            true => return Err(error),
            false => return Ok(kind(range)),
        }
    }
}

/// The index of the first entry in the store. The last that is purged stays, as the snapshot.
pub(super) fn first_kept(store: &LogStore) -> u64 {
    store.purged().index().unwrap_or(0)
}

/// The index after the last entry, intact or not.
pub(super) fn end(store: &LogStore) -> io::Result<u64> {
    store.partition().next_offset().map_err(io::Error::other)
}

/// The first intact entry from this index on.
pub(super) async fn intact_from(store: &LogStore, mut index: u64) -> io::Result<Option<LogId>> {
    loop {
        match read(store, index..index + 1, 1).await? {
            Stored::Entries(entries) => return Ok(entries.first().map(|entry| entry.log_id)),
            Stored::Discarded(range) | Stored::Damaged(range) | Stored::Unreadable(range) => {
                index = range.end.max(index + 1);
            }
        }
    }
}

/// The last intact entry before this index, or else the last that was purged.
pub(super) async fn intact_before(store: &LogStore, mut end: u64) -> io::Result<Option<LogId>> {
    while end > store.purged().next_index() {
        match read(store, end - 1..end, 1).await? {
            Stored::Entries(entries) if entries.is_empty() => end -= 1,
            Stored::Entries(entries) => return Ok(Some(entries[0].log_id)),
            Stored::Discarded(range) | Stored::Damaged(range) | Stored::Unreadable(range) => {
                end = range.start
            }
        }
    }
    Ok(store.purged())
}

/// The id for a blank that stands in for an entry which is gone: it takes the leader of the next
/// intact entry, or else of the one before. Every replica comes to the same.
pub(super) async fn stand_in(store: &LogStore, index: u64) -> io::Result<LogId> {
    let neighbour = match intact_from(store, index + 1).await? {
        Some(next) => Some(next),
        None => intact_before(store, index).await?,
    };
    Ok(LogId {
        index,
        ..neighbour.ok_or_else(|| io::Error::other("no entry of the log is intact"))?
    })
}
