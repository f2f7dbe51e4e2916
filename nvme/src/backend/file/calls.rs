//! Transfers as blocking system calls.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::fstat;
use nix::unistd::{fdatasync, ftruncate};

use super::lock::LockedFile;
use crate::interface::{Blocking, Transfer};
use crate::{Action, Extent, Status};

const KEEP_SIZE: FallocateFlags = FallocateFlags::FALLOC_FL_KEEP_SIZE;
const PUNCH_HOLE: FallocateFlags = FallocateFlags::FALLOC_FL_PUNCH_HOLE.union(KEEP_SIZE);

// BLKDISCARD.
nix::ioctl_write_ptr_bad!(discard, nix::request_code_none!(0x12, 119), [u64; 2]);

/// For a call that only saves or reserves space, so that doing without it is no failure.
fn advisory(result: Result<(), Status>) -> Result<(), Status> {
    if result == Err(Status::Os(libc::EOPNOTSUPP)) { Ok(()) } else { result }
}

/// `RLIMIT_FSIZE`, in bytes.
pub(super) fn file_size_limit() -> u64 {
    getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |(soft, _)| soft)
}

fn uninterrupted<T>(mut call: impl FnMut() -> nix::Result<T>) -> Result<T, Status> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return result.map_err(|error| Status::Os(error as i32)),
        }
    }
}

/// Why this system rejects `RWF_DSYNC`, if it does. gVisor answers `EOPNOTSUPP`, and a seccomp
/// filter may give any error. The write is empty, so it never reaches the medium.
fn dsync_refusal(file: &File) -> Option<Status> {
    let nothing = libc::iovec { iov_base: std::ptr::dangling_mut(), iov_len: 0 };
    // SAFETY: a write of no bytes reads no memory, and changes nothing in the file.
    let write = || unsafe { libc::pwritev2(file.as_raw_fd(), &nothing, 1, 0, libc::RWF_DSYNC) };
    uninterrupted(|| Errno::result(write())).err()
}

/// A locked file or block device, and the system calls that carry transfers out on it.
pub(crate) struct DeviceFile {
    pub(super) locked: Arc<LockedFile>,
    /// Whether a durable write is made as a plain write and then a flush.
    emulates_dsync: AtomicBool,
}

impl Blocking for DeviceFile {
    unsafe fn call(&self, transfer: &Transfer) -> Result<(), Status> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.perform(transfer) }
    }
}

impl DeviceFile {
    pub(super) fn new(locked: LockedFile, read_only: bool, notes: &mut Vec<String>) -> Self {
        let refusal = if read_only { None } else { dsync_refusal(locked.io()) };
        notes.extend(refusal.map(|cause| {
            format!(
                "this system rejects RWF_DSYNC ({cause}), so a durable write is a write and a \
                 flush: it is as durable, and slower"
            )
        }));
        Self { locked: locked.into(), emulates_dsync: refusal.is_some().into() }
    }

    pub(super) fn io(&self) -> &File {
        self.locked.io()
    }

    pub(super) fn emulates_dsync(&self) -> bool {
        self.emulates_dsync.load(Relaxed)
    }

    /// Carries a transfer out on this thread.
    ///
    /// # Safety
    /// The transfer's memory must be valid, and free of conflicting access, during the call.
    pub(crate) unsafe fn perform(&self, transfer: &Transfer) -> Result<(), Status> {
        match transfer.action {
            Action::Flush => self.flush(),
            Action::Grow => self.grow(transfer.extent),
            Action::Shrink => {
                uninterrupted(|| ftruncate(self.io(), transfer.extent.start.0 as libc::off_t))
            }
            Action::WriteZeroes => self.write_zeroes(transfer.extent),
            Action::Deallocate => self.deallocate(transfer.extent),
            // SAFETY: the caller's promise is the same.
            Action::Read | Action::Write => unsafe { self.move_bytes(*transfer) },
            // SAFETY: the caller's promise is the same.
            Action::DurableWrite => unsafe { self.write_durably(*transfer) },
        }
    }

    fn flush(&self) -> Result<(), Status> {
        uninterrupted(|| fdatasync(self.io()))
    }

