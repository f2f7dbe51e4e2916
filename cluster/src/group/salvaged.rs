//! Makes a log whole again that was salvaged from a damaged WAL, while Raft is not running on it.
//!
//! Such a log may have holes, and may have lost its last vote and its last entries without a trace.
//! Whatever it promised, another member has too. So it takes the highest of their votes, and the end of
//! the most up-to-date of their logs.

use std::io;
use std::ops::Range;

use openraft::LogIdOptionExt;
use openraft::storage::RaftLogStorage;

use super::damage::{self, Stored};
use super::log::set_salvaged;
use super::repair::Answers;
use super::replica::Replica;
use super::storage::Log;
use crate::entry::{Entry, LogId, Vote};
use crate::ids::ReplicaId;
use crate::sync::lock;

fn waiting(what: &str) -> io::Error {
    io::Error::other(format!("its log was salvaged, and {what}"))
}

/// Returns the member with the most up-to-date log, and that log's last entry.
pub(super) async fn raise_vote(log: &Log) -> io::Result<Option<(LogId, ReplicaId)>> {
    let Answers { copies, are_all: true } = log.repairer().fetch_from_all(0..0, None).await else {
        return Err(waiting("waits for all other members"));
    };
    let leaders = copies
        .iter()
        .flat_map(|(_, theirs)| [theirs.voted, theirs.last.map(|last| last.leader_id)]);
    if let Some(leader_id) = leaders
        .max()
        .flatten()
        .filter(|&highest| Some(highest) > log.store().vote().map(|own| own.leader_id))
    {
        log.store().clone().save_vote(&Vote { leader_id, committed: false }).await?;
    }
    Ok(copies.iter().filter_map(|(peer, theirs)| Some((theirs.last?, *peer))).max())
}

/// The replica must be loaded before, and again afterwards.
pub(super) async fn complete(
    replica: &Replica,
    holes: Range<u64>,
    newest: Option<(LogId, ReplicaId)>,
) -> io::Result<()> {
    let (log, repairer) = (replica.log(), replica.log().repairer());
    let mended = repairer.repair_all(holes.clone()).await;
    if has_holes(log, holes).await? {
        return mended.and(Err(waiting("still has holes")));
    }
    while let Some((_, peer)) = newest.filter(|&(theirs, _)| Some(theirs) > log.last()) {
        let (last, end) = (log.last(), log.last().next_index());
        let copies = repairer
            .fetch(peer, &(end..u64::MAX), last)
            .await
            .ok_or_else(|| waiting("a peer gives no copies"))?;
        let voted = log.store().vote().map(|vote| vote.leader_id);
        let entries = copies
            .entries
            .into_iter()
            .map_while(|copy| copy.filter(|copy| Some(copy.log_id.leader_id) <= voted));
        let (from, entries): (_, Vec<Entry>) = match (copies.base, copies.has_anchor) {
            (Some(base), _) => {
                replica.install(base).await?;
                continue;
            }
            (None, has_anchor) if has_anchor == Some(true) || last.is_none() => {
                (end, entries.collect())
            }
            // The last entry here was never committed.
            (None, Some(false)) if end > lock(&repairer.known).committed => (end - 1, Vec::new()),
            _ => (end, Vec::new()),
        };
        if from == end && entries.is_empty() {
            return Err(waiting("a peer has yet to mend its own"));
        }
        log.replace_from(from, &entries).await?;
        let last = damage::intact_before(log.store(), from + entries.len() as u64).await?;
        lock(&repairer.known).last = last;
    }
    set_salvaged(log.store(), None).await
}

/// Those of which no replica has a copy do not count.
async fn has_holes(log: &Log, mut indexes: Range<u64>) -> io::Result<bool> {
    indexes.start = indexes.start.max(damage::first_kept(log.store()));
    while !indexes.is_empty() {
        indexes.start = match damage::read(log.store(), indexes.clone(), 1).await? {
            Stored::Entries(entries) if entries.is_empty() => break,
            Stored::Entries(_) => indexes.start + 1,
            _ => match log.repairer().lost_at(indexes.start)? {
                Some(lost) => lost.end,
                None => return Ok(true),
            },
        };
    }
    Ok(false)
}
