//! One queue's ring: turns transfers into NVMe commands, and retries those that may be retried.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use io_uring::types::Fixed;
use io_uring::{IoUring, cqueue, squeue};

use super::abi;
use super::addressing::{Addressing, Memory};
use super::namespace::{Fua, Namespace};
use super::resets::{ResetWatch, Started};
use crate::backend::ring::Ring;
use crate::backend::spec::entry::{Blocks, MAX_BLOCKS, Submission};
use crate::descriptor::Private;
use crate::interface::{Backend, Finished, Transfer};
use crate::memory::{Mapping, PAGE};
use crate::{Action, Address, Extent, NvmeStatus, Status, Wakeup};

/// The character device's index among the ring's registered files.
const GENERIC: Fixed = Fixed(0);
/// How often a command that the drive failed is sent again. The kernel retries none.
const RETRIES: u8 = 4;
/// How often a command is submitted again after the kernel gave it back unsent. While the drive is
/// out of requests, that can happen many times over.
const RESUBMISSIONS: u16 = 10_000;
/// The pause before a retry, if the controller says "not now" and not for how long.
const POSTPONEMENT: Duration = Duration::from_millis(100);

/// What is kept of a transfer from its submission to its end.
#[derive(Clone)]
struct Tracker {
    entry: squeue::Entry128,
    started: Started,
    /// Whether its failure may have cost the cache.
    syncs: bool,
    retries: u8,
    resubmissions: u16,
}

pub(super) struct Commands {
    ring: Ring<squeue::Entry128, cqueue::Entry32>,
    namespace: Arc<Namespace>,
    resets: ResetWatch,
    /// By transfer id.
    trackers: Vec<Option<Tracker>>,
    /// For each transfer id, a page for the range to deallocate: some drives fetch a whole one.
    ranges: Mapping,
    addressing: Addressing,
    /// Commands that wait for a retry, and until when.
    postponed: Vec<(u16, Instant)>,
    /// Commands that have ended, and are not yet reported.
    ended: Vec<(u16, Result<(), Status>)>,
    refused: Vec<Finished>,
}

impl Commands {
    pub(super) fn new(namespace: &Arc<Namespace>) -> io::Result<Self> {
        let (depth, mut builder) = (namespace.geometry.depth, IoUring::builder());
        if namespace.polls {
            builder.setup_iopoll();
        }
        builder.dontfork();
        let ring = Ring::new(Private::open(|| builder.build(2 * depth as u32 + 1))?)?
            .with_reservations(depth);
        // No request names the block device. The ring holds it so that, after a kill, the lock
        // lasts until the kernel has seen the ring's last command end.
        let files = [namespace.generic.as_raw_fd(), namespace.block.io().as_raw_fd()];
        ring.handle().submitter().register_files(&files)?;
        Ok(Self {
            ring,
            namespace: Arc::clone(namespace),
            resets: ResetWatch::new(namespace.reset_scope, namespace.geometry.volatile_cache),
            trackers: vec![None; depth],
            ranges: Mapping::anonymous(depth * PAGE)?,
            addressing: Addressing::new(depth)?,
            postponed: Vec::with_capacity(depth),
            ended: Vec::with_capacity(depth),
            refused: Vec::new(),
        })
    }

    /// Reads the first block, to learn whether the kernel lets this process send commands.
    /// Any answer of the drive shows that, even an error.
    pub(super) fn trial_read(&mut self, timeout: Duration, wakeup: &Wakeup) -> Result<(), Status> {
        let length = self.namespace.geometry.sector_size;
        let memory = Mapping::anonymous(length as usize).map_err(|_| Status::Os(libc::ENOMEM))?;
        let (extent, data) = (Extent::new(Address(0), length.into()), memory.start());
        // SAFETY: `memory` is this long, and is kept until the read has ended, or for ever.
        unsafe {
            self.submit(Transfer {
                id: 0,
                action: Action::Read,
                extent,
                data,
                registered: None,
                in_clear: false,
            })
        };
        let (started, mut finished) = (Instant::now(), Vec::new());
        while let Some(left) = timeout.checked_sub(started.elapsed()) {
            self.poll(&mut finished, left, wakeup);
            match finished.pop().map(|end| end.result) {
                None => {}
                Some(Ok(()) | Err(Status::Nvme(_) | Status::Reset)) => {
                    return Ok(());
                }
                Some(failure) => return failure,
            }
        }
        mem::forget(memory);
        Err(Status::TimedOut)
    }

