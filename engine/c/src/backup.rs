//! Backups, their restoration, and the scrub.

use std::ffi::c_char;

use crate::arguments::{locator, locators, require};
use crate::boundary::{call, submit};
use crate::options::{self, barelog_options};
use crate::status::barelog_status;
use crate::store::barelog_store;

/// Writes and verifies a backup, on this thread, of all that was submitted before the call. The
/// store goes on meanwhile. `backup` is a new or empty file, an earlier backup, or a blank device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_backup(
    store: Option<&barelog_store>,
    backup: *const c_char,
) -> barelog_status {
    call(|| {
        require!(store);
        // SAFETY: the header's contract.
        store.0.backup(unsafe { locator(backup, "backup") }?, |_| {})?;
        Ok(())
    })
}

/// Like barelog_store_backup, but it copies only what the earlier backup `base` and its own bases
/// lack. `backup` must not be a backup already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_backup_since(
    store: Option<&barelog_store>,
    base: *const c_char,
    backup: *const c_char,
) -> barelog_status {
    call(|| {
        require!(store);
        // SAFETY: the header's contract.
        let (base, backup) = unsafe { (locator(base, "base")?, locator(backup, "backup")?) };
        store.0.backup_since(base, backup, |_| {})?;
        Ok(())
    })
}

/// Verifies a backup, and makes a store of it where barelog_store_create would. Open it afterwards.
/// After a failure, a device that it had begun to overwrite holds no store until it is restored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_restore(
    backup: *const c_char,
    device: *const c_char,
    options: *const barelog_options,
) -> barelog_status {
    submit(|| {
        // SAFETY: the header's contract.
        let (backup, device, options) = unsafe {
            (locator(backup, "backup")?, locator(device, "device")?, options::read(options)?)
        };
        barelog::restore(backup, device, options, |_| {})?;
        Ok(())
    })
}

/// The same from a full backup and the incremental ones that follow it, in any order. All are
/// verified first. If a link is missing, this gives BARELOG_NOT_FOUND, and the message names it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barelog_store_restore_chain(
    backups: *const *const c_char,
    count: usize,
    device: *const c_char,
    options: *const barelog_options,
) -> barelog_status {
    submit(|| {
        // SAFETY: the header's contract.
        let (backups, device, options) = unsafe {
            (
                locators(backups, count, "backups")?,
                locator(device, "device")?,
                options::read(options)?,
            )
        };
        barelog::restore_chain(backups, device, options, |_| {})?;
        Ok(())
    })
}

/// Reads and checks all that the store holds, and waits for that. Damage is no failure here:
/// barelog_store_damage lists it.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_store_scrub(store: Option<&barelog_store>) -> barelog_status {
    call(|| {
        require!(store);
        store.0.scrub()?;
        Ok(())
    })
}
