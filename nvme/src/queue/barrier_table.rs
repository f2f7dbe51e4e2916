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
use crate::device_name::DeviceId;
use crate::{Action, Extent, Geometry, IoError, Proof, Status};

/// The number of a sync on its queue, in the order in which they went to the device.
pub(super) type Serial = u64;

/// Names a barrier's entry. The generation tells it from a closed one in the same slot, and from another
/// queue's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BarrierId {
    slot: usize,
    generation: (u64, u64),
}

/// The state of one barrier.
#[derive(Debug, Default)]
struct Entry {
    generation: (u64, u64),
    pending: usize,
    failure: Option<IoError>,
    /// The cache's count of losses when the first write was submitted.
    losses: Option<u64>,
    /// A flush with a higher serial is needed.
    flush_after: Option<Serial>,
    /// This queue's syncs up to here must have ended.
    required_sync: Serial,
    /// The other queues' syncs that must have ended, and since when they are awaited.
    peer_syncs: Option<(Vec<(SharedProgress, Serial)>, Duration)>,
    covered: Covered,
}

pub(super) enum BarrierState {
    Waiting,
    /// Waiting for another queue, whose progress wakes nobody here.
    WaitingForPeer,
    NeedsFlush,
    Decided(Result<Proof, IoError>),
}

pub(super) struct BarrierTable {
    id: u64,
    pub(super) device: DeviceId,
    opened: u64,
    entries: Slab<Entry>,
    pub(super) cache: Cache,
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

impl BarrierTable {
    pub(super) fn new(device: DeviceId, cache: Cache, geometry: &Geometry) -> Self {
        Self {
            id: crate::id::unique_id(),
            device,
            opened: 0,
            entries: Slab::new(),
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

    fn entry(&mut self, id: BarrierId) -> Option<&mut Entry> {
        self.entries.get_mut(id.slot).filter(|entry| entry.generation == id.generation)
    }

    pub(super) fn open(&mut self) -> BarrierId {
        self.opened += 1;
        let generation = (self.id, self.opened);
        BarrierId {
            slot: self.entries.insert(Entry { generation, ..Entry::default() }),
            generation,
        }
    }

    pub(super) fn close(&mut self, id: BarrierId) {
        if self.entry(id).is_some() {
            self.entries.remove(id.slot);
        }
    }

    /// Adds a submitted command. Returns false if the barrier is closed or another queue's.
    pub(super) fn add_command(&mut self, id: BarrierId) -> bool {
        let losses = self.cache.losses();
        let Some(entry) = self.entry(id) else { return false };
        entry.pending += 1;
        entry.losses.get_or_insert(losses);
        entry.peer_syncs = None;
        true
    }

    /// Records the outcome of a command that was added.
    pub(super) fn record(
        &mut self,
        id: BarrierId,
        action: Action,
        extents: &[Extent],
        result: Result<(), IoError>,
    ) {
        let (started, volatile, native_fua) =
            (self.started(), self.volatile_cache, self.native_fua);
        let Some(entry) = self.entry(id) else { return };
        entry.pending -= 1;
        if let Err(error) = result {
            entry.failure.get_or_insert(error);
            return;
        }
        match action {
            Action::Write | Action::WriteZeroes | Action::Deallocate | Action::Grow if volatile => {
                entry.flush_after = Some(started);
            }
            Action::DurableWrite if volatile && !native_fua => entry.required_sync = started,
            _ => {}
        }
        if action.is_write() || action == Action::WriteZeroes {
            for &extent in extents {
                match entry.covered.last_mut() {
                    Some(last) if last.end() == extent.start => last.length += extent.length,
                    _ => entry.covered.push(extent),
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

    /// Evaluates a barrier, and closes it if it is decided. Another queue's syncs are awaited for
    /// at most `timeout`.
    pub(super) fn evaluate(
        &mut self,
        id: BarrierId,
        now: Duration,
        timeout: Duration,
    ) -> BarrierState {
        let device = self.device;
        let failed = |status| IoError::new(device, Action::Flush, Extent::default(), status);
        if self.entry(id).is_none() {
            let error = failed(Status::Invalid("the barrier belongs to another queue"));
            return BarrierState::Decided(Err(error));
        }
        if self.entries[id.slot].pending > 0 {
            return BarrierState::Waiting;
        }
        let wait = self.pending_state(id.slot, now);
        // The losses are read after the syncs' progress: a failed sync counts its loss first.
        let losses = self.cache.losses();
        let entry = &self.entries[id.slot];
        let since = entry.peer_syncs.as_ref().map_or(now, |(_, since)| *since);
        let failure = if entry.failure.is_some() {
            entry.failure
        } else if entry.losses.is_some_and(|before| before != losses) {
            let seen_here = self.last_loss.filter(|(count, _)| Some(*count) > entry.losses);
            Some(seen_here.map_or(failed(Status::Voided), |(_, cause)| cause))
        } else if self.cache.has_orphan_sync() {
            Some(failed(Status::Voided))
        } else if let Some(state) = wait {
            if self.overdue == 0 && now.saturating_sub(since) <= timeout {
                return state;
            }
            Some(failed(Status::TimedOut))
        } else {
            None
        };
        let covered = self.entries.remove(id.slot).covered;
        BarrierState::Decided(failure.map_or(Ok(Proof { covered }), Err))
    }

    /// What a barrier whose commands have all ended still waits for.
    fn pending_state(&mut self, slot: usize, now: Duration) -> Option<BarrierState> {
        let entry = &mut self.entries[slot];
        match entry.flush_after {
            Some(serial) if self.flushed > serial => {}
            Some(serial) if self.newest_flush > serial => return Some(BarrierState::Waiting),
            Some(_) => return Some(BarrierState::NeedsFlush),
            None if entry.required_sync == 0 => return None,
            None => {}
        }
        if self.finished < entry.required_sync {
            return Some(BarrierState::Waiting);
        }
        self.cache.refresh(&self.progress, &mut self.members_seen, &mut self.peers);
        let (syncs, _) = entry.peer_syncs.get_or_insert_with(|| {
            let started = |peer: &SharedProgress| (peer.clone(), peer.started.load(SeqCst));
            let busy =
                |(peer, serial): &(SharedProgress, Serial)| peer.finished.load(SeqCst) < *serial;
            (self.peers.iter().map(started).filter(busy).collect(), now)
        });
        syncs.retain(|(peer, serial)| peer.finished.load(SeqCst) < *serial);
        (!syncs.is_empty()).then_some(BarrierState::WaitingForPeer)
    }

    /// Nobody will learn how this queue's last syncs end, so the others must assume the worst: a
    /// loss now, or unless the device has `stopped` them, at any later time.
    pub(super) fn abandon_syncs(&mut self, stopped: bool) {
        if !self.unfinished.is_empty() {
            if !stopped {
                self.cache.mark_orphan_sync();
            }
            self.cache.lose();
            self.progress.finished.store(self.started(), SeqCst);
        }
    }
}
