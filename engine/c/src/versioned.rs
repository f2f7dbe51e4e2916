//! Structs that may grow: the caller's `size` says which release's fields it has.
//!
//! Every field is a `u64` or fills several, the first is `size`, and zero always means the default, or nothing.

use std::slice;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::arguments::null;
use crate::status::{Failure, Result};

const FIELD: usize = size_of::<u64>();
/// No struct will grow beyond this, so a larger size is one that was never set.
const LARGEST: usize = 4096;

/// # Safety
///
/// `start` is null, or points to a struct whose `size` is set.
unsafe fn size_at<T>(start: *const T, argument: &str) -> Result<usize> {
    // SAFETY: the caller vouches for the first field.
    let size = *unsafe { start.cast::<u64>().as_ref() }.ok_or_else(|| null(argument))?;
    let sound = |size: &usize| (FIELD..=LARGEST).contains(size) && size.is_multiple_of(FIELD);
    usize::try_from(size).ok().filter(sound).ok_or_else(|| {
        Failure::invalid(format!("`{argument}->size` is {size}; set it to the struct's sizeof"))
    })
}

/// Takes a struct from the caller. Fields that it lacks are zero, and those that this release
/// lacks must be.
///
/// # Safety
///
/// `start` is null, or points to as many initialized bytes as its `size` says.
pub(crate) unsafe fn read<T: FromBytes + IntoBytes>(start: *const T, argument: &str) -> Result<T> {
    // SAFETY: the caller vouches for the bytes, and `size_at` refuses null.
    let theirs = unsafe { slice::from_raw_parts(start.cast::<u8>(), size_at(start, argument)?) };
    let (known, unknown) = theirs.split_at(theirs.len().min(size_of::<T>()));
    if unknown.iter().any(|&byte| byte != 0) {
        return Err(Failure::invalid(format!(
            "`{argument}` sets a field that this release does not have; upgrade libbarelog"
        )));
    }
    let mut ours = T::new_zeroed();
    ours.as_mut_bytes()[..known.len()].copy_from_slice(known);
    Ok(ours)
}

/// Fills the fields that the caller's struct has, with zero where this release has none. Its `size`
/// stays.
///
/// # Safety
///
/// `start` is null, or points to as many writable bytes as its `size` says.
pub(crate) unsafe fn write<T: IntoBytes + Immutable>(
    start: *mut T,
    argument: &str,
    ours: T,
) -> Result<()> {
    // SAFETY: the caller vouches for the bytes, `size_at` refuses null, and both ranges lie within
    // that size.
    unsafe {
        let size = size_at(start, argument)?;
        let known = &ours.as_bytes()[FIELD..size.min(size_of::<T>())];
        let fields = start.cast::<u8>().add(FIELD);
        fields.write_bytes(0, size - FIELD);
        fields.copy_from_nonoverlapping(known.as_ptr(), known.len());
    }
    Ok(())
}
