//! The tokens that wait for their WAL groups.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use barelog_wal::GroupSequence;

use crate::ids::BodyBatchId;
use crate::partition::Order;
use crate::token::Outcomes;

/// The tokens of one partition that resolve when a WAL group becomes durable.
pub(super) struct GroupTokens {
    /// The first group that these tokens do not depend on.
    pub(super) groups_end: GroupSequence,
    /// The number of the last of them.
    pub(super) number: u64,
}

/// The unresolved tokens, in the order of their groups. Those of one partition in one group share
/// an element.
#[derive(Default)]
pub(super) struct TokenQueue {
    /// Each with the time of its first admission.
    waiting: VecDeque<(GroupTokens, Arc<Outcomes>, Duration)>,
    /// The number of the first. The numbers wrap around.
    first: u32,
    /// The body batches that some of the tokens came from, in the same order.
    body_batches: VecDeque<(GroupSequence, BodyBatchId)>,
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
            }
            _ => {
                order.last_tokens = self.first.wrapping_add(self.waiting.len() as u32);
                self.waiting.push_back((tokens, Arc::clone(outcomes), admitted_at()));
            }
        }
    }

    pub(super) fn take_due(
        &mut self,
        unproven: GroupSequence,
    ) -> Option<(GroupTokens, Arc<Outcomes>, Duration)> {
        let due = self.waiting.pop_front_if(|(tokens, ..)| tokens.groups_end <= unproven)?;
        self.first = self.first.wrapping_add(1);
        Some(due)
    }

    /// Notes that tokens of a body batch depend on the groups before `groups_end`.
    pub(super) fn add_body_batch(&mut self, groups_end: GroupSequence, id: BodyBatchId) {
        if self.body_batches.back() != Some(&(groups_end, id)) {
            self.body_batches.push_back((groups_end, id));
        }
    }

    pub(super) fn take_due_body_batch(&mut self, unproven: GroupSequence) -> Option<BodyBatchId> {
        Some(self.body_batches.pop_front_if(|(groups_end, _)| *groups_end <= unproven)?.1)
    }

    pub(super) fn outcomes(&self) -> impl Iterator<Item = &Outcomes> {
        self.waiting.iter().map(|(_, outcomes, _)| &**outcomes)
    }
}
