//! Open file description locks on ranges of bytes. Nothing here waits.

use std::fs::File;
use std::ops::Range;
use std::{io, mem};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

/// The bytes must not be empty.
fn describe(bytes: Range<libc::off_t>, kind: libc::c_int) -> libc::flock {
    // SAFETY: `flock` is plain integers, with padding fields that differ between architectures.
    let mut lock: libc::flock = unsafe { mem::zeroed() };
    (lock.l_type, lock.l_whence) = (kind as _, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (bytes.start, bytes.end - bytes.start);
    lock
}

/// Locks or unlocks bytes. It fails with `EAGAIN` if another description is in the way.
pub(super) fn set_locks(
    file: &File,
    bytes: Range<libc::off_t>,
    kind: libc::c_int,
) -> io::Result<()> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&describe(bytes, kind))) {
        Ok(_) => Ok(()),
        Err(Errno::EACCES) => Err(Errno::EAGAIN.into()),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn set_lock(file: &File, byte: libc::off_t, kind: libc::c_int) -> io::Result<()> {
    set_locks(file, byte..byte + 1, kind)
}

/// Whether another description would be in the way of such a lock.
pub(super) fn would_conflict(
    file: &File,
    bytes: Range<libc::off_t>,
    kind: libc::c_int,
) -> io::Result<bool> {
    let mut lock = describe(bytes, kind);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock))?;
    Ok(libc::c_int::from(lock.l_type) != libc::F_UNLCK)
}
