//! Transfers as blocking system calls.

use std::os::fd::AsRawFd;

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

impl Blocking for LockedFile {
    unsafe fn call(&self, transfer: &Transfer) -> Result<(), Status> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.perform(transfer) }
    }
}

impl LockedFile {
    /// Carries a transfer out on this thread.
    ///
    /// # Safety
    /// The transfer's memory must be valid, and free of conflicting access, during the call.
    pub(crate) unsafe fn perform(&self, transfer: &Transfer) -> Result<(), Status> {
        let mut rest = match transfer.action {
            Action::Flush => return uninterrupted(|| fdatasync(self.io())),
            Action::Grow => return self.grow(transfer.extent),
            Action::WriteZeroes => return self.write_zeroes(transfer.extent),
            Action::Deallocate => return self.deallocate(transfer.extent),
            Action::Read | Action::Write | Action::DurableWrite => Some(*transfer),
        };
        while let Some(part) = rest {
            let (descriptor, at) = (self.io().as_raw_fd(), part.extent.start.0 as libc::off_t);
            let memory =
                libc::iovec { iov_base: part.data.cast(), iov_len: part.extent.length as usize };
            let moved = uninterrupted(|| {
                // SAFETY: `memory` is part of what the caller vouches for.
                Errno::result(unsafe {
                    match part.action {
                        Action::Read => libc::preadv(descriptor, &memory, 1, at),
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
