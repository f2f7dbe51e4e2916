//! The part of a device that a queue reaches, and how its writes get there.

use crate::interface::Transfer;
use crate::{Action, Extent, Geometry};

/// Turns a queue's transfers into the device's. The default changes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window {
    /// The address on the device of the queue's address 0.
    pub(super) start: u64,
    /// Whether every write goes with FUA.
    pub(super) writes_through: bool,
}

impl Window {
    /// Where the queue's `extent` lies on the device.
    #[inline(always)]
    pub(super) fn place(self, extent: Extent) -> Extent {
        Extent::new(extent.start + self.start, extent.length)
    }

    #[inline(always)]
    pub(super) fn apply(self, mut transfer: Transfer) -> Transfer {
        if transfer.action != Action::Flush {
            transfer.extent = self.place(transfer.extent);
        }
        if self.makes_durable(transfer.action) {
            transfer.action = Action::DurableWrite;
        }
        transfer
    }

    #[inline(always)]
    pub(super) fn makes_durable(self, action: Action) -> bool {
        self.writes_through && action == Action::Write
    }
}

/// The shape of `extent` of a device.
pub(super) fn geometry_of(extent: Extent, device: Geometry) -> Geometry {
    Geometry { size: extent.length, trailing_data: false, growable: false, ..device }
}

/// The shape of a device to a queue all of whose writes pass the cache by.
pub(super) fn without_cache(device: Geometry) -> Geometry {
    // Zeroing has no FUA here, and would need a flush.
    let max_write_zeroes = if device.volatile_cache { 0 } else { device.max_write_zeroes };
    Geometry { volatile_cache: false, max_write_zeroes, ..device }
}
