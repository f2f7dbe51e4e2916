//! Finds out what a file or block device can do, and turns direct I/O on.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::mem;
use std::num::NonZeroU64;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};

use super::calls::file_size_limit;
use super::uring::Polling;
use crate::memory::PAGE;
use crate::{DeviceOptions, Geometry, OpenError, open_private};

/// Large enough that the cost of a request vanishes, small enough not to hold others up.
const MAX_TRANSFER: u32 = 2 << 20;
/// The same for zeroing and deallocation, which the kernel splits further.
const MAX_WITHOUT_DATA: u32 = 128 << 20;
/// The most entries of a ring that every kernel with io_uring allows.
const MAX_DEPTH: usize = 4095;

nix::ioctl_read_bad!(logical_sector_size, libc::BLKSSZGET, libc::c_int);
nix::ioctl_read_bad!(physical_sector_size, libc::BLKPBSZGET, libc::c_uint);

pub(super) fn geometry(
    mut file: &File,
    path: &Path,
    options: &DeviceOptions,
    notes: &mut Vec<String>,
) -> Result<Geometry, OpenError> {
    let failed = |error: io::Error| OpenError::system(format!("examine {path:?}"), error);
    let is_file = file.metadata().map_err(failed)?.is_file();
    let size = file.seek(SeekFrom::End(0)).map_err(failed)?;
    let (sector_size, write_unit) = if is_file {
        let sector_size = direct_alignment(file, path)?;
        (sector_size, sector_size)
    } else {
        sector_sizes(file).map_err(failed)?
    };

    let mut trailing = vec![0; (size % u64::from(sector_size)) as usize];
    let size = size - trailing.len() as u64;
    file.read_exact_at(&mut trailing, size).map_err(failed)?;

    match fcntl(file, FcntlArg::F_SETFL(OFlag::O_DIRECT)) {
        Ok(_) => {}
        Err(Errno::EINVAL) => notes.push(
            "this file system has no O_DIRECT, so writes pass through the page cache and are \
             synced: what is acknowledged is as durable as the file system's fdatasync"
                .into(),
        ),
        Err(error) => return Err(failed(error.into())),
    }
    if is_file && fstatfs(file).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC) {
        let note = "this file is on tmpfs: it survives a kill, but not a power cut or a restart";
        notes.push(note.into());
    }
    // The kernel answers any write past the limit with SIGXFSZ, even one inside the file.
    if is_file && !options.read_only && size > file_size_limit() {
        let cause = format!("{path:?} is larger than this process's limit on file size");
        return Err(OpenError::unsupported(cause, "raise it (ulimit -f), or open it read-only"));
    }
    let offered = |limit| {
        let offers =
            if is_file { options.punch_holes } else { queue_setting(file, limit) > Some(0) };
        if offers { MAX_WITHOUT_DATA } else { 0 }
    };
    Ok(Geometry {
        size,
        trailing_data: trailing.iter().any(|&byte| byte != 0),
        sector_size,
        write_unit,
        max_transfer: MAX_TRANSFER,
        max_write_zeroes: offered("write_zeroes_max_bytes"),
        max_deallocate: offered("discard_max_bytes"),
        depth: options.depth.clamp(1, MAX_DEPTH),
        // Even above a drive without a cache, the kernel may hold metadata that a write needs.
        volatile_cache: true,
        native_fua: false,
        growable: is_file,
    })
}

/// A number that sysfs has about a block device's request queue; `None` for a file.
fn queue_setting(file: &File, name: &str) -> Option<u64> {
    let device = file.metadata().ok().filter(|found| found.file_type().is_block_device())?.rdev();
    let folder = format!("/sys/dev/block/{}:{}", libc::major(device), libc::minor(device));
    // A partition has its disk's queue.
    let read = |queue| open_private(|| fs::read_to_string(format!("{folder}/{queue}/{name}")));
    read("queue").or_else(|_| read("../queue")).ok()?.trim().parse().ok()
}

/// Which transfers the device has queues without interrupts for, if it has any.
pub(super) fn polling(file: &File) -> Option<Polling> {
    let setting = |name| queue_setting(file, name);
    // One request has at most 256 pages, and memory that is not aligned touches one more.
    let pages = setting("max_segments")?.min(256).checked_sub(1)?;
    (setting("io_poll")? == 1).then_some(Polling {
        durable_writes: setting("fua") == Some(1),
        longest: (setting("max_sectors_kb")? << 10).min(pages * PAGE as u64),
        boundary: NonZeroU64::new(setting("chunk_sectors")? << 9),
    })
}

fn sector_sizes(device: &File) -> io::Result<(u32, u32)> {
    let (mut logical, mut physical) = (0, 0);
    // SAFETY: each request stores one integer of the type given, through a valid pointer.
    unsafe {
        logical_sector_size(device.as_raw_fd(), &mut logical)?;
        physical_sector_size(device.as_raw_fd(), &mut physical)?;
    }
    Ok((logical as u32, physical.max(logical as u32)))
}

/// What direct I/O on a file must be aligned to. Before Linux 6.1, assume a page.
fn direct_alignment(file: &File, path: &Path) -> Result<u32, OpenError> {
    // SAFETY: `statx` is plain integers.
    let mut found: libc::statx = unsafe { mem::zeroed() };
    let (flags, mask) = (libc::AT_EMPTY_PATH, libc::STATX_DIOALIGN);
    // SAFETY: the path is a C string and `found` is valid for writing.
    let result = unsafe { libc::statx(file.as_raw_fd(), c"".as_ptr(), flags, mask, &mut found) };
    if result != 0 || found.stx_mask & mask == 0 || found.stx_dio_offset_align == 0 {
        return Ok(PAGE as u32);
    }
    if found.stx_dio_mem_align as usize > PAGE {
        let alignment = found.stx_dio_mem_align;
        let cause = format!("{path:?} needs memory aligned to {alignment} bytes, not {PAGE}");
        return Err(OpenError::unsupported(cause, "use another file system"));
    }
    Ok(found.stx_dio_offset_align)
}
