//! The parts of polling that may block, as values that can leave the queue for a while.
//!
//! A queue behind a lock lends these out, so that other threads can submit while one waits.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use super::encryption::Encryption;
use crate::interface::{Backend, Blocking, Finished, Transfer};
use crate::{Process, Status, Wakeup};

/// The back end, with the transfers to hand it and the ends that it has reported.
pub(super) struct Poller {
    pub(super) backend: ManuallyDrop<Box<dyn Backend>>,
    pub(super) process: Process,
    pub(super) wakeup: Wakeup,
    /// When the current poll began.
    pub(super) now: Duration,
    pub(super) starting: Vec<Transfer>,
    pub(super) finished: Vec<Finished>,
    pub(super) encryption: Option<Encryption>,
}

impl Poller {
    fn run(&mut self, timeout: Duration) {
        if !self.process.is_current() {
            return;
        }
        self.backend.set_time(self.now);
        if let Some(encryption) = &mut self.encryption {
            let lists = (&mut self.starting, &mut self.finished);
            // SAFETY: as below.
            return unsafe {
                encryption.exchange(&mut **self.backend, lists, timeout, &self.wakeup)
            };
        }
        for transfer in self.starting.drain(..) {
            // SAFETY: the queue keeps a transfer's buffer, and lets nobody else write to it (or
            // read it, if the device writes), until it learns of the transfer's end. If the
            // queue is dropped before that, it leaks the buffer.
            unsafe { self.backend.submit(transfer) };
        }
        self.backend.poll(&mut self.finished, timeout, &self.wakeup);
    }
}

impl Drop for Poller {
    /// A child of `fork` has none of the back end's threads, descriptors or memory to free.
    fn drop(&mut self) {
        if self.process.is_current() {
            // SAFETY: the back end is not used again.
            unsafe { ManuallyDrop::drop(&mut self.backend) };
        }
    }
}

/// One poll of the device, from [`Queue::begin_turn`](crate::Queue::begin_turn).
#[must_use = "the queue cannot reach its device until the turn is ended"]
pub struct Turn {
    pub(super) poller: Box<Poller>,
    pub(super) queue: u64,
    /// The time to the next deadline.
    pub(super) longest: Duration,
}

impl Turn {
    /// Starts the staged commands, and collects what has ended. If nothing has, it waits for at
    /// most `timeout`, or until the queue's [`Wakeup`]; it may return early.
    #[inline]
    pub fn run(&mut self, timeout: Duration) {
        self.poller.run(timeout.min(self.longest));
    }
}

/// One transfer, to be made as a plain system call. See
/// [`Queue::begin_blocking_call`](crate::Queue::begin_blocking_call).
#[must_use = "the command does not complete until the call is ended"]
pub struct BlockingCall {
    device: Arc<dyn Blocking>,
    transfer: Transfer,
    pub(super) queue: u64,
    process: Process,
    finished: Option<Finished>,
}

impl BlockingCall {
    pub(super) fn new(
        device: Arc<dyn Blocking>,
        transfer: Transfer,
        queue: u64,
        process: Process,
    ) -> Self {
        Self { device, transfer, queue, process, finished: None }
    }

    /// Makes the call, once, however long it takes.
    pub fn run(&mut self) {
        self.outcome();
    }

    pub(super) fn outcome(&mut self) -> Finished {
        *self.finished.get_or_insert_with(|| {
            if !self.process.is_current() {
                return Finished { id: self.transfer.id, result: Err(Status::Forked) };
            }
            // SAFETY: as in `Poller::run`; the queue learns of the end only by taking this value.
            let result = unsafe { self.device.call(&self.transfer) };
            Finished { id: self.transfer.id, result }
        })
    }
}
