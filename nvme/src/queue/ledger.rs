//! Decides when writes are proven.
//!
//! A *sync* is a flush or a durable write. A barrier is proven when
//! 1. each of its writes has succeeded,
//! 2. each plain one was complete before a successful flush went to the device,
//! 3. every sync that overlapped the ones it relies on has ended, on every queue, and
//! 4. the cache has not been lost since its first write was submitted.
//!
//! The third rule is there because a sync that fails can drop the cache, and leave an
//! overlapping one to find nothing to do and report success first.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use slab::Slab;

use super::cache::{Cache, SharedProgress};
use super::proof::Covered;
use crate::{Action, Extent, Geometry, IoError, Proof, Status};

/// The number of a sync on its queue, in the order in which they went to the device.
pub(super) type Serial = u64;

/// Names an account. The stamp tells it from a closed one in the same slot, and from another
/// queue's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AccountId {
    slot: usize,
    stamp: (u64, u64),
}

/// The state of one barrier.
#[derive(Debug, Default)]
struct Account {
    stamp: (u64, u64),
    pending: usize,
    failure: Option<IoError>,
    /// The cache's count of losses when the first write was submitted.
    losses: Option<u64>,
    /// A flush with a higher serial is needed.
    flush_after: Option<Serial>,
    /// This queue's syncs up to here must have ended.
    horizon: Serial,
    /// The other queues' syncs that must have ended, and since when they are awaited.
    peer_horizons: Option<(Vec<(SharedProgress, Serial)>, Duration)>,
    covered: Covered,
}

pub(super) enum Standing {
    Waiting,
    /// Waiting for another queue, whose progress wakes nobody here.
    WaitingForPeer,
    NeedsFlush,
    Decided(Result<Proof, IoError>),
}

pub(super) struct Ledger {
    id: u64,
    opened: u64,
    accounts: Slab<Account>,
    cache: Cache,
    progress: SharedProgress,
    peers: Vec<SharedProgress>,
    members_seen: usize,
    volatile_cache: bool,
    native_fua: bool,
    /// For each sync after `finished`, whether it has ended.
    unfinished: VecDeque<bool>,
    finished: Serial,
    newest_flush: Serial,
    /// Successful flushes, each with the newest sync that overlapped it.
    unsettled: VecDeque<(Serial, Serial)>,
    /// The newest successful flush whose overlapping syncs have all ended.
    flushed: Serial,
    /// The last loss of the cache that this queue saw, and the count after it.
    last_loss: Option<(u64, IoError)>,
    /// Syncs past their deadline. Any of them may yet drop the cache.
    overdue: usize,
}

impl Ledger {
    pub(super) fn new(cache: Cache, geometry: &Geometry) -> Self {
        Self {
            id: crate::id::new_owner(),
            opened: 0,
            accounts: Slab::new(),
            progress: cache.join(),
            cache,
            peers: Vec::new(),
            members_seen: 1,
            volatile_cache: geometry.volatile_cache,
            native_fua: geometry.native_fua,
            unfinished: VecDeque::with_capacity(geometry.depth),
            finished: 0,
            newest_flush: 0,
            unsettled: VecDeque::with_capacity(geometry.depth),
            flushed: 0,
            last_loss: None,
            overdue: 0,
        }
    }

    fn started(&self) -> Serial {
        self.finished + self.unfinished.len() as u64
    }

    fn account(&mut self, id: AccountId) -> Option<&mut Account> {
        self.accounts.get_mut(id.slot).filter(|account| account.stamp == id.stamp)
    }

    pub(super) fn open(&mut self) -> AccountId {
        self.opened += 1;
        let stamp = (self.id, self.opened);
        AccountId { slot: self.accounts.insert(Account { stamp, ..Account::default() }), stamp }
    }

    pub(super) fn close(&mut self, id: AccountId) {
        if self.account(id).is_some() {
            self.accounts.remove(id.slot);
        }
    }

    /// Enters a submitted command. Returns false if the account is closed or another queue's.
    pub(super) fn enter(&mut self, id: AccountId) -> bool {
        let losses = self.cache.losses();
        let Some(account) = self.account(id) else { return false };
        account.pending += 1;
        account.losses.get_or_insert(losses);
        account.peer_horizons = None;
        true
    }

    /// Records the outcome of a command that was entered.
    pub(super) fn record(
        &mut self,
        id: AccountId,
        action: Action,
        extents: &[Extent],
        result: Result<(), IoError>,
    ) {
        let (started, volatile, native_fua) =
            (self.started(), self.volatile_cache, self.native_fua);
        let Some(account) = self.account(id) else { return };
        account.pending -= 1;
        if let Err(error) = result {
            account.failure.get_or_insert(error);
            return;
        }
        match action {
            Action::Write | Action::WriteZeroes | Action::Deallocate | Action::Grow if volatile => {
                account.flush_after = Some(started);
            }
            Action::DurableWrite if volatile && !native_fua => account.horizon = started,
            _ => {}
        }
        if action.is_write() || action == Action::WriteZeroes {
            for &extent in extents {
                match account.covered.last_mut() {
                    Some(last) if last.end() == extent.start => last.length += extent.length,
                    _ => account.covered.push(extent),
                }
            }
        }
    }

