//! How to open a store, and what a partition retains.

use std::time::Duration;

use barelog::{Compression, Deallocate, IoMode, Key, Options, Retention};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::arguments::{check_flags, microseconds};
use crate::status::{Failure, Result};
use crate::versioned;

/// In `barelog_options.flags`: write nothing, not even after a crash. Another process may have the
/// store open for writing, and what it acknowledges is seen within 200 ms.
pub const BARELOG_OPEN_READ_ONLY: u64 = 1;
/// In `barelog_options.flags`: let a creation or a restore destroy what the device holds.
pub const BARELOG_OPEN_OVERWRITE: u64 = 2;
/// In `barelog_options.flags`: give a store of an earlier release all the features of this one.
/// That release then refuses it.
pub const BARELOG_OPEN_UPGRADE: u64 = 4;
/// In `barelog_options.flags`: encrypt a new store under `key`, or open one that is.
pub const BARELOG_OPEN_ENCRYPTED: u64 = 8;

/// The bytes of a key. Make them from a source of randomness, and never from a password.
pub const BARELOG_KEY_LENGTH: usize = 32;

/// In `barelog_options.backend`: io_uring, or a failure.
pub const BARELOG_BACKEND_URING: u64 = 1;
/// In `barelog_options.backend`: blocking system calls on a few threads.
pub const BARELOG_BACKEND_SYNC: u64 = 2;
/// In `barelog_options.backend`: NVMe passthrough, or a failure. The path must be a namespace's
/// character device, such as /dev/ng0n1, for which it is the default.
pub const BARELOG_BACKEND_PASSTHROUGH: u64 = 3;

/// In `barelog_options.deallocate`: tell the device of freed space. A file gets holes.
pub const BARELOG_DEALLOCATE_ALWAYS: u64 = 1;
/// In `barelog_options.deallocate`: do not.
pub const BARELOG_DEALLOCATE_NEVER: u64 = 2;

/// How to open or make a store. Sizes are in bytes, and 0 means the default.
#[repr(C)]
#[derive(FromBytes, IntoBytes)]
pub struct barelog_options {
    pub size: u64,
    /// Any of BARELOG_OPEN_*.
    pub flags: u64,
    /// One of BARELOG_BACKEND_*, for a path. The default is io_uring where it is allowed.
    pub backend: u64,
    /// How long the device may take over one transfer before the store halts: 30 s.
    pub timeout_us: u64,
    /// For a new store, the size that it never passes: none.
    pub max_size: u64,
    /// For a new store, the size of the WAL, at least 1 MiB: 64 MiB, to which a file's grows.
    pub wal_size: u64,
    /// The memory for buffers and caches: 256 MiB, and at least 4 MiB. A batch must fit in half.
    pub memory_budget: u64,
    /// How much may await a checkpoint: 1 GiB.
    pub retained_capacity: u64,
    /// The most that one group writes to the WAL: 8 MiB, or a quarter of the WAL.
    pub group_wal_extent: u64,
    /// The most payload of bodies that one barrier waits for: 8 MiB.
    pub group_body_work: u64,
    /// From which size records are written once, and not through the WAL: 64 KiB as a rule.
    pub body_threshold: u64,
    /// One of BARELOG_DEALLOCATE_*. By default a drive is told, and a file is not.
    pub deallocate: u64,
    /// How long after the open, and after each scrub, the store scrubs itself: never.
    pub scrub_interval_us: u64,
    /// How many bytes a scrub reads in a second: 64 MiB, and at least 4 KiB.
    pub scrub_rate: u64,
    /// How long an open waits for another process to release the store: not at all.
    pub lock_timeout_us: u64,
    /// The key, with BARELOG_OPEN_ENCRYPTED. The library wipes its own copies, but not this one.
    pub key: [u8; BARELOG_KEY_LENGTH],
}

/// Null means the defaults.
///
/// # Safety
///
/// As for [`versioned::read`].
pub(crate) unsafe fn read(options: *const barelog_options) -> Result<Options> {
    if options.is_null() {
        return Ok(Options::default());
    }
    // SAFETY: the caller vouches for the same.
    let checked = unsafe { read_on_the_stack(options) };
    zeroize::zeroize_stack::<{ 8 << 10 }>();
    checked
}

/// It leaves copies of the key in a frame of its own.
///
/// # Safety
///
/// As for [`versioned::read`].
#[inline(never)]
unsafe fn read_on_the_stack(options: *const barelog_options) -> Result<Options> {
    // SAFETY: the caller vouches for the same.
    unsafe { versioned::read(options, "options") }?.check()
}

