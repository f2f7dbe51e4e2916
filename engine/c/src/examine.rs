//! Examines a device without opening it as a store.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;

use barelog::{Error, Structure};

use crate::arguments::locator;
use crate::lists::{barelog_entries, list, row};
use crate::options::{self, barelog_options};
use crate::status::barelog_status;

/// Checks every checksum and all space accounting, and lists the damage as barelog_store_damage
/// does. It writes nothing, and another process may be writing the store.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_verify(
    device: *const c_char,
    options: *const barelog_options,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
) -> barelog_status {
    list(Some(&device), "device", new_entries, |&device| {
        // SAFETY: the header's contract.
        let (device, options) = unsafe { (locator(device, "device")?, options::read(options)?) };
        let damage = match barelog::verify(device, options, |_| {}) {
            Err(Error::Damaged(damage)) => vec![*damage],
            found => found?.damage,
        };
        Ok(damage.iter().map(|damage| row(damage.to_string(), damage.bytes.start)).collect())
    })
}

/// Lists the superblocks, the extents and the WAL groups: the kind as the name, a description as
/// the value, and the place on the device as the offset. They are for people, and may change in any
/// release. It writes nothing, and another process may be writing the store.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_dump(
    device: *const c_char,
    options: *const barelog_options,
    new_entries: Option<&mut MaybeUninit<*mut barelog_entries>>,
) -> barelog_status {
    list(Some(&device), "device", new_entries, |&device| {
        // SAFETY: the header's contract.
        let (device, options) = unsafe { (locator(device, "device")?, options::read(options)?) };
        let mut rows = Vec::new();
        barelog::dump(device, options, |Structure { kind, bytes, text, .. }| {
            rows.push((kind.into(), text.into(), bytes.first().map_or(0, |run| run.start)));
            ControlFlow::Continue(())
        })?;
        Ok(rows)
    })
}
