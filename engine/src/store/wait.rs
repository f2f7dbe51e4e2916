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
/// A switch between two threads that can both run takes about this long.
const SWITCH: Duration = Duration::from_micros(4);

/// Whether this token's waiter can leave the next group to the last of the other waiters.
#[inline]
fn may_defer(token: &polled::Token, state: &Locked) -> bool {
    matches!(token.trigger, Trigger::Group(_)) && state.awaits_last_waiters()
}

impl Shared {
    /// Waits for a token's outcome, and does the work itself where that saves a switch of threads.
    pub(super) fn wait(
        self: &Arc<Self>,
        token: &polled::Token,
        deadline: Option<Instant>,
    ) -> Option<Result<()>> {
        if let Some(outcome) = token.outcome() {
            return Some(outcome);
        }
        let state = self.lock();
        if deadline.is_some() || !matches!(token.trigger, Trigger::Group(_)) {
            return self.wait_from(state, token, deadline);
        }
        state.core.iter().for_each(|core| self.waiters.follow(core.next_to_write()));
        self.waiters.enter();
        let outcome = self.wait_from(state, token, None);
        if self.waiters.leave() {
            self.start_next_group();
        }
        outcome
    }

    /// Has one of the next group's waiters write it, if it has only waited for the last group's.
    fn start_next_group(self: &Arc<Self>) {
        let mut state = self.lock();
        let is_free = state.leader == Leader::None && !state.awaits_last_waiters();
        if let Some(group) = state.core.as_deref().and_then(Core::lone_group).filter(|_| is_free) {
            state.wake_successor(Trigger::group(group).into());
        }
    }

    #[inline]
    fn wait_from<'a>(
        self: &'a Arc<Self>,
        state: Locked<'a>,
        token: &polled::Token,
        deadline: Option<Instant>,
    ) -> Option<Result<()>> {
        let mut locked = Some(state);
        loop {
            if let Some(outcome) = token.outcome() {
                return Some(outcome);
            }
            let mut state = locked.take().unwrap_or_else(|| self.lock());
            let seen = self.callers.look();
            if state.outcome_of(token).is_some() {
                continue;
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                state.delegate();
                return None;
            }
            if left.is_some() || !may_defer(token, &state) {
                let Some(back) = self.lead(state, token, left) else { continue };
                state = back;
                state.delegate();
            }
            let core = state.core.as_deref();
            let mask = core.map_or(token.trigger, |core| core.trigger_of(token)).into();
            let spin = core.and_then(|core| self.spin_time(core, token));
            if left.is_none() {
                state.willing |= mask;
            }
            drop(state);
            let spin = spin.map(|spin| left.map_or(spin, |left| left.min(spin)));
            // With more waiters than CPUs, the thread that is to raise the signal needs this one.
            if !spin.is_some_and(|spin| self.callers.spin(seen, spin, std::thread::yield_now)) {
                self.callers.sleep(seen, mask, left);
            }
        }
    }

    /// How long a waiter spins before it sleeps, if at all. It may have to wait for the group in
    /// flight, for the other waiters to run, and then for its own group.
    fn spin_time(&self, core: &Core, token: &polled::Token) -> Option<Duration> {
        let commit = core.quickest_commit().filter(|&time| time < WAKE_UP)?;
        (self.may_spin && token.trigger != Trigger::Background)
            .then(|| 2 * commit + WAKE_UP + SWITCH * self.waiters.count())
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

        let is_due = match state.willing.has(next) {
            true => !may_defer(token, &state),
            false => !self.unattended.load(Relaxed),
        };
        if leaves && unstarted && is_due {
            state.wake_successor(next);
        }
        // A driver that is polling hears from the device itself.
        let concerns_driver = background || state.closing.is_some() || (leaves && needs_turn);
        if state.driver == Driver::Asleep || (state.driver == Driver::Ticking && concerns_driver) {
            state.wake_driver();
        }
    }
}
