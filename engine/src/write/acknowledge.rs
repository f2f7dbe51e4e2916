//! Makes proven groups visible, and then resolves their tokens.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use barelog_nvme::IoError;
use barelog_wal::GroupSequence;

use super::submission::{Outgoing, Submission, Touch};
use super::{Bells, Charge, Lane, Writes};
use crate::Error;
use crate::partition::{Order, Partitions};
use crate::storage::Storage;

/// A place in a lane, waiting for its group.
pub(super) struct Receipt {
    /// It resolves when the groups before this one are proven.
    pub(super) groups_end: GroupSequence,
    pub(super) number: u64,
    pub(super) bell: Bells,
    pub(super) charge: Charge,
}

/// In the order of their groups. All that a lane has in one group shares a receipt.
#[derive(Default)]
pub(super) struct Receipts {
    /// Each with the time of its first admission.
    waiting: VecDeque<(Receipt, Arc<Lane>, Duration)>,
    /// The number of the first. They are numbered round and round.
    first: u32,
}

impl Receipts {
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        order: &mut Order,
        lane: &Arc<Lane>,
        receipt: Receipt,
        admitted_at: impl FnOnce() -> Duration,
    ) {
        order.groups_end = receipt.groups_end;
        match self.waiting.get_mut(order.receipt.wrapping_sub(self.first) as usize) {
            Some((last, same, _))
                if last.groups_end == receipt.groups_end && Arc::ptr_eq(same, lane) =>
            {
                last.number = receipt.number;
                last.bell |= receipt.bell;
                last.charge += receipt.charge;
            }
            _ => {
                order.receipt = self.first.wrapping_add(self.waiting.len() as u32);
                self.waiting.push_back((receipt, Arc::clone(lane), admitted_at()));
            }
        }
    }

    fn take_due(&mut self, unproven: GroupSequence) -> Option<(Receipt, Arc<Lane>, Duration)> {
        let due = self.waiting.pop_front_if(|(receipt, ..)| receipt.groups_end <= unproven)?;
        self.first = self.first.wrapping_add(1);
        Some(due)
    }
}

impl Writes {
    /// Has a submission's tokens resolve with its group.
    pub(super) fn await_acknowledgement(
        &mut self,
        submission: Submission,
        bell: Bells,
        partitions: &mut Partitions,
    ) {
        let (groups_end, mut charge) = (submission.groups_end, submission.charge);
        for Touch { partition, place, .. } in submission.touches {
            let Some((lane, number)) = place else { continue };
            let receipt = Receipt { groups_end, number, bell, charge: std::mem::take(&mut charge) };
            let order = &mut partitions[partition].order;
            self.receipts.add(order, &lane, receipt, || submission.admitted_at);
        }
        for Outgoing { span, records, .. } in submission.bodies {
            self.pending.keep_body(groups_end, span.generation, records);
        }
    }

    /// Acknowledges the next group, if it is proven, and says whether it was.
    pub(crate) fn acknowledge(
        &mut self,
        partitions: &mut Partitions,
        storage: &mut Storage,
    ) -> Result<bool, IoError> {
        let proven = self.log.prove(&mut storage.queue, &mut self.proofs)?;
        if let Some(group) = &proven {
            let applied = partitions.apply(group, |entry| self.log.echo(group, entry));
            debug_assert!(applied.is_ok(), "admission let through what replay would refuse");
            self.budget.confirm(group.watermark);
            self.last_proven_at = storage.clock.elapsed();
            self.pending.forget_before(group.end.sequence);
            self.meters.count_group(group);
            self.rung |= Bells::ROOM;
        }
        // A refused submission has no group of its own, and may be due without one.
        let unproven = self.log.proven().sequence;
        while let Some((receipt, lane, admitted_at)) = self.receipts.take_due(unproven) {
            if proven.is_some() {
                self.meters.commits.record(self.last_proven_at.saturating_sub(admitted_at));
            }
            self.budget
                .acknowledge(GroupSequence(receipt.groups_end.0.saturating_sub(1)), receipt.charge);
            lane.resolve_through(receipt.number);
            self.rung |= receipt.bell;
        }
        Ok(proven.is_some())
    }

    /// Gives every unresolved token this outcome, unless it is known not to be stored.
    pub(crate) fn abandon(&mut self, error: &Error) {
        let in_groups = self.receipts.waiting.iter().map(|(_, lane, _)| &**lane);
        in_groups.chain(self.waves.lanes()).for_each(|lane| lane.end(error));
        self.rung = Bells::ALL;
    }
}
