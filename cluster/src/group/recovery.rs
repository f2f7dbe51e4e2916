//! Settles damage that no copy can be matched to, while Raft is not running on the log.
//!
//! This node may have acknowledged the damaged entries, so it may not simply drop them. But if one
//! of them was committed, another member has it too, and then so does the most up-to-date of their
//! logs. So the end of that log takes the place of the end of this one. That does not hold for a sole voter, which
//! gives up just the damaged entries.

use std::io;

use openraft::LogIdOptionExt;

use super::context::Context;
use super::damage;
use super::repair::Answers;
use super::storage::Log;
use super::unmended::Unmended;
use crate::counters::COUNTERS;
use crate::entry::{Entry, Term};
use crate::ids::{GroupId, ReplicaId};
use crate::peer::Copies;
use crate::sync::lock;

/// Changes the log so that the first of these entries is no longer in the way, or returns a peer's
/// snapshot that lies after it.
pub(super) async fn settle(
    group: GroupId,
    log: &Log,
    context: &Context,
    Unmended { indexes, cause }: &Unmended,
) -> io::Result<Option<Entry>> {
    let (repairer, store) = (log.repairer(), log.store());
    let unmended = |cause: &str| Unmended::error(indexes, cause);
    let (first, end) = (indexes.start, damage::end(store)?);
    let before = damage::intact_before(store, first).await?;
    let Answers { copies: answers, are_all } =
        repairer.fetch_from_all(first..first + 1, before).await;
    let lose = async || repairer.lose(first..first + 1).await.map(|()| None);

    let bases = answers.iter().filter_map(|(_, copies)| copies.base.as_ref());
    if let Some(base) =
        bases.filter(|base| base.log_id.index > first).max_by_key(|base| base.log_id)
    {
        return Ok(Some(base.clone()));
    }
    if first < lock(&repairer.known).committed {
        return Err(unmended(cause));
    }
    let voted = store
        .vote()
        .map(|vote| vote.leader_id)
        .unwrap_or(Term { term: 0, node_id: ReplicaId::default() });
    // Such a log has all that this node can have acknowledged, and that is or may be committed.
    let is_decisive = |(peer, copies): &(ReplicaId, Copies)| {
        copies.last.is_some_and(|last| {
            let still_leads =
                *peer == voted.node_id && context.peers.claims_to_lead(peer.member, group);
            last.index + 1 == copies.end
                && (last.leader_id > voted || (last.leader_id == voted && still_leads))
        })
    };
    let best = answers.iter().max_by_key(|(_, copies)| copies.last);
    let theirs = best.and_then(|(_, best)| best.last);
    let is_newest = damage::intact_before(store, end).await? > theirs;
    if are_all && repairer.may_be_sole_voter() && (is_newest || theirs.next_index() <= first) {
        return lose().await;
    }
    let Some((peer, best)) = best.filter(|best| are_all || is_decisive(best)) else {
        return Err(unmended("not all of the peers that may have them answer"));
    };
    // A salvaged peer may have had what now only this log has.
    if is_newest && answers.iter().any(|(_, copies)| copies.is_salvaged) {
        return match are_all && none_has_a_copy(&answers) {
            true => lose().await,
            false => Err(unmended("a peer's copies may be others")),
        };
    }
    // A log whose end is damaged may be the most up-to-date one.
    let hides_more = |(_, copies): &(ReplicaId, Copies)| {
        copies.end > copies.last.next_index().max(best.last.next_index()).max(first)
    };
    if answers.iter().any(hides_more) && !answers.iter().any(is_decisive) {
        return match is_damaged_on_all(&answers, first) {
            true => lose().await,
            false => Err(unmended("the end of a peer's log is damaged too")),
        };
    }
    match best.has_anchor {
        Some(true) => {}
        // The entry before them was never committed, so neither were they.
        Some(false) => return replace(group, log, first, Vec::new()).await,
        None => return Err(unmended("a peer's log is damaged before them")),
    }

    let (mut entries, until) = (Vec::new(), end.min(best.last.map_or(0, |last| last.index + 1)));
    while let Some(rest) = Some(first + entries.len() as u64..until).filter(|rest| !rest.is_empty())
    {
        let copies = repairer
            .fetch(*peer, &rest, best.last)
            .await
            .filter(|copies| copies.has_anchor == Some(true));
        let copies: Option<Vec<_>> = copies.and_then(|copies| copies.entries.into_iter().collect());
        match copies {
            Some(copies) => entries.extend(copies),
            None if entries.is_empty() && are_all && is_damaged_on_all(&answers, first) => {
                return lose().await;
            }
            None => return Err(unmended("the peer with the newest log has no copy yet")),
        }
    }
    if entries.is_empty() && is_damaged_on_all(&answers, first) {
        return lose().await;
    }
    // This node has acknowledged nothing from a leader that it has not heard of.
    entries.retain(|entry: &Entry| entry.log_id.leader_id <= voted);
    replace(group, log, first, entries).await
}

/// Whether a peer has had an entry at this index, and none can read one.
fn is_damaged_on_all(answers: &[(ReplicaId, Copies)], index: u64) -> bool {
    answers.iter().any(|(_, copies)| copies.end > index) && none_has_a_copy(answers)
}

fn none_has_a_copy(answers: &[(ReplicaId, Copies)]) -> bool {
    answers.iter().all(|(_, copies)| copies.entries.iter().all(Option::is_none))
}

async fn replace(
    group: GroupId,
    log: &Log,
    first: u64,
    entries: Vec<Entry>,
) -> io::Result<Option<Entry>> {
    log.replace_from(first, &entries).await?;
    tracing::warn!(
        group = group.0,
        "the log was damaged at entry {first}, and its end is mended from a peer"
    );
    COUNTERS.mended.inc();
    Ok(None)
}
