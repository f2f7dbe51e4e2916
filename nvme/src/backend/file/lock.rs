//! The exclusive lock, which lasts as long as a write of its holder can land.
//!
//! Two open file descriptions each lock one byte. The *owner* byte is free as soon as the holder
//! is dead. The *I/O* byte is locked through the description that does the I/O, which the kernel
//! keeps while a request or a ring refers to it. So a live holder is refused at once, and a dead
//! one's last writes are waited for. A child of `fork` inherits neither description.
//!
//! An open of a part of the device takes those two bytes as a reader does, which excludes a writer
//! of the whole, and has two such bytes for each part.
//!
//! A reader beside the writer takes none of these locks, and only tests them.

use std::fs::{File, OpenOptions};
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::byte_locks::{set_lock, would_conflict};
use super::pins::Pins;
use super::sharing::SharedFile;
use crate::descriptor::Private;
use crate::neighbours::Neighbours;
use crate::queue::Cache;
use crate::{DeviceOptions, OpenError};

/// The owner byte of the whole device. Each I/O byte follows its owner byte.
const DEVICE_BYTE: libc::off_t = 0;
/// Locked by the process that has a block device's exclusive claim on behalf of all its parts.
const CLAIM_BYTE: libc::off_t = 2;
const FIRST_PART_BYTE: libc::off_t = 4;
/// A process that was just killed needs a moment to close its files.
const EXIT_GRACE: Duration = Duration::from_millis(250);

/// An open file or block device that no other open of ours is writing to, unless it was opened to
/// read beside a writer.
pub(crate) struct LockedFile {
    owner: Private<File>,
    io: Private<File>,
    has_orphan_writes: AtomicBool,
    owner_bytes: Vec<(libc::off_t, libc::c_int)>,
    /// The owner byte that a writer of what this open reads would lock.
    writer_byte: libc::off_t,
    pins: Pins,
    /// Set for an open of a part.
    shared: Option<Arc<SharedFile>>,
}

impl LockedFile {
    /// Locks the file that `owner` has open. `reopen` makes a second description of it.
    pub(super) fn new(
        path: &Path,
        owner: Private<File>,
        reopen: impl Fn() -> io::Result<File>,
        options: &DeviceOptions,
    ) -> Result<Self, OpenError> {
        let mut owner_bytes = owner_bytes(options);
        let writer_byte = owner_bytes.last().map_or(DEVICE_BYTE, |&(byte, _)| byte);
        if options.takes_no_lock() {
            owner_bytes.clear();
        }
        let failed = |error: io::Error| match error.raw_os_error() {
            Some(libc::EAGAIN) => OpenError::Locked(path.into()),
            Some(libc::EBUSY) => OpenError::unsupported(
                format!("{path:?} is in use: it is mounted, is swap or is part of another device"),
                "release it first, or name another device",
            ),
            _ => OpenError::system(format!("lock {path:?}"), error),
        };
        for &(byte, kind) in &owner_bytes {
            retry(EXIT_GRACE, || set_lock(&owner, byte, kind)).map_err(failed)?;
            // A block device's exclusive claim ends with the I/O byte's lock, so wait before opening.
            retry(options.timeout, || set_lock(&owner, byte + 1, kind)).map_err(failed)?;
            set_lock(&owner, byte + 1, libc::F_UNLCK).map_err(failed)?;
        }
        let io = retry(EXIT_GRACE, || Private::open(&reopen)).map_err(failed)?;
        if !same_file(&owner, &io).map_err(failed)? {
            let cause = format!("{path:?} was replaced while it was being opened");
            return Err(OpenError::unsupported(cause, "try again"));
        }
        for &(byte, kind) in &owner_bytes {
            set_lock(&io, byte + 1, kind).map_err(failed)?;
        }
        let shared = (!options.scope.is_whole()).then(|| SharedFile::of(&owner));
        let shared = shared.transpose().map_err(failed)?;
        if let Some(shared) = shared.as_ref().filter(|_| !options.read_only) {
            retry(EXIT_GRACE, || claim_for_parts(path, &owner, shared)).map_err(failed)?;
        }
        let (has_orphan_writes, pins) = (AtomicBool::new(false), Pins::new(options.scope));
        Ok(Self { owner, io, has_orphan_writes, owner_bytes, writer_byte, pins, shared })
    }

