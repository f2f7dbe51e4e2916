//! Mends damaged entries with copies from the group's other replicas.
//!
//! A copy is taken only if it is certain to be the entry that was here: either both replicas know
//! its index to be committed, or both logs have a later entry in common, the *anchor*. Raft's log
//! matching then makes them the same up to there.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use barelog::{Error, Part};
use futures_util::future::join_all;
use openraft::entry::RaftEntry;

use super::assignment::Assignment;
use super::context::Context;
use super::damage::{self, Stored};
use super::log::{LogStore, first_entry};
use super::lost::Lost;
use super::unmended::Unmended;
use crate::counters::COUNTERS;
use crate::entry::{Entry, LogId};
use crate::ids::{GroupId, ReplicaId};
use crate::peer::{Call, Channel, Copies, Fetch, Response};
use crate::sync::lock;

const NO_COPY: &str = "no replica has an intact copy";
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Repairer {
    group: GroupId,
    assignment: Arc<Assignment>,
    store: LogStore,
    context: Arc<Context>,
    pub(super) known: Mutex<Known>,
    /// Damage that the peers have purged, so that only their snapshot can replace it.
    pub(super) outdated: Mutex<Option<Unmended>>,
    /// What openraft believes of the log no longer holds, or it has been given an error.
    pub(super) needs_reload: AtomicBool,
    turn: tokio::sync::Mutex<()>,
}

/// What is known of a log without reading it.
#[derive(Clone, Default)]
pub(super) struct Known {
    /// The entries before this index are committed.
    pub(super) committed: u64,
    /// The last entry, or while the log is loaded, the last that was ever applied.
    pub(super) last: Option<LogId>,
    /// Those of the last membership that is known to be committed, and while the log is loaded, of any later one.
    pub(super) voters: BTreeSet<ReplicaId>,
}

/// What the other replicas have answered to one question.
pub(super) struct Answers {
    pub(super) copies: Vec<(ReplicaId, Copies)>,
    /// Whether all that may have had a vote are among them.
    pub(super) are_all: bool,
}

/// What came of a repair.
pub(super) struct Repaired {
    /// The entries from the first that was asked for on. A blank stands in for one that is lost.
    pub(super) entries: Vec<Entry>,
    /// Why they are still damaged in the store, if they are.
    pub(super) failure: Option<String>,
}

impl Repairer {
    pub(super) fn new(
        group: GroupId,
        assignment: &Arc<Assignment>,
        store: &LogStore,
        context: &Arc<Context>,
    ) -> Self {
        let (known, outdated, needs_reload, turn) = Default::default();
        Self {
            group,
            assignment: Arc::clone(assignment),
            store: store.clone(),
            context: Arc::clone(context),
            known,
            outdated,
            needs_reload,
            turn,
        }
    }

    /// The other replicas that may have a vote.
    pub(super) fn others(&self) -> BTreeSet<ReplicaId> {
        self.assignment.others(&lock(&self.known).voters)
    }

    pub(super) fn may_be_sole_voter(&self) -> bool {
        self.assignment.may_be_sole_voter(&lock(&self.known).voters)
    }

    fn is_bystander(&self, peer: ReplicaId, newest: u64) -> bool {
        self.assignment.is_bystander(peer, &lock(&self.known).voters, newest)
    }

    pub(super) async fn fetch_from_all(
        &self,
        indexes: Range<u64>,
        anchor: Option<LogId>,
    ) -> Answers {
        let mut silent = self.others();
        let ask = async |&peer| Some((peer, self.fetch(peer, &indexes, anchor).await?));
        let copies: Vec<_> = join_all(silent.iter().map(ask)).await.into_iter().flatten().collect();
        silent.retain(|peer| copies.iter().all(|(heard, _)| heard != peer));
        let newest = copies.iter().map(|(_, copies)| copies.placement).max().unwrap_or(0);
        Answers { are_all: silent.into_iter().all(|peer| self.is_bystander(peer, newest)), copies }
    }

    /// A peer that knows of a later move counts as silent, since `others` then lacks some replicas.
    pub(super) async fn fetch(
        &self,
        from: ReplicaId,
        indexes: &Range<u64>,
        anchor: Option<LogId>,
    ) -> Option<Copies> {
        let fetch = Fetch { indexes: indexes.clone(), anchor };
        let call = Call::Fetch { to: from, group: self.group, fetch };
        match self.context.peers.call(from.member.node, Channel::Bulk, call, FETCH_TIMEOUT).await {
            Ok(Response::Copies(copies)) if !self.assignment.is_behind(copies.placement) => {
                Some(*copies)
            }
            _ => None,
        }
    }

    /// The range around this index of which every copy is known to be lost.
    pub(super) fn lost_at(&self, index: u64) -> io::Result<Option<Range<u64>>> {
        Ok(Lost::load(&self.store)?.around(index))
    }

    /// Without one of its entries, the catalog would give names to the wrong groups.
    pub(super) fn check_dispensable(&self, indexes: &Range<u64>) -> io::Result<()> {
        let cause = "no replica has this part of the metadata; existing partitions are served, so copy them to a new cluster";
        if self.group == GroupId::METADATA { Err(Unmended::error(indexes, cause)) } else { Ok(()) }
    }

