//! The `uring` back end: direct I/O through io_uring, with a registered file and buffers.

mod polled;
mod registered;

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use io_uring::types::{Fd, Fixed, FsyncFlags, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};

pub(super) use self::polled::Polling;
use self::registered::RegisteredMemory;
use super::calls::DeviceFile;
use super::sync::Workers;
use crate::descriptor::Private;
use crate::interface::{Backend, Finished, Transfer};
use crate::memory::Memory;
use crate::{Action, Geometry, Status, Wakeup};

/// The file's index among the ring's registered files.
const FILE: Fixed = Fixed(0);
/// The user data of the request that watches the wake-up event.
const WAKEUP: u64 = u64::MAX;
/// How often a transfer is tried again after the kernel gave it back unstarted.
const RETRIES: u8 = 16;
/// How long to stand back when the kernel is short of memory for requests.
const BACK_OFF: Duration = Duration::from_micros(200);
/// A polled device that has been quiet for this long is no longer worth a core.
const SPIN_TIME: Duration = Duration::from_millis(100);
/// How often it is looked at from then on.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct Uring {
    /// Shared with `memory` for registrations only; the two queues are this struct's alone.
    ring: Arc<Private<IoUring>>,
    file: Arc<DeviceFile>,
    memory: Arc<RegisteredMemory>,
    /// By id, what is left of each transfer in flight, and how often it was retried.
    transfers: Vec<Option<(Transfer, u8)>>,
    refused: Vec<Finished>,
    watching_wakeup: bool,
    /// Set if the ring polls the device, and takes no interrupt.
    polling: Option<Polling>,
    /// Transfers that the ring has.
    in_ring: usize,
    /// Threads for what the ring cannot do, started when they are first needed.
    workers: Option<Workers>,
    wakeup: Wakeup,
}

impl Uring {
    pub(super) fn new(
        file: &Arc<DeviceFile>,
        geometry: &Geometry,
        polling: Option<Polling>,
        owner: u64,
        wakeup: &Wakeup,
        notes: &mut Vec<String>,
    ) -> io::Result<Self> {
        let (depth, entries) = (geometry.depth, geometry.depth as u32 + 1);
        let polled = polling.and_then(|_| polled::ring(file.io(), entries, geometry.sector_size));
        let polling = polling.filter(|_| polled.is_some());
        if polling.is_some() {
            notes.push(
                "the device has poll queues, so io_uring polls it while I/O is in flight".into(),
            );
        }
        let plain = || Private::open(|| IoUring::builder().dontfork().build(entries));
        let ring = Arc::new(polled.map_or_else(plain, Ok)?);
        if !ring.params().is_feature_ext_arg() {
            return Err(io::Error::other("waits with a deadline need Linux 5.11"));
        }
        // A sandbox may allow making a ring and still forbid entering it.
        ring.submit()?;
        ring.submitter().register_files(&[file.io().as_raw_fd()])?;
        Ok(Self {
            memory: Arc::new(RegisteredMemory::new(&ring, owner, notes)),
            ring,
            file: Arc::clone(file),
            transfers: vec![None; depth],
            refused: Vec::new(),
            watching_wakeup: false,
            polling,
            in_ring: 0,
            workers: None,
            wakeup: wakeup.clone(),
        })
    }

    pub(super) fn memory(&self) -> Arc<dyn Memory> {
        Arc::clone(&self.memory) as _
    }

    /// Says whether there was room. The ring has an entry for each transfer and for the wake-up.
    ///
    /// # Safety
    /// What `entry` points to must stay valid until its completion is reaped.
    #[must_use]
    unsafe fn push(&mut self, entry: &squeue::Entry) -> bool {
        // SAFETY: only this struct touches the submission queue, here and under `&mut self`. The
        // caller vouches for the entry.
        unsafe { self.ring.submission_shared().push(entry) }.is_ok()
    }

