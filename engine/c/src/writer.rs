//! Appends to a partition, or to the contents that are to replace it.

use std::ffi::c_void;
use std::io::IoSlice;
use std::mem::{self, MaybeUninit};

use barelog::{Error, Install, Token, Writer};

use crate::arguments::{Out, barelog_slice, bytes, require, timeout};
use crate::boundary::{call, free, submit};
use crate::partition::barelog_partition;
use crate::status::{Failure, Result, barelog_status};
use crate::token::barelog_token;

/// Appends to one partition, and stands for it in a batch. A partition may have any number.
pub struct barelog_writer(Target);

enum Target {
    Partition(Writer),
    Install(Install),
    /// An install that was committed, or that failed to be.
    UsedUp,
}

impl barelog_writer {
    pub(crate) fn get(&mut self) -> Result<&mut Writer> {
        match &mut self.0 {
            Target::Partition(writer) => Ok(writer),
            Target::Install(install) => Ok(install.writer()),
            Target::UsedUp => Err(Error::StaleHandle.into()),
        }
    }
}

/// Makes a submission through a writer, and hands out its token.
pub(crate) fn write(
    writer: Option<&mut barelog_writer>,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
    body: impl FnOnce(&mut Writer) -> Result<Token>,
) -> barelog_status {
    submit(|| {
        let new_token = Out::new(new_token, "new_token")?;
        require!(writer);
        new_token.give(body(writer.get()?)?)
    })
}

/// A new writer, whose timeout is BARELOG_FOREVER.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_writer_open(
    partition: Option<&barelog_partition>,
    new_writer: Option<&mut MaybeUninit<*mut barelog_writer>>,
) -> barelog_status {
    call(|| {
        let new_writer = Out::new(new_writer, "new_writer")?;
        require!(partition);
        new_writer.give(barelog_writer(Target::Partition(partition.0.writer())))
    })
}

/// How long the writer's calls wait for admission before they give BARELOG_BUSY.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_writer_set_timeout(
    writer: Option<&mut barelog_writer>,
    timeout_us: u64,
) -> barelog_status {
    call(|| {
        require!(writer);
        writer.get()?.set_timeout(timeout(timeout_us));
        Ok(())
    })
}

/// Appends a record. It has its offset when this returns, and is durable when the token resolves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_writer_append(
    writer: Option<&mut barelog_writer>,
    data: *const c_void,
    length: usize,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    // SAFETY: the header's contract.
    write(writer, new_token, |writer| Ok(writer.append(unsafe { bytes(data, length, "data") }?)?))
}

/// Appends a record for each slice. They are stored together or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_writer_append_many(
    writer: Option<&mut barelog_writer>,
    slices: *const barelog_slice,
    count: usize,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    write(writer, new_token, |writer| {
        // SAFETY: the header's contract.
        let records = unsafe { crate::arguments::slices(slices, count) }?;
        Ok(writer.append_many(&records)?)
    })
}

/// The same, only if the first record gets the offset `expected`; else BARELOG_WRONG_OFFSET.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_writer_append_at(
    writer: Option<&mut barelog_writer>,
    expected: u64,
    slices: *const barelog_slice,
    count: usize,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    write(writer, new_token, |writer| {
        // SAFETY: the header's contract.
        let records = unsafe { crate::arguments::slices(slices, count) }?;
        Ok(writer.append_at(expected, &records)?)
    })
}

/// Appends one record: the slices, end to end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_writer_append_vectored(
    writer: Option<&mut barelog_writer>,
    slices: *const barelog_slice,
    count: usize,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    write(writer, new_token, |writer| {
        // SAFETY: the header's contract.
        let pieces = unsafe { crate::arguments::slices(slices, count) }?;
        Ok(writer.append_vectored(&pieces.into_iter().map(IoSlice::new).collect::<Vec<_>>())?)
    })
}

/// After BARELOG_NOT_STORED a writer refuses everything, so that a caller with appends in flight
/// cannot leave a hole unawares. This accepts the loss, and gives the offset of the next record.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_writer_resume(
    writer: Option<&mut barelog_writer>,
    offset: Option<&mut MaybeUninit<u64>>,
) -> barelog_status {
    call(|| {
        require!(writer, offset);
        offset.write(writer.get()?.resume()?);
        Ok(())
    })
}

/// Begins to replace all that the writer's partition holds. The new writer fills the new contents,
/// from `first_offset` on, and nobody sees them yet. Freeing it, or a crash, discards them.
/// They begin with no metadata, position, hold or retention policy.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_install_begin(
    writer: Option<&mut barelog_writer>,
    first_offset: u64,
    new_writer: Option<&mut MaybeUninit<*mut barelog_writer>>,
) -> barelog_status {
    call(|| {
        let new_writer = Out::new(new_writer, "new_writer")?;
        require!(writer);
        new_writer.give(barelog_writer(Target::Install(writer.get()?.install(first_offset)?)))
    })
}

/// Swaps in, at once, what a writer from barelog_install_begin has written. That writer is used up,
/// also after a failure of the store. The partition's old handles go stale.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_install_commit(
    writer: Option<&mut barelog_writer>,
    new_partition: Option<&mut MaybeUninit<*mut barelog_partition>>,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    submit(|| {
        let new_token = Out::new(new_token, "new_token");
        let (new_partition, new_token) = (Out::new(new_partition, "new_partition")?, new_token?);
        require!(writer);
        writer.get()?;
        match mem::replace(&mut writer.0, Target::UsedUp) {
            Target::Install(install) => {
                let (partition, token) = install.commit()?;
                new_partition.give(barelog_partition(partition))?;
                new_token.give(token)
            }
            other => {
                writer.0 = other;
                Err(Failure::invalid("this writer is not from barelog_install_begin"))
            }
        }
    })
}

/// Frees the handle. What it has submitted goes on.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_writer_free(writer: Option<Box<barelog_writer>>) {
    free(writer);
}
