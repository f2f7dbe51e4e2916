//! Gives a peer copies of entries that are damaged there. It needs only the store, so a replica that
//! waits for copies itself gives what it has.

use std::io;
use std::ops::Range;

use openraft::LogIdOptionExt;
use openraft::entry::RaftEntry;

use super::damage::{self, Stored};
use super::log::{LogStore, salvaged};
use crate::entry::{Entry, LogId, weight};
use crate::peer::{Copies, Fetch};

/// No further entry joins an answer that has this many bytes.
const MAX_BYTES: usize = 4 << 20;
const MAX_ENTRIES: u64 = 16_384;

/// Also returns damage that it has met here. `committed` is the index after the last entry that is
/// known to be committed, and `placement` the version of the stored one.
pub(super) async fn copies(
    store: &LogStore,
    committed: u64,
    placement: u64,
    Fetch { indexes, anchor }: Fetch,
) -> io::Result<(Copies, Option<Range<u64>>)> {
    let (vote, purged) = (store.vote(), store.purged());
    let until = indexes.end.min(indexes.start.saturating_add(MAX_ENTRIES));
    let (mut entries, mut bytes, mut met) = (Vec::new(), 0, None);
    while let Some(rest) = Some(indexes.start + entries.len() as u64..until)
        .filter(|rest| !rest.is_empty() && bytes < MAX_BYTES)
    {
        match damage::read(store, rest.clone(), MAX_BYTES - bytes).await? {
            Stored::Entries(found) if found.is_empty() => {
                let kept = purged.map(|purged| purged.index).filter(|&kept| kept > rest.start);
                entries.extend((rest.start..kept.unwrap_or(until).min(until)).map(|_| None));
            }
            Stored::Entries(found) => {
                bytes += found.iter().map(weight).sum::<usize>();
                entries.extend(found.into_iter().map(Some));
            }
            Stored::Discarded(gone) => {
                let id = damage::stand_in(store, rest.start).await?;
                let blank = |index| Some(Entry::new_blank(LogId { index, ..id }));
                entries.extend((rest.start..gone.end.min(until)).map(blank));
            }
            Stored::Damaged(range) => {
                entries.extend((rest.start..range.end.min(until)).map(|_| None));
                met = Some(range);
            }
            // To say that they are missing could make them count as lost.
            Stored::Unreadable(_) => return Err(io::Error::other("its device cannot read them")),
        }
    }
    let end = damage::end(store)?;
    let last = damage::intact_before(store, end).await?;
    for index in [last.next_index(), end.saturating_sub(1)] {
        if let Stored::Unreadable(_) = damage::read(store, index..end, 1).await? {
            return Err(io::Error::other("its device cannot read the end of its log"));
        }
    }
    let copies = Copies {
        entries,
        has_anchor: match anchor {
            Some(anchor) => has(store, anchor, end).await?,
            None => Some(false),
        },
        committed,
        base: match purged.filter(|purged| purged.index >= indexes.start) {
            Some(purged) => store.entry(purged.index).await.ok().flatten(),
            None => None,
        },
        voted: vote.map(|vote| vote.leader_id),
        is_salvaged: salvaged(store)?.is_some(),
        last,
        end,
        placement,
    };
    // Only a new leader makes a log lose entries, and a purge makes them look missing.
    if (vote, purged) != (store.vote(), store.purged()) {
        return Err(io::Error::other("its log has changed meanwhile"));
    }
    Ok((copies, met))
}

/// Whether the log has this entry. A later one of the same leader shows that too.
async fn has(store: &LogStore, anchor: LogId, end: u64) -> io::Result<Option<bool>> {
    let from = anchor.index.max(damage::first_kept(store));
    Ok(match damage::intact_from(store, from).await? {
        Some(found) if found.leader_id == anchor.leader_id => Some(true),
        Some(found) if found.index == anchor.index => Some(false),
        _ => (anchor.index >= end).then_some(false),
    })
}
