//! Refuses appends before any member's store is full.
//!
//! A replica that cannot store an entry cannot take the trim that would make room either. So some
//! space is always kept for trims, deletions and votes. Sessions, positions and new partitions may
//! take half of that, so that consumers can go on and tell what may be trimmed.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use barelog::{Info, Locator, Store};
use tokio::sync::watch;

use crate::peer::{Headroom, Peers};
use crate::refusal::{Reason, Refusal};
use crate::roster::Roster;

/// What is kept free: so much, or an eighth of a small store.
const RESERVE: u64 = 64 << 20;

pub(super) struct Space {
    store: Store,
    peers: Arc<Peers>,
    roster: watch::Receiver<Roster>,
    /// The store's path, if it is a plain file, which may grow.
    file: Option<PathBuf>,
    max_size: u64,
    measured: Measured,
}

/// The outcome of the last measurement.
#[derive(Default)]
struct Measured {
    /// This node's [`Headroom`].
    own_bytes: AtomicU64,
    own_is_exhausted: AtomicBool,
    any_is_exhausted: AtomicBool,
    /// This node's share of what the fullest member can take.
    quota: AtomicU64,
    /// What appends have left of the quota since.
    remaining: AtomicU64,
}

impl Space {
    pub(super) fn new(
        store: &Store,
        device: &Locator,
        info: &Info,
        peers: &Arc<Peers>,
        roster: &watch::Receiver<Roster>,
    ) -> Self {
        let file = match device {
            Locator::Path(path) if path.is_file() => Some(path.clone()),
            _ => None,
        };
        let max_size = info.max_size.unwrap_or(if file.is_some() { u64::MAX } else { info.size });
        let (store, peers, roster) = (store.clone(), Arc::clone(peers), roster.clone());
        Self { store, peers, roster, file, max_size, measured: Measured::default() }
    }

    /// Checks that there is space for a write that stores something other than records.
    pub(super) fn check_small_write(&self) -> Result<(), Refusal> {
        if self.measured.any_is_exhausted.load(Relaxed) { Err(full()) } else { Ok(()) }
    }

    /// Charges an append to the quota. A large record needs twice its size while it is written.
    pub(super) fn charge_append(&self, bytes: usize) -> Result<(), Refusal> {
        let (Measured { quota, remaining, .. }, cost) = (&self.measured, 2 * bytes as u64 + 64);
        match remaining.fetch_update(Relaxed, Relaxed, |remaining| remaining.checked_sub(cost)) {
            Ok(_) => Ok(()),
            Err(_) if cost <= quota.load(Relaxed) => {
                Err(Reason::Busy
                    .because("not stored: space is running short; try again in a moment"))
            }
            Err(_) => Err(full()),
        }
    }

    pub(super) fn headroom(&self) -> Headroom {
        Headroom {
            bytes: self.measured.own_bytes.load(Relaxed),
            is_exhausted: self.measured.own_is_exhausted.load(Relaxed),
        }
    }

    /// Renews the quota. Returns whether this node's store is close to its reserve.
    pub(super) fn measure(&self) -> barelog::Result<bool> {
        let (measured, reserve) = (&self.measured, RESERVE.min(self.max_size / 8));
        let free = self.store.metrics()?.space.free.saturating_add(self.growth());
        measured.own_bytes.store(free.saturating_sub(reserve), Relaxed);
        measured.own_is_exhausted.store(free < reserve / 2, Relaxed);

        let members = self.roster.borrow().members();
        let others = members.iter().filter_map(|&member| self.peers.headroom_of(member));
        let all: Vec<_> = others.chain([self.headroom()]).collect();
        measured.any_is_exhausted.store(all.iter().any(|headroom| headroom.is_exhausted), Relaxed);
        // Every member may be a primary, and spend at the same time.
        let least = all.iter().map(|headroom| headroom.bytes).min().unwrap_or_default();
        let quota = least / members.len().max(1) as u64;
        measured.quota.store(quota, Relaxed);
        measured.remaining.store(quota, Relaxed);
        Ok(free < 5 * reserve)
    }

    /// Starts a checkpoint. Trimmed space comes back with one, and a full store has no appends that
    /// would bring it about.
    pub(super) fn reclaim(&self) -> barelog::Result<()> {
        self.store.checkpoint().map(drop)
    }

    /// By how much the file can grow. One that cannot be looked at is not held against the cluster.
    fn growth(&self) -> u64 {
        let Some(path) = &self.file else { return 0 };
        let free =
            rustix::fs::statvfs(path).map_or(u64::MAX, |found| found.f_bavail * found.f_frsize);
        free.min(self.max_size.saturating_sub(path.metadata().map_or(0, |file| file.size())))
    }
}

fn full() -> Refusal {
    Reason::Full.because(
        "not stored: a member's store has no room for this; trim or delete partitions, or give it \
         more space",
    )
}
