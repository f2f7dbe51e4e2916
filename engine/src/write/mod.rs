//! The way of a record, from top to bottom:
//!
//! 1. [`admit`] checks it, reserves what it needs, and gives it its offset and its token.
//!    On a busy partition, a small record takes all that from a lease, which [`lend`] gives.
//! 2. [`submit`] writes its body, if it is large, and then the WAL group that it has joined. The
//!    small records of a large group go to a [`pack`] instead.
//! 3. [`acknowledge`] takes the group's proof, makes the group visible, and resolves the token.
//! 4. [`release`] gives back what it held, once a checkpoint has covered it.
//!
//! Those work on [`Writes`], whose parts are the other modules here.

mod acknowledge;
mod admit;
mod body_batches;
mod budget;
mod leases;
mod lend;
mod loan;
mod operation;
mod pack;
mod packer;
mod pending;
mod price;
mod read_limit;
mod release;
mod submission;
mod submit;
mod token_queue;

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use barelog_nvme::{IoError, Pool, Proof};
use barelog_segments::{Offset, PartitionId, RecordBatch};
use barelog_wal::{GroupSequence, Log, Mark, OpenId, Pipeline};

pub(crate) use self::admit::{Admission, Unfilled};
use self::body_batches::BodyBatches;
pub(crate) use self::budget::{Budget, Charge};
use self::leases::Leases;
pub(crate) use self::loan::Loan;
pub(crate) use self::operation::{Condition, Operation, Share, Source, Step};
use self::packer::{PackLimits, Packer};
pub(crate) use self::pending::Pending;
use self::pending::PendingIndex;
use self::read_limit::ReadLimit;
use self::token_queue::TokenQueue;
use crate::format::features::Features;
use crate::format::superblock::Superblock;
use crate::metrics::Meters;
use crate::partition::{Partition, Partitions};
use crate::storage::Storage;
use crate::{Error, Metrics, Resource, Result};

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
    log: Log,
    budget: Budget,
    body_batches: BodyBatches,
    leases: Leases,
    /// `None` if the store's format has no packs.
    pack_limits: Option<PackLimits>,
    packer: Packer,
    /// Why records that have their offsets cannot be written. The store must halt.
    failure: Option<IoError>,
    /// Groups until their checkpoint, and bodies until they are acknowledged.
    pool: Pool,
    loans: Loan,
    unresolved: TokenQueue,
    pending: PendingIndex,
    read_limit: ReadLimit,
    meters: Meters,
    /// The proofs of the bodies that were acknowledged since the last cut.
    proofs: Vec<Proof>,
    body_threshold: usize,
    /// The most bytes of entries in one submission, once the WAL has grown to its limit.
    largest_entries: usize,
    /// A submission was refused that fits only a WAL that has grown.
    needs_larger_wal: Cell<bool>,
    last_proven_at: Duration,
}

impl Writes {
    /// A write path whose log continues at `end`. `catalog_space` is what the current catalog takes,
    /// and `proofs` are those of the bodies that the recovery has copied.
    pub(crate) fn new(
        storage: &Storage,
        superblock: &Superblock,
        (open, end): (OpenId, Mark),
        pool: Pool,
        (catalog_space, proofs): (u64, Vec<Proof>),
    ) -> Self {
        let options = &storage.options;
        let (ring, geometry, allotment) =
            (superblock.ring(), storage.queue.geometry(), options.allotment());
        let cheap_overlap =
            geometry.native_fua || geometry.write_through || !geometry.volatile_cache;
        let overlap_from = if cheap_overlap { 0 } else { OVERLAP_WITHOUT_FUA };
        let pipeline = Pipeline { depth: GROUPS_IN_FLIGHT, overlap_from };
        let threshold =
            options.body_threshold.unwrap_or(BODY_BLOCKS * u64::from(ring.block_size)) as usize;
        let largest = ring.largest_submission_at(superblock.wal_limit());
        let body_threshold = threshold.min(largest.min(pool.largest()) / 4);
        Self {
            leases: Leases::new(storage.clock.clone()),
            pack_limits: superblock
                .features
                .has(Features::PACKS)
                .then(|| PackLimits::new(body_threshold)),
            packer: Packer::default(),
            largest_entries: largest.min(pool.largest() / 4),
            needs_larger_wal: Cell::new(false),
            failure: None,
            log: Log::new(ring, open, (superblock.wal, end), options.group, pipeline),
            budget: Budget::new(options.retained_capacity, allotment.lists as u64, catalog_space),
            body_batches: BodyBatches::default(),
            body_threshold,
            pool,
            loans: Loan::default(),
            unresolved: TokenQueue::default(),
            pending: PendingIndex::default(),
            read_limit: ReadLimit::default(),
            meters: Meters::default(),
            proofs,
            last_proven_at: Duration::ZERO,
        }
    }

