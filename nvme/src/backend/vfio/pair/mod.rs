//! The I/O path: one queue pair, which one thread at a time drives without a lock, an allocation
//! or a system call.

mod driver;
mod encode;

use std::sync::Arc;
use std::time::Duration;

pub(super) use self::driver::Driver;
use self::encode::Encoder;
use super::controller::ControllerError;
use super::pair_state::{PairState, State};
use super::ring::Ring;
use super::supervisor::Supervisor;
use crate::backend::spec::entry::{Completion, Submission};
use crate::interface::{Finished, Transfer};
use crate::{NvmeStatus, Status};

/// A command id is the transfer's id, and above it a count of that id's uses. So a completion
/// that comes twice is not taken for that of the id's next command.
const ID_BITS: u32 = 12;
const ID_MASK: u16 = (1 << ID_BITS) - 1;
/// How often a failed command is sent again.
const RETRIES: u8 = 4;
/// The pause before a retry, if the controller says "not now" and not for how long.
const POSTPONEMENT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Free,
    /// In `ready`, for the next doorbell.
    Ready,
    /// The controller has it.
    Sent,
    /// It failed, and is ready again at this time.
    BackingOff(Duration),
}

/// What is kept of a transfer from its submission to its end.
#[derive(Clone, Copy, Default)]
struct Tracker {
    submission: Submission,
    /// When the next step against its lateness is due.
    due: Duration,
    stage: Stage,
    command_id: u16,
    retries: u8,
    aborted: bool,
    /// Whether its failure may have cost the cache.
    syncs: bool,
}

struct Pair {
    queue: u16,
    shared: Arc<PairState>,
    supervisor: Supervisor,
    ring: Ring,
    encoder: Encoder,
    /// By transfer id.
    trackers: Box<[Tracker]>,
    ready: Vec<u16>,
    /// Transfers that could not be encoded.
    refused: Vec<Finished>,
    /// Trackers that are not free.
    active: usize,
    /// Whether the pair has asked for a reset, and so believes no completion until then.
    awaits_reset: bool,
    timeout: Duration,
    half_timeout: Duration,
    retry_delays: [Duration; 3],
    now: Duration,
    /// No tracker needs attention before this.
    next_deadline: Duration,
}

impl Pair {
    #[inline]
    fn submit(&mut self, transfer: &Transfer) {
        let id = transfer.id;
        let submission = match self.encoder.encode(transfer) {
            Ok(submission) => submission,
            Err(status) => return self.refused.push(Finished { id, result: Err(status) }),
        };
        let tracker = &mut self.trackers[usize::from(id)];
        *tracker = Tracker {
            submission,
            due: self.now.saturating_add(self.timeout),
            stage: Stage::Ready,
            command_id: tracker.command_id & !ID_MASK | id,
            retries: 0,
            aborted: false,
            syncs: transfer.action.syncs(),
        };
        self.ready.push(id);
        self.active += 1;
    }

    /// Sends what is ready, and collects what has ended.
    #[inline]
    fn poll(&mut self, finished: &mut Vec<Finished>) {
        if !self.ready.is_empty() {
            self.send();
        }
        if self.shared.is_open() {
            self.reap(finished);
        } else {
            self.follow_reset(self.shared.state(), finished);
        }
        if self.now >= self.next_deadline {
            self.check_deadlines(finished);
        }
        if !self.refused.is_empty() {
            finished.append(&mut self.refused);
        }
    }

    /// Hands the whole batch over with one doorbell write.
    fn send(&mut self) {
        let due = self.now.saturating_add(self.half_timeout);
        self.next_deadline = self.next_deadline.min(due);
        if self.awaits_reset || !self.shared.advance(State::Open, State::Ringing) {
            return;
        }
        for id in self.ready.drain(..) {
            let tracker = &mut self.trackers[usize::from(id)];
            tracker.stage = Stage::Sent;
            tracker.command_id = tracker.command_id.wrapping_add(1 << ID_BITS);
            if tracker.retries == 0 {
                tracker.due = due;
            }
            self.ring.push(tracker.command_id, &tracker.submission);
        }
        self.ring.ring();
        self.shared.set(State::Open);
    }

    #[inline]
    fn reap(&mut self, finished: &mut Vec<Finished>) {
        while !self.awaits_reset
            && let Some(Completion { id: command_id, result }) = self.ring.pop()
        {
            let id = command_id & ID_MASK;
            let is_ours =
                |known: &Tracker| known.stage == Stage::Sent && known.command_id == command_id;
            if !self.trackers.get(usize::from(id)).is_some_and(is_ours) {
                return self.request_reset(ControllerError::UnknownCommand(command_id));
            }
            match result {
                Ok(_) => self.finish(id, Ok(()), finished),
                Err(status) => self.retry_or_fail(id, status, finished),
            }
        }
    }

