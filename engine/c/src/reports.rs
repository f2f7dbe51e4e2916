//! What a store tells of itself.

use std::ffi::c_char;

use barelog::Error;
use zerocopy::{Immutable, IntoBytes};

use crate::arguments::{microseconds, null, require, utf8};
use crate::boundary::call;
use crate::options::number_of;
use crate::status::barelog_status;
use crate::store::barelog_store;
use crate::versioned;

/// A store's shape. Sizes are in bytes.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
pub struct barelog_info {
    pub size: u64,
    /// The version of the on-device format.
    pub format_version: u64,
    /// The unit of allocation.
    pub block_size: u64,
    pub wal_size: u64,
    /// How much of the device the store has now.
    pub store_size: u64,
    /// The size that it never passes, or 0.
    pub max_size: u64,
    /// What holds records or metadata, beyond the WAL.
    pub used: u64,
    /// The blocks that hold nothing, beyond the WAL.
    pub unused: u64,
    /// What holds nothing, in blocks that hold something else. A compaction wins most of it back.
    pub dead: u64,
    /// What the WAL has now, which may be less than `wal_size`.
    pub wal: u64,
    /// What the superblock's copies take. With the four before, that makes `store_size`.
    pub superblocks: u64,
    /// 1 if BARELOG_OPEN_UPGRADE would give it more features.
    pub can_upgrade: u64,
    /// 1 if it is encrypted.
    pub encrypted: u64,
}

/// What a partition's records take, in bytes.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
pub struct barelog_partition_info {
    pub size: u64,
    /// On the device.
    pub bytes: u64,
    /// What they would take without compression.
    pub original_bytes: u64,
    /// One of BARELOG_COMPRESSION_*, for new records.
    pub compression: u64,
}

/// What the open found.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
pub struct barelog_recovery {
    pub size: u64,
    /// 1 if the store had been closed, so that there was nothing to replay.
    pub clean: u64,
    /// Groups that were replayed from the WAL.
    pub groups: u64,
    /// Those of them that were not known to be on the medium. A writable open has made them so.
    pub unconfirmed_groups: u64,
    /// The bodies that those groups refer to.
    pub unconfirmed_bodies: u64,
    /// Groups that a crash left incomplete, and that were cut. None had been acknowledged.
    pub torn_groups: u64,
    /// Where on the device that cut is, or 0.
    pub torn_address: u64,
    /// Damaged copies of metadata. A writable open has repaired them.
    pub damaged_copies: u64,
    /// 1 if the open is read-only, and another had the store open for writing.
    pub beside_owner: u64,
}

/// The store's work since it was opened, and its state now. Times are to within 1%.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
pub struct barelog_metrics {
    pub size: u64,
    /// Groups that were proven durable.
    pub groups: u64,
    /// The padded bytes that they wrote to the WAL.
    pub wal_bytes: u64,
    pub checkpoints: u64,
    /// Durable writes and flushes.
    pub barriers: u64,
    pub device_reads: u64,
    pub device_bytes_read: u64,
    pub device_bytes_written: u64,
    /// What a checkpoint has yet to release, now.
    pub retained_bytes: u64,
    /// Records that were admitted, and their payload.
    pub appended_records: u64,
    pub appended_bytes: u64,
    /// How often admission found the store busy, whether the caller then waited or not.
    pub busy: u64,
    /// From admission to acknowledgement, for each partition's oldest submission in each group.
    pub commit_count: u64,
    pub commit_total_us: u64,
    pub commit_p50_us: u64,
    pub commit_p99_us: u64,
    pub commit_p999_us: u64,
    pub commit_max_us: u64,
    /// From a checkpoint's cut to its publication.
    pub checkpoint_total_us: u64,
    pub checkpoint_p50_us: u64,
    pub checkpoint_p99_us: u64,
    pub checkpoint_p999_us: u64,
    pub checkpoint_max_us: u64,
    /// How long the device has had its oldest unfinished transfer, or 0.
    pub oldest_pending_io_us: u64,
    /// Bytes of the WAL that await a checkpoint.
    pub space_wal: u64,
    /// Bytes of records and their indexes.
    pub space_records: u64,
    /// Bytes of the catalog: partitions and their metadata.
    pub space_catalog: u64,
    /// Bytes that are dropped, and wait for a read or a backup that can still reach them.
    pub space_pinned: u64,
    /// Bytes where a write failed.
    pub space_set_aside: u64,
    /// Bytes that are promised to submissions, or kept for trims and checkpoints.
    pub space_reserved: u64,
    /// Bytes that new submissions can have without the file growing.
    pub space_free: u64,
    /// Bytes of small records, with their framing, that went to their final place and not to the WAL.
    pub packed_bytes: u64,
    /// Bytes that compactions have moved.
    pub compacted_bytes: u64,
}

