//! Bounds the connections. One takes a caller's place only with its first request that has the token,
//! so those without cannot lock callers out.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::sync::lock;

/// So many connections may have no place yet, or as many as there are places and some for peers.
const MIN_WAITING: usize = 1024;
const FOR_PEERS: usize = 128;

pub(super) struct Places {
    free: Arc<Semaphore>,
    /// Beyond it, the oldest is ended to make room for another.
    max_waiting: usize,
    /// By their order of arrival.
    waiting: Mutex<BTreeMap<u64, CancellationToken>>,
    arrivals: AtomicU64,
}

/// One connection's standing, until it is dropped.
pub(super) struct Ticket {
    places: Arc<Places>,
    number: u64,
    place: OnceLock<OwnedSemaphorePermit>,
    /// The connection is to end at once.
    pub(super) displaced: CancellationToken,
    /// It was told that there is no place, and is to end after that answer.
    pub(super) refused: CancellationToken,
}

impl Places {
    pub(super) fn new(count: usize) -> Self {
        Self {
            free: Arc::new(Semaphore::new(count)),
            max_waiting: MIN_WAITING.max(count + FOR_PEERS),
            waiting: Mutex::default(),
            arrivals: AtomicU64::new(0),
        }
    }

    pub(super) fn arrive(self: &Arc<Self>) -> Ticket {
        let (number, displaced) =
            (self.arrivals.fetch_add(1, Ordering::Relaxed), CancellationToken::new());
        let mut waiting = lock(&self.waiting);
        if waiting.len() == self.max_waiting {
            waiting.pop_first().inspect(|(_, oldest)| oldest.cancel());
        }
        waiting.insert(number, displaced.clone());
        Ticket {
            places: Arc::clone(self),
            number,
            place: OnceLock::new(),
            displaced,
            refused: CancellationToken::new(),
        }
    }
}

impl Ticket {
    /// Returns whether the connection has a place, or now gets one.
    pub(super) fn take_place(&self) -> bool {
        if self.place.get().is_some() {
            return true;
        }
        match Arc::clone(&self.places.free).try_acquire_owned() {
            Ok(permit) => {
                lock(&self.places.waiting).remove(&self.number);
                drop(self.place.set(permit));
            }
            Err(_) => self.refused.cancel(),
        }
        self.place.get().is_some()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.places.waiting).remove(&self.number);
    }
}
