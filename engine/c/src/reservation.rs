//! A record that the caller builds in the store's own memory.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use barelog::Reservation;

use crate::arguments::{Out, require};
use crate::boundary::{call, free};
use crate::status::Failure;
use crate::status::barelog_status::{self, BARELOG_STALE_HANDLE};
use crate::token::barelog_token;
use crate::writer::{barelog_writer, write};

/// Room for one record, to be filled in place.
pub struct barelog_reservation(Option<Reservation>);

/// Reserves `length` bytes, aligned to 64. `*memory` is the library's, and yours to write until the
/// reservation is committed or freed.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_writer_reserve(
    writer: Option<&mut barelog_writer>,
    length: usize,
    memory: Option<&mut MaybeUninit<*mut c_void>>,
    new_reservation: Option<&mut MaybeUninit<*mut barelog_reservation>>,
) -> barelog_status {
    call(|| {
        let memory = memory.map(|memory| memory.write(ptr::null_mut()));
        let new_reservation = Out::new(new_reservation, "new_reservation")?;
        require!(writer, memory);
        let mut reservation = writer.get()?.reserve(length)?;
        *memory = reservation.as_mut_ptr().cast();
        new_reservation.give(barelog_reservation(Some(reservation)))
    })
}

/// Appends the first `length` bytes of a reservation as a record, which uses it up. After a failure
/// other than BARELOG_UNKNOWN those bytes, and no more, are still yours, and can be committed again.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_writer_commit(
    writer: Option<&mut barelog_writer>,
    reservation: Option<&mut barelog_reservation>,
    length: usize,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    write(writer, new_token, |writer| {
        require!(reservation);
        let used_up = || Failure(BARELOG_STALE_HANDLE, "the reservation is committed".into());
        let record = reservation.0.as_mut().ok_or_else(used_up)?;
        if length > record.len() {
            let reserved = record.len();
            return Err(Failure::invalid(format!(
                "{length} bytes are more than the {reserved} reserved"
            )));
        }
        record.truncate(length);
        let token = writer.commit(record)?;
        reservation.0 = None;
        Ok(token)
    })
}

/// Frees the handle. If it was not committed, nothing is stored.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_reservation_free(reservation: Option<Box<barelog_reservation>>) {
    free(reservation);
}
