//! How a caller waits: for a token, for admission, and for a read.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::driver::NAP;
use super::shared::{Driver, Leader, Locked, Shared};
use crate::polled::{self, Core};
use crate::write::Bells;
use crate::{Error, Result};

/// Memory also comes back when a caller drops a body that it did not submit, which rings no bell.
const ADMISSION_RETRY: Duration = Duration::from_millis(20);

/// Whether a call waits for its turn when the store is busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backpressure {
    Refuse,
    Wait,
    /// It holds memory, or frees space, that those in line may be waiting for.
    WaitOutOfLine,
}

impl Shared {
    /// Waits for a token's outcome, and does the work itself where that saves a hand-off.
    pub(super) fn wait(
        &self,
        token: &polled::Token,
        deadline: Option<Instant>,
    ) -> Option<Result<()>> {
        loop {
            if let Some(outcome) = token.outcome() {
                return Some(outcome);
            }
            let mut state = self.lock();
            let seen = self.callers.look();
            if token.outcome().is_some() {
                continue;
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                state.delegate();
                return None;
            }
            let Some(mut state) = self.lead(state, token, left) else { continue };
            state.delegate();
            drop(state);
            self.callers.sleep(seen, token.bell, left);
        }
    }

    /// Makes one exchange with the device on this thread, or gives the lock back if it should not.
    ///
    /// A caller never submits to io_uring, which may cancel what an exited thread left there, and
    /// makes a blocking call only if it has no deadline.
    fn lead<'a>(
        &'a self,
        mut state: Locked<'a>,
        token: &polled::Token,
        left: Option<Duration>,
    ) -> Option<Locked<'a>> {
        let free = state.leader == Leader::None && token.bell != Bells::CHECKPOINT;
        let Some(core) = state.core.as_deref_mut().filter(|_| free) else { return Some(state) };
        core.start();
        let queue = &mut core.storage.queue;
        if queue.has_blocking_calls() {
            let Some(mut call) = left.is_none().then(|| queue.begin_blocking_call()).flatten()
            else {
                return Some(state);
            };
            state.leader = Leader::InCall;
            state.delegate();
            drop(state);
            call.run();
            state = self.lock();
            state
                .core
                .iter_mut()
                .zip([call])
                .for_each(|(core, call)| core.storage.queue.end_blocking_call(call));
        } else {
            let Some(mut turn) = queue.is_busy().then(|| queue.begin_turn()).flatten() else {
                return Some(state);
            };
            state.leader = Leader::InTurn;
            self.unattended.store(false, Relaxed);
            drop(state);
            turn.run(left.map_or(NAP, |left| left.min(NAP)));
            state = self.lock();
            state
                .core
                .iter_mut()
                .zip([turn])
                .for_each(|(core, turn)| core.storage.queue.end_turn(turn));
        }
        self.step_down(state, token);
        None
    }

    /// Acknowledges what the leader's exchange proved, and sees that the work goes on.
    fn step_down(&self, mut state: Locked, token: &polled::Token) {
        state.leader = Leader::None;
        let Ok(core) = state.core() else { return };
        core.collect();
        // A checkpoint that was asked for becomes due when the waves before it have joined the log.
        let due = core.checkpoints.due(&core.writes, &core.partitions).is_some();
        let background = due || !core.checkpoints.is_idle() || core.storage.wants_to_grow();
        let (unstarted, needs_turn) = (core.has_unstarted(), core.storage.queue.needs_turn());
        let next = Bells::of_group(core.writes.log.proven().sequence);
        let leaves = token.outcome().is_some();
        if leaves && unstarted {
            state.hand_over(next);
        }
        // A driver in a turn hears from the device itself.
        let concerns_driver = background || state.closing.is_some() || (leaves && needs_turn);
        if state.driver == Driver::Asleep || (state.driver == Driver::Napping && concerns_driver) {
            state.wake_driver();
        }
    }

    /// Runs an admission, again and again while the store is busy if the caller waits.
    pub(super) fn admit<T>(
        &self,
        backpressure: Backpressure,
        mut admit: impl FnMut(&mut Core) -> Result<T>,
    ) -> Result<(T, Locked<'_>)> {
        let mut place = None;
        loop {
            let mut state = self.lock();
            let in_line = backpressure == Backpressure::Wait;
            if !in_line || state.line.front() == place.as_ref() {
                let admitted = state.core().and_then(&mut admit);
                let busy = matches!(admitted, Err(Error::Busy(_)));
                if busy || state.driver == Driver::Asleep {
                    state.wake_driver();
                }
                if !busy || backpressure == Backpressure::Refuse {
                    if place.is_some() {
                        state.line.pop_front();
                        state.core.iter_mut().for_each(|core| core.writes.rung |= Bells::ROOM);
                    }
                    return admitted.map(|value| (value, state));
                }
            }
            if in_line && place.is_none() {
                state.joined_line += 1;
                place = Some(state.joined_line);
                state.line.extend(place);
            }
            let seen = self.callers.look();
            drop(state);
            self.callers.sleep(seen, Bells::ROOM, Some(ADMISSION_RETRY));
        }
    }

    /// Runs a step of a read, again after each load until it is ready.
    pub(super) fn read<T>(&self, mut step: impl FnMut(&mut Core) -> Poll<Result<T>>) -> Result<T> {
        loop {
            let mut state = self.lock();
            let (polled, seen) = (step(state.core()?), self.callers.look());
            state.delegate();
            drop(state);
            match polled {
                Poll::Ready(result) => return result,
                Poll::Pending => self.callers.sleep(seen, Bells::READ, None),
            }
        }
    }
}
