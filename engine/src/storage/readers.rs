//! Honours the pins of readers in other processes.
//!
//! Such a pin covers the numbers of the groups up to the end of what its reader sees. The owner
//! tests for pins once in each checkpoint, and never waits for one.

use std::ops::Range;

use barelog_nvme::{Extent, Queue};
use barelog_segments::Usage;
use barelog_wal::GroupSequence;

use super::pins::{Pin, Pins};

#[derive(Default)]
pub(super) struct Readers {
    /// All that they may be reading.
    pin: Option<Pin>,
    /// The end of the last checkpoint's groups.
    published: GroupSequence,
    /// Readers who see no further than the group before this one have lost their pin.
    revoked_before: u64,
}

impl Readers {
    /// Call it when the checkpoint that covers `groups` is published, before its `retired` extents
    /// are released. `used` is what it keeps.
    pub(super) fn review(
        &mut self,
        (queue, pins): (&Queue, &mut Pins),
        groups: Range<GroupSequence>,
        retired: &[Extent],
        used: &Usage,
    ) {
        self.published = groups.end;
        // A reader who sees none of these groups has all that it needs in the pin already.
        if !queue.is_pinned(groups.start.0.max(self.revoked_before)) {
            return self.release_if_gone(queue);
        }
        let mut bytes = used.clone();
        let earlier = self.pin.iter().flat_map(|pin| pin.bytes().extents());
        earlier.chain(retired.iter().copied()).for_each(|extent| bytes.add(extent));
        self.pin = Some(pins.pin(bytes));
    }

    pub(super) fn release_if_gone(&mut self, queue: &Queue) {
        self.pin.take_if(|_| !queue.is_pinned(self.revoked_before));
    }

    /// Takes their space back for good, and says whether they had any.
    pub(super) fn revoke(&mut self) -> bool {
        self.pin.take().inspect(|_| self.revoked_before = self.published.0 + 1).is_some()
    }
}