    /// Gives up on entries. Their bytes stay as they are, for whoever wants to look at them.
    pub(super) async fn lose(&self, indexes: Range<u64>) -> io::Result<()> {
        self.check_dispensable(&indexes)?;
        let mut lost = Lost::load(&self.store)?;
        if lost.contains(&indexes) {
            return Ok(());
        }
        tracing::error!(
            group = self.group.0,
            "no replica has an intact copy of entries {indexes:?}; their records are lost, and the others are served"
        );
        COUNTERS.lost.inc_by(indexes.end - indexes.start);
        let before = damage::intact_before(&self.store, indexes.start).await?;
        if before.map(|id| id.leader_id)
            != Some(damage::stand_in(&self.store, indexes.start).await?.leader_id)
        {
            self.needs_reload.store(true, Ordering::Relaxed);
        }
        lost.add(indexes);
        lost.save(&self.store).await
    }

    /// Call this before the entries from an index on are replaced, since those that take their indexes are not lost.
    pub(super) async fn forget_lost_from(&self, index: u64) -> io::Result<()> {
        let mut lost = Lost::load(&self.store)?;
        if lost.forget_from(index) { lost.save(&self.store).await } else { Ok(()) }
    }

    pub(super) fn is_at_work(&self) -> bool {
        self.turn.try_lock().is_err()
    }

    /// Mends all the damage among these entries.
    pub(super) async fn repair_all(&self, mut indexes: Range<u64>) -> io::Result<()> {
        let mut outcome = Ok(());
        while !indexes.is_empty() {
            let kept = damage::first_kept(&self.store);
            indexes.start = match damage::read(&self.store, indexes.clone(), 1).await? {
                Stored::Entries(_) if indexes.start < kept => kept,
                Stored::Entries(entries) if entries.is_empty() => break,
                Stored::Entries(entries) => indexes.start + entries.len() as u64,
                Stored::Discarded(range) => range.end,
                Stored::Damaged(range) if let Some(lost) = self.lost_at(indexes.start)? => {
                    outcome = outcome.and(Err(Unmended::error(&range, NO_COPY)));
                    lost.end
                }
                Stored::Damaged(range) | Stored::Unreadable(range) => {
                    let Repaired { entries, failure } =
                        self.repair(indexes.start..range.end).await?;
                    outcome = failure.map_or(outcome, |cause| Err(Unmended::error(&range, cause)));
                    self.lost_at(indexes.start)?
                        .map_or(indexes.start + entries.len().max(1) as u64, |lost| lost.end)
                }
            };
        }
        outcome
    }

    /// Mends the first of these entries, at least one, or finds that they are lost.
    pub(super) async fn repair(&self, indexes: Range<u64>) -> io::Result<Repaired> {
        let _turn = self.turn.lock().await;
        let first = match damage::read(&self.store, indexes.clone(), 1).await? {
            Stored::Entries(entries) => return Ok(Repaired { entries, failure: None }),
            _ => self.gather(indexes).await.inspect_err(|_| COUNTERS.unmended.inc())?,
        };
        let failure = match first
            .iter()
            .all(|entry| self.lost_at(entry.log_id.index).is_ok_and(|lost| lost.is_some()))
        {
            true => Some(NO_COPY.into()),
            false => self.mend(first.clone()).await.err().map(|error| {
                COUNTERS.unmended.inc();
                tracing::warn!(
                    group = self.group.0,
                    "damaged entries are read from a peer, and are not mended: {error}"
                );
                error.to_string()
            }),
        };
        Ok(Repaired { entries: first, failure })
    }

    /// The engine writes entries anew together with their neighbours, so it may need more copies.
    async fn mend(&self, mut entries: Vec<Entry>) -> io::Result<()> {
        loop {
            let first = entries.first().map_or(0, |entry| entry.log_id.index);
            let held = first..first + entries.len() as u64;
            let Err(error) = self.store.mend(&entries).await else {
                tracing::warn!(
                    group = self.group.0,
                    "entries {held:?} were damaged, and are mended from a peer"
                );
                COUNTERS.mended.inc();
                return Ok(());
            };
            let Some(Error::Damaged(damage)) = damage::engine_error(&error) else {
                return Err(error);
            };
            let wanted = match (damage.part, &damage.records) {
                (Part::Records, Some((_, more))) => {
                    held.start.min(more.start)..held.end.max(more.end)
                }
                _ => held.clone(),
            };
            if wanted == held {
                // A read error may pass, and is no reason to give the store up.
                if let Stored::Damaged(_) = damage::read(&self.store, held, 1).await? {
                    self.context.beyond_repair.get_or_init(|| error.to_string());
                }
                return Err(error);
            }
            entries.clear();
            while let Some(rest) = Some(wanted.start + entries.len() as u64..wanted.end)
                .filter(|rest| !rest.is_empty())
            {
                entries.extend(match damage::read(&self.store, rest.clone(), usize::MAX).await? {
                    Stored::Entries(own) if !own.is_empty() => own,
                    // These are purged, so only their place matters.
                    Stored::Entries(_) | Stored::Discarded(_) => {
                        vec![Entry::new_blank(damage::stand_in(&self.store, rest.start).await?)]
                    }
                    Stored::Damaged(range) | Stored::Unreadable(range) => {
                        self.gather(rest.start..range.end.min(rest.end)).await?
                    }
                });
            }
        }
    }

