//! What the queues that share a volatile cache must know of each other.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::{Arc, PoisonError, Weak};

use crossbeam::utils::CachePadded;

use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Mutex, fence};

/// How far one queue has come with its syncs: its flushes and durable writes, numbered from 1.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub(super) started: AtomicU64,
    /// Every sync up to this one has ended, and a failure among them is counted as a loss.
    pub(super) finished: AtomicU64,
}

pub(super) type SharedProgress = Arc<CachePadded<Progress>>;

/// One namespace's view of a device's cache.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cache {
    /// How often the cache may have been lost. A controller's namespaces share this.
    losses: Arc<AtomicU64>,
    members: Arc<Members>,
    /// For a part of a device: the count of the whole device's losses, which it only adds to.
    device_losses: Option<Arc<AtomicU64>>,
}

#[derive(Debug, Default)]
struct Members {
    /// How many queues have ever joined, readable without the lock.
    count: AtomicUsize,
    queues: Mutex<Vec<Weak<CachePadded<Progress>>>>,
    /// A queue is gone, and a sync of its own may still fail, at any time and unseen.
    has_orphan_sync: AtomicBool,
}

impl Cache {
    /// A view that shares this one's losses, and none of its queues. A flush concerns one
    /// namespace, so a proof need not wait for another's, nor for the thread that polls it.
    pub(crate) fn for_another_namespace(&self) -> Self {
        Self { losses: Arc::clone(&self.losses), ..Self::default() }
    }

    /// A view for queues that leave no write in the cache. Nothing that other queues do concerns
    /// them, but a failure of theirs may still cost the others their writes.
    pub(super) fn for_a_part(&self) -> Self {
        Self { device_losses: Some(Arc::clone(&self.losses)), ..Self::default() }
    }

    /// Voids every write that is not yet proven, on every queue.
    pub(crate) fn lose(&self) {
        self.losses.fetch_add(1, SeqCst);
        self.lose_elsewhere();
    }

    /// Voids the writes that are not yet proven outside this part of the device.
    pub(super) fn lose_elsewhere(&self) {
        self.device_losses.iter().for_each(|losses| _ = losses.fetch_add(1, SeqCst));
    }

    /// Voids every write to this namespace from now on.
    pub(super) fn mark_orphan_sync(&self) {
        self.members.has_orphan_sync.store(true, SeqCst);
    }

    pub(super) fn has_orphan_sync(&self) -> bool {
        self.members.has_orphan_sync.load(SeqCst)
    }

    pub(super) fn losses(&self) -> u64 {
        self.losses.load(SeqCst)
    }

    pub(super) fn join(&self) -> SharedProgress {
        let progress = SharedProgress::default();
        let mut queues = self.members.queues.lock().unwrap_or_else(PoisonError::into_inner);
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&progress));
        self.members.count.fetch_add(1, SeqCst);
        progress
    }

    /// Brings `peers`, the other queues, up to date. `seen` is how many members it reflects;
    /// the lock is taken only when a queue has joined since.
    pub(super) fn refresh(
        &self,
        own: &SharedProgress,
        seen: &mut usize,
        peers: &mut Vec<SharedProgress>,
    ) {
        if self.members.count.load(SeqCst) != *seen {
            let queues = self.members.queues.lock().unwrap_or_else(PoisonError::into_inner);
            *seen = self.members.count.load(SeqCst);
            let others = queues.iter().filter_map(Weak::upgrade);
            *peers = others.filter(|other| !Arc::ptr_eq(other, own)).collect();
            // An upgrade that fails orders nothing. A queue that is gone counted its losses before
            // it released its progress, and the caller must see them.
            fence(Acquire);
        }
    }
}

#[cfg(test)]
mod models {
    use std::time::Duration;

    use loom::thread;

    use super::*;
    use crate::device_name::DeviceName;
    use crate::queue::barrier_table::{BarrierState, BarrierTable};
    use crate::sync::model;
    use crate::{Action, Address, DeviceOptions, Extent, IoError, Status, null};

    /// Whether a write is in the drive's cache. The lock stands for the drive, which orders the
    /// commands that it gets, and nothing else.
    type Drive = Arc<loom::sync::Mutex<bool>>;

    /// One queue writes and flushes. Another opens meanwhile, starts a flush that drops the cache,
    /// and then does `end`.
    fn assert_a_dropped_write_is_never_proven(end: fn(&mut BarrierTable, u64)) {
        let mut geometry = *null::open(1 << 20, &DeviceOptions::default()).unwrap().geometry();
        geometry.volatile_cache = true;
        let (device, extent) = (DeviceName::new("model").id, Extent::new(Address(0), 4096));
        let outcomes = Arc::new(std::sync::Mutex::new(std::collections::HashSet::new()));
        let seen = Arc::clone(&outcomes);
        model(move || {
            let (cache, drive) = (Cache::default(), Drive::default());
            let mut table = BarrierTable::new(device, cache.clone(), &geometry);
            let barrier = table.open();
            table.add_command(barrier);
            *drive.lock().unwrap() = true;
            table.record(barrier, Action::Write, &[extent], Ok(()));

            let same_drive = Arc::clone(&drive);
            // loom has no `Weak`, so the other queue's progress is kept to the end.
            let other = thread::spawn(move || {
                let mut other = BarrierTable::new(device, cache, &geometry);
                let flush = other.sync_started(Action::Flush);
                *same_drive.lock().unwrap() = false;
                end(&mut other, flush);
                other
            });
            let flush = table.sync_started(Action::Flush);
            let is_durable = *drive.lock().unwrap();
            table.sync_finished(flush, true, false);
            let is_proven = loop {
                match table.evaluate(barrier, Duration::ZERO, Duration::MAX) {
                    BarrierState::Decided(verdict) => break verdict.is_ok(),
                    _ => thread::yield_now(),
                }
            };
            assert!(is_durable || !is_proven, "a write that was dropped is proven");
            other.join().unwrap();
            seen.lock().unwrap().insert((is_durable, is_proven));
        });
        assert_eq!(outcomes.lock().unwrap().len(), 3, "an outcome was never reached");
    }

    #[test]
    fn a_write_that_another_queues_failed_flush_dropped_is_never_proven() {
        assert_a_dropped_write_is_never_proven(|other, flush| {
            let status = Status::Os(libc::EIO);
            other.lose_cache(IoError::new(other.device, Action::Flush, Extent::default(), status));
            other.sync_finished(flush, false, false);
        });
    }

    #[test]
    fn a_write_that_a_closed_queues_last_flush_dropped_is_never_proven() {
        assert_a_dropped_write_is_never_proven(|other, _| other.abandon_syncs(false));
    }
}