    #[inline]
    fn finish(&mut self, id: u16, result: Result<(), Status>, finished: &mut Vec<Finished>) {
        self.trackers[usize::from(id)].stage = Stage::Free;
        self.active -= 1;
        finished.push(Finished { id, result });
    }

    #[cold]
    fn retry_or_fail(&mut self, id: u16, status: NvmeStatus, finished: &mut Vec<Finished>) {
        let tracker = &mut self.trackers[usize::from(id)];
        let pause = match status.retry_delay() {
            Some(index) => self.retry_delays[index],
            None if status.is_postponement() => POSTPONEMENT * (1 << tracker.retries),
            None => Duration::ZERO,
        };
        let again = self.now.saturating_add(pause);
        // A flush or FUA write that failed may have dropped the cache. A second one would then
        // succeed and hide the loss.
        let harmless = !tracker.syncs || status.is_postponement();
        if status.do_not_retry() || !harmless || tracker.retries == RETRIES || again >= tracker.due
        {
            return self.finish(id, Err(Status::Nvme(status)), finished);
        }
        tracing::debug!(queue = self.queue, id, %status, "retrying a command");
        tracker.retries += 1;
        tracker.stage = Stage::BackingOff(again);
        self.next_deadline = self.next_deadline.min(again);
    }

    /// Acts on every tracker whose time has come. A command is aborted after half the timeout,
    /// and the controller is reset if it is still out after the other half.
    #[cold]
    fn check_deadlines(&mut self, finished: &mut Vec<Finished>) {
        let (now, queue) = (self.now, self.queue);
        self.next_deadline = Duration::MAX;
        for id in 0..self.trackers.len() as u16 {
            let tracker = &mut self.trackers[usize::from(id)];
            match tracker.stage {
                Stage::Free => continue,
                Stage::BackingOff(until) if now < until => {
                    self.next_deadline = self.next_deadline.min(until)
                }
                Stage::BackingOff(_) => {
                    tracker.stage = Stage::Ready;
                    self.ready.push(id);
                }
                _ if now < tracker.due => {}
                Stage::Ready => {
                    self.ready.retain(|&other| other != id);
                    self.finish(id, Err(Status::TimedOut), finished);
                    continue;
                }
                Stage::Sent if !tracker.aborted => {
                    (tracker.aborted, tracker.due) = (true, now.saturating_add(self.half_timeout));
                    let (command_id, waited) = (tracker.command_id, self.half_timeout);
                    self.supervisor
                        .post(move |controller| controller.abort(queue, command_id, waited));
                }
                Stage::Sent => {
                    tracker.due = Duration::MAX;
                    self.request_reset(ControllerError::Stalled);
                }
            }
            self.next_deadline = self.next_deadline.min(self.trackers[usize::from(id)].due);
        }
    }

    /// Asks for a reset. Until it is done, the controller may touch any buffer that it was given.
    #[cold]
    fn request_reset(&mut self, error: ControllerError) {
        if !std::mem::replace(&mut self.awaits_reset, true) {
            let queue = self.queue;
            self.supervisor.post(move |controller| controller.reset_for(queue, error));
        }
    }

    /// Does the pair's part while the controller does not serve it. What was never sent waits
    /// for the reset to end.
    #[cold]
    fn follow_reset(&mut self, state: State, finished: &mut Vec<Finished>) {
        match state {
            State::Open | State::Ringing | State::Halted | State::Cleared => {}
            State::Stopped => {
                // A retry must not follow the reset either: its first try was part of what is lost.
                self.fail(Status::Reset, finished, |stage, retries| {
                    stage == Stage::Sent || retries > 0
                });
                self.ring.clear();
                self.awaits_reset = false;
                if self.shared.advance(State::Stopped, State::Cleared) {
                    let queue = self.queue;
                    self.supervisor.post(move |controller| controller.recreate_queues(queue));
                }
            }
            State::Dead => self.fail(Status::Removed, finished, |_, _| true),
            State::Lost => self.fail(Status::Removed, finished, |stage, _| stage != Stage::Sent),
        }
    }

    /// Ends the transfers that `chosen` picks by their stage and their retries.
    fn fail(
        &mut self,
        status: Status,
        finished: &mut Vec<Finished>,
        chosen: fn(Stage, u8) -> bool,
    ) {
        for id in 0..self.trackers.len() as u16 {
            let tracker = &self.trackers[usize::from(id)];
            if tracker.stage != Stage::Free && chosen(tracker.stage, tracker.retries) {
                self.finish(id, Err(status), finished);
            }
        }
        self.ready.retain(|&id| self.trackers[usize::from(id)].stage == Stage::Ready);
    }
}