    /// The first of these entries, at least one, from whichever replicas have them.
    async fn gather(&self, indexes: Range<u64>) -> io::Result<Vec<Entry>> {
        let Known { committed, last, .. } = lock(&self.known).clone();
        let anchor = damage::intact_from(&self.store, indexes.end).await?;
        let anchor = anchor.or(last.filter(|last| last.index + 1 >= indexes.end));
        let (others, mut is_ours) = (self.others(), indexes.start < committed);
        let (mut doubt, mut outdated, mut missing) = (None, None, indexes.end);
        for &peer in &others {
            let Some(copies) = self.fetch(peer, &indexes, anchor).await else {
                // A store that has left will never answer, and to give up a committed entry cuts nothing off.
                let is_gone = self.assignment.has_left(peer)
                    && (indexes.start < committed || self.is_bystander(peer, u64::MAX));
                if !is_gone {
                    doubt = Some(format!("node {} gives no copy", peer.member.node));
                }
                continue;
            };
            let until = certain_until(&copies, committed, anchor);
            is_ours |= copies.has_anchor == Some(true);
            let lacks = copies.entries.iter().take_while(|copy| copy.is_none()).count() as u64;
            let found = copies
                .entries
                .into_iter()
                .map_while(|copy| copy.filter(|copy| copy.log_id.index < until));
            let found: Vec<_> = found.collect();
            if !found.is_empty() {
                return Ok(found);
            } else if copies.base.is_some_and(|base| base.log_id.index > indexes.start) {
                let cause =
                    doubt.insert(format!("node {} has purged them", peer.member.node)).clone();
                outdated = Some(Unmended { indexes: indexes.clone(), cause });
            } else if lacks == 0 {
                doubt = Some(format!("those of node {} may be others", peer.member.node));
            }
            missing = missing.min(indexes.start + lacks);
        }
        if outdated.is_some() {
            *lock(&self.outdated) = outdated;
        }
        let is_damaged =
            matches!(damage::read(&self.store, indexes.clone(), 1).await?, Stored::Damaged(_));
        match doubt {
            Some(doubt) => return Err(Unmended::error(&indexes, doubt)),
            None if !is_damaged => {
                return Err(Unmended::error(&indexes, "no replica can read them"));
            }
            None if !is_ours && !others.is_empty() => {
                return Err(Unmended::error(&indexes, "no peer has them"));
            }
            // It only names the first members, and any later change of them is in the log.
            None if indexes.start == 0 => {
                return Ok(vec![first_entry(&(&others | &[self.assignment.me].into()))]);
            }
            None => self.lose(indexes.start..missing).await?,
        }
        Ok(vec![Entry::new_blank(damage::stand_in(&self.store, indexes.start).await?)])
    }
}

/// The index before which a peer's copies are certain to be the entries that were here.
fn certain_until(copies: &Copies, committed: u64, anchor: Option<LogId>) -> u64 {
    let of_its_leader = copies.entries.iter().flatten().map(|copy| copy.log_id);
    let of_its_leader =
        of_its_leader.filter(|id| anchor.is_some_and(|anchor| anchor.leader_id == id.leader_id));
    let in_common = anchor.filter(|_| copies.has_anchor == Some(true)).or(of_its_leader.max());
    committed.min(copies.committed).max(in_common.map_or(0, |id| id.index + 1))
}

#[cfg(test)]
mod tests {
    use openraft::vote::RaftLeaderId;

    use super::*;
    use crate::entry::Term;

    fn id(term: u64, index: u64) -> LogId {
        LogId::new(Term::new(term, ReplicaId::default()), index)
    }

    #[test]
    fn a_copy_counts_only_if_it_is_committed_on_both_or_lies_before_a_common_entry() {
        let entries = [id(1, 5), id(2, 6), id(2, 7)].map(|id| Some(Entry::new_blank(id))).into();
        let mut copies = Copies {
            entries,
            has_anchor: Some(false),
            committed: 6,
            base: None,
            voted: None,
            is_salvaged: false,
            last: None,
            end: 8,
            placement: 0,
        };
        assert_eq!(certain_until(&copies, 2, None), 2);
        assert_eq!(certain_until(&copies, 8, Some(id(3, 8))), 6);
        assert_eq!(certain_until(&copies, 2, Some(id(1, 8))), 6);
        assert_eq!(certain_until(&copies, 2, Some(id(2, 8))), 8);
        copies.has_anchor = Some(true);
        assert_eq!(certain_until(&copies, 2, Some(id(3, 8))), 9);
    }
}