/// Fills in the store's shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_info(
    store: Option<&barelog_store>,
    info: *mut barelog_info,
) -> barelog_status {
    call(|| {
        require!(store);
        let found = store.0.info()?;
        let report = barelog_info {
            size: 0,
            format_version: found.format_version.into(),
            block_size: found.block_size.into(),
            wal_size: found.wal_size,
            store_size: found.size,
            max_size: found.max_size.unwrap_or(0),
            used: found.used,
            unused: found.unused,
            dead: found.dead,
            wal: found.wal,
            superblocks: found.superblocks,
            can_upgrade: found.can_upgrade.into(),
            encrypted: found.encrypted.into(),
        };
        // SAFETY: the header's contract.
        unsafe { versioned::write(info, "info", report) }
    })
}

/// Fills in what the partition of this name takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_partition_info(
    store: Option<&barelog_store>,
    name: *const c_char,
    partition_info: *mut barelog_partition_info,
) -> barelog_status {
    call(|| {
        require!(store);
        if partition_info.is_null() {
            return Err(null("partition_info"));
        }
        // SAFETY: the header's contract.
        let name = unsafe { utf8(name) }?;
        let found = store.0.info()?.partitions.into_iter().find(|found| found.name == name);
        let found = found.ok_or_else(|| Error::NoSuchPartition(name.into()))?;
        let report = barelog_partition_info {
            size: 0,
            bytes: found.bytes,
            original_bytes: found.original_bytes,
            compression: number_of(found.compression),
        };
        // SAFETY: the header's contract.
        unsafe { versioned::write(partition_info, "partition_info", report) }
    })
}

/// Fills in what the open found.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_recovery(
    store: Option<&barelog_store>,
    recovery: *mut barelog_recovery,
) -> barelog_status {
    call(|| {
        require!(store);
        let found = store.0.recovery();
        let report = barelog_recovery {
            size: 0,
            clean: found.clean.into(),
            groups: found.groups,
            unconfirmed_groups: found.unconfirmed_groups,
            unconfirmed_bodies: found.unconfirmed_bodies,
            torn_groups: found.torn_tail.map_or(0, |tail| tail.groups),
            torn_address: found.torn_tail.map_or(0, |tail| tail.address),
            damaged_copies: found.damaged_copies.len() as u64,
            beside_owner: found.beside_owner.into(),
        };
        // SAFETY: the header's contract.
        unsafe { versioned::write(recovery, "recovery", report) }
    })
}

/// Fills in the metrics. This does no I/O.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_metrics(
    store: Option<&barelog_store>,
    metrics: *mut barelog_metrics,
) -> barelog_status {
    call(|| {
        require!(store);
        let found = store.0.metrics()?;
        let report = barelog_metrics {
            size: 0,
            groups: found.groups,
            wal_bytes: found.wal_bytes,
            checkpoints: found.checkpoints,
            barriers: found.barriers,
            device_reads: found.device_reads,
            device_bytes_read: found.device_bytes_read,
            device_bytes_written: found.device_bytes_written,
            retained_bytes: found.retained_bytes,
            appended_records: found.appended_records,
            appended_bytes: found.appended_bytes,
            busy: found.busy,
            commit_count: found.commit_latency.count,
            commit_total_us: microseconds(found.commit_latency.total),
            commit_p50_us: microseconds(found.commit_latency.p50),
            commit_p99_us: microseconds(found.commit_latency.p99),
            commit_p999_us: microseconds(found.commit_latency.p999),
            commit_max_us: microseconds(found.commit_latency.max),
            checkpoint_total_us: microseconds(found.checkpoint_latency.total),
            checkpoint_p50_us: microseconds(found.checkpoint_latency.p50),
            checkpoint_p99_us: microseconds(found.checkpoint_latency.p99),
            checkpoint_p999_us: microseconds(found.checkpoint_latency.p999),
            checkpoint_max_us: microseconds(found.checkpoint_latency.max),
            oldest_pending_io_us: found.oldest_pending_io.map_or(0, microseconds),
            space_wal: found.space.wal,
            space_records: found.space.records,
            space_catalog: found.space.catalog,
            space_pinned: found.space.pinned,
            space_set_aside: found.space.set_aside,
            space_reserved: found.space.reserved,
            space_free: found.space.free,
            packed_bytes: found.packed_bytes,
            compacted_bytes: found.compacted_bytes,
        };
        // SAFETY: the header's contract.
        unsafe { versioned::write(metrics, "metrics", report) }
    })
}
