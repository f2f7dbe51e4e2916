//! The way of a record: [`admit`] it, write its body if it is large ([`body_batches`]), let it join a
//! group, which the log writes and proves, and [`acknowledge`] it.

mod acknowledge;
mod admit;
mod bells;
mod body_batches;
mod budget;
mod operation;
mod pending;
mod price;
mod read_limit;
mod submission;
mod token;

use std::time::Duration;

use barelog_nvme::{Pool, Proof, Queue};
use barelog_wal::{GroupSequence, Log, Mark, OpenId, Pipeline};

use self::acknowledge::TokenQueue;
pub(crate) use self::admit::{Admission, Loan, Unfilled};
pub(crate) use self::bells::Bells;
pub(crate) use self::body_batches::BodyBatchId;
use self::body_batches::BodyBatches;
pub(crate) use self::budget::{Budget, Charge, Epoch};
pub(crate) use self::operation::{Condition, Operation, Share, Source, Step};
pub(crate) use self::pending::Pending;
use self::pending::PendingIndex;
use self::read_limit::ReadLimit;
pub(crate) use self::token::Outcomes;
pub use self::token::Token;
use crate::Options;
use crate::format::superblock::Superblock;
use crate::metrics::Meters;
use crate::storage::{Storage, Tag};

/// How long the log is quiet before it is sealed.
const SEAL_AFTER: Duration = Duration::from_millis(100);
const GROUPS_IN_FLIGHT: usize = 4;
/// Where each durable write flushes the whole cache, a second small group in flight only makes
/// the groups smaller and the flushes more.
const OVERLAP_WITHOUT_FUA: usize = 128 << 10;
/// Below this many blocks, padding and a second trip to the device cost more than a second copy.
const BODY_BLOCKS: u64 = 16;

/// All that is between admission and acknowledgement.
pub(crate) struct Writes {
    pub(crate) log: Log,
    pub(crate) budget: Budget,
    pub(crate) body_batches: BodyBatches,
    /// Groups until their checkpoint, and bodies until they are acknowledged.
    pub(crate) pool: Pool,
    loans: Loan,
    unresolved: TokenQueue,
    pending: PendingIndex,
    read_limit: ReadLimit,
    pub(crate) meters: Meters,
    /// The proofs of the bodies that were acknowledged since the last cut.
    pub(crate) proofs: Vec<Proof>,
    pub(crate) body_threshold: usize,
    last_proven_at: Duration,
    /// What waiters should hear of.
    pub(crate) rung: Bells,
}

impl Writes {
    /// A write path whose log continues at `end`.
    pub(crate) fn new(
        storage: &Storage,
        superblock: &Superblock,
        (open, end): (OpenId, Mark),
        pool: Pool,
        options: &Options,
    ) -> Self {
        let (ring, geometry, allotment) =
            (superblock.ring(), storage.queue.geometry(), options.allotment());
        let cheap_overlap = geometry.native_fua || !geometry.volatile_cache;
        let overlap_from = if cheap_overlap { 0 } else { OVERLAP_WITHOUT_FUA };
        let pipeline = Pipeline { depth: GROUPS_IN_FLIGHT, overlap_from };
        let threshold =
            options.body_threshold.unwrap_or(BODY_BLOCKS * u64::from(ring.block_size)) as usize;
        Self {
            log: Log::new(ring, open, (superblock.wal, end), options.group, pipeline),
            budget: Budget::new(options.retained_capacity, allotment.lists as u64),
            body_batches: BodyBatches::default(),
            body_threshold: threshold.min(ring.largest_submission().min(pool.largest()) / 4),
            pool,
            loans: Loan::default(),
            unresolved: TokenQueue::default(),
            pending: PendingIndex::default(),
            read_limit: ReadLimit::default(),
            meters: Meters::default(),
            proofs: Vec::new(),
            last_proven_at: Duration::ZERO,
            rung: Bells::NONE,
        }
    }

    /// Whether every submission is resolved.
    pub(crate) fn is_idle(&self) -> bool {
        self.log.is_idle() && self.body_batches.is_empty()
    }

    /// Whether bodies take memory that will come back without a checkpoint.
    pub(crate) fn holds_bodies(&self) -> bool {
        !self.body_batches.is_empty() || self.pending.holds_bodies()
    }

    /// Whether a body batch or a group is waiting, and there is room for it.
    pub(crate) fn can_start(&self) -> bool {
        self.log.can_write() || self.body_batches.can_start(self.log.limits())
    }

    /// Submits the bodies for which there is room, and says whether a body batch was started.
    pub(crate) fn start_body_batches(&mut self, storage: &mut Storage) -> bool {
        let any = self.body_batches.can_start(self.log.limits());
        self.body_batches.start(&mut storage.queue, self.log.limits());
        any
    }

    /// The group that is next to be written, if nothing else is under way.
    pub(crate) fn lone_group(&self) -> Option<GroupSequence> {
        self.log.lone_group().filter(|_| self.body_batches.is_empty())
    }

    /// Submits the groups for which there is room.
    pub(crate) fn write_groups(&mut self, storage: &mut Storage) {
        self.log.write(&mut storage.queue, Tag::Proven.into());
    }

    /// Keeps reads from burying the writes, until the log is sealed. Beside large groups they may
    /// take as much of the device as those do.
    pub(crate) fn limit_reads(&mut self, queue: &mut Queue) {
        let active = !self.is_idle() || self.log.needs_seal();
        self.read_limit.adjust(
            self.last_proven_at,
            queue.counters().bytes_read,
            self.meters.commits.least(),
        );
        queue.limit_reads(active.then(|| self.read_limit.bytes().max(self.log.last_size())));
    }

    /// When the log is due for a seal.
    pub(crate) fn seal_due(&self) -> Option<Duration> {
        self.log.needs_seal().then(|| self.last_proven_at + SEAL_AFTER)
    }

    pub(crate) fn seal(&mut self) {
        self.log.seal(&mut self.pool);
    }

    /// Whether this many quarters of anything that only a checkpoint releases are used.
    pub(crate) fn is_full_to(&self, quarters: u64) -> bool {
        let room = self.log.ring().extent.length.min(self.pool.largest() as u64 / 2);
        self.log.used().0 >= room / 4 * quarters || self.budget.is_used_to(quarters, &self.log)
    }
}
