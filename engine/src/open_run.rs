//! Where small appends to a busy partition go, without the core.
//!
//! The write path *leases* the partition some of the store's WAL, space and memory. Until that is
//! used up, an append takes only the run's own lock, copies its record, and numbers it. The write
//! path takes the whole run when it writes the next group.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use barelog_nvme::Clock;
use barelog_segments::{Offset, Run, Timestamp};

use crate::event::Trigger;
use crate::token::{Outcomes, Token};

/// What a record takes of a lease beyond its own length. That covers its entry in the WAL, and its
/// frame.
pub(crate) const RECORD_OVERHEAD: usize = 64;

/// What the open runs of a store share.
pub(crate) struct Staging {
    pub(crate) clock: Arc<dyn Clock>,
    /// Some run may hold records.
    any: AtomicBool,
    /// The store's thread has been told of them.
    announced: AtomicBool,
}

impl Staging {
    pub(crate) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, any: false.into(), announced: false.into() }
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.any.load(SeqCst)
    }

    /// Call it before emptying every run. A record that comes meanwhile sets the flags again.
    pub(crate) fn reset(&self) {
        self.any.store(false, SeqCst);
        self.announced.store(false, SeqCst);
    }
}

/// The end of a partition, while a run has it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Head {
    pub(crate) next: Offset,
    pub(crate) time: Timestamp,
    /// The number of the last submission among the outcomes.
    pub(crate) number: u64,
}

/// The records that a run has gathered.
#[derive(Debug, Default)]
pub(crate) struct Gathered {
    pub(crate) run: Run,
    pub(crate) payload: usize,
    /// When the first of them came.
    pub(crate) since: Duration,
}

impl Gathered {
    /// What they have taken of the lease.
    pub(crate) fn cost(&self) -> usize {
        self.payload + self.run.count() * RECORD_OVERHEAD
    }
}

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) gathered: Gathered,
    /// What is left of the lease. With none, the partition's own head counts again.
    pub(crate) room: usize,
    pub(crate) head: Head,
    pub(crate) outcomes: Arc<Outcomes>,
    /// A writer that has seen another number of failures is stopped.
    pub(crate) failures: u32,
    /// The earliest group that the next record can be in.
    pub(crate) trigger: Trigger,
}

/// It shares no cache line with another partition's.
#[repr(align(128))]
pub(crate) struct OpenRun {
    staging: Arc<Staging>,
    state: Mutex<State>,
}

impl OpenRun {
    /// A run with no room.
    pub(crate) fn new(staging: &Arc<Staging>, outcomes: &Arc<Outcomes>) -> Self {
        let ((gathered, room, head, failures), outcomes) =
            (Default::default(), Arc::clone(outcomes));
        let state =
            State { gathered, room, head, outcomes, failures, trigger: Trigger::Background };
        Self { staging: Arc::clone(staging), state: Mutex::new(state) }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        // Nothing of a caller's runs under this lock, and each change is whole.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Admits a record for a writer that has seen this many failures, if the lease covers it.
    #[inline(always)]
    pub(crate) fn append(&self, failures: u32, record: &[u8]) -> Option<Token> {
        let now = Timestamp::from(self.staging.clock.since_epoch());
        let mut state = self.lock();
        let State { gathered, room, head, outcomes, failures: current, trigger } = &mut *state;
        *room =
            room.checked_sub(record.len() + RECORD_OVERHEAD).filter(|_| failures == *current)?;
        // Counting a reference waits for all stores before it, so it comes before the copy.
        let (outcomes, offset) = (Arc::clone(outcomes), head.next);
        if gathered.run.count() == 0 {
            gathered.since = self.staging.clock.elapsed();
            if !self.staging.any() {
                // A writer may have announced its record only after that was taken.
                self.staging.announced.store(false, SeqCst);
                self.staging.any.store(true, SeqCst);
            }
        }
        *head = Head { next: offset + 1, time: head.time.max(now), number: head.number + 1 };
        gathered.payload += record.len();
        gathered.run.push(offset, head.time, record);
        Some(Token {
            outcomes,
            number: head.number,
            trigger: *trigger,
            offsets: offset.0..offset.0 + 1,
        })
    }

    /// Whether the caller is the first to ask since the runs were last taken, and so must see that
    /// they are taken again.
    #[inline]
    pub(crate) fn is_first_to_announce(&self) -> bool {
        let announced = &self.staging.announced;
        !announced.load(SeqCst) && !announced.swap(true, SeqCst)
    }
}

impl std::fmt::Debug for OpenRun {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("OpenRun").finish_non_exhaustive()
    }
}
