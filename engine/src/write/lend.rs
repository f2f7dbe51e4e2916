//! Lends the partitions that are busy a part of the store's budgets, and takes their runs back.
//!
//! A lease is reserved as if it were records on their way to the WAL. So whatever a run gathers
//! can be written, and no append that it took is ever refused afterwards.

use std::mem;
use std::sync::Arc;

use barelog_nvme::{Action, Status};
use barelog_segments::{Offset, PartitionId};
use barelog_wal::{BodyWork, Cost, GroupSequence, Memory};

use super::budget::Need;
use super::leases::{Lease, Leases, charge_for, charge_of};
use super::token_queue::GroupTokens;
use super::{Charge, Writes};
use crate::event::Trigger;
use crate::format::entry::Append;
use crate::open_run::{Head, OpenRun, State};
use crate::partition::{Partition, Partitions};
use crate::storage::Storage;

/// A lease begins with this many bytes, and doubles whenever it is used up between two groups.
const FIRST: usize = 8 << 10;
const LARGEST: usize = 2 << 20;
/// A lease ends when its run was empty for this many groups in a row.
const IDLE_GROUPS: u8 = 4;

impl Writes {
    /// Gives a partition a lease, or more of it, if the store has plenty. Nothing may be queued in
    /// it, and it must have paid for its first append of the epoch.
    pub(super) fn extend_lease(
        &mut self,
        id: PartitionId,
        partition: &mut Partition,
        storage: &mut Storage,
    ) -> bool {
        let known = self.leases.all.iter().position(|lease| lease.partition == id);
        let (size, reserved) = known
            .map_or((0, 0), |index| (self.leases.all[index].size, self.leases.all[index].reserved));
        let wanted = if reserved > 0 { 2 * size } else { size.max(FIRST) };
        let sizes = self.leases.sizes - size + wanted;
        if wanted > LARGEST
            || storage.options.checksum_each_batch
            || sizes > self.pool.largest() / 16
            || partition.head.next + 2 * LARGEST as u32 > Offset::MAX
        {
            return false;
        }
        if sizes > self.log.ring().largest_submission() / 2 {
            self.leases.outgrew_wal = true;
            return false;
        }
        if !self.can_reserve(wanted - reserved, storage) {
            return false;
        }

        let index = known.unwrap_or_else(|| {
            let run = Arc::new(OpenRun::new(&self.leases.staging, partition.order.outcomes()));
            let (size, reserved, taken, idle_groups) = Default::default();
            self.leases.all.push(Lease { partition: id, run, size, reserved, taken, idle_groups });
            self.leases.all.len() - 1
        });
        self.set_reserved(index, wanted);
        let lease = &mut self.leases.all[index];
        (self.leases.sizes, lease.size, lease.idle_groups) = (sizes, wanted, 0);
        let mut state = lease.run.lock();
        state.room += wanted - reserved;
        if reserved == 0 {
            let Partition { head, order, .. } = partition;
            state.head = Head { next: head.next, time: head.timestamp, number: order.submitted };
            (state.outcomes, state.failures) = (Arc::clone(order.outcomes()), order.failures);
            state.trigger = Trigger::group(self.log.next_to_write());
            order.run = Some(Arc::clone(&lease.run));
        }
        true
    }

    /// Whether that many bytes can be leased, and as many again are left for other submissions.
    fn can_reserve(&self, bytes: usize, storage: &mut Storage) -> bool {
        self.log.used().0 as usize + 2 * bytes <= self.pool.largest() / 2
            && self
                .budget
                .check(storage, &self.log, charge_of(2 * bytes), 2 * bytes, Need::Records)
                .is_ok()
    }

    fn set_reserved(&mut self, index: usize, bytes: usize) {
        let old = mem::replace(&mut self.leases.all[index].reserved, bytes);
        self.leases.reserved = self.leases.reserved - old + bytes;
        if old > 0 {
            self.log.redeem(old);
            self.budget.refund(charge_of(old));
        }
        if bytes > 0 {
            self.log.promise(bytes);
            self.budget.admit(charge_of(bytes));
        }
    }

    /// Takes the records of a run, and gives the partition its head back. The lease is renewed if
    /// there is `storage` to check that against, and suspended otherwise.
    fn take_run(
        &mut self,
        index: usize,
        partitions: &mut Partitions,
        storage: Option<&mut Storage>,
    ) {
        let lease = &mut self.leases.all[index];
        let (run, size) = (Arc::clone(&lease.run), lease.size);
        let mut state = run.lock();
        let State { gathered, room, head, trigger, .. } = &mut *state;
        let (cost, next) = (gathered.cost(), self.log.next_to_write());
        if cost == 0 && storage.is_some() && lease.idle_groups < IDLE_GROUPS {
            *trigger = Trigger::group(next);
            return;
        }
        let partition = &mut partitions[lease.partition];
        (partition.head.next, partition.head.timestamp) = (head.next, head.time);
        partition.order.submitted = head.number;
        mem::swap(gathered, &mut lease.taken);

        self.set_reserved(index, 0);
        let taken = &self.leases.all[index].taken;
        if cost > 0 {
            self.log.promise(cost);
            self.budget.admit(charge_for(taken));
            self.meters.count_appended(taken.run.count(), taken.payload);
        }
        let within_offsets = head.next + 2 * LARGEST as u32 <= Offset::MAX;
        if storage
            .is_some_and(|storage| cost > 0 && within_offsets && self.can_reserve(size, storage))
        {
            self.set_reserved(index, size);
            (*room, *trigger) = (size, Trigger::group(next.next()));
        } else {
            (*room, partition.order.run) = (0, None);
        }
    }

