//! The `uring` back end: direct I/O through io_uring, with a registered file and buffers.

mod polled;
mod registered;

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use io_uring::types::{Fixed, FsyncFlags};
use io_uring::{IoUring, opcode};

pub(super) use self::polled::Polling;
use self::registered::RegisteredMemory;
use super::calls::DeviceFile;
use super::sync::Workers;
use crate::backend::ring::{POLLING_NOTE, Ring};
use crate::descriptor::Private;
use crate::interface::{Backend, Finished, Transfer};
use crate::memory::Memory;
use crate::{Action, Geometry, Status, Wakeup};

/// The file's index among the ring's registered files.
const FILE: Fixed = Fixed(0);
/// How often a transfer is tried again after the kernel gave it back unstarted.
const RETRIES: u8 = 16;

pub(super) struct Uring {
    ring: Ring,
    file: Arc<DeviceFile>,
    memory: Arc<RegisteredMemory>,
    /// By id, what is left of each transfer in flight, and how often it was retried.
    transfers: Vec<Option<(Transfer, u8)>>,
    refused: Vec<Finished>,
    /// Set if the ring polls the device, and takes no interrupt.
    polling: Option<Polling>,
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
        notes.extend(polling.map(|_| POLLING_NOTE.into()));
        let plain = || Private::open(|| IoUring::builder().dontfork().build(entries));
        let ring = Ring::new(polled.map_or_else(plain, Ok)?)?;
        ring.handle().submitter().register_files(&[file.io().as_raw_fd()])?;
        Ok(Self {
            memory: Arc::new(RegisteredMemory::new(ring.handle(), owner, notes)),
            ring,
            file: Arc::clone(file),
            transfers: vec![None; depth],
            refused: Vec::new(),
            polling,
            workers: None,
            wakeup: wakeup.clone(),
        })
    }

    pub(super) fn memory(&self) -> Arc<dyn Memory> {
        Arc::clone(&self.memory) as _
    }

    /// # Safety
    /// As for [`Backend::submit`].
    unsafe fn start(&mut self, transfer: Transfer, retries: u8) {
        let Transfer { id, action, extent, data, registered, .. } = transfer;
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
        match unsafe { self.ring.push(&entry.user_data(u64::from(id))) } {
            Ok(()) => self.transfers[usize::from(id)] = Some((transfer, retries)),
            result => self.refused.push(Finished { id, result }),
        }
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

    fn reap(&mut self, finished: &mut Vec<Finished>, wakeup: &Wakeup) {
        if let Some(workers) = &mut self.workers {
            workers.poll(finished, Duration::ZERO, wakeup);
        }
        while let Some((id, result)) = self.ring.pop(wakeup) {
            let slot = self.transfers.get_mut(usize::from(id));
            let Some((transfer, retries)) = slot.and_then(Option::take) else { continue };
            let rest = match (transfer.action, -result) {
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
                _ => transfer.after(result as usize).map(|rest| Some((rest?, retries))),
            };
            match rest {
                // SAFETY: the end is not reported yet, so the memory is still kept.
                Ok(Some((rest, retries))) => unsafe { self.start(rest, retries) },
                result => finished.push(Finished { id: transfer.id, result: result.map(drop) }),
            }
        }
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
        self.ring.enter(if finished.is_empty() { timeout } else { Duration::ZERO }, wakeup);
        self.reap(finished, wakeup);
    }

    fn close(&mut self, idle: bool) -> bool {
        if let Some(workers) = &mut self.workers {
            workers.close(idle);
        }
        if idle {
            self.ring.unregister();
        } else {
            self.file.locked.keep_locked_for_orphan_writes();
        }
        idle
    }
}

impl Drop for Uring {
    /// A [`Turn`](crate::Turn) that is never ended drops the ring without closing it.
    fn drop(&mut self) {
        if !self.ring.is_idle() {
            self.file.locked.keep_locked_for_orphan_writes();
        }
    }
}