    /// # Safety
    /// As for [`Backend::submit`].
    unsafe fn start(&mut self, transfer: Transfer, retries: u8) {
        let Transfer { id, action, extent, data, registered } = transfer;
        let (at, length, flags) = (extent.start.0, extent.length as u32, transfer.flags());
        let declined = self.polling.is_some_and(|polling| !polling.covers(&transfer))
            || (action == Action::DurableWrite && self.file.emulates_dsync());
        let entry = match (action, registered.map(|(index, _)| index as u16)) {
            // SAFETY: the caller's promise is the same.
            _ if declined => return unsafe { self.delegate(transfer) },
            (Action::WriteZeroes | Action::Deallocate | Action::Shrink, _) => {
                // SAFETY: the caller's promise is the same.
                return unsafe { self.delegate(transfer) };
            }
            (Action::Read, Some(index)) => {
                opcode::ReadFixed::new(FILE, data, length, index).offset(at).build()
            }
            (Action::Read, None) => opcode::Read::new(FILE, data, length).offset(at).build(),
            (Action::Write | Action::DurableWrite, Some(index)) => {
                opcode::WriteFixed::new(FILE, data, length, index)
                    .offset(at)
                    .rw_flags(flags)
                    .build()
            }
            (Action::Write | Action::DurableWrite, None) => {
                opcode::Write::new(FILE, data, length).offset(at).rw_flags(flags).build()
            }
            (Action::Flush, _) => opcode::Fsync::new(FILE).flags(FsyncFlags::DATASYNC).build(),
            (Action::Grow, _) => match self.file.check_growth(extent) {
                Ok(()) => opcode::Fallocate::new(FILE, extent.length).offset(at).build(),
                result => return self.refused.push(Finished { id, result }),
            },
        };
        // SAFETY: the caller keeps the memory until the end is reported, which `reap` does.
        if !unsafe { self.push(&entry.user_data(u64::from(id))) } {
            let result = Err(Status::Invalid("io_uring's submission queue is full"));
            return self.refused.push(Finished { id, result });
        }
        self.transfers[usize::from(id)] = Some((transfer, retries));
        self.in_ring += 1;
    }

    /// # Safety
    /// As for [`Backend::submit`].
    unsafe fn delegate(&mut self, transfer: Transfer) {
        let start = || Workers::new(&self.file, self.transfers.len(), &self.wakeup);
        match self.workers.take().map_or_else(start, Ok) {
            // SAFETY: the caller's promise is the same, and `reap` reports the workers' ends.
            Ok(workers) => unsafe { self.workers.insert(workers).submit(transfer) },
            Err(error) => {
                let status = Status::Os(error.raw_os_error().unwrap_or(libc::EAGAIN));
                self.refused.push(Finished { id: transfer.id, result: Err(status) });
            }
        }
    }

    fn pop(&mut self) -> Option<cqueue::Entry> {
        // SAFETY: only this struct touches the completion queue, here and under `&mut self`.
        unsafe { self.ring.completion_shared() }.next()
    }

    fn reap(&mut self, finished: &mut Vec<Finished>, wakeup: &Wakeup) {
        if let Some(workers) = &mut self.workers {
            workers.poll(finished, Duration::ZERO, wakeup);
        }
        while let Some(entry) = self.pop() {
            if entry.user_data() == WAKEUP {
                self.watching_wakeup = false;
                wakeup.drain();
                continue;
            }
            let slot = self.transfers.get_mut(entry.user_data() as usize);
            let Some((transfer, retries)) = slot.and_then(Option::take) else { continue };
            self.in_ring -= 1;
            let rest = match (transfer.action, -entry.result()) {
                // ECANCELED: the thread that submitted it exited before a kernel worker began.
                (_, libc::EAGAIN | libc::EINTR | libc::ECANCELED) if retries < RETRIES => {
                    Ok(Some((transfer, retries + 1)))
                }
                (Action::Grow, libc::EOPNOTSUPP) => {
                    self.file.grow_without_reserving(transfer.extent).map(|()| None)
                }
                (_, libc::EOPNOTSUPP) if self.polling.is_some() => {
                    // The device has lost its poll queues, as it can when the kernel resets it.
                    // SAFETY: the end is not reported yet, so the memory is still kept.
                    unsafe { self.delegate(transfer) };
                    continue;
                }
                (_, errno @ 1..) => Err(Status::Os(errno)),
                (Action::Flush | Action::Grow, _) => Ok(None),
                _ => transfer.after(entry.result() as usize).map(|rest| Some((rest?, retries))),
            };
            match rest {
                // SAFETY: the end is not reported yet, so the memory is still kept.
                Ok(Some((rest, retries))) => unsafe { self.start(rest, retries) },
                result => finished.push(Finished { id: transfer.id, result: result.map(drop) }),
            }
        }
    }

