//! Makes a log whole again that was salvaged from a damaged WAL, while Raft is not running on it.
//!
//! Such a log may have holes, and may have lost its last vote and its last entries without a trace.
//! Whatever it promised, another member has too. So it takes the highest of their votes, and the end of
//! the most up-to-date of their logs.

use std::io;
use std::ops::Range;

use futures_util::future::join_all;
use openraft::LogIdOptionExt;
use openraft::storage::RaftLogStorage;

use super::damage;
use super::log::set_salvaged;
use super::repair::Unmended;
use super::replica::Replica;
use super::storage::Log;
use crate::entry::{Entry, LogId, Vote};
use crate::ids::Member;
use crate::sync::lock;

fn waiting(what: &str) -> io::Error {
    io::Error::other(format!("its log was salvaged, and {what}"))
}

/// Returns the member with the most up-to-date log, and that log's last entry.
pub(super) async fn raise_vote(log: &Log) -> io::Result<Option<(LogId, Member)>> {
    let (repairer, others) = (log.repairer(), log.repairer().others());
    let answers =
        join_all(others.iter().map(|&member| repairer.fetch(member, &(0..0), None))).await;
    let answers: Vec<_> = answers
        .into_iter()
        .collect::<Option<_>>()
        .ok_or_else(|| waiting("waits for all other members"))?;
    let leaders =
        answers.iter().flat_map(|theirs| [theirs.voted, theirs.last.map(|last| last.leader_id)]);
    if let Some(leader_id) = leaders
        .max()
        .flatten()
        .filter(|&highest| Some(highest) > log.store().vote().map(|own| own.leader_id))
    {
        log.store().clone().save_vote(&Vote { leader_id, committed: false }).await?;
    }
    Ok(answers.iter().zip(others).filter_map(|(theirs, member)| Some((theirs.last?, member))).max())
}

/// The replica must be loaded before, and again afterwards.
pub(super) async fn complete(
    replica: &Replica,
    holes: Range<u64>,
    newest: Option<(LogId, Member)>,
) -> io::Result<()> {
    let (log, repairer) = (replica.log(), replica.log().repairer());
    if let Err(error) = repairer.repair_all(holes).await {
        let first = Unmended::of(&error).map(|damage| damage.indexes.start);
        first.map(|first| repairer.lost_at(first)).transpose()?.flatten().ok_or(error)?;
    }
    while let Some((_, member)) = newest.filter(|&(theirs, _)| Some(theirs) > log.last()) {
        let (last, end) = (log.last(), log.last().next_index());
        let copies = repairer
            .fetch(member, &(end..u64::MAX), last)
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
            (None, Some(true)) => (end, entries.collect()),
            // The last entry here was never committed.
            (None, Some(false)) if end > lock(&repairer.known).committed => (end - 1, Vec::new()),
            _ => (end, Vec::new()),
        };
        if from == end && entries.is_empty() {
            return Err(waiting("a peer has yet to mend its own"));
        }
        for entry in &entries {
            log.require_version_of(entry).await?;
        }
        log.store().replace_from(from, &entries).await?;
        let last = damage::intact_before(log.store(), from + entries.len() as u64).await?;
        lock(&repairer.known).last = last;
    }
    set_salvaged(log.store(), None).await
}
