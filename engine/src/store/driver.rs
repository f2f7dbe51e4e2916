//! The store's own thread. It does the background work, and whatever no caller waits for.

use std::sync::Arc;
use std::time::Duration;

use super::shared::{Driver, Leader, Locked, Shared};
use crate::write::Bells;

/// While the store is active the driver looks at it this often. So a caller who is about to wait
/// for its append need not wake the driver in case it does not.
pub(super) const NAP: Duration = Duration::from_millis(1);

/// Drops the core when the driver ends. That waits for what the device still has, resolves the
/// last tokens and unlocks. If a bug or a task's waker panics, callers thus get errors and do not
/// wait for ever.
struct DropsCore<'a>(&'a Arc<Shared>);

impl Drop for DropsCore<'_> {
    fn drop(&mut self) {
        let core = self.0.lock().core.take();
        drop(core);
        // Those who woke to find no core, and no outcome yet, must look again.
        drop(self.0.lock());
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
    let handed_over = start_or_hand_over(&mut state)?;
    if state.leader != Leader::InTurn
        && state.closing.as_ref().is_some_and(|token| token.outcome().is_some())
    {
        return None;
    }

    let closing = state.closing.is_some();
    let core = state.core().ok()?;
    let due = if handed_over { core.time_until_background() } else { core.time_until_due() };
    let (idle, nap) = (core.is_idle() && !closing, due.map_or(NAP, |due| due.min(NAP)));
    let sleep = if idle { core.time_until_upkeep() } else { Some(nap) };
    let mut supply = core
        .pools()
        .into_iter()
        .enumerate()
        .find_map(|(index, pool)| Some((index, pool.order_ahead()?)));
    if supply.is_none() && std::mem::take(&mut core.reads.windows.awaits_supply) {
        core.writes.rung |= Bells::READ;
    }
    let queue = &mut core.storage.queue;
    let mut turn = queue.needs_turn().then(|| queue.begin_turn()).flatten();
    if turn.is_some() || supply.is_some() {
        state.driver = if turn.is_some() { Driver::InTurn } else { Driver::Awake };
        drop(state);
        turn.iter_mut()
            .for_each(|turn| turn.run(if supply.is_some() { Duration::ZERO } else { nap }));
        supply.iter_mut().for_each(|(_, supply)| supply.run());
        state = shared.lock();
        let core = state.core().ok()?;
        turn.into_iter().for_each(|turn| core.storage.queue.end_turn(turn));
        if let Some((index, supply)) = supply {
            core.pools()[index].receive(supply);
        }
        return Some(state);
    }

    match state.leader {
        Leader::InTurn => state.delegate(),
        Leader::InCall => state.core().ok()?.storage.queue.check_deadlines(),
        Leader::None => {}
    }
    state.driver = if idle { Driver::Asleep } else { Driver::Napping };
    let seen = shared.driver.look();
    drop(state);
    if sleep != Some(Duration::ZERO) {
        shared.driver.sleep(seen, Bells::ALL, sleep);
    }
    Some(shared.lock())
}

/// Starts what was submitted, unless that is one group that a caller is asleep for: its plain
/// system call is quicker than the ring, and the callers then keep the writing among themselves.
/// Returns whether it was left to such a caller.
fn start_or_hand_over(state: &mut Locked) -> Option<bool> {
    let (willing, free) = (state.willing, state.leader == Leader::None);
    let core = state.core().ok()?;
    let lone = core.writes.lone_group().filter(|_| free && core.storage.queue.has_blocking_calls());
    let bell = lone.map(Bells::of_group).filter(|&bell| willing.has(bell));
    match bell {
        Some(bell) => state.hand_over(bell),
        None => core.start(),
    }
    Some(bell.is_some())
}
