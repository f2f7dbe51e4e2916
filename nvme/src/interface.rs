//! What a queue asks of a back end: start transfers, and report each one's end.

use std::fmt;
use std::time::Duration;

use crate::{Action, Extent, Status, Wakeup};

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
    /// NVMe commands through io_uring, on the kernel's character device for a namespace.
    Passthrough,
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
            Self::Passthrough => "passthrough",
        })
    }
}

/// One piece of a command, within [`crate::Geometry::longest`] and aligned to the sector size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    /// Below [`crate::Geometry::depth`], and unique among the transfers in flight.
    pub(crate) id: u16,
    pub(crate) action: Action,
    pub(crate) extent: Extent,
    /// `extent.length` bytes for a read or a write, and null otherwise.
    pub(crate) data: *mut u8,
    /// If the memory is registered with this device: its handle, and `data`'s offset in it.
    pub(crate) registered: Option<(u64, usize)>,
    /// It passes the queue's cipher by. A back end need not look at this.
    pub(crate) in_clear: bool,
}

// SAFETY: `data` points into a buffer that the queue keeps for this transfer alone, whichever
// thread carries it out.
unsafe impl Send for Transfer {}

impl Transfer {
    /// What is left after `bytes` more were moved, if anything is.
    pub(crate) fn after(mut self, bytes: usize) -> Result<Option<Self>, Status> {
        if bytes as u64 >= self.extent.length {
            return Ok(None);
        }
        if bytes == 0 {
            return Err(Status::OutOfRange);
        }
        self.extent = Extent::between(self.extent.start + bytes as u64, self.extent.end());
        self.data = self.data.wrapping_add(bytes);
        Ok(Some(self))
    }

    /// The flags of `pwritev2`, and of the ring's writes.
    pub(crate) fn flags(&self) -> libc::c_int {
        if self.action == Action::DurableWrite { libc::RWF_DSYNC } else { 0 }
    }
}

/// The end of a transfer. The device no longer touches its memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finished {
    pub(crate) id: u16,
    pub(crate) result: Result<(), Status>,
}

/// A way to reach a device. The queue checks, splits and orders commands, keeps their buffers,
/// and watches their deadlines.
pub(crate) trait Backend: Send {
    /// Begins each poll, so that a back end with deadlines of its own need not read the clock.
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
    /// for at most `timeout`, or until `wakeup`; it may return early. It must not spin unless a
    /// transfer is in flight.
    fn poll(&mut self, finished: &mut Vec<Finished>, timeout: Duration, wakeup: &Wakeup);

    /// The last call. Returns whether the device is certain to touch no memory any more, which
    /// is a given if `idle`. If not, the buffers in flight are leaked.
    fn close(&mut self, idle: bool) -> bool;
}

/// A second way to a device, beside its [`Backend`], that any thread may take.
pub(crate) trait Blocking: Send + Sync {
    /// Carries a transfer out on this thread.
    ///
    /// # Safety
    /// The transfer's memory must be valid, and free of conflicting access, during the call.
    unsafe fn call(&self, transfer: &Transfer) -> Result<(), Status>;
}
