//! Where a submission becomes durable for its caller: a proven group is made visible, and then its
//! tokens resolve.

use barelog_nvme::IoError;
use barelog_wal::GroupSequence;

use super::Writes;
use crate::Error;
use crate::event::{Event, Trigger};
use crate::partition::Partitions;
use crate::storage::Storage;

impl Writes {
    /// Acknowledges the next group, if it is proven, and says whether it was.
    pub(crate) fn acknowledge(
        &mut self,
        partitions: &mut Partitions,
        storage: &mut Storage,
        events: &mut Vec<Event>,
    ) -> Result<bool, IoError> {
        let proven = self.log.prove(&mut storage.queue, &mut self.proofs)?;
        if let Some(group) = &proven {
            partitions.apply(group, |entry| self.log.echo(group, entry)).map_err(|_| {
                storage.broken("a bug in barelog: a durable group cannot be applied")
            })?;
            self.budget.confirm(group.watermark);
            self.last_proven_at = storage.clock.elapsed();
            self.pending.forget_before(group.end.sequence);
            self.meters.count_group(group);
            events.extend([Event::Resolved(Trigger::group(group.start.sequence)), Event::Room]);
        }
        // A refused submission has no group of its own, and may be due without one.
        let unproven = self.log.proven().sequence;
        while let Some((tokens, outcomes, admitted_at)) = self.unresolved.take_due(unproven) {
            if proven.is_some() {
                self.meters.commits.record(self.last_proven_at.saturating_sub(admitted_at));
            }
            let group = GroupSequence(tokens.groups_end.0.saturating_sub(1));
            self.budget.acknowledge(group, tokens.charge);
            outcomes.resolve_through(tokens.number);
        }
        while let Some(id) = self.unresolved.take_due_body_batch(unproven) {
            events.push(Event::Resolved(Trigger::BodyBatch(id)));
        }
        Ok(proven.is_some())
    }

    /// Gives every unresolved token this outcome, unless it is known not to be stored.
    pub(crate) fn abandon(&mut self, error: &Error) {
        let all = self.unresolved.outcomes().chain(self.body_batches.outcomes());
        all.for_each(|outcomes| outcomes.end(error));
    }
}
