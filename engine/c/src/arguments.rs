//! Checks what C passes in, and hands results out.
//!
//! Each function checks all its arguments before it acts, so that a bad one changes nothing.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::time::{Duration, SystemTime};
use std::{ptr, slice};

use barelog::{Error, Locator};
use std::os::unix::ffi::OsStrExt;

use barelog::limits::{MAX_PAYLOAD, MAX_RECORDS};

use crate::status::barelog_status::BARELOG_NULL_POINTER;
use crate::status::{Failure, Result};

/// The timeout that never ends.
pub const BARELOG_FOREVER: u64 = u64::MAX;

/// Bytes that belong to someone else.
#[repr(C)]
pub struct barelog_slice {
    pub data: *const c_void,
    pub length: usize,
}

impl From<&[u8]> for barelog_slice {
    fn from(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr().cast(), length: bytes.len() }
    }
}

/// The offsets from `first` up to `end`, which is not among them.
#[repr(C)]
pub struct barelog_range {
    pub first: u64,
    pub end: u64,
}

impl From<Range<u64>> for barelog_range {
    fn from(Range { start, end }: Range<u64>) -> Self {
        Self { first: start, end }
    }
}

/// Replaces each of the named pointers by what it points to, or fails if one is null.
macro_rules! require {
    ($($pointer:ident),+) => {
        $(let $pointer = $pointer.ok_or_else(|| $crate::arguments::null(stringify!($pointer)))?;)+
    };
}
pub(crate) use require;

pub(crate) fn null(argument: &str) -> Failure {
    Failure(BARELOG_NULL_POINTER, format!("`{argument}` must not be NULL"))
}

/// Where a new handle goes. It holds null until it is given one.
pub(crate) struct Out<'a, T>(&'a mut *mut T);

impl<'a, T> Out<'a, T> {
    /// Comes before the other checks, so that the place is null after any failure.
    pub(crate) fn new(place: Option<&'a mut MaybeUninit<*mut T>>, argument: &str) -> Result<Self> {
        Ok(Self(place.ok_or_else(|| null(argument))?.write(ptr::null_mut())))
    }

    pub(crate) fn give(self, handle: impl Into<T>) -> Result<()> {
        self.give_raw(Box::into_raw(Box::new(handle.into())))
    }

    pub(crate) fn give_raw(self, handle: *mut T) -> Result<()> {
        *self.0 = handle;
        Ok(())
    }
}

/// # Safety
///
/// `start` is null, or points to `count` items that stay as they are for `'a`.
unsafe fn array<'a, T>(
    start: *const T,
    count: usize,
    limit: usize,
    argument: &'static str,
) -> Result<&'a [T]> {
    if count == 0 {
        Ok(&[])
    } else if start.is_null() {
        Err(null(argument))
    } else if count > limit {
        // Before anything is read, so that a length of -1 is an error and no crash.
        Err(Failure::too_large(argument, count, limit))
    } else {
        // SAFETY: the caller vouches for it, as it is not null.
        Ok(unsafe { slice::from_raw_parts(start, count) })
    }
}

/// # Safety
///
/// `data` is null, or points to `length` bytes that stay as they are for `'a`.
pub(crate) unsafe fn bytes<'a>(
    data: *const c_void,
    length: usize,
    argument: &'static str,
) -> Result<&'a [u8]> {
    // SAFETY: the caller vouches for the same.
    unsafe { array(data.cast(), length, MAX_PAYLOAD, argument) }
}

/// # Safety
///
/// `start` is null, or points to `count` slices. Each of them is as [`bytes`] needs it.
pub(crate) unsafe fn slices<'a>(
    start: *const barelog_slice,
    count: usize,
) -> Result<Vec<&'a [u8]>> {
    // SAFETY: the caller vouches for the array.
    let slices = unsafe { array(start, count, MAX_RECORDS, "slices") }?;
    // SAFETY: and for each slice in it.
    slices.iter().map(|slice| unsafe { bytes(slice.data, slice.length, "data") }).collect()
}

/// # Safety
///
/// `start` is null, or points to a C string that stays as it is for `'a`.
unsafe fn string<'a>(start: *const c_char, argument: &str) -> Result<&'a CStr> {
    // SAFETY: the caller vouches for it, as it is not null.
    if start.is_null() { Err(null(argument)) } else { Ok(unsafe { CStr::from_ptr(start) }) }
}

/// # Safety
///
/// As for [`string`].
pub(crate) unsafe fn utf8<'a>(name: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller vouches for the same.
    let name = unsafe { string(name, "name") }?;
    name.to_str()
        .map_err(|_| Failure::invalid(format!("a name must be UTF-8, and {name:?} is not")))
}

/// # Safety
///
/// `start` is null, or points to `count` pointers. Each of them is as [`string`] needs it.
pub(crate) unsafe fn names<'a>(start: *const *const c_char, count: usize) -> Result<Vec<&'a str>> {
    // SAFETY: the caller vouches for the array.
    let names = unsafe { array(start, count, MAX_RECORDS, "names") }?;
    // SAFETY: and for each string in it.
    names.iter().map(|&name| unsafe { utf8(name) }).collect()
}

/// A path need not be UTF-8.
///
/// # Safety
///
/// As for [`string`].
pub(crate) unsafe fn locator(text: *const c_char, argument: &str) -> Result<Locator> {
    // SAFETY: the caller vouches for the same.
    let text = unsafe { string(text, argument) }?;
    Ok(Locator::parse(OsStr::from_bytes(text.to_bytes())).map_err(Error::from)?)
}

/// # Safety
///
/// As for [`names`].
pub(crate) unsafe fn locators(
    start: *const *const c_char,
    count: usize,
    argument: &'static str,
) -> Result<Vec<Locator>> {
    // SAFETY: the caller vouches for the array.
    let texts = unsafe { array(start, count, MAX_RECORDS, argument) }?;
    // SAFETY: and for each string in it.
    texts.iter().map(|&text| unsafe { locator(text, argument) }).collect()
}

pub(crate) fn timeout(timeout_us: u64) -> Option<Duration> {
    (timeout_us != BARELOG_FOREVER).then(|| Duration::from_micros(timeout_us))
}

pub(crate) fn time(time_us: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(time_us)
}

pub(crate) fn microseconds(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn check_flags(flags: u64, known: u64) -> Result<()> {
    match flags & !known {
        0 => Ok(()),
        unknown => Err(Failure::invalid(format!("this release has no flags {unknown:#x}"))),
    }
}
