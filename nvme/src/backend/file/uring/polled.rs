//! A ring that polls the device's completion queues (`IORING_SETUP_IOPOLL`).
//!
//! Such a ring takes reads and writes only, and completes them only while it is entered.

use std::fs::File;
use std::num::NonZeroU64;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use io_uring::types::Fd;
use io_uring::{IoUring, opcode};

use crate::Action;
use crate::descriptor::Private;
use crate::interface::Transfer;
use crate::memory::Mapping;

/// How long the trial read may take.
const TRIAL_TIME: Duration = Duration::from_secs(1);

/// What a device with poll queues can poll for: reads and writes, within these limits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Polling {
    /// Only with real FUA, or with no cache at all: the kernel's stand-in for FUA is a write and a
    /// flush, and no flush is polled.
    pub(crate) durable_writes: bool,
    /// The kernel splits a transfer that is longer than this, or that crosses a multiple of
    /// `boundary`. It does not poll the parts, and Linux 6.1 may never complete the whole.
    pub(crate) longest: u64,
    pub(crate) boundary: Option<NonZeroU64>,
}

impl Polling {
    pub(super) fn covers(self, Transfer { action, extent, .. }: &Transfer) -> bool {
        let pollable = match action {
            Action::DurableWrite => self.durable_writes,
            _ => matches!(action, Action::Read | Action::Write),
        };
        let crosses =
            |boundary: NonZeroU64| extent.start.0 % boundary + extent.length > boundary.get();
        pollable && extent.length <= self.longest && !self.boundary.is_some_and(crosses)
    }
}

/// A polling ring, if a real read works on it. The kernel makes one for any file.
pub(super) fn ring(file: &File, entries: u32, sector_size: u32) -> Option<Private<IoUring>> {
    let build = || IoUring::builder().dontfork().setup_iopoll().build(entries);
    let mut ring: Private<IoUring> = Private::open(build).ok()?;
    let memory = Mapping::anonymous(sector_size as usize).ok()?;
    let read = opcode::Read::new(Fd(file.as_raw_fd()), memory.start(), sector_size).build();
    // SAFETY: `memory` is this long, and is kept until the read has completed, or for ever.
    unsafe { ring.submission().push(&read) }.ok()?;
    let started = Instant::now();
    while ring.submit().is_ok() && started.elapsed() < TRIAL_TIME {
        if let Some(result) = { ring.completion().next().map(|entry| entry.result()) } {
            return (result == sector_size as i32).then_some(ring);
        }
    }
    std::mem::forget(memory);
    None
}
