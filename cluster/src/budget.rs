//! The node's memory budget, and its parts.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::refusal::{Reason, Refusal};

/// What a group takes while openraft runs for it.
const RUNNING_GROUP: u64 = 256 << 10;

pub(crate) struct Budget {
    /// The engine's own budget, in bytes.
    pub(crate) store: u64,
    /// How many groups run before some are parked.
    pub(crate) groups: usize,
    /// The bodies of requests, also of those that other nodes have forwarded.
    pub(crate) requests: Pool,
    /// The answers that callers and other nodes have yet to take.
    pub(crate) answers: Pool,
    /// The entries that reads are taking records from.
    pub(crate) reads: Pool,
    /// The entries at the ends of the logs.
    pub(crate) tails: Pool,
    /// The entries that have come from primaries, and are not yet stored.
    pub(crate) replication: Pool,
}

/// So many bytes.
#[derive(Clone)]
pub(crate) struct Pool {
    free: Arc<Semaphore>,
    size: u32,
}

/// Bytes of a pool, until it is dropped.
pub(crate) struct Charge(OwnedSemaphorePermit);

struct Charged {
    bytes: Bytes,
    _charge: Charge,
}

impl Budget {
    /// The budget must be this many times the largest body, so that the engine can store that.
    pub(crate) const BODIES: u64 = 16;

    pub(crate) fn new(total: u64) -> Self {
        let share = |thirty_seconds: u64| total / 32 * thirty_seconds;
        Self {
            store: share(10),
            groups: (share(7) / RUNNING_GROUP) as usize,
            requests: Pool::new(share(5)),
            reads: Pool::new(share(2)),
            answers: Pool::new(share(3)),
            tails: Pool::new(share(3)),
            replication: Pool::new(share(2)),
        }
    }

    /// The bytes that are in use, of all but the store and the groups.
    pub(crate) fn in_flight(&self) -> usize {
        let pools = [&self.requests, &self.answers, &self.reads, &self.tails, &self.replication];
        pools.iter().map(|pool| pool.size as usize - pool.free.available_permits()).sum()
    }
}

impl Pool {
    pub(crate) fn new(bytes: u64) -> Self {
        let size = bytes.try_into().unwrap_or(u32::MAX);
        Self { free: Arc::new(Semaphore::new(size as usize)), size }
    }

    /// What is larger than the pool takes all of it.
    fn permits(&self, bytes: usize) -> u32 {
        bytes.min(self.size as usize) as u32
    }

    pub(crate) fn try_charge(&self, bytes: usize) -> Result<Charge, Refusal> {
        let permit = Arc::clone(&self.free).try_acquire_many_owned(self.permits(bytes));
        permit
            .map(Charge)
            .map_err(|_| Reason::Busy.because("too many bytes are in flight; try again later"))
    }

    /// Waits its turn.
    pub(crate) async fn charge(&self, bytes: usize) -> Charge {
        let permit = Arc::clone(&self.free).acquire_many_owned(self.permits(bytes)).await;
        Charge(permit.expect("a pool is never closed"))
    }

    /// The same bytes, which count against the pool for as long as any part of them is held.
    pub(crate) fn hold(&self, bytes: impl Into<Bytes>) -> Result<Bytes, Refusal> {
        let bytes = bytes.into();
        Ok(self.try_charge(bytes.len())?.attach(bytes))
    }
}

impl Charge {
    pub(crate) fn add(&mut self, other: Self) {
        self.0.merge(other.0);
    }

    /// Keeps the charge for as long as any part of the bytes is held.
    pub(crate) fn attach(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Charged { bytes, _charge: self })
    }
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
