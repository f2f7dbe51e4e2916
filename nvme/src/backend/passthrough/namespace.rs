//! Opens a namespace through both of its device files, and finds out what it can do.
//!
//! The character device knows of no mount and has no exclusive open. So the lock and the claim are
//! those of the block device, where every other writer and every file system meets them.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::abi;
use super::kernel::Kernel;
use super::resets::{Scope, Vectors};
use super::sysfs::{Disk, Parent};
use crate::backend::file::{LockedFile, access, open_locked};
use crate::backend::queue_config::QueueConfig;
use crate::backend::ring::POLLING_NOTE;
use crate::backend::spec::entry::Subject;
use crate::backend::spec::identify::{ControllerInfo, NamespaceInfo};
use crate::backend::spec::register::Capabilities;
use crate::descriptor::Private;
use crate::memory::PAGE;
use crate::{DeviceOptions, Geometry, OpenError, Status};

/// The most pages that the kernel maps for a command in one piece, and so can poll for.
const MOST_PAGES: u64 = 256;
/// One more than the most commands in flight, as in the userspace driver.
const QUEUE_ENTRIES: u32 = 4096;
const ZONED_COMMAND_SET: u8 = 2;
/// How often an open asks a controller that the kernel is resetting.
const RESET_INTERVAL: Duration = Duration::from_millis(20);
const NO_POLLING_NOTE: &str = "the device has poll queues, but polling for NVMe commands can crash a \
                               kernel before Linux 6.12, so interrupts are used";

pub(super) struct Namespace {
    pub(super) path: PathBuf,
    pub(super) block_path: PathBuf,
    pub(super) id: u32,
    pub(super) geometry: Geometry,
    pub(super) fua: Fua,
    pub(super) retry_delays: [Duration; 3],
    /// Whether the rings poll the drive, and take no interrupt.
    pub(super) polls: bool,
    pub(super) reset_scope: Scope,
    pub(super) parent: Parent,
    pub(super) generic: Private<File>,
    pub(super) block: Arc<LockedFile>,
    is_writable: bool,
}

/// Which writes have the Force Unit Access bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fua {
    /// The drive has no volatile cache.
    Never,
    DurableWrites,
    /// The drive has a volatile cache, and its loss would go unnoticed.
    AllWrites,
}

impl Namespace {
    pub(super) fn open(
        path: &Path,
        options: &DeviceOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self, OpenError> {
        let failed = |error| OpenError::system(format!("open {path:?}"), error);
        let generic = Private::open(|| access(options).open(path)).map_err(failed)?;
        let parent = Parent::of(&generic.metadata().map_err(failed)?).ok_or_else(|| {
            let cause = format!("{path:?} was replaced while it was being opened");
            OpenError::unsupported(cause, "try again")
        })?;
        let unanswered = |status| refusal(path, "Identify", status, "its block device");
        let id = outlasting_reset(options, || abi::namespace_id(&generic)).map_err(unanswered)?;
        let disk = parent.disk(id).ok_or_else(|| {
            OpenError::unsupported(
                format!("{path:?} has no block device, so it is not plain block storage"),
                "name a conventional namespace",
            )
        })?;
        // The lock comes first: a writer's exclusive claim keeps an unforced format away.
        let block = Arc::new(lock(path, &disk, options)?);
        let (controller, namespace) =
            outlasting_reset(options, || identify(&generic, id, &disk)).map_err(unanswered)?;
        let config = QueueConfig::new(&format!("{path:?}"), &controller, namespace, options)?;
        let mut geometry = config.geometry;
        notes.extend(config.notes);

        let fua = match (geometry.volatile_cache, parent.is_pcie_controller()) {
            (false, _) => Fua::Never,
            (true, true) => Fua::DurableWrites,
            (true, false) => {
                notes.push(
                    "the namespace is reached through multipathing or a fabric, where a loss of \
                     the drive's cache cannot be noticed, so every write is a FUA write: it is as \
                     durable, and may be slower"
                        .into(),
                );
                (geometry.volatile_cache, geometry.max_write_zeroes) = (false, 0);
                Fua::AllWrites
            }
        };
        let (kernel, block_path) = (Kernel::running(), disk.path());
        let has_poll_queues = disk.number("queue/io_poll") == Some(1);
        let polls = has_poll_queues && kernel.polls_safely;
        notes.extend(
            has_poll_queues.then(|| if polls { POLLING_NOTE } else { NO_POLLING_NOTE }.into()),
        );
        let reset_scope = Scope::of(kernel, &parent, geometry.volatile_cache);
        if reset_scope != Scope::Nothing && Vectors::open(&parent).is_none() {
            return Err(OpenError::unsupported(
                format!(
                    "the controller of {path:?} is being reset or has no MSI interrupts, so a \
                     reset could not be noticed"
                ),
                format!("try again, or name {block_path:?} instead"),
            ));
        }
        write_page_cache_back(block.io()).map_err(|error| {
            OpenError::system(format!("write the cached pages of {block_path:?} back"), error)
        })?;
        Ok(Self {
            path: path.into(),
            block_path,
            id,
            geometry,
            fua,
            retry_delays: config.retry_delays,
            polls,
            reset_scope,
            parent,
            generic,
            block,
            is_writable: !options.read_only,
        })
    }

    /// The error for an open whose `command` failed.
    pub(super) fn refusal(&self, command: &str, status: Status) -> OpenError {
        refusal(&self.path, command, status, &format!("{:?}", self.block_path))
    }
}

impl Drop for Namespace {
    /// Our writes passed the block device's page cache by, so what a reader left there is stale.
    /// The kernel drops it only when nobody has that device open any more.
    fn drop(&mut self) {
        if self.is_writable && self.generic.is_open() {
            let _ = posix_fadvise(self.block.io(), 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
        }
    }
}

fn refusal(path: &Path, command: &str, status: Status, block: &str) -> OpenError {
    let remedy = match status {
        Status::Os(libc::EACCES | libc::EPERM) => {
            "run with CAP_SYS_ADMIN, which every NVMe command needs before Linux 6.2"
        }
        Status::Os(libc::EOPNOTSUPP) => "use Linux 5.19 or later",
        _ => "see what the kernel's log says",
    };
    let cause = format!("{command} failed as an NVMe command on {path:?}: {status}");
    OpenError::unsupported(cause, format!("{remedy}, or name {block} instead"))
}

/// Repeats `attempt` while the kernel resets the controller, as it does just before a store that
/// a stall has halted is opened again.
fn outlasting_reset<T>(
    options: &DeviceOptions,
    attempt: impl Fn() -> Result<T, Status>,
) -> Result<T, Status> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(Status::Reset | Status::Os(libc::EAGAIN))
                if started.elapsed() < options.timeout =>
            {
                thread::sleep(RESET_INTERVAL);
            }
            result => return result,
        }
    }
}

