//! Refuses a partition's appends before the store of any of its replicas is full.
//!
//! A replica that cannot store an entry cannot take the trim that would make room either. So some
//! space is always kept for trims, deletions and votes. Sessions, positions and new partitions may
//! take half of that, so that consumers can go on and tell what may be trimmed. Moves stop well
//! before that, so that they do not take the room of the partitions that a node has. A voter that is
//! catching up stops at the last quarter.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use barelog::{Info, Locator, Store};

use crate::command::Command;
use crate::group::Context;
use crate::ids::Member;
use crate::peer::Headroom;
use crate::refusal::{Reason, Refusal};
use crate::sync::lock;

/// What is kept free: so much, or an eighth of a small store.
const RESERVE: u64 = 64 << 20;
/// More than any file system has. Clients can hold it in a signed number.
const UNKNOWN: u64 = 1 << 62;

pub(super) struct Space {
    store: Store,
    context: Arc<Context>,
    /// The store's path, if it is a plain file, which may grow.
    file: Option<PathBuf>,
    max_size: u64,
    /// This node's, at the last measurement.
    free: AtomicU64,
    /// Of this node and of the live members.
    quotas: Mutex<BTreeMap<Member, Quota>>,
}

/// This node's share of what a member can take. Every member may be a primary, and spend at the same time.
struct Quota {
    bytes: u64,
    /// What appends have left of that since the last measurement.
    remaining: u64,
    is_exhausted: bool,
}

impl Space {
    pub(super) fn new(
        store: &Store,
        device: &Locator,
        info: &Info,
        context: &Arc<Context>,
    ) -> Self {
        let file = match device {
            Locator::Path(path) if path.is_file() => Some(path.clone()),
            _ => None,
        };
        let max_size = info.max_size.unwrap_or(if file.is_some() { u64::MAX } else { info.size });
        Self {
            store: store.clone(),
            context: Arc::clone(context),
            file,
            max_size,
            free: AtomicU64::new(0),
            quotas: Mutex::default(),
        }
    }

    /// Returns the command if there is space for it. Commands that free space always pass.
    pub(super) fn admit(
        &self,
        members: impl Fn() -> Vec<Member>,
        command: Command,
    ) -> Result<Command, Refusal> {
        match command.unconditional() {
            Command::Append { records, id, .. } => {
                match (self.charge_append(&members(), records.size()), id) {
                    (Err(refusal), Some(id)) => return Ok(Command::RetryOnly(*id, refusal)),
                    (charged, _) => charged?,
                }
            }
            Command::Import(_, records) => self.charge_append(&members(), records.size())?,
            Command::OpenSession
            | Command::OpenOrderedSession
            | Command::SetPosition(_, Some(_)) => self.check_small_write(&members())?,
            _ => {}
        }
        Ok(command)
    }

    /// Checks that these members have space for a write that stores something other than records.
    pub(super) fn check_small_write(&self, members: &[Member]) -> Result<(), Refusal> {
        if members.iter().any(|&member| self.is_exhausted(member)) {
            Err(Refusal::full())
        } else {
            Ok(())
        }
    }

    pub(super) fn is_exhausted(&self, member: Member) -> bool {
        lock(&self.quotas).get(&member).is_some_and(|quota| quota.is_exhausted)
    }

    /// Charges an append to these members. A large record needs twice its size while it is written.
    fn charge_append(&self, members: &[Member], bytes: usize) -> Result<(), Refusal> {
        let (mut quotas, cost) = (lock(&self.quotas), 2 * bytes as u64 + 64);
        let charged = || members.iter().filter_map(|member| quotas.get(member));
        if charged().any(|quota| quota.remaining < cost) {
            return Err(match charged().all(|quota| quota.bytes >= cost) {
                true => Reason::Busy
                    .because("not stored: space is running short; try again in a moment"),
                false => Refusal::full(),
            });
        }
        for member in members {
            quotas
                .entry(*member)
                .and_modify(|quota| quota.remaining = quota.remaining.saturating_sub(cost));
        }
        Ok(())
    }

    pub(super) fn headroom(&self) -> Headroom {
        let (free, reserve) = (self.free.load(Relaxed), self.reserve());
        Headroom { bytes: free.saturating_sub(reserve), is_exhausted: free < reserve / 2 }
    }

    pub(super) fn has_room_for_moves(&self) -> bool {
        !self.context.room.is_short_for_moves()
    }

    /// The bytes of records and their indexes, in the WAL too.
    pub(super) fn used(&self) -> u64 {
        self.store.metrics().map_or(0, |metrics| metrics.space.records + metrics.space.wal)
    }

    fn reserve(&self) -> u64 {
        RESERVE.min(self.max_size / 8)
    }

    /// Renews the quotas, and the room for what other nodes send. Returns whether this node's store is
    /// close to its reserve.
    pub(super) fn measure(&self) -> barelog::Result<bool> {
        let metrics = self.store.metrics()?;
        let free = metrics.space.free.saturating_add(self.growth(metrics.size));
        self.free.store(free, Relaxed);
        let Context { peers, roster, room, .. } = &*self.context;
        room.set(free.saturating_sub(3 * self.reserve()), free.saturating_sub(self.reserve() / 4));
        let members = roster.borrow().members();
        let others =
            members.iter().filter_map(|&member| Some((member, peers.headroom_of(member)?)));
        let quota_of = |(member, Headroom { bytes, is_exhausted })| {
            let bytes = bytes / members.len().max(1) as u64;
            (member, Quota { bytes, remaining: bytes, is_exhausted })
        };
        let quotas = others.chain([(peers.me(), self.headroom())]).map(quota_of).collect();
        *lock(&self.quotas) = quotas;
        Ok(free < 5 * self.reserve())
    }

    /// Starts a checkpoint. Trimmed space comes back with one, and a full store has no appends that
    /// would bring it about.
    pub(super) fn reclaim(&self) -> barelog::Result<()> {
        self.store.checkpoint().map(drop)
    }

    /// By how much a store of this size can grow. That includes a growth which is under way, and which the file
    /// has already. A file that cannot be looked at is not held against the cluster.
    fn growth(&self, size: u64) -> u64 {
        let Some(path) = &self.file else { return 0 };
        let under_way = path.metadata().map_or(0, |file| file.size().saturating_sub(size));
        let free = rustix::fs::statvfs(path)
            .map_or(UNKNOWN, |found| found.f_bavail * found.f_frsize + under_way);
        free.min(self.max_size.saturating_sub(size))
    }
}