    /// The cache that this open's writes pass through.
    pub(crate) fn cache(&self) -> Cache {
        self.shared.as_ref().map(|shared| shared.cache.clone()).unwrap_or_default()
    }

    pub(crate) fn io(&self) -> &File {
        &self.io
    }

    /// Leaves the unlocking of the I/O byte to the kernel, which waits for the last request.
    pub(crate) fn keep_locked_for_orphan_writes(&self) {
        self.has_orphan_writes.store(true, Ordering::Relaxed);
    }
}

impl Neighbours for LockedFile {
    fn size(&self) -> io::Result<u64> {
        self.io().seek(SeekFrom::End(0))
    }

    /// If the kernel cannot say, there may be one.
    fn has_writer(&self) -> bool {
        would_conflict(&self.owner, self.writer_byte..self.writer_byte + 2, libc::F_RDLCK)
            .unwrap_or(true)
    }

    fn set_pin(&self, id: u64, through: Option<u64>) {
        self.pins.set(&self.owner, id, through);
    }

    fn is_pinned(&self, number: u64) -> bool {
        self.pins.cover(&self.owner, number)
    }
}

impl Drop for LockedFile {
    /// Closing is not enough: a child of `posix_spawn` that has yet to exec shares the descriptions.
    fn drop(&mut self) {
        if self.owner.is_open() {
            // If unlocking fails, closing does it.
            for &(byte, _) in self.owner_bytes.iter().rev() {
                if !*self.has_orphan_writes.get_mut() {
                    let _ = set_lock(&self.io, byte + 1, libc::F_UNLCK);
                }
                let _ = set_lock(&self.owner, byte, libc::F_UNLCK);
            }
        }
    }
}

/// The owner bytes that an open locks, each with the kind of its lock.
fn owner_bytes(options: &DeviceOptions) -> Vec<(libc::off_t, libc::c_int)> {
    let kind = if options.read_only { libc::F_RDLCK } else { libc::F_WRLCK };
    let device = (DEVICE_BYTE, if options.scope.is_whole() { kind } else { libc::F_RDLCK });
    let parts = options.scope.keys().map(|key| (FIRST_PART_BYTE + 2 * key as libc::off_t, kind));
    [device].into_iter().chain(parts).collect()
}

/// Only one process can have a block device's exclusive claim, which keeps out mounts, and writers
/// that use another device node. The first to write to a part takes it. A later one goes on without
/// it if the lock shows that the claim is ours, and fails with `EBUSY` if not.
fn claim_for_parts(path: &Path, owner: &File, shared: &SharedFile) -> io::Result<()> {
    let mut claim = shared.claim.lock().unwrap_or_else(PoisonError::into_inner);
    if claim.is_some() || !owner.metadata()?.file_type().is_block_device() {
        return Ok(());
    }
    match Private::open(|| File::options().read(true).custom_flags(libc::O_EXCL).open(path)) {
        Ok(file) => set_lock(claim.insert(file), CLAIM_BYTE, libc::F_RDLCK),
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
            let is_ours = would_conflict(owner, CLAIM_BYTE..CLAIM_BYTE + 1, libc::F_WRLCK)?;
            if is_ours { Ok(()) } else { Err(error) }
        }
        Err(error) => Err(error),
    }
}

pub(crate) fn access(options: &DeviceOptions) -> OpenOptions {
    File::options().read(true).write(!options.read_only).clone()
}

fn same_file(one: &File, other: &File) -> io::Result<bool> {
    let (one, other) = (one.metadata()?, other.metadata()?);
    Ok((one.dev(), one.ino()) == (other.dev(), other.ino()))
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