    /// Takes every run for the group that is about to be written, and ends the idle leases.
    pub(super) fn take_runs(&mut self, partitions: &mut Partitions, storage: &mut Storage) {
        self.leases.staging.reset();
        for index in 0..self.leases.all.len() {
            if self.leases.all[index].reserved > 0 {
                self.take_run(index, partitions, Some(storage));
            }
            let lease = &mut self.leases.all[index];
            lease.idle_groups = if lease.taken.cost() > 0 { 0 } else { lease.idle_groups + 1 };
        }
        let Leases { all, sizes, .. } = &mut self.leases;
        all.extract_if(.., |lease| lease.idle_groups > IDLE_GROUPS)
            .for_each(|lease| *sizes -= lease.end());
    }

    /// Has the records that were taken, and not packed, join the log.
    pub(super) fn log_taken_runs(&mut self, partitions: &mut Partitions, storage: &Storage) {
        (0..self.leases.all.len()).for_each(|index| self.log_taken(index, partitions, storage));
    }

    fn log_taken(&mut self, index: usize, partitions: &mut Partitions, storage: &Storage) {
        let Lease { partition, taken, .. } = &self.leases.all[index];
        if taken.cost() == 0 {
            return;
        }
        self.log.redeem(taken.cost());
        self.budget.refund(charge_for(taken));
        let order = &mut partitions[*partition].order;
        let outcomes = Arc::clone(order.outcomes());
        for (batch, number) in
            taken.run.batches().zip(order.submitted + 1 - taken.run.count() as u64..)
        {
            let entry = Append::of(*partition, &batch);
            let cost =
                Cost { entry_bytes: entry.size() + batch.records.len(), body_work: BodyWork(0) };
            let Ok(Some(target)) = self.log.join(&mut self.pool, cost, Memory::Counted) else {
                // The records have their offsets, so nothing may be written behind them.
                let errno = rustix::io::Errno::NOMEM.raw_os_error();
                self.failure = Some(storage.queue.error(Action::Write, Status::Os(errno)));
                break;
            };
            entry.put(target).copy_from_slice(batch.records);
            // The run may be split among groups, of which any may yet be packed.
            let charge = Charge::small(batch.records.len());
            self.budget.admit(charge);
            self.budget.assign(self.log.end(), charge);
            let tokens = GroupTokens { groups_end: self.log.end(), number };
            self.unresolved.add(order, &outcomes, tokens, || taken.since);
        }
        self.await_taken(index, self.log.end(), partitions);
    }

    /// Has the tokens of the records that were taken resolve with the group before `groups_end`.
    pub(super) fn await_taken(
        &mut self,
        index: usize,
        groups_end: GroupSequence,
        partitions: &mut Partitions,
    ) {
        let Lease { partition, taken, .. } = &mut self.leases.all[index];
        let order = &mut partitions[*partition].order;
        let (outcomes, tokens) =
            (Arc::clone(order.outcomes()), GroupTokens { groups_end, number: order.submitted });
        self.unresolved.add(order, &outcomes, tokens, || taken.since);

        taken.run.clear();
        taken.payload = 0;
    }

    /// Has a partition's staged records join the log, and suspends its lease. Whatever else looks at
    /// its head, or changes it, calls this first.
    #[inline]
    pub(crate) fn recall(
        &mut self,
        id: PartitionId,
        partitions: &mut Partitions,
        storage: &Storage,
    ) {
        if partitions.get(id).is_some_and(|partition| partition.order.run.is_some())
            && let Some(index) = self.leases.all.iter().position(|lease| lease.partition == id)
        {
            self.take_run(index, partitions, None);
            self.log_taken(index, partitions, storage);
        }
    }

    /// Does the same for every partition, and says whether any had a lease.
    pub(crate) fn recall_all(&mut self, partitions: &mut Partitions, storage: &Storage) -> bool {
        let any = self.leases.reserved > 0;
        self.leases.staging.reset();
        for index in 0..self.leases.all.len() {
            if self.leases.all[index].reserved > 0 {
                self.take_run(index, partitions, None);
                self.log_taken(index, partitions, storage);
            }
        }
        any
    }

    /// Ends every lease, and frees the memory of the runs.
    pub(super) fn end_leases(&mut self, partitions: &mut Partitions, storage: &Storage) {
        self.recall_all(partitions, storage);
        self.leases.sizes -= self.leases.all.drain(..).map(Lease::end).sum::<usize>();
    }
}
