//! Makes proven groups visible, and then resolves their tokens.

use std::sync::Arc;

use barelog_nvme::IoError;
use barelog_wal::{Group, GroupSequence};

use super::{Bells, Charge, Lane, Writes};
use crate::Error;
use crate::partition::Partitions;
use crate::storage::Storage;

/// A place in a lane, waiting for its group.
pub(super) struct Receipt {
    /// It resolves when the groups before this one are proven.
    pub(super) groups_end: GroupSequence,
    pub(super) lane: Arc<Lane>,
    pub(super) number: u64,
    pub(super) bell: Bells,
    pub(super) charge: Charge,
}

impl Writes {
    /// Acknowledges the next group, if it is proven, and returns it.
    pub(crate) fn acknowledge(
        &mut self,
        partitions: &mut Partitions,
        storage: &mut Storage,
    ) -> Result<Option<Group>, IoError> {
        let proven = self.log.prove(&mut storage.queue, &mut self.proofs)?;
        if let Some(group) = &proven {
            let applied = partitions.apply(group);
            debug_assert!(applied.is_ok(), "admission let through what replay would refuse");
            self.budget.confirm(group.watermark);
            self.last_proven_at = storage.clock.elapsed();
            self.rung |= Bells::ROOM;
        }
        // A refused submission has no group of its own, and may be due without one.
        let unproven = self.log.proven().sequence;
        while let Some(receipt) =
            self.receipts.pop_front_if(|receipt| receipt.groups_end <= unproven)
        {
            self.budget
                .acknowledge(GroupSequence(receipt.groups_end.0.saturating_sub(1)), receipt.charge);
            receipt.lane.resolve_through(receipt.number);
            self.rung |= receipt.bell;
        }
        Ok(proven)
    }

    /// Gives every unresolved token this outcome, unless it is known not to be stored.
    pub(crate) fn abandon(&mut self, error: &Error) {
        let in_groups = self.receipts.iter().map(|receipt| &*receipt.lane);
        in_groups.chain(self.waves.lanes()).for_each(|lane| lane.end(error));
        self.rung = Bells::ALL;
    }
}
