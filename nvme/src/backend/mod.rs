//! What a queue asks of a back end: start transfers, and report each one's end.

pub(crate) mod file;
pub mod null;
pub mod sim;
mod sync;
mod uring;
pub(crate) mod vfio;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::memory::Memory;
use crate::queue::Cache;
use crate::{Action, Clock, DeviceOptions, Extent, OpenError, Queue, Status, Wakeup};

/// Which back end a queue runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BackendKind {
    /// The userspace NVMe driver.
    Vfio,
    /// The same driver, on a controller that another process serves.
    VfioUser,
    /// io_uring.
    Uring,
    /// Blocking system calls on a few threads.
    Sync,
    /// The simulator.
    Sim,
    /// The device that costs nothing and keeps next to nothing, for benchmarks.
    Null,
}

impl fmt::Display for BackendKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Vfio => "vfio",
            Self::VfioUser => "vfio-user",
            Self::Uring => "uring",
            Self::Sync => "sync",
            Self::Sim => "sim",
            Self::Null => "null",
        })
    }
}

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
    /// Whether [`Command::grow`](crate::Command::grow) works.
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
            Action::Grow if !self.growable => 0,
            Action::Grow | Action::Flush => u64::MAX,
        }
    }
}

/// One piece of a command, within [`Geometry::longest`] and aligned to the sector size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    /// Below [`Geometry::depth`], and unique among the transfers in flight.
    pub(crate) id: u16,
    pub(crate) action: Action,
    pub(crate) extent: Extent,
    /// `extent.length` bytes for a read or a write, and null otherwise.
    pub(crate) data: *mut u8,
    /// If the memory is registered with this device: its handle, and `data`'s offset in it.
    pub(crate) registered: Option<(u64, usize)>,
}

// SAFETY: `data` points into a buffer that the queue keeps for this transfer alone, whichever
// thread carries it out.
unsafe impl Send for Transfer {}

/// The end of a transfer. The device no longer touches its memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finished {
    pub(crate) id: u16,
    pub(crate) result: Result<(), Status>,
}

/// A way to reach a device. The queue checks, splits and orders commands, keeps their buffers,
/// and watches their deadlines.
pub(crate) trait Backend: Send {
    /// Begins each turn, so that a back end with deadlines of its own need not read the clock.
    fn set_time(&mut self, _now: Duration) {}

    /// Takes a transfer, which need not start before the next `poll`.
    ///
    /// # Safety
    /// The transfer's memory must stay valid, and untouched by anything that conflicts with the
    /// transfer, until `poll` has reported its id or `close` has returned true.
    unsafe fn submit(&mut self, transfer: Transfer);

    /// Like `submit`, for a back end that can start a transfer on the spot at no cost.
    ///
    /// # Safety
    /// As for `submit`.
    unsafe fn start_early(&mut self, transfer: Transfer) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.submit(transfer) }
    }

    /// Starts what was submitted, and adds what has ended to `finished`. If nothing has, it waits
    /// for at most `patience`, or until `wakeup`; it may return early. It must not spin unless a
    /// transfer is in flight.
    fn poll(&mut self, finished: &mut Vec<Finished>, patience: Duration, wakeup: &Wakeup);

    /// The last call. Returns whether the device is certain to touch no memory any more, which
    /// is a given if `idle`. If not, the buffers in flight are leaked.
    fn close(&mut self, idle: bool) -> bool;
}

/// Opens another queue under the same lock, given the shape that the device has by now.
pub(crate) type AddQueue =
    Box<dyn Fn(&Geometry, &DeviceOptions) -> Result<Queue, OpenError> + Send>;

/// A second way to a device, beside its [`Backend`], that any thread may take.
pub(crate) trait Blocking: Send + Sync {
    /// Carries a transfer out on this thread.
    ///
    /// # Safety
    /// The transfer's memory must be valid, and free of conflicting access, during the call.
    unsafe fn call(&self, transfer: &Transfer) -> Result<(), Status>;
}

/// All that a queue is made from.
pub(crate) struct Parts {
    pub(crate) kind: BackendKind,
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) geometry: Geometry,
    pub(crate) memory: Arc<dyn Memory>,
    /// From [`new_owner`]: the owner of the registrations that `memory` makes.
    pub(crate) owner: u64,
    /// Whether the device reaches registered memory only.
    pub(crate) needs_registration: bool,
    /// Shared by every queue whose writes pass through the same cache.
    pub(crate) cache: Cache,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) wakeup: Wakeup,
    /// Set if a transfer can also be a plain blocking call.
    pub(crate) blocking: Option<Arc<dyn Blocking>>,
    pub(crate) add_queue: AddQueue,
    /// What the user should know of how the device was opened.
    pub(crate) notes: Vec<String>,
}

fn new_wakeup() -> Result<Wakeup, OpenError> {
    Wakeup::new().map_err(|error| OpenError::system("make an eventfd", error))
}

/// A number that no other device of this process has.
pub(crate) fn new_owner() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
