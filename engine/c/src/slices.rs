//! Makes, lists and removes the slices of a device.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use barelog::slices::{self, Layout};
use barelog::{Action, Error};

use crate::arguments::{self, Out, locator, utf8};
use crate::boundary::{call, submit};
use crate::lists::Owner;
use crate::options::{self, barelog_options};
use crate::status::Failure;
use crate::status::barelog_status::{self, BARELOG_UNKNOWN};

/// A named range of a device. As a device, it is "slice://NAME@DEVICE".
#[repr(C)]
pub struct barelog_device_slice {
    pub name: *const c_char,
    /// Its first byte on the device.
    pub start: u64,
    /// Its size in bytes.
    pub length: u64,
}

/// Slices, in the order of their addresses. They last until barelog_device_slices_free.
#[repr(C)]
pub struct barelog_device_slices {
    pub items: *const barelog_device_slice,
    pub count: usize,
}

/// Adds a blank slice for each of `count` names, all or none. Each has `length` bytes, rounded down
/// to whole MiB; with 0 they share the largest free range equally. The first begins at the byte
/// `start`, or with 0 wherever there is room. A device that has no slices yet must be blank, unless
/// the options have BARELOG_OPEN_OVERWRITE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_device_create_slices(
    device: *const c_char,
    names: *const *const c_char,
    count: usize,
    start: u64,
    length: u64,
    options: *const barelog_options,
) -> barelog_status {
    submit(|| {
        // SAFETY: the header's contract.
        let (device, names, options) = unsafe {
            (locator(device, "device")?, arguments::names(names, count)?, options::read(options)?)
        };
        let layout = if start == 0 { Layout::default() } else { Layout::default().start(start) };
        let layout = if length == 0 { layout } else { layout.size(length) };
        slices::create(device, &names, layout, options).map(drop).map_err(failed_change)
    })
}

/// The slices of a device. Gives BARELOG_NOT_FOUND if it has no slice table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_device_list_slices(
    device: *const c_char,
    options: *const barelog_options,
    new_slices: Option<&mut MaybeUninit<*mut barelog_device_slices>>,
) -> barelog_status {
    call(|| {
        let new_slices = Out::new(new_slices, "new_slices")?;
        // SAFETY: the header's contract.
        let (device, options) = unsafe { (locator(device, "device")?, options::read(options)?) };
        let mut found = slices::list(device, options)?;
        let item = |slice: &mut slices::Slice| {
            slice.name.push('\0');
            let name = slice.name.as_ptr().cast();
            barelog_device_slice { name, start: slice.start, length: slice.size }
        };
        let items: Vec<_> = found.iter_mut().map(item).collect();
        let head = barelog_device_slices { items: items.as_ptr(), count: items.len() };
        Owner { head, memory: Box::new((items, found)) }.give(new_slices)
    })
}

/// Frees a list of slices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_device_slices_free(list: *mut barelog_device_slices) {
    // SAFETY: the header's contract.
    unsafe { Owner::free(list) }
}

/// Removes a slice that is not open. It must be blank, unless the options have
/// BARELOG_OPEN_OVERWRITE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_device_remove_slice(
    device: *const c_char,
    name: *const c_char,
    options: *const barelog_options,
) -> barelog_status {
    submit(|| {
        // SAFETY: the header's contract.
        let (device, name, options) =
            unsafe { (locator(device, "device")?, utf8(name)?, options::read(options)?) };
        slices::remove(device, name, options).map_err(failed_change)
    })
}

/// Removes every slice in the same way, and then their table, which leaves the device blank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_device_remove_all_slices(
    device: *const c_char,
    options: *const barelog_options,
) -> barelog_status {
    submit(|| {
        // SAFETY: the header's contract.
        let (device, options) = unsafe { (locator(device, "device")?, options::read(options)?) };
        slices::remove_all(device, options).map_err(failed_change)
    })
}

/// A write of the table that fails may have taken effect.
fn failed_change(error: Error) -> Failure {
    match error {
        Error::Io(cause) if cause.action != Action::Read => {
            Failure(BARELOG_UNKNOWN, format!("{cause}; list the slices to see what has changed"))
        }
        _ => error.into(),
    }
}