    /// # Safety
    /// As for [`Self::perform`].
    unsafe fn write_durably(&self, transfer: Transfer) -> Result<(), Status> {
        if !self.emulates_dsync() {
            // SAFETY: the caller's promise is the same.
            match unsafe { self.move_bytes(transfer) } {
                // A sandbox can begin after the open. A failure of the medium must not be taken
                // for that and retried, because a second flush could hide a lost cache.
                Err(status @ Status::Os(libc::EOPNOTSUPP | libc::ENOSYS | libc::EPERM))
                    if dsync_refusal(self.io()) == Some(status) =>
                {
                    tracing::warn!(
                        "RWF_DSYNC is rejected, so a durable write is a write and a flush"
                    );
                    self.emulates_dsync.store(true, Relaxed);
                }
                result => return result,
            }
        }
        // SAFETY: the caller's promise is the same.
        unsafe { self.move_bytes(Transfer { action: Action::Write, ..transfer }) }?;
        self.flush()
    }

    /// Reads or writes until the transfer is complete.
    ///
    /// # Safety
    /// As for [`Self::perform`].
    unsafe fn move_bytes(&self, transfer: Transfer) -> Result<(), Status> {
        let mut rest = Some(transfer);
        while let Some(part) = rest {
            let (descriptor, at) = (self.io().as_raw_fd(), part.extent.start.0 as libc::off_t);
            let memory =
                libc::iovec { iov_base: part.data.cast(), iov_len: part.extent.length as usize };
            let moved = uninterrupted(|| {
                // SAFETY: `memory` is part of what the caller vouches for.
                Errno::result(unsafe {
                    match part.action {
                        Action::Read => {
                            libc::pread(descriptor, memory.iov_base, memory.iov_len, at)
                        }
                        Action::Write => {
                            libc::pwrite(descriptor, memory.iov_base, memory.iov_len, at)
                        }
                        _ => libc::pwritev2(descriptor, &memory, 1, at, part.flags()),
                    }
                })
            })?;
            rest = part.after(moved as usize)?;
        }
        Ok(())
    }

    /// Refuses a growth that the kernel would answer with `SIGXFSZ`.
    pub(crate) fn check_growth(&self, extent: Extent) -> Result<(), Status> {
        if extent.end().0 > file_size_limit() { Err(Status::Os(libc::EFBIG)) } else { Ok(()) }
    }

    fn allocate(&self, mode: FallocateFlags, extent: Extent) -> Result<(), Status> {
        let (start, length) = (extent.start.0 as libc::off_t, extent.length as libc::off_t);
        uninterrupted(|| fallocate(self.io(), mode, start, length))
    }

    fn write_zeroes(&self, extent: Extent) -> Result<(), Status> {
        match self.allocate(FallocateFlags::FALLOC_FL_ZERO_RANGE | KEEP_SIZE, extent) {
            // As on tmpfs and NFS. A hole reads as zeros, and its space is reserved again.
            Err(Status::Os(libc::EOPNOTSUPP)) => {
                self.allocate(PUNCH_HOLE, extent)?;
                advisory(self.allocate(KEEP_SIZE, extent))
            }
            result => result,
        }
    }

    fn deallocate(&self, extent: Extent) -> Result<(), Status> {
        if uninterrupted(|| fstat(self.io()))?.st_mode & libc::S_IFMT != libc::S_IFBLK {
            return advisory(self.allocate(PUNCH_HOLE, extent));
        }
        let range = [extent.start.0, extent.length];
        // SAFETY: the request reads two 64-bit numbers.
        advisory(uninterrupted(|| unsafe { discard(self.io().as_raw_fd(), &range) }).map(drop))
    }

    fn grow(&self, extent: Extent) -> Result<(), Status> {
        self.check_growth(extent)?;
        match self.allocate(FallocateFlags::empty(), extent) {
            Err(Status::Os(libc::EOPNOTSUPP)) => self.grow_without_reserving(extent),
            result => result,
        }
    }

    /// For a file system without `fallocate`. A full disk then shows as a failed write.
    pub(crate) fn grow_without_reserving(&self, extent: Extent) -> Result<(), Status> {
        let size = uninterrupted(|| fstat(self.io()))?.st_size.max(extent.end().0 as libc::off_t);
        uninterrupted(|| ftruncate(self.io(), size))
    }
}
