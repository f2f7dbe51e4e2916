//! Batches. In C they are the one way to make any change but an append.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use barelog::{Batch, Writer};

use crate::arguments::{Out, barelog_range, bytes, require, time, timeout, utf8};
use crate::boundary::{call, free, submit};
use crate::options::{barelog_retention, compression_named};
use crate::status::barelog_status::{self, BARELOG_NOT_FOUND};
use crate::status::{Failure, Result};
use crate::store::barelog_store;
use crate::token::barelog_token;
use crate::versioned;
use crate::writer::barelog_writer;

/// Changes to any partitions of one store. They take effect in order, all or none. The batch keeps
/// a copy of each, and the store sees and checks them only when it is submitted.
pub struct barelog_batch(Batch);

fn add(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    change: impl for<'a> FnOnce(&'a mut Batch, &Writer) -> Result<&'a mut Batch>,
) -> barelog_status {
    call(|| {
        require!(batch, writer);
        change(&mut batch.0, writer.get()?).map(drop)
    })
}

/// An empty batch.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_create(
    new_batch: Option<&mut MaybeUninit<*mut barelog_batch>>,
) -> barelog_status {
    call(|| Out::new(new_batch, "new_batch")?.give(barelog_batch(Batch::new())))
}

/// Appends a record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_batch_append(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    data: *const c_void,
    length: usize,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        // SAFETY: the header's contract.
        Ok(batch.append(writer, unsafe { bytes(data, length, "data") }?))
    })
}

/// Fails the batch with BARELOG_WRONG_OFFSET unless this is the partition's next offset, at this
/// place in the batch.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_expect(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    next_offset: u64,
) -> barelog_status {
    add(batch, writer, |batch, writer| Ok(batch.expect(writer, next_offset)))
}

/// Sets the time of the records that are appended after this. None gets a time before that of its
/// partition's last record.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_timestamp(
    batch: Option<&mut barelog_batch>,
    time_us: u64,
) -> barelog_status {
    call(|| {
        require!(batch);
        batch.0.timestamp(time(time_us));
        Ok(())
    })
}

/// Drops the records before this offset. If it lies past the end, it is also the next to be given
/// out.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_trim(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    before: u64,
) -> barelog_status {
    add(batch, writer, |batch, writer| Ok(batch.trim(writer, before)))
}

/// Drops all records. The offsets go on.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_purge(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
) -> barelog_status {
    add(batch, writer, |batch, writer| Ok(batch.purge(writer)))
}

/// Drops the records from this offset on. Their offsets are given out again, and positions and
/// holds among them move back to the new end.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_truncate(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    from: u64,
) -> barelog_status {
    add(batch, writer, |batch, writer| Ok(batch.truncate(writer, from)))
}

/// Drops the partition. Its handles go stale.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_delete(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
) -> barelog_status {
    add(batch, writer, |batch, writer| Ok(batch.delete(writer)))
}

/// Sets a key of the partition's metadata.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_batch_set_metadata(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    key: *const c_void,
    key_length: usize,
    value: *const c_void,
    length: usize,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        // SAFETY: the header's contract.
        let (key, value) =
            unsafe { (bytes(key, key_length, "key")?, bytes(value, length, "value")?) };
        Ok(batch.set_metadata(writer, key, value))
    })
}

/// Removes a key of the partition's metadata.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_batch_remove_metadata(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    key: *const c_void,
    key_length: usize,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        // SAFETY: the header's contract.
        Ok(batch.remove_metadata(writer, unsafe { bytes(key, key_length, "key") }?))
    })
}

/// Sets a consumer's position. One beyond the durable end fails the batch with
/// BARELOG_OUT_OF_RANGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_batch_set_position(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    name: *const c_char,
    offset: u64,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        // SAFETY: the header's contract.
        Ok(batch.set_position(writer, unsafe { utf8(name) }?, offset))
    })
}

/// Removes a consumer's position.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_batch_remove_position(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    name: *const c_char,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        // SAFETY: the header's contract.
        Ok(batch.remove_position(writer, unsafe { utf8(name) }?))
    })
}

/// Sets a hold: retention drops nothing from this offset on. One before the first offset fails the
/// batch with BARELOG_TRIMMED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_batch_set_hold(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    name: *const c_char,
    offset: u64,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        // SAFETY: the header's contract.
        Ok(batch.set_hold(writer, unsafe { utf8(name) }?, offset))
    })
}

/// Removes a hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_batch_remove_hold(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    name: *const c_char,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        // SAFETY: the header's contract.
        Ok(batch.remove_hold(writer, unsafe { utf8(name) }?))
    })
}

/// Sets the partition's retention policy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_batch_set_retention(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    retention: *const barelog_retention,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        // SAFETY: the header's contract.
        Ok(batch.set_retention(writer, unsafe { versioned::read(retention, "retention") }?.into()))
    })
}

/// Sets how the partition compresses the records that are appended from now on: one of
/// BARELOG_COMPRESSION_*. Readers need not know.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_set_compression(
    batch: Option<&mut barelog_batch>,
    writer: Option<&mut barelog_writer>,
    compression: u64,
) -> barelog_status {
    add(batch, writer, |batch, writer| {
        Ok(batch.set_compression(writer, compression_named(compression)?))
    })
}

/// Submits the batch, or gives BARELOG_BUSY if it is not admitted within the timeout. The batch
/// keeps its changes either way.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_submit(
    batch: Option<&mut barelog_batch>,
    store: Option<&barelog_store>,
    timeout_us: u64,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    submit(|| {
        let new_token = Out::new(new_token, "new_token")?;
        require!(batch, store);
        new_token.give(match timeout(timeout_us) {
            Some(timeout) => store.0.submit_timeout(&mut batch.0, timeout)?,
            None => store.0.submit(&mut batch.0)?,
        })
    })
}

/// After a submission, the offsets of the batch's last run of records for the writer's partition.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_offsets(
    batch: Option<&barelog_batch>,
    writer: Option<&mut barelog_writer>,
    range: Option<&mut MaybeUninit<barelog_range>>,
) -> barelog_status {
    call(|| {
        require!(batch, writer, range);
        let offsets = batch.0.offsets(&*writer.get()?).ok_or_else(|| {
            Failure(BARELOG_NOT_FOUND, "the batch has submitted no record to this partition".into())
        })?;
        range.write(offsets.into());
        Ok(())
    })
}

/// Forgets all changes, so that the batch can be used again.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_clear(batch: Option<&mut barelog_batch>) -> barelog_status {
    call(|| {
        require!(batch);
        batch.0.clear();
        Ok(())
    })
}

/// Frees the batch. If it was submitted, that goes on.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_batch_free(batch: Option<Box<barelog_batch>>) {
    free(batch);
}
