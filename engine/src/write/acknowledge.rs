//! Where a caller learns that its submission is durable: a proven group is made visible, and then its
//! tokens resolve.

use barelog_nvme::IoError;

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
        self.failure.map_or(Ok(()), Err)?;
        let proven = self.log.prove(&mut storage.queue, &mut self.proofs)?;
        if let Some(group) = &proven {
            partitions.apply(group, |entry| self.log.echo(group, entry)).map_err(|_| {
                storage.broken("a bug in barelog: a durable group cannot be applied")
            })?;
            partitions.recent.copy_short_groups(&mut self.pool);
            self.budget.confirm(group.watermark);
            self.budget.acknowledge(group.start.sequence);
            self.last_proven_at = storage.clock.elapsed();
            self.pending.forget_before(group.end.sequence);
            if let Some(pack) = self.pending.take_pack(group.end.sequence)
                && pack
                    .spans
                    .iter()
                    .any(|placed| partitions[placed.partition].truncations.was_read())
            {
                partitions.recent.keep_pack(pack, self.pool.largest() / 16);
            }
            self.meters.count_group(group);
            events.extend([Event::Resolved(Trigger::group(group.start.sequence)), Event::Room]);
        }
        // A refused submission has no group of its own, and may be due without one.
        let unproven = self.log.proven().sequence;
        while let Some((tokens, outcomes, admitted_at)) = self.unresolved.take_due(unproven) {
            if proven.is_some() {
                self.meters.commits.record(self.last_proven_at.saturating_sub(admitted_at));
            }

            outcomes.resolve_through(tokens.number);
        }
        while let Some(id) = self.unresolved.take_due_body_batch(unproven) {
            events.push(Event::Resolved(Trigger::BodyBatch(id)));
        }
        Ok(proven.is_some())
    }

    /// Gives every unresolved token this outcome, unless it is known not to be stored.
    pub(crate) fn abandon(&mut self, error: &Error) {
        self.leases.abandon(error);
        let all = self.unresolved.outcomes().chain(self.body_batches.outcomes());
        all.for_each(|outcomes| outcomes.end(error));
    }
}
