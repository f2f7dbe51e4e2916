//! The parts of polling that may block, as values that can leave the queue for a while.
//!
//! A queue behind a lock lends these out, so that other threads can submit while one waits.

use std::sync::Arc;
use std::time::Duration;

use crate::Wakeup;
use crate::interface::{Backend, Blocking, Finished, Transfer};

/// The back end, with the transfers to hand it and the ends that it has reported.
pub(super) struct Poller {
    pub(super) backend: Box<dyn Backend>,
    pub(super) wakeup: Wakeup,
    /// When the current poll began.
    pub(super) now: Duration,
    pub(super) starting: Vec<Transfer>,
    pub(super) finished: Vec<Finished>,
}

impl Poller {
    fn run(&mut self, timeout: Duration) {
        self.backend.set_time(self.now);
        for transfer in self.starting.drain(..) {
            // SAFETY: the queue keeps a transfer's buffer, and lets nobody else write to it (or
            // read it, if the device writes), until it learns of the transfer's end. If the
            // queue is dropped before that, it leaks the buffer.
            unsafe { self.backend.submit(transfer) };
        }
        self.backend.poll(&mut self.finished, timeout, &self.wakeup);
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
    finished: Option<Finished>,
}

impl BlockingCall {
    pub(super) fn new(device: Arc<dyn Blocking>, transfer: Transfer, queue: u64) -> Self {
        Self { device, transfer, queue, finished: None }
    }

    /// Makes the call, once, however long it takes.
    pub fn run(&mut self) {
        self.outcome();
    }

    pub(super) fn outcome(&mut self) -> Finished {
        *self.finished.get_or_insert_with(|| {
            // SAFETY: as in `Poller::run`; the queue learns of the end only by taking this value.
            let result = unsafe { self.device.call(&self.transfer) };
            Finished { id: self.transfer.id, result }
        })
    }
}
