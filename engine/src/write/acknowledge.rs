//! Makes proven groups visible, and then resolves their tokens.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use barelog_nvme::IoError;
use barelog_wal::GroupSequence;

use super::submission::{AdmittedStep, Outgoing, Submission};
use super::{Bells, Charge, Outcomes, Writes};
use crate::Error;
use crate::partition::{Order, Partitions};
use crate::storage::Storage;

/// The tokens of one partition that resolve when a WAL group becomes durable.
pub(super) struct GroupTokens {
    /// The first group that these tokens do not depend on.
    pub(super) groups_end: GroupSequence,
    pub(super) number: u64,
    pub(super) bell: Bells,
    pub(super) charge: Charge,
}

/// The unresolved tokens, in the order of their groups. Those of one partition in one group share
/// an element.
#[derive(Default)]
pub(super) struct TokenQueue {
    /// Each with the time of its first admission.
    waiting: VecDeque<(GroupTokens, Arc<Outcomes>, Duration)>,
    /// The number of the first. They are numbered round and round.
    first: u32,
}

impl TokenQueue {
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        order: &mut Order,
        outcomes: &Arc<Outcomes>,
        tokens: GroupTokens,
        admitted_at: impl FnOnce() -> Duration,
    ) {
        order.groups_end = tokens.groups_end;
        match self.waiting.get_mut(order.last_tokens.wrapping_sub(self.first) as usize) {
            Some((last, same, _))
                if last.groups_end == tokens.groups_end && Arc::ptr_eq(same, outcomes) =>
            {
                last.number = tokens.number;
                last.bell |= tokens.bell;
                last.charge += tokens.charge;
            }
            _ => {
                order.last_tokens = self.first.wrapping_add(self.waiting.len() as u32);
                self.waiting.push_back((tokens, Arc::clone(outcomes), admitted_at()));
            }
        }
    }

    fn take_due(
        &mut self,
        unproven: GroupSequence,
    ) -> Option<(GroupTokens, Arc<Outcomes>, Duration)> {
        let due = self.waiting.pop_front_if(|(tokens, ..)| tokens.groups_end <= unproven)?;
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
        for AdmittedStep { partition, place, .. } in submission.admitted {
            let Some((outcomes, number)) = place else { continue };
            let tokens =
                GroupTokens { groups_end, number, bell, charge: std::mem::take(&mut charge) };
            let order = &mut partitions[partition].order;
            self.unresolved.add(order, &outcomes, tokens, || submission.admitted_at);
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
        while let Some((tokens, outcomes, admitted_at)) = self.unresolved.take_due(unproven) {
            if proven.is_some() {
                self.meters.commits.record(self.last_proven_at.saturating_sub(admitted_at));
            }
            self.budget
                .acknowledge(GroupSequence(tokens.groups_end.0.saturating_sub(1)), tokens.charge);
            outcomes.resolve_through(tokens.number);
            self.rung |= tokens.bell;
        }
        Ok(proven.is_some())
    }

    /// Gives every unresolved token this outcome, unless it is known not to be stored.
    pub(crate) fn abandon(&mut self, error: &Error) {
        let in_groups = self.unresolved.waiting.iter().map(|(_, outcomes, _)| &**outcomes);
        in_groups.chain(self.body_batches.outcomes()).for_each(|outcomes| outcomes.end(error));
        self.rung = Bells::ALL;
    }
}
