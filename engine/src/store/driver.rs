//! The store's own thread. It does the background work, and whatever no caller waits for.

use std::sync::Arc;
use std::time::Duration;

use barelog_nvme::Supply;

use super::shared::{Driver, Leader, Locked, Shared};
use super::wake_mask::WakeMask;
use crate::event::Trigger;
use crate::polled::Core;

/// While the store is active the driver looks at it this often. So a caller who is about to wait
/// for its append need not wake the driver in case it does not.
pub(super) const TICK: Duration = Duration::from_millis(1);

/// Drops the core when the driver ends. That waits for what the device still has, resolves the
/// last tokens and unlocks. If a bug or a task's waker panics, callers thus get errors and do not
/// wait for ever.
struct DropsCore<'a>(&'a Arc<Shared>);

impl Drop for DropsCore<'_> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        let core = state.core.take().or(state.doomed.take());
        drop(state);
        drop(core);
        // Those who woke to find no core, and no outcome yet, must look again.
        self.0.lock().ended = true;
    }
}

/// Runs until the store is closed.
pub(super) fn drive(shared: &Arc<Shared>) {
    super::sync::block_signals();
    let _dropper = DropsCore(shared);
    let mut state = shared.lock();
    while let Some(again) = step(shared, state) {
        state = again;
    }
}

fn step<'a>(shared: &'a Arc<Shared>, mut state: Locked<'a>) -> Option<Locked<'a>> {
    state.driver = Driver::Awake;
    state.core().ok()?.catch_up();
    let left_to_caller = start_or_leave_to_caller(&mut state)?;
    if state.leader != Leader::Polling
        && state.closing.as_ref().is_some_and(|token| token.outcome().is_some())
    {
        return None;
    }

    let closing = state.closing.is_some();
    let core = state.core().ok()?;
    let due = if left_to_caller { core.time_until_background() } else { core.time_until_due() };
    let (idle, tick) = (core.is_idle() && !closing, due.map_or(TICK, |due| due.min(TICK)));
    let sleep = if idle { core.time_until_upkeep() } else { Some(tick) };
    let supply = order_memory(core);
    let queue = core.queue();
    let turn = queue.needs_turn().then(|| queue.begin_turn()).flatten();
    if turn.is_some() || supply.is_some() {
        if let Some(mut turn) = turn {
            state.driver = Driver::Polling;
            drop(state);
            turn.run(if supply.is_some() { Duration::ZERO } else { tick });
            state = shared.lock();
            state.core().ok()?.queue().end_turn(turn);
        }
        if let Some((pool, mut supply)) = supply {
            state.driver = Driver::Awake;
            state.core().ok()?.collect();
            drop(state);
            supply.run();
            state = shared.lock();
            state.core().ok()?.pools()[pool].receive(supply);
        }
        return Some(state);
    }

    match state.leader {
        Leader::Polling => state.delegate(),
        Leader::InCall => state.core().ok()?.queue().check_deadlines(),
        Leader::None => {}
    }
    state.driver = if idle { Driver::Asleep } else { Driver::Ticking };
    let seen = shared.driver.look();
    drop(state);
    if sleep != Some(Duration::ZERO) {
        shared.driver.sleep(seen, WakeMask::ALL, sleep);
    }
    Some(shared.lock())
}

/// Starts what was submitted, unless that is one group that a caller is asleep for: its plain
/// system call is quicker than the ring, and the callers then keep the writing among themselves.
/// Returns whether it was left to such a caller.
fn start_or_leave_to_caller(state: &mut Locked) -> Option<bool> {
    let (willing, free) = (state.willing, state.leader == Leader::None);
    let core = state.core().ok()?;
    let lone = core.lone_group().filter(|_| free && core.queue().has_blocking_calls());
    let mask = lone.map(|group| Trigger::group(group).into()).filter(|&mask| willing.has(mask));
    match mask {
        Some(mask) => state.wake_successor(mask),
        None => core.start(),
    }
    Some(mask.is_some())
}

/// The next region of a pool that is short, with that pool's index. If none is, the readers that
/// waited for one go on.
fn order_memory(core: &mut Core) -> Option<(usize, Supply)> {
    let order = core
        .pools()
        .iter()
        .enumerate()
        .find_map(|(index, pool)| Some((index, pool.order_ahead()?)));
    if order.is_none() {
        core.end_memory_shortage();
    }
    order
}