    fn encode(&mut self, transfer: &Transfer) -> Result<squeue::Entry128, Status> {
        let Transfer { id, action, extent, data, .. } = *transfer;
        let Namespace { id: namespace, geometry, fua, .. } = *self.namespace;
        let shift = geometry.sector_size.ilog2();
        let (first, count) = (extent.start.0 >> shift, extent.length >> shift);
        let blocks = Blocks { first, count: count as u32 };
        let data = Some((data, extent.length as usize));
        let (submission, data) = match action {
            Action::Flush => (Submission::flush(namespace), None),
            Action::Deallocate => {
                let range = blocks.as_range().map(u64::to_le);
                let page = self.ranges.start().wrapping_add(usize::from(id) * PAGE);
                assert!(usize::from(id) < self.trackers.len(), "the id is beyond the depth");
                // SAFETY: the id is below the depth, so the page lies in `ranges`. No command in
                // flight has this id, so the device is not reading that page.
                unsafe { page.cast::<[u64; 2]>().write(range) };
                (Submission::deallocate(namespace), Some((page, size_of_val(&range))))
            }
            Action::Grow | Action::Shrink => {
                return Err(Status::Invalid("a namespace has a fixed size"));
            }
            _ if !(1..=MAX_BLOCKS).contains(&count) => {
                return Err(Status::Invalid("it does not fit one NVMe command"));
            }
            Action::Read => (Submission::read(namespace, blocks), data),
            Action::Write => (Submission::write(namespace, blocks, fua == Fua::AllWrites), data),
            Action::DurableWrite => (Submission::write(namespace, blocks, fua != Fua::Never), data),
            Action::WriteZeroes => (Submission::write_zeroes(namespace, blocks), None),
        };
        let memory =
            data.map_or(Memory::None, |(data, length)| self.addressing.name(id, data, length));
        Ok(abi::entry(GENERIC, &submission, memory).user_data(id.into()))
    }

    /// Puts the command that this id's tracker holds into the ring.
    fn send(&mut self, id: u16) {
        let Some(Tracker { entry, .. }) = &self.trackers[usize::from(id)] else { return };
        // SAFETY: a tracker exists from `submit` until the end is reported, and for that long the
        // caller of `submit` keeps the memory. Our own is leaked if the ring is not idle.
        if let Err(status) = unsafe { self.ring.push_reserving(id, entry, abi::filler(entry)) } {
            self.ended.push((id, Err(status)));
        }
    }

    fn reap(&mut self, finished: &mut Vec<Finished>, wakeup: &Wakeup) {
        while let Some((id, result)) = self.ring.pop(wakeup) {
            let Some(tracker) = &mut self.trackers[usize::from(id)] else { continue };
            match abi::outcome(result) {
                // ECANCELED: the thread that submitted it exited before a kernel worker began.
                // EFAULT: a worker misread its address, as `addressing` explains.
                Err(Status::Os(libc::EAGAIN | libc::ECANCELED | libc::EFAULT))
                    if tracker.resubmissions < RESUBMISSIONS =>
                {
                    tracker.resubmissions += 1;
                    self.send(id);
                }
                Err(Status::Nvme(status))
                    if let Some(pause) = tracker.pause(status, &self.namespace.retry_delays) =>
                {
                    tracing::debug!(id, %status, "retrying a command");
                    tracker.retries += 1;
                    self.postponed.push((id, Instant::now() + pause));
                }
                result => self.ended.push((id, result)),
            }
        }
        self.resets.collected();
        for (id, result) in self.ended.drain(..) {
            let Some(tracker) = self.trackers[usize::from(id)].take() else { continue };
            let is_void = self.resets.end(tracker.started, result.is_ok(), &self.namespace.parent);
            finished
                .push(Finished { id, result: if is_void { Err(Status::Reset) } else { result } });
        }
    }

    /// Sends the postponed commands whose time has come, and says how long it is to the next.
    #[cold]
    fn send_postponed(&mut self) -> Duration {
        let now = Instant::now();
        while let Some(index) = self.postponed.iter().position(|&(_, until)| until <= now) {
            let (id, _) = self.postponed.swap_remove(index);
            self.send(id);
        }
        self.postponed.iter().map(|&(_, until)| until - now).min().unwrap_or(Duration::MAX)
    }
}

impl Tracker {
    /// How long to wait before a retry, if there is to be one.
    fn pause(&self, status: NvmeStatus, retry_delays: &[Duration; 3]) -> Option<Duration> {
        // A flush or FUA write that failed may have dropped the cache. A second one would then
        // succeed and hide the loss.
        let harmless = !self.syncs || status.is_postponement();
        let retries = harmless && !status.do_not_retry() && self.retries < RETRIES;
        retries.then(|| match status.retry_delay() {
            Some(index) => retry_delays[index],
            None if status.is_postponement() => POSTPONEMENT * (1 << self.retries),
            None => Duration::ZERO,
        })
    }
}

impl Backend for Commands {
    unsafe fn submit(&mut self, transfer: Transfer) {
        let Transfer { id, action, .. } = transfer;
        match self.encode(&transfer) {
            Ok(entry) => {
                let started = self.resets.start(action, &self.namespace.parent);
                let syncs = action.syncs();
                self.trackers[usize::from(id)] =
                    Some(Tracker { entry, started, syncs, retries: 0, resubmissions: 0 });
                self.send(id);
            }
            Err(status) => self.refused.push(Finished { id, result: Err(status) }),
        }
    }

    fn poll(&mut self, finished: &mut Vec<Finished>, mut timeout: Duration, wakeup: &Wakeup) {
        finished.append(&mut self.refused);
        self.reap(finished, wakeup);
        if !self.postponed.is_empty() {
            timeout = timeout.min(self.send_postponed());
        }
        self.ring.enter(if finished.is_empty() { timeout } else { Duration::ZERO }, wakeup);
        self.reap(finished, wakeup);
    }

    /// A postponed command is not in the device, and is never sent now.
    fn close(&mut self, _: bool) -> bool {
        self.ring.is_idle()
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        if self.ring.is_idle() {
            self.ring.unregister();
        } else {
            self.namespace.block.keep_locked_for_orphan_writes();
            mem::forget(Arc::clone(&self.ranges.bytes));
            self.addressing.leak();
        }
    }
}
