//! Encrypts what a queue writes, and decrypts what it reads.
//!
//! Both happen in a [`Turn`](super::Turn) or a blocking call, so a queue that is behind a lock does
//! neither under it. A write goes out from a copy, since others may be reading its buffer.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{mem, slice};

use crate::interface::{Backend, Blocking, Finished, Transfer};
use crate::{Action, Address, Buffer, Pool, Status, Wakeup};

/// The device starts on what is encrypted once that is this many bytes, while the rest follows.
const WORTH_STARTING: u64 = 128 << 10;

/// A cipher that keeps lengths, and whose output for a sector depends on that sector and its
/// address alone. So a torn write harms no more than it does in clear.
pub trait Cipher: Send + Sync {
    /// Fills `target` with what `clear` becomes at `address`. Both are the same whole sectors.
    fn encrypt(&self, address: Address, clear: &[u8], target: &mut [u8]);

    /// Decrypts the whole sectors that were read at `address`.
    fn decrypt(&self, address: Address, bytes: &mut [u8]);
}

/// What a queue's turns and its blocking calls share.
pub(super) struct Layer {
    pub(super) cipher: Arc<dyn Cipher>,
    /// The address on the device of the queue's address 0.
    pub(super) start: u64,
    /// The owner of the registrations that the device knows.
    pub(super) owner: u64,
    /// For the copies.
    pub(super) pool: Mutex<Pool>,
}

impl Layer {
    fn address_of(&self, transfer: &Transfer) -> Address {
        Address(transfer.extent.start.0 - self.start)
    }

    /// The transfer that the device is to get in the place of this one, and its buffer if that is
    /// a copy.
    ///
    /// # Safety
    /// The transfer's memory must be valid, and free of conflicting access, during the call.
    unsafe fn prepare(&self, transfer: Transfer) -> Result<(Transfer, Option<Buffer>), Status> {
        if transfer.in_clear || !transfer.action.is_write() {
            return Ok((transfer, None));
        }
        let length = transfer.extent.length as usize;
        let copy = self.pool.lock().unwrap_or_else(PoisonError::into_inner).take_past_limit(length);
        let mut copy = copy.map_err(|_| Status::Os(libc::ENOMEM))?;
        // SAFETY: the caller vouches for a write's memory, which is this long.
        let clear = unsafe { slice::from_raw_parts(transfer.data, length) };
        self.cipher.encrypt(self.address_of(&transfer), clear, &mut copy);
        let (mapping, offset) = copy.position();
        let (data, registered) = mapping.for_transfer(offset, self.owner);
        Ok((Transfer { data, registered, ..transfer }, Some(copy)))
    }

    /// Decrypts what a transfer has read.
    ///
    /// # Safety
    /// The transfer must have succeeded, and its memory must still be valid and its alone.
    unsafe fn complete(&self, transfer: &Transfer) {
        if transfer.action == Action::Read && !transfer.in_clear {
            let length = transfer.extent.length as usize;
            // SAFETY: the caller vouches for a read's memory, and the device is done with it.
            let bytes = unsafe { slice::from_raw_parts_mut(transfer.data, length) };
            self.cipher.decrypt(self.address_of(transfer), bytes);
        }
    }
}

/// The layer, between a queue's poller and its back end.
pub(super) struct Encryption {
    layer: Arc<Layer>,
    /// By id, the transfers that the back end has.
    in_flight: Vec<Option<(Transfer, Option<Buffer>)>>,
    /// The device is known to touch no memory any more.
    pub(super) stopped: bool,
}

impl Encryption {
    pub(super) fn new(layer: Arc<Layer>, depth: usize) -> Self {
        Self { layer, in_flight: (0..depth).map(|_| None).collect(), stopped: false }
    }

    /// Submits `starting` and polls, as the poller would without the layer.
    ///
    /// # Safety
    /// As for [`Backend::submit`], for each transfer, until it is among `finished`.
    pub(super) unsafe fn exchange(
        &mut self,
        backend: &mut dyn Backend,
        (starting, finished): (&mut Vec<Transfer>, &mut Vec<Finished>),
        mut timeout: Duration,
        wakeup: &Wakeup,
    ) {
        let (known, mut unstarted) = (finished.len(), 0);
        for transfer in starting.drain(..) {
            if unstarted >= WORTH_STARTING {
                backend.poll(finished, Duration::ZERO, wakeup);
                // That poll may have taken the wake-up that the last would wait for.
                (unstarted, timeout) = (0, Duration::ZERO);
            }
            // SAFETY: the caller vouches for the memory.
            match unsafe { self.layer.prepare(transfer) } {
                Ok((transfer, copy)) => {
                    unstarted += copy.as_ref().map_or(0, |copy| copy.len() as u64);
                    self.in_flight[usize::from(transfer.id)] = Some((transfer, copy));
                    // SAFETY: the memory is the caller's, or a copy that stays in `in_flight` until
                    // the transfer's end is reported. Without such a report, `drop` leaks it.
                    unsafe { backend.submit(transfer) };
                }
                Err(status) => {
                    finished.push(Finished { id: transfer.id, result: Err(status) });
                    timeout = Duration::ZERO;
                }
            }
        }
        backend.poll(finished, timeout, wakeup);
        for Finished { id, result } in &finished[known..] {
            if let (Some((transfer, _)), Ok(())) = (self.in_flight[usize::from(*id)].take(), result)
            {
                // SAFETY: it has succeeded, and the queue has yet to hear of that.
                unsafe { self.layer.complete(&transfer) };
            }
        }
    }
}

impl Drop for Encryption {
    fn drop(&mut self) {
        if !self.stopped {
            self.in_flight.drain(..).flatten().for_each(mem::forget);
        }
    }
}

/// The layer, over a back end's blocking calls.
pub(super) struct EncryptedCalls(pub(super) Arc<Layer>, pub(super) Arc<dyn Blocking>);

impl Blocking for EncryptedCalls {
    unsafe fn call(&self, transfer: &Transfer) -> Result<(), Status> {
        let Self(layer, device) = self;
        // SAFETY: the caller vouches for the memory during this call, and the copy lives as long.
        unsafe {
            let (transfer, _copy) = layer.prepare(*transfer)?;
            device.call(&transfer)?;
            layer.complete(&transfer);
        }
        Ok(())
    }
}
