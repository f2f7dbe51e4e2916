//! Arrays that the library allocates, and the caller reads and frees.

use std::any::Any;
use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::arguments::{Out, barelog_slice, null, require};
use crate::boundary::{call, free};
use crate::partition::barelog_partition;
use crate::reader::barelog_record;
use crate::status::barelog_status::{self, BARELOG_NOT_FOUND};
use crate::status::{Failure, Result};
use crate::store::barelog_store;

/// Records, in order. They and their bytes last until barelog_records_free.
#[repr(C)]
pub struct barelog_records {
    pub items: *const barelog_record,
    pub count: usize,
}

/// One line of a listing. What does not apply is empty or 0.
#[repr(C)]
pub struct barelog_entry {
    /// It is followed by a NUL, and may also hold some.
    pub name: *const c_char,
    pub name_length: usize,
    pub value: barelog_slice,
    pub offset: u64,
}

/// A listing. All that it points to lasts until barelog_entries_free.
#[repr(C)]
pub struct barelog_entries {
    pub items: *const barelog_entry,
    pub count: usize,
}

/// What the caller sees comes first, so a pointer to it is also one to the whole.
#[repr(C)]
pub(crate) struct Owner<Head> {
    pub(crate) head: Head,
    /// All that the head points to.
    pub(crate) memory: Box<dyn Any>,
}

impl<Head> Owner<Head> {
    pub(crate) fn give(self, out: Out<Head>) -> Result<()> {
        out.give_raw(Box::into_raw(Box::new(self)).cast())
    }

    /// # Safety
    ///
    /// `head` is null, or is from [`give`](Self::give) and not used again.
    pub(crate) unsafe fn free(head: *mut Head) {
        // SAFETY: `give` made it from such a box.
        free((!head.is_null()).then(|| unsafe { Box::from_raw(head.cast::<Self>()) }));
    }
}

/// An entry's name, value and offset.
pub(crate) type Row = (Vec<u8>, Vec<u8>, u64);

pub(crate) fn row(name: impl Into<Vec<u8>>, offset: u64) -> Row {
    (name.into(), Vec::new(), offset)
}

pub(crate) fn list<T>(
    handle: Option<&T>,
    argument: &str,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
    rows: impl FnOnce(&T) -> Result<Vec<Row>>,
) -> barelog_status {
    call(|| {
        let new_entries = Out::new(new_entries, "new_entries")?;
        let mut rows = rows(handle.ok_or_else(|| null(argument))?)?;
        let entry = |(name, value, offset): &mut Row| {
            let name_length = name.len();
            name.push(0);
            barelog_entry {
                name: name.as_ptr().cast(),
                name_length,
                value: value[..].into(),
                offset: *offset,
            }
        };
        let entries: Vec<_> = rows.iter_mut().map(entry).collect();
        let head = barelog_entries { items: entries.as_ptr(), count: entries.len() };
        Owner { head, memory: Box::new((entries, rows)) }.give(new_entries)
    })
}

/// Durable records from the offset `first` on, with up to `max_bytes` in all, but at least one if
/// there is one.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_fetch(
    partition: Option<&barelog_partition>,
    first: u64,
    max_bytes: usize,
    new_records: Option<&mut MaybeUninit<*mut barelog_records>>,
) -> barelog_status {
    call(|| {
        let new_records = Out::new(new_records, "new_records")?;
        require!(partition);
        let records = partition.0.fetch(first, max_bytes)?;
        let items: Vec<_> = records.iter().map(barelog_record::from).collect();
        let head = barelog_records { items: items.as_ptr(), count: items.len() };
        Owner { head, memory: Box::new((items, records)) }.give(new_records)
    })
}

/// Frees the records and their bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_records_free(records: *mut barelog_records) {
    // SAFETY: the header's contract.
    unsafe { Owner::free(records) }
}

/// The name of each partition.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_partitions(
    store: Option<&barelog_store>,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
) -> barelog_status {
    list(store, "store", new_entries, |store| {
        Ok(store.0.partitions()?.iter().map(|partition| row(partition.name(), 0)).collect())
    })
}

/// As names, what the user should know of the open: a fallback, a cut, damage that it met.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_notes(
    store: Option<&barelog_store>,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
) -> barelog_status {
    list(store, "store", new_entries, |store| {
        let recovery = store.0.recovery();
        let cut = recovery.torn_tail.iter().map(|tail| format!("recovery cut {tail}"));
        let damage = recovery.damaged_copies.iter().map(ToString::to_string);
        Ok(store
            .0
            .notes()
            .iter()
            .cloned()
            .chain(cut)
            .chain(damage)
            .map(|note| row(note, 0))
            .collect())
    })
}

/// The damage that the last scrub found: a description as the name, and its place on the device as
/// the offset. Gives BARELOG_NOT_FOUND if no scrub has finished since the open.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_damage(
    store: Option<&barelog_store>,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
) -> barelog_status {
    list(store, "store", new_entries, |store| {
        let none = || Failure(BARELOG_NOT_FOUND, "no scrub has finished since the open".into());
        let scrub = store.0.last_scrub()?.ok_or_else(none)?;
        Ok(scrub.damage.iter().map(|damage| row(damage.to_string(), damage.bytes.start)).collect())
    })
}

/// Each key of the durable metadata, as a name, with its value.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_all_metadata(
    partition: Option<&barelog_partition>,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
) -> barelog_status {
    list(partition, "partition", new_entries, |partition| {
        Ok(partition.0.all_metadata()?.into_iter().map(|(key, value)| (key, value, 0)).collect())
    })
}

/// The name and offset of each durable position.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_positions(
    partition: Option<&barelog_partition>,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
) -> barelog_status {
    list(partition, "partition", new_entries, |partition| {
        Ok(partition.0.positions()?.into_iter().map(|(name, offset)| row(name, offset)).collect())
    })
}

/// The name and offset of each durable hold.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_partition_holds(
    partition: Option<&barelog_partition>,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
) -> barelog_status {
    list(partition, "partition", new_entries, |partition| {
        Ok(partition.0.holds()?.into_iter().map(|(name, offset)| row(name, offset)).collect())
    })
}

/// Frees a listing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_entries_free(entries: *mut barelog_entries) {
    // SAFETY: the header's contract.
    unsafe { Owner::free(entries) }
}