/// Applies a setting, unless it is left at its default.
fn set<T>(so_far: T, value: u64, setter: impl FnOnce(T, u64) -> T) -> T {
    if value == 0 { so_far } else { setter(so_far, value) }
}

impl barelog_options {
    fn check(&self) -> Result<Options> {
        let unknown = |field, value| Failure::invalid(format!("`{field}` cannot be {value}"));
        check_flags(
            self.flags,
            BARELOG_OPEN_READ_ONLY
                | BARELOG_OPEN_OVERWRITE
                | BARELOG_OPEN_UPGRADE
                | BARELOG_OPEN_ENCRYPTED,
        )?;
        let mut options = Options::default()
            .read_only(self.flags & BARELOG_OPEN_READ_ONLY != 0)
            .overwrite(self.flags & BARELOG_OPEN_OVERWRITE != 0)
            .upgrade(self.flags & BARELOG_OPEN_UPGRADE != 0)
            .lock_timeout(Duration::from_micros(self.lock_timeout_us));
        options = match (self.flags & BARELOG_OPEN_ENCRYPTED != 0, self.key != [0; _]) {
            (true, true) => options.key(Key::new(&self.key)),
            (false, false) => options,
            _ => {
                return Err(Failure::invalid(
                    "set both `key` and BARELOG_OPEN_ENCRYPTED, or neither",
                ));
            }
        };
        options = match self.backend {
            0 => options,
            BARELOG_BACKEND_URING => options.io(IoMode::Uring),
            BARELOG_BACKEND_SYNC => options.io(IoMode::Sync),
            BARELOG_BACKEND_PASSTHROUGH => options.io(IoMode::Passthrough),
            other => return Err(unknown("backend", other)),
        };
        options = match self.deallocate {
            0 => options,
            BARELOG_DEALLOCATE_ALWAYS => options.deallocate(Deallocate::Always),
            BARELOG_DEALLOCATE_NEVER => options.deallocate(Deallocate::Never),
            other => return Err(unknown("deallocate", other)),
        };
        options = set(options, self.timeout_us, |it, us| it.timeout(Duration::from_micros(us)));
        options = set(options, self.scrub_interval_us, |it, us| {
            it.scrub_interval(Duration::from_micros(us))
        });
        options = set(options, self.scrub_rate, Options::scrub_rate);
        options = set(options, self.max_size, Options::max_size);
        options = set(options, self.wal_size, Options::wal_size);
        options = set(options, self.memory_budget, Options::memory_budget);
        options = set(options, self.retained_capacity, Options::retained_capacity);
        options = set(options, self.group_wal_extent, Options::group_wal_extent);
        options = set(options, self.group_body_work, Options::group_body_work);
        Ok(set(options, self.body_threshold, Options::body_threshold))
    }
}

/// As a compression: records are stored as they are.
pub const BARELOG_COMPRESSION_NONE: u64 = 0;
/// As a compression: LZ4, which is the quicker.
pub const BARELOG_COMPRESSION_LZ4: u64 = 1;
/// As a compression: Zstandard, which saves more.
pub const BARELOG_COMPRESSION_ZSTD: u64 = 2;

pub(crate) fn compression_named(number: u64) -> Result<Compression> {
    match number {
        BARELOG_COMPRESSION_NONE => Ok(Compression::None),
        BARELOG_COMPRESSION_LZ4 => Ok(Compression::Lz4),
        BARELOG_COMPRESSION_ZSTD => Ok(Compression::Zstd),
        other => Err(Failure::invalid(format!("`compression` cannot be {other}"))),
    }
}

pub(crate) fn number_of(compression: Compression) -> u64 {
    match compression {
        Compression::Lz4 => BARELOG_COMPRESSION_LZ4,
        Compression::Zstd => BARELOG_COMPRESSION_ZSTD,
        _ => BARELOG_COMPRESSION_NONE,
    }
}

/// When a partition's oldest records go by themselves. 0 means no limit.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub struct barelog_retention {
    pub size: u64,
    /// Records that are older may go.
    pub max_age_us: u64,
    /// Records may go while the partition has more bytes.
    pub max_bytes: u64,
}

impl From<barelog_retention> for Retention {
    fn from(given: barelog_retention) -> Self {
        let aged =
            set(Self::default(), given.max_age_us, |it, us| it.max_age(Duration::from_micros(us)));
        set(aged, given.max_bytes, Self::max_bytes)
    }
}

impl From<Retention> for barelog_retention {
    /// A limit of zero, which Rust can set, must not read as none.
    fn from(retention: Retention) -> Self {
        Self {
            size: 0,
            max_age_us: retention.max_age.map_or(0, |age| microseconds(age).max(1)),
            max_bytes: retention.max_bytes.map_or(0, |bytes| bytes.max(1)),
        }
    }
}
