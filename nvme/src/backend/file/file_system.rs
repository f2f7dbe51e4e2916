//! Adapts to the file system that a file is on, and says what that file system costs.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, mem};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::statfs::fstatfs;

use crate::memory::PAGE;

/// The largest alignment that is followed. A store's blocks are no larger.
const MAX_ALIGNMENT: u32 = 64 << 10;
/// `FS_NOCOW_FL`, which `chattr +C` sets.
const NO_COPY_ON_WRITE: libc::c_int = 0x0080_0000;

/// What is lost when I/O is not direct.
const BUFFERED: &str = "what is acknowledged is as durable as the file system's fdatasync, but \
                        I/O costs a copy and memory, and a read or a scrub may see the cache \
                        and not the disk";
const IN_MEMORY: &str = "it survives a kill, but not a power cut or a restart";

nix::ioctl_read_bad!(get_flags, libc::FS_IOC_GETFLAGS, libc::c_int);
nix::ioctl_write_ptr_bad!(set_flags, libc::FS_IOC_SETFLAGS, libc::c_int);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Btrfs,
    Fuse,
    Ramfs,
    Tmpfs,
    Zfs,
    Other,
}

/// What `statx` says of direct I/O on a file.
#[derive(Clone, Copy)]
enum DirectIo {
    /// Nothing, as before Linux 6.1 and on many file systems.
    Unknown,
    /// It is buffered, even if `O_DIRECT` is accepted.
    Unsupported,
    /// It needs offsets and lengths that are multiples of this.
    Aligned(u32),
    /// It needs an alignment of this many bytes, which is not followed.
    TooCoarse(u32),
}

pub(super) struct FileSystem {
    kind: Kind,
    direct_io: DirectIo,
}

impl FileSystem {
    /// The file system of a regular file.
    pub(super) fn of(file: &File) -> Self {
        let kind = match fstatfs(file).map(|found| found.filesystem_type().0 as u32) {
            Ok(0x9123_683e) => Kind::Btrfs,
            Ok(0x6573_5546) => Kind::Fuse,
            Ok(0x8584_58f6) => Kind::Ramfs,
            Ok(0x0102_1994) => Kind::Tmpfs,
            Ok(0x2fc1_2fc1) => Kind::Zfs,
            _ => Kind::Other,
        };
        // ZFS reports its record size, and sends every shorter write through its cache anyway.
        let limit = if kind == Kind::Zfs { PAGE as u32 } else { MAX_ALIGNMENT };
        Self { kind, direct_io: direct_io(file, limit) }
    }

    /// Whether a file is only ever in memory, so that a flush does nothing.
    pub(super) fn is_in_memory(&self) -> bool {
        matches!(self.kind, Kind::Tmpfs | Kind::Ramfs)
    }

    pub(super) fn sector_size(&self) -> u32 {
        match self.direct_io {
            DirectIo::Aligned(alignment) => alignment,
            _ => PAGE as u32,
        }
    }

    /// Turns direct I/O on if it can be used. The note says what is lost if it has no effect.
    pub(super) fn enable_direct_io(&self, file: &File) -> io::Result<Option<String>> {
        if let DirectIo::TooCoarse(alignment) = self.direct_io {
            return Ok(Some(format!(
                "O_DIRECT on this file system needs an alignment of {} KiB, so it is not used: \
                 {BUFFERED}",
                alignment / 1024
            )));
        }
        let accepted = match fcntl(file, FcntlArg::F_SETFL(OFlag::O_DIRECT)) {
            Err(Errno::EINVAL) => false,
            result => result.map(|_| true)?,
        };
        Ok(Some(match (self.kind, self.direct_io) {
            (Kind::Tmpfs, _) => format!("this file is on tmpfs: {IN_MEMORY}"),
            (Kind::Ramfs, _) => format!("this file is on ramfs, with no O_DIRECT: {IN_MEMORY}"),
            _ if !accepted => format!("this file system has no O_DIRECT: {BUFFERED}"),
            (_, DirectIo::Unsupported) => format!(
                "this file system accepts O_DIRECT and buffers all the same, as ext4 does with \
                 data=journal: {BUFFERED}"
            ),
            (Kind::Zfs, _) => format!("ZFS buffers short writes in spite of O_DIRECT: {BUFFERED}"),
            (Kind::Fuse, _) => "this file is on FUSE, whose server may buffer in spite of \
                                O_DIRECT: what is acknowledged is only as durable as that \
                                server makes a synced write"
                .into(),
            _ => return Ok(None),
        }))
    }

    /// Has btrfs overwrite the file in place, which it agrees to only while the file is empty.
    /// Otherwise each write needs free space, and so does the write that would free some. The note
    /// says so if the file stays copy-on-write.
    pub(super) fn disable_copy_on_write(&self, file: &File, is_empty: bool) -> Option<String> {
        if self.kind != Kind::Btrfs {
            return None;
        }
        if is_empty && let Some(flags) = flags(file) {
            // SAFETY: the request reads one `int`. Whether it worked is read back below.
            let _ = unsafe { set_flags(file.as_raw_fd(), &(flags | NO_COPY_ON_WRITE)) };
        }
        (flags(file)? & NO_COPY_ON_WRITE == 0).then(|| {
            "btrfs keeps this file copy-on-write, so once the file system is full even a trim \
             fails: to avoid that, restore a backup to a new file"
                .into()
        })
    }
}

/// The attributes that `lsattr` shows.
fn flags(file: &File) -> Option<libc::c_int> {
    let mut flags = 0;
    // SAFETY: the request stores one `int`, although its number says `long`.
    unsafe { get_flags(file.as_raw_fd(), &mut flags) }.ok().map(|_| flags)
}

fn direct_io(file: &File, limit: u32) -> DirectIo {
    // SAFETY: `statx` is plain integers.
    let mut found: libc::statx = unsafe { mem::zeroed() };
    let (flags, mask) = (libc::AT_EMPTY_PATH, libc::STATX_DIOALIGN);
    // SAFETY: the path is a C string and `found` is valid for writing.
    let result = unsafe { libc::statx(file.as_raw_fd(), c"".as_ptr(), flags, mask, &mut found) };
    match (found.stx_dio_offset_align, found.stx_dio_mem_align) {
        _ if result != 0 || found.stx_mask & mask == 0 => DirectIo::Unknown,
        (0, _) => DirectIo::Unsupported,
        (offset, memory) if offset > limit || memory > PAGE as u32 => {
            DirectIo::TooCoarse(offset.max(memory))
        }
        (offset, _) => DirectIo::Aligned(offset),
    }
}