    pub(super) fn sync_started(&mut self, action: Action) -> Serial {
        self.unfinished.push_back(false);
        let serial = self.started();
        self.progress.started.store(serial, SeqCst);
        if action == Action::Flush {
            self.newest_flush = serial;
        }
        serial
    }

    /// A failure must have gone to [`Self::lose_cache`] first.
    pub(super) fn sync_finished(&mut self, serial: Serial, successful_flush: bool, overdue: bool) {
        self.overdue -= usize::from(overdue);
        if successful_flush {
            self.unsettled.push_back((serial, self.started()));
        } else if serial == self.newest_flush {
            self.newest_flush = 0;
        }
        self.unfinished[(serial - self.finished - 1) as usize] = true;
        while self.unfinished.pop_front_if(|ended| *ended).is_some() {
            self.finished += 1;
        }
        let finished = self.finished;
        while let Some((flush, _)) = self.unsettled.pop_front_if(|entry| entry.1 <= finished) {
            self.flushed = self.flushed.max(flush);
        }
        self.progress.finished.store(finished, SeqCst);
    }

    pub(super) fn sync_overdue(&mut self) {
        self.overdue += 1;
    }

    pub(super) fn lose_cache(&mut self, cause: IoError) {
        self.cache.lose();
        self.last_loss = Some((self.cache.losses(), cause));
    }

    /// Judges an account, and closes it if it is decided. Another queue's syncs are awaited for
    /// at most `timeout`.
    pub(super) fn judge(&mut self, id: AccountId, now: Duration, timeout: Duration) -> Standing {
        let failed = |status| IoError { action: Action::Flush, extent: Extent::default(), status };
        if self.account(id).is_none() {
            let error = failed(Status::Invalid("the barrier belongs to another queue"));
            return Standing::Decided(Err(error));
        }
        if self.accounts[id.slot].pending > 0 {
            return Standing::Waiting;
        }
        let wait = self.wait_of(id.slot, now);
        // The losses are read after the syncs' progress: a failed sync counts its loss first.
        let losses = self.cache.losses();
        let account = &self.accounts[id.slot];
        let since = account.peer_horizons.as_ref().map_or(now, |(_, since)| *since);
        let failure = if account.failure.is_some() {
            account.failure
        } else if account.losses.is_some_and(|before| before != losses) {
            let seen_here = self.last_loss.filter(|(count, _)| Some(*count) > account.losses);
            Some(seen_here.map_or(failed(Status::Voided), |(_, cause)| cause))
        } else if self.cache.has_stray_sync() {
            Some(failed(Status::Voided))
        } else if let Some(standing) = wait {
            if self.overdue == 0 && now.saturating_sub(since) <= timeout {
                return standing;
            }
            Some(failed(Status::TimedOut))
        } else {
            None
        };
        let covered = self.accounts.remove(id.slot).covered;
        Standing::Decided(failure.map_or(Ok(Proof { covered }), Err))
    }

    /// What an account whose commands have all ended still waits for.
    fn wait_of(&mut self, slot: usize, now: Duration) -> Option<Standing> {
        let account = &mut self.accounts[slot];
        match account.flush_after {
            Some(serial) if self.flushed > serial => {}
            Some(serial) if self.newest_flush > serial => return Some(Standing::Waiting),
            Some(_) => return Some(Standing::NeedsFlush),
            None if account.horizon == 0 => return None,
            None => {}
        }
        if self.finished < account.horizon {
            return Some(Standing::Waiting);
        }
        self.cache.refresh(&self.progress, &mut self.members_seen, &mut self.peers);
        let (horizons, _) = account.peer_horizons.get_or_insert_with(|| {
            let started = |peer: &SharedProgress| (peer.clone(), peer.started.load(SeqCst));
            let busy =
                |(peer, serial): &(SharedProgress, Serial)| peer.finished.load(SeqCst) < *serial;
            (self.peers.iter().map(started).filter(busy).collect(), now)
        });
        horizons.retain(|(peer, serial)| peer.finished.load(SeqCst) < *serial);
        (!horizons.is_empty()).then_some(Standing::WaitingForPeer)
    }

    /// Nobody will learn how this queue's last syncs end, so the others must assume the worst: a
    /// loss now, or unless the device has `stopped` them, at any later time.
    pub(super) fn give_up(&mut self, stopped: bool) {
        if !self.unfinished.is_empty() {
            if !stopped {
                self.cache.leave_stray_sync();
            }
            self.cache.lose();
            self.progress.finished.store(self.started(), SeqCst);
        }
    }
}
