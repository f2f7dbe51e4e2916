//! How a queue polls: it starts what is staged, waits, and collects what has ended.

use std::sync::Arc;
use std::time::Duration;

use super::{Barrier, BlockingCall, Command, Proof, Queue, Turn, Verdict};
use crate::{Buffer, IoError};

/// The longest that one wait lasts, whatever the caller asks for.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// How often to look at another queue's progress while a proof waits for it.
const PEER_WAIT: Duration = Duration::from_micros(50);

impl Queue {
    /// Starts what was submitted and collects what has ended, without waiting.
    pub fn poll(&mut self) {
        self.wait(Duration::ZERO);
    }

    /// Like [`poll`](Self::poll), but if no completion is ready it waits for at most `timeout`.
    /// It may return early.
    pub fn wait(&mut self, timeout: Duration) {
        if let Some(mut turn) = self.begin_turn() {
            turn.run(timeout);
            self.end_turn(turn);
        }
    }

    /// Polls until the barrier is decided. The completions that arrive meanwhile are kept.
    pub fn wait_for_proof(&mut self, mut barrier: Barrier) -> Result<Proof, IoError> {
        loop {
            match self.prove(barrier) {
                Verdict::Pending(again) => barrier = again,
                Verdict::Proven(proof) => return Ok(proof),
                Verdict::Failed(error) => return Err(error),
            }
            self.wait_for_device();
        }
    }

    /// Submits a command and polls until it completes. Other completions are kept.
    pub fn run(&mut self, command: Command) -> Result<Option<Buffer>, IoError> {
        let ticket = self.submit(command);
        loop {
            let completions = &mut self.in_flight.completions;
            let index = completions.iter().position(|completion| completion.ticket == ticket);
            if let Some(completion) = index.and_then(|index| completions.remove(index)) {
                return completion.result.map(|()| completion.buffer);
            }
            self.wait_for_device();
        }
    }

    /// Splits [`wait`](Self::wait) in three, so that the middle, [`Turn::run`], needs no access to
    /// the queue. Returns `None` during another turn, and in a child of `fork`.
    pub fn begin_turn(&mut self) -> Option<Turn> {
        self.begin_poll(0)
    }

    /// Begins a poll that does not wait if more than `known` completions are ready.
    #[inline]
    fn begin_poll(&mut self, known: usize) -> Option<Turn> {
        if let Err(status) = self.check_process() {
            self.started_early = false;
            self.in_flight.fail_all(status);
            return None;
        }
        let mut poller = self.poller.take()?;
        // This lies between a completion and the next doorbell, and only deadlines depend on it.
        let now = self.clock.roughly_elapsed();
        (poller.now, self.started_early) = (now, false);
        let staged = self.in_flight.has_staged();
        self.in_flight.start_all(now, &mut poller.starting);
        let refused = staged && !self.in_flight.is_busy();
        let longest = if self.in_flight.completions.len() > known || refused {
            Duration::ZERO
        } else if std::mem::take(&mut self.waits_for_peer) {
            PEER_WAIT
        } else {
            self.in_flight.next_check.saturating_sub(now).min(LONGEST_WAIT)
        };
        Some(Turn { poller, queue: self.id, longest })
    }

    /// Takes a turn back, with what it collected.
    ///
    /// # Panics
    /// If the turn is another queue's.
    #[inline]
    pub fn end_turn(&mut self, turn: Turn) {
        assert_eq!(turn.queue, self.id, "a turn must end on the queue that began it");
        let mut poller = turn.poller;
        if let Err(status) = self.check_process() {
            return self.in_flight.fail_all(status);
        }
        let quiet = poller.finished.is_empty();
        poller.finished.drain(..).for_each(|finished| self.in_flight.finish(finished));
        self.poller = Some(poller);
        // A busy queue saves reading the clock twice a poll, yet looks at its deadlines in time.
        if quiet || turn.longest.is_zero() {
            self.check_deadlines();
        }
    }

    /// Whether a turn has anything to start or to collect. Blocking calls need none, only
    /// [`check_deadlines`](Self::check_deadlines).
    pub fn needs_turn(&self) -> bool {
        self.in_flight.has_staged()
            || (self.is_busy() && self.in_flight.in_device() > self.blocking_calls)
    }

    /// Fails the commands that are past their deadlines, as a poll does.
    pub fn check_deadlines(&mut self) {
        self.in_flight.expire(self.clock.elapsed());
    }

    /// Whether [`begin_blocking_call`](Self::begin_blocking_call) ever returns a call.
    pub fn has_blocking_calls(&self) -> bool {
        self.blocking.is_some()
    }

    /// If just one short command above normal priority is unfinished, and it has yet to start,
    /// lends it out as a plain system call. For a lone write that beats the ring, and the thread
    /// that waits for it needs no other. It may run beside a turn.
    pub fn begin_blocking_call(&mut self) -> Option<BlockingCall> {
        let (device, class) = (self.blocking.as_ref()?, self.in_flight.single_foreground()?);
        let transfer = self.in_flight.start(class, self.clock.elapsed())?;
        self.blocking_calls += 1;
        Some(BlockingCall::new(Arc::clone(device), transfer, self.id, self.process))
    }

    /// Takes a blocking call back, and runs it first if nobody has.
    ///
    /// # Panics
    /// If the call is another queue's.
    pub fn end_blocking_call(&mut self, mut call: BlockingCall) {
        assert_eq!(call.queue, self.id, "a call must end on the queue that began it");
        self.blocking_calls -= 1;
        match self.check_process() {
            Ok(()) => self.in_flight.finish(call.outcome()),
            Err(status) => self.in_flight.fail_all(status),
        }
    }

    /// Waits although completions are ready.
    fn wait_for_device(&mut self) {
        let ready = self.in_flight.completions.len();
        let Some(mut turn) = self.begin_poll(ready) else {
            // In a child of `fork`, every command has just failed.
            return assert!(
                !self.process.is_current(),
                "a blocking wait during a turn would never end"
            );
        };
        turn.run(LONGEST_WAIT);
        self.end_turn(turn);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !self.process.is_current() {
            return;
        }
        self.in_flight.cancel_staged();
        while self.poller.is_some() && self.in_flight.is_busy() {
            self.wait_for_device();
        }
        let idle = self.in_flight.in_device() == 0;
        // A blocking call that is still out holds the file, and no back end can stop it.
        let stopped = self.poller.as_mut().is_some_and(|poller| poller.backend.close(idle));
        self.in_flight.stopped = idle || (stopped && self.blocking_calls == 0);
        if let Some(encryption) = self.poller.as_mut().and_then(|poller| poller.encryption.as_mut())
        {
            encryption.stopped = self.in_flight.stopped;
        }
        // A write that is still in the device could land on top of the next writer's.
        if self.has_claim && idle {
            self.device.release(self.geometry().size);
        }
        if !idle && let Some(sharing) = &mut self.sharing {
            std::mem::forget(sharing.lock.take());
        }
        if !self.in_flight.stopped {
            tracing::warn!("the device still has transfers; their memory is never freed");
        }
    }
}
