//! The exclusive lock, which lasts as long as a write of its holder can land.
//!
//! Two open file descriptions each lock one byte. The *owner* byte is free as soon as the holder
//! is dead. The *I/O* byte is locked through the description that does the I/O, which the kernel
//! keeps while a request or a ring refers to it. So a live holder is refused at once, and a dead
//! one's last writes are waited for. A child of `fork` inherits neither description.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use crate::descriptor::Private;
use crate::{DeviceOptions, OpenError};

const OWNER_BYTE: libc::off_t = 0;
const IO_BYTE: libc::off_t = 1;
/// A process that was just killed needs a moment to close its files.
const EXIT_GRACE: Duration = Duration::from_millis(250);

/// An open file or block device that no other open of ours is writing to.
pub(crate) struct LockedFile {
    owner: Private<File>,
    io: Private<File>,
    has_orphan_writes: AtomicBool,
}

impl LockedFile {
    /// Locks the file that `owner` has open. `reopen` makes a second description of it.
    pub(super) fn new(
        path: &Path,
        owner: Private<File>,
        reopen: impl Fn() -> io::Result<File>,
        options: &DeviceOptions,
    ) -> Result<Self, OpenError> {
        let kind = if options.read_only { libc::F_RDLCK } else { libc::F_WRLCK };
        let failed = |error: io::Error| match error.raw_os_error() {
            Some(libc::EAGAIN) => OpenError::Locked(path.into()),
            Some(libc::EBUSY) => OpenError::unsupported(
                format!("{path:?} is in use: it is mounted, is swap or is part of another device"),
                "release it first, or name another device",
            ),
            _ => OpenError::system(format!("lock {path:?}"), error),
        };
        retry(EXIT_GRACE, || set_lock(&owner, OWNER_BYTE, kind)).map_err(failed)?;
        // A block device's exclusive claim ends with the I/O byte's lock, so wait before opening.
        retry(options.timeout, || set_lock(&owner, IO_BYTE, kind)).map_err(failed)?;
        set_lock(&owner, IO_BYTE, libc::F_UNLCK).map_err(failed)?;
        let io = retry(EXIT_GRACE, || Private::open(&reopen)).map_err(failed)?;
        if !same_file(&owner, &io).map_err(failed)? {
            let cause = format!("{path:?} was replaced while it was being opened");
            return Err(OpenError::unsupported(cause, "try again"));
        }
        set_lock(&io, IO_BYTE, kind).map_err(failed)?;
        Ok(Self { owner, io, has_orphan_writes: AtomicBool::new(false) })
    }

    pub(crate) fn io(&self) -> &File {
        &self.io
    }

    /// Leaves the unlocking of the I/O byte to the kernel, which waits for the last request.
    pub(crate) fn keep_locked_for_orphan_writes(&self) {
        self.has_orphan_writes.store(true, Ordering::Relaxed);
    }
}

impl Drop for LockedFile {
    /// Closing is not enough: a child of `posix_spawn` that has yet to exec shares the descriptions.
    fn drop(&mut self) {
        if self.owner.is_open() {
            // If unlocking fails, closing does it.
            if !*self.has_orphan_writes.get_mut() {
                let _ = set_lock(&self.io, IO_BYTE, libc::F_UNLCK);
            }
            let _ = set_lock(&self.owner, OWNER_BYTE, libc::F_UNLCK);
        }
    }
}

pub(super) fn access(options: &DeviceOptions) -> OpenOptions {
    File::options().read(true).write(!options.read_only).clone()
}

fn same_file(one: &File, other: &File) -> io::Result<bool> {
    let (one, other) = (one.metadata()?, other.metadata()?);
    Ok((one.dev(), one.ino()) == (other.dev(), other.ino()))
}

fn set_lock(file: &File, byte: libc::off_t, kind: libc::c_int) -> io::Result<()> {
    // SAFETY: `flock` is plain integers, with padding fields that differ between architectures.
    let mut lock: libc::flock = unsafe { mem::zeroed() };
    (lock.l_type, lock.l_whence) = (kind as _, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (byte, 1);
    match fcntl(file, FcntlArg::F_OFD_SETLK(&lock)) {
        Ok(_) => Ok(()),
        Err(Errno::EACCES) => Err(Errno::EAGAIN.into()),
        Err(error) => Err(error.into()),
    }
}

/// Repeats `attempt` while somebody else is in the way, for at most `timeout`.
fn retry<T>(timeout: Duration, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(error)
                if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EBUSY))
                    && started.elapsed() < timeout =>
            {
                thread::sleep(Duration::from_millis(1));
            }
            result => return result,
        }
    }
}
