//! The size of a device, and the commands that it takes.

use crate::{Action, Extent};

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
    /// Whether the kernel took this block device for write-through when it was opened. A flush or a
    /// durable write then costs nothing extra. That may change, so no proof relies on it.
    #[doc(hidden)]
    pub write_through: bool,
    /// Whether [`Command::grow`](crate::Command::grow) and [`Command::shrink`](crate::Command::shrink) work.
    pub growable: bool,
    /// A read or a write that crosses a multiple of this is slow, so the queue splits it there. It
    /// is a power of two, or zero if the device has no such boundary.
    pub(crate) io_boundary: u32,
}

impl Geometry {
    /// Whether the device takes commands of this kind.
    pub fn supports(&self, action: Action) -> bool {
        self.longest(action) > 0
    }

    /// How much of `extent` lies before the next I/O boundary that matters to this kind of command.
    #[inline]
    pub(crate) fn before_boundary(&self, action: Action, extent: Extent) -> u64 {
        let boundary = u64::from(self.io_boundary);
        if boundary == 0 || !(action == Action::Read || action.is_write()) {
            return extent.length;
        }
        extent.length.min(boundary - (extent.start.0 & (boundary - 1)))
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

/// The write unit of a device that prefers writes in units of `preferred` bytes and takes none under
/// `least`. A preference that cannot be followed gets a note.
pub(crate) fn write_unit(preferred: u64, least: u32, notes: &mut Vec<String>) -> u32 {
    const LARGEST: u64 = 64 << 10;
    if preferred <= u64::from(least) {
        return least;
    }
    if preferred.is_power_of_two() && preferred <= LARGEST {
        return preferred as u32;
    }
    notes.push(format!(
        "the drive prefers writes in units of {preferred} bytes, and only a power of two up to \
         {LARGEST} can be followed: small writes may be slower and wear it more"
    ));
    least
}
