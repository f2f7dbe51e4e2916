//! Finds and makes partitions, and tells what they durably hold.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use barelog::Partition;

use crate::arguments::{Out, barelog_range, bytes, null, require, time, timeout, utf8};
use crate::boundary::{call, free, guard, submit};
use crate::options::barelog_retention;
use crate::status::Failure;
use crate::status::barelog_status::{
    self, BARELOG_INTERNAL, BARELOG_NOT_FOUND, BARELOG_OK, BARELOG_PENDING,
};
use crate::store::barelog_store;
use crate::token::barelog_token;
use crate::versioned;

/// A named, ordered run of records in a store. A name is 1 to 255 bytes of UTF-8.
pub struct barelog_partition(pub(crate) Partition);

/// The partition of this name, which must exist.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_partition_open(
    store: Option<&barelog_store>,
    name: *const c_char,
    new_partition: Option<&mut MaybeUninit<*mut barelog_partition>>,
) -> barelog_status {
    call(|| {
        let new_partition = Out::new(new_partition, "new_partition")?;
        require!(store);
        // SAFETY: the header's contract.
        let name = unsafe { utf8(name) }?;
        new_partition.give(barelog_partition(store.0.existing_partition(name)?))
    })
}

/// Makes a partition whose first record will get this offset. It can be used at once, and is
/// durable when the token resolves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_partition_create(
    store: Option<&barelog_store>,
    name: *const c_char,
    first_offset: u64,
    new_partition: Option<&mut MaybeUninit<*mut barelog_partition>>,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    submit(|| {
        let new_token = Out::new(new_token, "new_token");
        let (new_partition, new_token) = (Out::new(new_partition, "new_partition")?, new_token?);
        require!(store);
        // SAFETY: the header's contract.
        let name = unsafe { utf8(name) }?;
        let (partition, token) = store.0.create_partition(name, first_offset)?;
        new_partition.give(barelog_partition(partition))?;
        new_token.give(token)
    })
}

/// The partition of this name. If there is none it is made, starts at 0, and is durable with its
/// first change at the latest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_partition_open_or_create(
    store: Option<&barelog_store>,
    name: *const c_char,
    new_partition: Option<&mut MaybeUninit<*mut barelog_partition>>,
) -> barelog_status {
    submit(|| {
        let new_partition = Out::new(new_partition, "new_partition")?;
        require!(store);
        // SAFETY: the header's contract.
        let name = unsafe { utf8(name) }?;
        new_partition.give(barelog_partition(store.0.partition(name)?))
    })
}

/// The offsets of the durable records. This does no I/O.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_offsets(
    partition: Option<&barelog_partition>,
    range: Option<&mut MaybeUninit<barelog_range>>,
) -> barelog_status {
    call(|| {
        require!(partition, range);
        range.write(partition.0.offsets()?.into());
        Ok(())
    })
}

/// The offset that the next record will get. Records in flight count.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_next_offset(
    partition: Option<&barelog_partition>,
    offset: Option<&mut MaybeUninit<u64>>,
) -> barelog_status {
    call(|| {
        require!(partition, offset);
        offset.write(partition.0.next_offset()?);
        Ok(())
    })
}

/// Waits until the record at `offset` is durable, whoever appends it. Gives BARELOG_PENDING at the
/// timeout.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_wait_durable(
    partition: Option<&barelog_partition>,
    offset: u64,
    timeout_us: u64,
) -> barelog_status {
    guard(BARELOG_INTERNAL, || {
        require!(partition);
        let outcome =
            partition.0.durable(offset).wait_timeout(timeout(timeout_us).unwrap_or(Duration::MAX));
        Ok(outcome.transpose()?.map_or(BARELOG_PENDING, |()| BARELOG_OK))
    })
}

/// The offset of the first record from this time on, or the durable end if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_offset_at(
    partition: Option<&barelog_partition>,
    time_us: u64,
    offset: Option<&mut MaybeUninit<u64>>,
) -> barelog_status {
    call(|| {
        require!(partition, offset);
        offset.write(partition.0.offset_at(time(time_us))?);
        Ok(())
    })
}

/// Copies the durable value of a key of the metadata into `buffer`. A value has at most 4096 bytes.
/// If it has more than `capacity`, this sets only `value_length` and gives BARELOG_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_partition_metadata(
    partition: Option<&barelog_partition>,
    key: *const c_void,
    key_length: usize,
    buffer: *mut c_void,
    capacity: usize,
    value_length: Option<&mut MaybeUninit<usize>>,
) -> barelog_status {
    call(|| {
        require!(partition, value_length);
        if buffer.is_null() && capacity > 0 {
            return Err(null("buffer"));
        }
        // SAFETY: the header's contract.
        let key = unsafe { bytes(key, key_length, "key") }?;
        let value = partition.0.metadata(key)?.ok_or_else(|| {
            Failure(BARELOG_NOT_FOUND, format!("there is no key \"{}\"", key.escape_ascii()))
        })?;
        if *value_length.write(value.len()) > capacity {
            return Err(Failure::too_large("the value, for this buffer,", value.len(), capacity));
        }
        // SAFETY: the header's contract, and the value fits.
        unsafe { buffer.cast::<u8>().copy_from_nonoverlapping(value.as_ptr(), value.len()) };
        Ok(())
    })
}

/// A consumer's durable position.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_partition_position(
    partition: Option<&barelog_partition>,
    name: *const c_char,
    offset: Option<&mut MaybeUninit<u64>>,
) -> barelog_status {
    call(|| {
        require!(partition, offset);
        // SAFETY: the header's contract.
        let name = unsafe { utf8(name) }?;
        let missing = || Failure(BARELOG_NOT_FOUND, format!("there is no position named {name:?}"));
        offset.write(partition.0.position(name)?.ok_or_else(missing)?);
        Ok(())
    })
}

/// The durable retention policy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_partition_retention(
    partition: Option<&barelog_partition>,
    retention: *mut barelog_retention,
) -> barelog_status {
    call(|| {
        require!(partition);
        let policy = partition.0.retention()?.into();
        // SAFETY: the header's contract.
        unsafe { versioned::write(retention, "retention", policy) }
    })
}

/// Frees the handle. The partition stays.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_free(partition: Option<Box<barelog_partition>>) {
    free(partition);
}
