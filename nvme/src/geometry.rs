//! The size of a device, and the commands that it takes.

use crate::Action;

/// The shape of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Geometry {
    /// Bytes on the device now, in whole sectors.
    pub size: u64,
    /// Whether a file holds anything but zeros after its last whole sector, where no command
    /// reaches. Such a file is not blank, however its sectors look.
    pub trailing_data: bool,
    /// Addresses and lengths must be multiples of this.
    pub sector_size: u32,
    /// A smaller write makes the device rewrite its neighbours, which a power cut may then hurt.
    pub write_unit: u32,
    /// The longest single transfer. The queue splits longer commands.
    pub max_transfer: u32,
    /// The same for [`Command::write_zeroes`](crate::Command::write_zeroes); zero if the device
    /// does not offer it.
    pub max_write_zeroes: u32,
    /// The same for [`Command::deallocate`](crate::Command::deallocate).
    pub max_deallocate: u32,
    /// The most transfers in flight.
    pub depth: usize,
    /// Whether a completed write may still be lost, so that a proof needs a flush.
    pub volatile_cache: bool,
    /// Whether a durable write is known to pass the cache by, and is not a write and a flush.
    pub native_fua: bool,
    /// Whether [`Command::grow`](crate::Command::grow) and [`Command::shrink`](crate::Command::shrink) work.
    pub growable: bool,
}

impl Geometry {
    /// Whether the device takes commands of this kind.
    pub fn supports(&self, action: Action) -> bool {
        self.longest(action) > 0
    }

    /// The most bytes that one transfer of this kind covers.
    pub(crate) fn longest(&self, action: Action) -> u64 {
        match action {
            Action::Read | Action::Write | Action::DurableWrite => self.max_transfer.into(),
            Action::WriteZeroes => self.max_write_zeroes.into(),
            Action::Deallocate => self.max_deallocate.into(),
            Action::Grow | Action::Shrink if !self.growable => 0,
            Action::Grow | Action::Shrink | Action::Flush => u64::MAX,
        }
    }
}