/// Locks and claims the block device. Errors name `path`, which is what the user gave.
fn lock(path: &Path, disk: &Disk, options: &DeviceOptions) -> Result<LockedFile, OpenError> {
    let block = disk.path();
    let found = block.metadata().ok().filter(|found| disk.is(found)).ok_or_else(|| {
        OpenError::unsupported(
            format!("{block:?} is missing or is another device, so {path:?} cannot be locked"),
            "give this process both device files of the namespace",
        )
    })?;
    open_locked(&block, found.file_type(), options).map_err(|error| match error {
        OpenError::Locked(_) => OpenError::Locked(path.into()),
        OpenError::Unsupported { cause, remedy } => {
            OpenError::unsupported(format!("{path:?} cannot be locked, because {cause}"), remedy)
        }
        OpenError::System { action, error } => {
            OpenError::system(format!("{action}, which holds the lock of {path:?}"), error)
        }
        other => other,
    })
}

/// What the controller and the namespace say of themselves, within what the kernel allows. The
/// kernel's limits include its workarounds for particular drives.
fn identify(
    generic: &File,
    id: u32,
    disk: &Disk,
) -> Result<(ControllerInfo, NamespaceInfo), Status> {
    let data = abi::identify(generic, Subject::Namespace, id)?;
    let mut namespace = NamespaceInfo::parse(id, &data).ok_or(Status::Removed)?;
    namespace.write_protected |= disk.number("ro") == Some(1);
    if disk.is_zoned() {
        namespace.command_set = ZONED_COMMAND_SET;
    }

    // The registers are out of reach. With none of their bits set, a page has 4 KiB, which is the
    // size that the kernel's driver always uses.
    let data = abi::identify(generic, Subject::Controller, 0)?;
    let mut controller = ControllerInfo::parse(&data, Capabilities(0), 0);
    let limit = |name: &str| disk.number(&format!("queue/{name}")).ok_or(Status::Removed);
    let block = u64::from(namespace.block_size).max(1);
    // The kernel does not split a command. At worst each page is a segment, and memory that is not
    // aligned touches one page more.
    let pages = limit("max_segments")?.clamp(2, MOST_PAGES) - 1;
    let longest = (limit("max_hw_sectors_kb")? << 10).min(pages * PAGE as u64);
    let (zeroes, discard) = (limit("write_zeroes_max_bytes")?, limit("discard_max_bytes")?);
    controller.queue_entries = QUEUE_ENTRIES;
    controller.max_transfer = Some(longest / block * block);
    controller.write_zeroes &= zeroes > 0;
    controller.max_write_zeroes = Some(zeroes);
    controller.deallocate &= discard > 0;
    controller.max_deallocate_blocks = Some((discard / block).min(u32::MAX.into()) as u32);
    Ok((controller, namespace))
}

/// Dirty pages of the block device are newer than what a command reads, and their writeback could
/// later land on top of our writes.
fn write_page_cache_back(block: &File) -> io::Result<()> {
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE
        | libc::SYNC_FILE_RANGE_WRITE
        | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: the call takes only numbers.
    Errno::result(unsafe { libc::sync_file_range(block.as_raw_fd(), 0, 0, flags) })?;
    Ok(())
}
