//! Opens and closes a store.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use barelog::{Key, Locator, Options, Store};

use crate::arguments::{Out, locator, require};
use crate::boundary::{call, free, submit};
use crate::options::{self, barelog_options};
use crate::status::{Failure, barelog_status};
use crate::token::barelog_token;

/// An open store. In a child of fork(), calls on the parent's store fail.
pub struct barelog_store(pub(crate) Store);

/// # Safety
///
/// The header's contract.
unsafe fn start(
    device: *const c_char,
    options: *const barelog_options,
    new_store: Option<&mut MaybeUninit<*mut barelog_store>>,
    open: fn(Locator, Options) -> barelog::Result<Store>,
) -> barelog_status {
    call(|| {
        let new_store = Out::new(new_store, "new_store")?;
        // SAFETY: the header's contract.
        let (device, options) = unsafe { (locator(device, "device")?, options::read(options)?) };
        new_store.give(barelog_store(open(device, options)?))
    })
}

/// Opens a store, and recovers it if it was not closed. `device` is a path,
/// "vfio://0000:01:00.0" or "slice://NAME@DEVICE". `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_open(
    device: *const c_char,
    options: *const barelog_options,
    new_store: Option<&mut MaybeUninit<*mut barelog_store>>,
) -> barelog_status {
    // SAFETY: the header's contract.
    unsafe { start(device, options, new_store, Store::open) }
}

/// Makes a store on a missing file, or on a file or device whose first and last MiB are zeros and
/// which has no trace of a store.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_create(
    device: *const c_char,
    options: *const barelog_options,
    new_store: Option<&mut MaybeUninit<*mut barelog_store>>,
) -> barelog_status {
    // SAFETY: the header's contract.
    unsafe { start(device, options, new_store, Store::create) }
}

/// Opens a store, or makes one where barelog_store_create would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_open_or_create(
    device: *const c_char,
    options: *const barelog_options,
    new_store: Option<&mut MaybeUninit<*mut barelog_store>>,
) -> barelog_status {
    // SAFETY: the header's contract.
    unsafe { start(device, options, new_store, Store::open_or_create) }
}

/// Makes a store in memory, for tests. It is gone once it is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_in_memory(
    options: *const barelog_options,
    new_store: Option<&mut MaybeUninit<*mut barelog_store>>,
) -> barelog_status {
    call(|| {
        let new_store = Out::new(new_store, "new_store")?;
        // SAFETY: the header's contract.
        let options = unsafe { options::read(options) }?;
        new_store.give(barelog_store(Store::in_memory_with(options)?))
    })
}

/// Has `new_key`, of BARELOG_KEY_LENGTH bytes, open a closed store in the place of the key in
/// `options`. No record is rewritten. After a crash, call it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_rekey(
    device: *const c_char,
    new_key: *const u8,
    options: *const barelog_options,
) -> barelog_status {
    submit(|| {
        // SAFETY: the header's contract, with that many bytes at `new_key`.
        let (device, new_key, options) = unsafe {
            (
                locator(device, "device")?,
                new_key.cast::<[u8; _]>().as_ref(),
                options::read(options)?,
            )
        };
        require!(new_key);
        if *new_key == [0; _] {
            return Err(Failure::invalid("`new_key` is all zeros; fill it with random bytes"));
        }
        Ok(barelog::rekey(device, Key::new(new_key), options)?)
    })
}

/// Raises the cap to `max_size`, or with 0 removes it, and takes in a device that has become larger.
/// The space can be used when the token resolves.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_grow(
    store: Option<&barelog_store>,
    max_size: u64,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    submit(|| {
        let new_token = Out::new(new_token, "new_token")?;
        require!(store);
        new_token.give(store.0.grow((max_size > 0).then_some(max_size))?)
    })
}

/// Asks for a checkpoint that covers all that was submitted so far. They also run by themselves.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_checkpoint(
    store: Option<&barelog_store>,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    call(|| {
        let new_token = Out::new(new_token, "new_token")?;
        require!(store);
        new_token.give(store.0.checkpoint()?)
    })
}

/// Asks for a compaction, which wins back the space between records, and shortens a file to about
/// what it holds. Appends and reads go on meanwhile. The store also compacts by itself.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_compact(
    store: Option<&barelog_store>,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    call(|| {
        let new_token = Out::new(new_token, "new_token")?;
        require!(store);
        new_token.give(store.0.compact()?)
    })
}

/// A non-blocking eventfd. It becomes readable when a token or a read that was BARELOG_PENDING, or
/// a submission that was BARELOG_BUSY, is worth another try. Read its 8 bytes first, and then look.
///
/// It is the store's: do not close it, and do not use it after barelog_store_free.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_eventfd(
    store: Option<&barelog_store>,
    fd: Option<&mut MaybeUninit<c_int>>,
) -> barelog_status {
    call(|| {
        require!(store, fd);
        fd.write(store.0.eventfd()?.as_raw_fd());
        Ok(())
    })
}

/// Finishes what is in flight, makes a checkpoint, and releases the device. The store's handles
/// give BARELOG_CLOSED from then on, and must still be freed. After a failure, what was
/// acknowledged is safe all the same.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_close(store: Option<&barelog_store>) -> barelog_status {
    submit(|| {
        require!(store);
        Ok(store.0.clone().close()?)
    })
}

/// A store that was not closed is closed when this handle and its partitions, writers and readers
/// are all freed.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_free(store: Option<Box<barelog_store>>) {
    free(store);
}