    /// Whether every submission is resolved.
    pub(crate) fn is_idle(&self) -> bool {
        self.log.is_idle()
            && self.body_batches.is_empty()
            && !self.leases.has_staged()
            && self.failure.is_none()
    }

    /// Whether bodies take memory that will come back without a checkpoint.
    pub(crate) fn holds_bodies(&self) -> bool {
        !self.body_batches.is_empty() || self.pending.holds_bodies()
    }

    /// Whether a body batch or a group is waiting, and there is room for it.
    pub(crate) fn can_start(&self) -> bool {
        self.can_write(true) || self.body_batches.can_start(self.log.limits())
    }

    /// The group that is next to be written, if nothing else is under way.
    pub(crate) fn lone_group(&self) -> Option<GroupSequence> {
        let alone =
            !self.log.has_in_flight() && self.body_batches.is_empty() && self.log.next_is_open();
        (alone && self.can_write(true)).then(|| self.log.next_to_write())
    }

    #[inline]
    pub(crate) fn next_to_write(&self) -> GroupSequence {
        self.log.next_to_write()
    }

    pub(crate) fn last_proven_at(&self) -> Duration {
        self.last_proven_at
    }

    /// The payload of the records that are staged in runs.
    pub(crate) fn staged_bytes(&self) -> usize {
        if self.leases.has_staged() { self.leases.staged_bytes() } else { 0 }
    }

    /// The shortest time that a commit has taken.
    pub(crate) fn quickest_commit(&self) -> Option<Duration> {
        self.meters.commits.least()
    }

    /// When the log is due for a seal. That also ends the leases.
    pub(crate) fn seal_due(&self) -> Option<Duration> {
        let due = self.log.needs_seal() || (self.log.is_idle() && !self.leases.all.is_empty());
        due.then(|| self.last_proven_at + SEAL_AFTER)
    }

    pub(crate) fn seal(&mut self, partitions: &mut Partitions, storage: &Storage) {
        self.end_leases(partitions, storage);
        self.log.seal(&mut self.pool);
    }

    /// The end of the groups that are proven and acknowledged.
    #[inline]
    pub(crate) fn proven(&self) -> Mark {
        self.log.proven()
    }

    /// The size from which a share is written as a body.
    pub(crate) fn body_threshold(&self) -> usize {
        self.body_threshold
    }

    pub(crate) fn pool(&mut self) -> &mut Pool {
        &mut self.pool
    }

    /// The offset up to which the partition's durable records are also those of its head, and at
    /// most `most` of the batches in flight, from the one that holds `offset` on.
    pub(crate) fn in_flight(
        &mut self,
        partition: (PartitionId, &Partition),
        offset: Offset,
        most: usize,
    ) -> (Offset, VecDeque<RecordBatch<Pending<'_>>>) {
        self.pending.in_flight((&self.log, &self.body_batches), partition, offset, most)
    }

    /// Counts a submission that was told to wait.
    pub(crate) fn count_busy(&mut self) {
        self.meters.counts.busy += 1;
    }

    /// The metrics that the write path keeps. The others are zero.
    pub(crate) fn metrics(&self) -> Metrics {
        let mut metrics = self.meters.counts.clone();
        let (records, payload) = self.leases.staged();
        metrics.appended_records += records as u64;
        metrics.appended_bytes += payload as u64;
        metrics.retained_bytes = self.budget.retained(&self.log).0;
        metrics.commit_latency = self.meters.commits.summary();
        metrics.space.wal = self.log.used().0;
        metrics
    }

    fn check_bodies(&self, bytes: usize) -> Result<()> {
        let what = "the batch, in bytes of the memory budget's half for writes,";
        Error::check_size(what, bytes, self.pool.largest())
    }

    fn check_entries(&self, bytes: usize) -> Result<()> {
        let what =
            "the batch, in bytes of the WAL (half of it, or an eighth of the memory budget),";
        Error::check_size(what, bytes, self.largest_entries)?;
        if bytes > self.log.ring().largest_submission() {
            self.needs_larger_wal.set(true);
            return Err(Error::Busy(Resource::Wal));
        }
        Ok(())
    }
}
