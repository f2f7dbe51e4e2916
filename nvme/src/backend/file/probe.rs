//! Finds out what a file or block device can do, and turns direct I/O on.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::num::NonZeroU64;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::calls::file_size_limit;
use super::file_system::FileSystem;
use super::sysfs::{Disk, WriteCache};
use super::uring::Polling;
use crate::geometry::write_unit;
use crate::memory::PAGE;
use crate::{DeviceOptions, Geometry, OpenError};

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
    let file_system = is_file.then(|| FileSystem::of(file));
    let disk = Disk::of(file);
    let (sector_size, write_unit) = match &file_system {
        Some(file_system) => (file_system.sector_size(), file_system.sector_size()),
        None => {
            let (logical, physical) = sector_sizes(file).map_err(failed)?;
            // Linux holds an NVMe drive's physical block to its atomic write, and gives NPWG here.
            let preferred = disk.as_ref().map_or(0, Disk::minimum_io_size);
            (logical, write_unit(preferred, physical, notes))
        }
    };
    let cache = disk.as_ref().map_or(WriteCache::WriteBack, Disk::write_cache);
    if cache == WriteCache::Ignored && !options.read_only {
        notes.push(
            "the device has a volatile cache, but its queue/write_cache in sysfs is set to \"write \
             through\", so the kernel drops every flush: unless that cache is protected, a power \
             cut can lose what was acknowledged; set it to \"write back\""
                .into(),
        );
    }

    let mut trailing = vec![0; (size % u64::from(sector_size)) as usize];
    let size = size - trailing.len() as u64;
    file.read_exact_at(&mut trailing, size).map_err(failed)?;

    if let Some(file_system) = &file_system {
        notes.extend(file_system.enable_direct_io(file).map_err(failed)?);
        if !options.read_only {
            notes.extend(file_system.disable_copy_on_write(file, size == 0 && trailing.is_empty()));
        }
    } else {
        fcntl(file, FcntlArg::F_SETFL(OFlag::O_DIRECT)).map_err(|error| failed(error.into()))?;
    }
    // The kernel answers any write past the limit with SIGXFSZ, even one inside the file.
    if is_file && !options.read_only && size > file_size_limit() {
        let cause = format!("{path:?} is larger than this process's limit on file size");
        return Err(OpenError::unsupported(cause, "raise it (ulimit -f), or open it read-only"));
    }
    let offered = |limit| {
        let offers = match &disk {
            Some(disk) => disk.setting(limit) > Some(0),
            None => options.punch_holes,
        };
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
        volatile_cache: cache != WriteCache::Absent
            && !file_system.is_some_and(|file_system| file_system.is_in_memory()),
        native_fua: false,
        write_through: cache != WriteCache::WriteBack,
        growable: is_file,
        // The kernel splits transfers at a boundary itself.
        io_boundary: 0,
    })
}

/// Which transfers the device has queues without interrupts for, if it has any.
pub(super) fn polling(file: &File) -> Option<Polling> {
    let disk = Disk::of(file)?;
    let setting = |name| disk.setting(name);
    // One request has at most 256 pages, and memory that is not aligned touches one more.
    let pages = setting("max_segments")?.min(256).checked_sub(1)?;
    (setting("io_poll")? == 1).then_some(Polling {
        durable_writes: setting("fua") == Some(1) || disk.write_cache() == WriteCache::Absent,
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