    fn poll_device(&mut self, finished: &mut Vec<Finished>, timeout: Duration, wakeup: &Wakeup) {
        let started = Instant::now();
        loop {
            if self.in_ring > 0 {
                // What the kernel does not take stays in the ring, as it does without polling.
                let _ = self.ring.submit();
            }
            self.reap(finished, wakeup);
            let waited = started.elapsed();
            if !finished.is_empty() || waited >= timeout {
                return;
            }
            let woken = match self.in_ring {
                0 => return wakeup.sleep(timeout - waited),
                _ if waited > SPIN_TIME => {
                    wakeup.sleep_briefly(POLL_INTERVAL.min(timeout - waited))
                }
                _ => wakeup.take(),
            };
            if woken {
                return;
            }
        }
    }

    fn has_unsubmitted(&mut self) -> bool {
        // SAFETY: as in `push`.
        !unsafe { self.ring.submission_shared() }.is_empty()
    }

    fn enter_and_wait(&mut self, timeout: Duration, wakeup: &Wakeup) -> Option<io::Result<usize>> {
        if !self.watching_wakeup {
            let watch = opcode::PollAdd::new(Fd(wakeup.event().as_raw_fd()), libc::POLLIN as u32);
            // SAFETY: the entry points to no memory.
            self.watching_wakeup = unsafe { self.push(&watch.build().user_data(WAKEUP)) };
        }
        // Nothing would end a wait early without that request.
        if !self.watching_wakeup {
            return None;
        }
        let timeout = Timespec::from(timeout);
        let arguments = SubmitArgs::new().timespec(&timeout);
        wakeup.sleep_in(|| self.ring.submitter().submit_with_args(1, &arguments))
    }
}

impl Backend for Uring {
    unsafe fn submit(&mut self, transfer: Transfer) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.start(transfer, 0) };
    }

    fn poll(&mut self, finished: &mut Vec<Finished>, timeout: Duration, wakeup: &Wakeup) {
        finished.append(&mut self.refused);
        self.reap(finished, wakeup);
        if self.polling.is_some() {
            return self.poll_device(finished, timeout, wakeup);
        }
        let waits = finished.is_empty() && !timeout.is_zero();
        let mut entered = if waits { self.enter_and_wait(timeout, wakeup) } else { None };
        if entered.is_none() && self.has_unsubmitted() {
            entered = Some(self.ring.submit());
        }
        // Whatever the kernel did not take stays in the ring for the next poll, and the queue's
        // deadlines end a failure that lasts.
        let errno = entered.and_then(Result::err).and_then(|error| error.raw_os_error());
        if waits && errno.is_some_and(|errno| errno != libc::ETIME && errno != libc::EINTR) {
            std::thread::sleep(timeout.min(BACK_OFF));
        }
        self.reap(finished, wakeup);
    }

    fn close(&mut self, idle: bool) -> bool {
        if let Some(workers) = &mut self.workers {
            workers.close(idle);
        }
        if idle {
            // A ring is torn down in the background, and would hold the file, a block device's
            // claim and the locked memory until then.
            let _ = self.ring.submitter().unregister_files();
            let _ = self.ring.submitter().unregister_buffers();
        } else {
            self.file.locked.keep_locked_for_orphan_writes();
        }
        idle
    }
}

impl Drop for Uring {
    /// A [`Turn`](crate::Turn) that is never ended drops the ring without closing it.
    fn drop(&mut self) {
        if self.in_ring > 0 {
            self.file.locked.keep_locked_for_orphan_writes();
        }
    }
}
