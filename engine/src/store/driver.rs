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
    state.core().ok()?.advance();
    if state.leader != Leader::InTurn
        && state.closing.as_ref().is_some_and(|token| token.outcome().is_some())
    {
        return None;
    }

    let closing = state.closing.is_some();
    let core = state.core().ok()?;
    let (idle, nap) =
        (core.is_idle() && !closing, core.time_until_due().map_or(NAP, |due| due.min(NAP)));
    let sleep = if idle { core.time_until_upkeep() } else { Some(nap) };
    let queue = &mut core.storage.queue;
    if let Some(mut turn) = queue.needs_turn().then(|| queue.begin_turn()).flatten() {
        state.driver = Driver::InTurn;
        drop(state);
        turn.run(nap);
        state = shared.lock();
        state.core().ok()?.storage.queue.end_turn(turn);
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
