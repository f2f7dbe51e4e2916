//! How a caller waits for a token.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::driver::TICK;
use super::shared::{Driver, Leader, Locked, Shared};
use crate::event::Trigger;
use crate::polled::Core;
use crate::{Result, polled};

/// A sleep and a wake-up take about this long. On a device that commits sooner, a waiter spins.
const WAKE_UP: Duration = Duration::from_micros(30);

impl Shared {
    /// Waits for a token's outcome, and does the work itself where that saves a switch of threads.
    pub(super) fn wait(
        self: &Arc<Self>,
        token: &polled::Token,
        deadline: Option<Instant>,
    ) -> Option<Result<()>> {
        loop {
            if let Some(outcome) = token.outcome() {
                return Some(outcome);
            }
            let mut state = self.lock();
            let seen = self.callers.look();
            if state.outcome_of(token).is_some() {
                continue;
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                state.delegate();
                return None;
            }
            let Some(mut state) = self.lead(state, token, left) else { continue };
            state.delegate();
            let core = state.core.as_deref();
            let mask = core.map_or(token.trigger, |core| core.trigger_of(token)).into();
            let quickest = core
                .and_then(Core::quickest_commit)
                .filter(|&time| time < WAKE_UP && self.may_spin);
            if left.is_none() {
                state.willing |= mask;
            }
            drop(state);
            // It may have to wait for the group in flight, and then for its own.
            let spin = quickest
                .filter(|_| token.trigger != Trigger::Background)
                .map(|time| 2 * time + WAKE_UP);
            if !spin.is_some_and(|spin| {
                self.callers.yield_until(seen, left.map_or(spin, |left| left.min(spin)))
            }) {
                self.callers.sleep(seen, mask, left);
            }
        }
    }

    /// Makes one exchange with the device on this thread, or gives the lock back if it should not.
    ///
    /// A caller never submits to io_uring, which may cancel what an exited thread left there, and
    /// makes a blocking call only if it has no deadline.
    fn lead<'a>(
        self: &'a Arc<Self>,
        mut state: Locked<'a>,
        token: &polled::Token,
        left: Option<Duration>,
    ) -> Option<Locked<'a>> {
        let free = state.leader == Leader::None && token.trigger != Trigger::Background;
        let Some(core) = state.core.as_deref_mut().filter(|_| free) else { return Some(state) };
        core.start();
        let queue = core.queue();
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
            if let Ok(core) = state.core() {
                core.queue().end_blocking_call(call);
            }
        } else {
            let Some(mut turn) = queue.is_busy().then(|| queue.begin_turn()).flatten() else {
                return Some(state);
            };
            state.leader = Leader::Polling;
            self.unattended.store(false, Relaxed);
            drop(state);
            turn.run(left.map_or(TICK, |left| left.min(TICK)));
            state = self.lock();
            if let Ok(core) = state.core() {
                core.queue().end_turn(turn);
            }
        }
        self.step_down(state, token);
        None
    }

    /// Acknowledges what the leader's exchange proved, and sees that the work goes on.
    fn step_down(&self, mut state: Locked, token: &polled::Token) {
        state.leader = Leader::None;
        let Ok(core) = state.core() else { return };
        core.collect();
        // A checkpoint that was asked for becomes due when the body batches before it have joined the log.
        let background = core.has_background_work();
        let (unstarted, needs_turn) = (core.has_unstarted(), core.queue().needs_turn());
        let next = Trigger::group(core.next_group()).into();
        let leaves = token.outcome().is_some();
        // A caller that has just submitted, and is about to wait, needs no wake-up.
        if leaves && unstarted && (state.willing.has(next) || !self.unattended.load(Relaxed)) {
            state.wake_successor(next);
        }
        // A driver that is polling hears from the device itself.
        let concerns_driver = background || state.closing.is_some() || (leaves && needs_turn);
        if state.driver == Driver::Asleep || (state.driver == Driver::Ticking && concerns_driver) {
            state.wake_driver();
        }
    }
}
