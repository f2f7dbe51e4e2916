//! Refuses appends before any member's store is full.
//!
//! A replica that cannot store an entry cannot take the trim that would make room either. So some
//! space is always kept for trims, deletions and votes. Sessions, positions and new partitions may
//! take half of that, so that consumers can go on and tell what may be trimmed.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use barelog::{Info, Locator};
use serde::{Deserialize, Serialize};

use super::Node;
use crate::refusal::{Reason, Refusal};

/// What is kept free: so much, or an eighth of a small store.
const RESERVE: u64 = 64 << 20;

/// What a node's store can still take.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Room {
    /// The bytes beyond its reserve.
    pub(crate) bytes: u64,
    /// Half of the reserve is gone too.
    is_spent: bool,
}

pub(super) struct Space {
    /// A plain file, which may grow.
    file: Option<PathBuf>,
    max_size: u64,
    /// What this node can take beyond its reserve.
    own: AtomicU64,
    own_is_spent: AtomicBool,
    any_is_spent: AtomicBool,
    /// This node's share of what the fullest member can take, at the last look.
    share: AtomicU64,
    /// What is left of that.
    unspent: AtomicU64,
}

impl Space {
    pub(super) fn new(device: &Locator, info: &Info) -> Self {
        let file = match device {
            Locator::Path(path) if path.is_file() => Some(path.clone()),
            _ => None,
        };
        let max_size = info.max_size.unwrap_or(if file.is_some() { u64::MAX } else { info.size });
        let (own, own_is_spent, any_is_spent, share, unspent) = Default::default();
        Self { file, max_size, own, own_is_spent, any_is_spent, share, unspent }
    }

    /// For a write that stores something other than records.
    pub(super) fn take_little(&self) -> Result<(), Refusal> {
        if self.any_is_spent.load(Relaxed) { Err(full()) } else { Ok(()) }
    }

    /// Charges an append to this node's share. A large record needs twice its size while it is written.
    pub(super) fn take(&self, bytes: usize) -> Result<(), Refusal> {
        let cost = 2 * bytes as u64 + 64;
        match self.unspent.fetch_update(Relaxed, Relaxed, |unspent| unspent.checked_sub(cost)) {
            Ok(_) => Ok(()),
            Err(_) if cost <= self.share.load(Relaxed) => {
                Err(Reason::Busy
                    .because("not stored: space is running short; try again in a moment"))
            }
            Err(_) => Err(full()),
        }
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

impl Node {
    pub(crate) fn room(&self) -> Room {
        Room {
            bytes: self.space.own.load(Relaxed),
            is_spent: self.space.own_is_spent.load(Relaxed),
        }
    }

    /// Returns whether this node's store is close to its reserve.
    pub(super) fn measure_space(&self) -> anyhow::Result<bool> {
        let (space, context) = (&self.space, &self.context);
        let reserve = RESERVE.min(space.max_size / 8);
        let free = context.store.metrics()?.space.free.saturating_add(space.growth());
        space.own.store(free.saturating_sub(reserve), Relaxed);
        space.own_is_spent.store(free < reserve / 2, Relaxed);

        let members = context.roster.borrow().members();
        let others = members.iter().filter_map(|&member| context.peers.room_of(member));
        let rooms: Vec<_> = others.chain([self.room()]).collect();
        space.any_is_spent.store(rooms.iter().any(|room| room.is_spent), Relaxed);
        // Every member may be a primary, and spend at the same time.
        let least = rooms.iter().map(|room| room.bytes).min().unwrap_or_default();
        let share = least / members.len().max(1) as u64;
        space.share.store(share, Relaxed);
        space.unspent.store(share, Relaxed);
        Ok(free < 5 * reserve)
    }
}
