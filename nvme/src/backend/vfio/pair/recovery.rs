//! What a queue pair does when a command fails or is late, and when its controller is reset.

use std::time::Duration;

use super::{Pair, Stage};
use crate::backend::Finished;
use crate::backend::vfio::controller::Trouble;
use crate::backend::vfio::link::State;
use crate::{NvmeStatus, Status};

/// How often a failed command is sent again.
const RETRIES: u8 = 4;
/// The pause before a retry, if the controller says "not now" and not for how long.
const POSTPONEMENT: Duration = Duration::from_millis(100);

impl Pair {
    #[cold]
    pub(super) fn retry_or_fail(
        &mut self,
        id: u16,
        status: NvmeStatus,
        finished: &mut Vec<Finished>,
    ) {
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
        tracker.stage = Stage::Resting(again);
        self.next_watch = self.next_watch.min(again);
    }

    /// Acts on every tracker whose time has come. A command is aborted after half the timeout,
    /// and the controller is reset if it is still out after the other half.
    #[cold]
    pub(super) fn watch(&mut self, finished: &mut Vec<Finished>) {
        let (now, queue) = (self.now, self.queue);
        self.next_watch = Duration::MAX;
        for id in 0..self.trackers.len() as u16 {
            let tracker = &mut self.trackers[usize::from(id)];
            match tracker.stage {
                Stage::Free => continue,
                Stage::Resting(until) if now < until => {
                    self.next_watch = self.next_watch.min(until)
                }
                Stage::Resting(_) => {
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
                    let command_id = tracker.command_id;
                    self.supervisor.post(move |controller| controller.abort(queue, command_id));
                }
                Stage::Sent => {
                    tracker.due = Duration::MAX;
                    self.distrust(Trouble::Stalled);
                }
            }
            self.next_watch = self.next_watch.min(self.trackers[usize::from(id)].due);
        }
    }

    /// Asks for a reset. Until it is done, the controller may touch any buffer that it was given.
    #[cold]
    pub(super) fn distrust(&mut self, trouble: Trouble) {
        if !std::mem::replace(&mut self.distrusts, true) {
            let queue = self.queue;
            self.supervisor.post(move |controller| controller.reset_for(queue, trouble));
        }
    }

    /// Does the pair's part while the controller does not serve it. What was never sent waits
    /// for the reset to end.
    #[cold]
    pub(super) fn follow(&mut self, state: State, finished: &mut Vec<Finished>) {
        match state {
            State::Open | State::Ringing | State::Halted | State::Cleared => {}
            State::Stopped => {
                // A retry must not follow the reset either: its first try was part of what is lost.
                self.fail(Status::Reset, finished, |stage, retries| {
                    stage == Stage::Sent || retries > 0
                });
                self.ring.clear();
                self.distrusts = false;
                if self.link.advance(State::Stopped, State::Cleared) {
                    let queue = self.queue;
                    self.supervisor.post(move |controller| controller.rejoin(queue));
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
