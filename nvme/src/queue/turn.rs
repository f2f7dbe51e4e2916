//! The parts of polling that may block, as values that can leave the queue for a while.
//!
//! A queue behind a lock lends these out, so that other threads can submit while one waits.

use std::sync::Arc;
use std::time::Duration;

use super::{LONGEST_WAIT, Queue};
use crate::Wakeup;
use crate::backend::{Backend, Blocking, Finished, Transfer};

/// How often to look at another queue's progress while a proof waits for it.
const PEER_WAIT: Duration = Duration::from_micros(50);

/// The back end, with the transfers to hand it and the ends that it has reported.
pub(super) struct Port {
    pub(super) backend: Box<dyn Backend>,
    pub(super) wakeup: Wakeup,
    /// When the current turn began.
    pub(super) now: Duration,
    pub(super) starting: Vec<Transfer>,
    pub(super) finished: Vec<Finished>,
}

impl Port {
    fn run(&mut self, patience: Duration) {
        self.backend.set_time(self.now);
        for transfer in self.starting.drain(..) {
            // SAFETY: the queue keeps a transfer's buffer, and lets nobody else write to it (or
            // read it, if the device writes), until it learns of the transfer's end. If the
            // queue is dropped before that, it leaks the buffer.
            unsafe { self.backend.submit(transfer) };
        }
        self.backend.poll(&mut self.finished, patience, &self.wakeup);
    }
}

/// One exchange with the device, from [`Queue::begin_turn`].
#[must_use = "the queue cannot reach its device until the turn is ended"]
pub struct Turn {
    port: Box<Port>,
    queue: u64,
    /// The time to the next deadline.
    longest: Duration,
}

impl Turn {
    /// Starts the staged commands, and collects what has ended. If nothing has, it waits for at
    /// most `patience`, or until the queue's [`Wakeup`]; it may return early.
    #[inline]
    pub fn run(&mut self, patience: Duration) {
        self.port.run(patience.min(self.longest));
    }
}

/// One transfer, to be made as a plain system call. See
/// [`Queue::begin_blocking_call`].
#[must_use = "the command does not complete until the call is ended"]
pub struct BlockingCall {
    device: Arc<dyn Blocking>,
    transfer: Transfer,
    queue: u64,
    finished: Option<Finished>,
}

impl BlockingCall {
    /// Makes the call, once, however long it takes.
    pub fn run(&mut self) {
        self.outcome();
    }

    fn outcome(&mut self) -> Finished {
        *self.finished.get_or_insert_with(|| {
            // SAFETY: as in `Port::run`; the queue learns of the end only by taking this value.
            let result = unsafe { self.device.call(&self.transfer) };
            Finished { id: self.transfer.id, result }
        })
    }
}

impl Queue {
    /// Splits [`wait`](Self::wait) in three, so that the middle, [`Turn::run`], needs no access to
    /// the queue. Returns `None` during another turn.
    pub fn begin_turn(&mut self) -> Option<Turn> {
        self.turn(0)
    }

    /// A turn that does not wait if more than `known` completions are ready.
    #[inline]
    pub(super) fn turn(&mut self, known: usize) -> Option<Turn> {
        let mut port = self.port.take()?;
        // This lies between a completion and the next doorbell, and only deadlines depend on it.
        let now = self.clock.roughly_elapsed();
        (port.now, self.started_early) = (now, false);
        let staged = self.flight.has_staged();
        self.flight.start_all(now, &mut port.starting);
        let refused = staged && !self.flight.is_busy();
        let longest = if self.flight.completions.len() > known || refused {
            Duration::ZERO
        } else if std::mem::take(&mut self.waits_for_peer) {
            PEER_WAIT
        } else {
            self.flight.next_check.saturating_sub(now).min(LONGEST_WAIT)
        };
        Some(Turn { port, queue: self.id, longest })
    }

    /// Takes a turn back, with what it collected.
    ///
    /// # Panics
    /// If the turn is another queue's.
    #[inline]
    pub fn end_turn(&mut self, turn: Turn) {
        assert_eq!(turn.queue, self.id, "a turn must end on the queue that began it");
        let mut port = turn.port;
        let quiet = port.finished.is_empty();
        port.finished.drain(..).for_each(|finished| self.flight.finish(finished));
        self.port = Some(port);
        // A busy queue saves reading the clock twice a poll, yet looks at its deadlines in time.
        if quiet || turn.longest.is_zero() {
            self.check_deadlines();
        }
    }

    /// Whether a turn has anything to start or to collect. Blocking calls need none, only
    /// [`check_deadlines`](Self::check_deadlines).
    pub fn needs_turn(&self) -> bool {
        self.flight.has_staged() || (self.is_busy() && self.flight.in_device() > self.calls_out)
    }

    /// Fails the commands that are past their deadlines, as a turn does.
    pub fn check_deadlines(&mut self) {
        self.flight.expire(self.clock.elapsed());
    }

    /// Whether [`begin_blocking_call`](Self::begin_blocking_call) ever returns a call.
    pub fn has_blocking_calls(&self) -> bool {
        self.blocking.is_some()
    }

    /// If just one short command above normal priority is unfinished, and it has yet to start,
    /// lends it out as a plain system call. For a lone write that beats the ring, and the thread
    /// that waits for it needs no other. It may run beside a turn.
    pub fn begin_blocking_call(&mut self) -> Option<BlockingCall> {
        let (device, line) = (self.blocking.as_ref()?, self.flight.lone_awaited()?);
        let transfer = self.flight.start(line, self.clock.elapsed())?;
        self.calls_out += 1;
        Some(BlockingCall { device: Arc::clone(device), transfer, queue: self.id, finished: None })
    }

    /// Takes a blocking call back, and runs it first if nobody has.
    ///
    /// # Panics
    /// If the call is another queue's.
    pub fn end_blocking_call(&mut self, mut call: BlockingCall) {
        assert_eq!(call.queue, self.id, "a call must end on the queue that began it");
        self.calls_out -= 1;
        self.flight.finish(call.outcome());
    }
}
