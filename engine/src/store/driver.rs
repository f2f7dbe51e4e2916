//! The store's own thread. It does the background work, and whatever no caller waits for.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use barelog_nvme::Supply;

use super::shared::{Driver, Leader, Locked, Shared};
use super::wake_mask::WakeMask;
use crate::event::Trigger;
use crate::polled::Core;

/// While the store is active the driver looks at it this often. So a caller who is about to wait
/// for its append need not wake the driver in case it does not.
pub(super) const TICK: Duration = Duration::from_millis(1);

/// A group of this many bytes is written at once.
const AMPLE_GROUP: usize = 384 << 10;
/// A smaller one waits for more while at least this many bytes come in a microsecond.
const STREAM_RATE: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_micros(4);
const LONGEST_PAUSE: Duration = Duration::from_micros(128);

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
    // An append to an open run raises the signal without the lock.
    let seen = shared.driver.look();
    state.core().ok()?.catch_up();
    if let Some(mut look) = state.core().ok()?.begin_look() {
        drop(state);
        look.run();
        state = shared.lock();
        state.core().ok()?.end_look(look);
    }
    state = gather(shared, state)?;
    let left_to_caller = start_or_leave_to_caller(shared, &mut state)?;
    if state.leader != Leader::Polling
        && state.closing.as_ref().is_some_and(|token| token.outcome().is_some())
    {
        return None;
    }

    let closing = state.closing.is_some();
    let core = state.core().ok()?;
    let due = if left_to_caller { core.time_until_background() } else { core.time_until_due() };
    let (idle, tick) = (core.is_idle() && !closing, due.map_or(TICK, |due| due.min(TICK)));
    let mut sleep = if idle { core.time_until_upkeep() } else { Some(tick) };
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
    if let Some(left) = state.retry_tasks_when_due() {
        sleep = sleep.into_iter().chain([left]).min();
    }
    state.driver = if idle { Driver::Asleep } else { Driver::Ticking };
    drop(state);
    if sleep != Some(Duration::ZERO) {
        shared.driver.sleep(seen, WakeMask::ALL, sleep);
    }
    Some(shared.lock())
}

/// Lets the next group grow while records stream into the open runs and nobody waits for them, so
/// that it is large enough to be packed. Each pause is as long as all before it, so a burst is
/// delayed by at most its own length.
fn gather<'a>(shared: &'a Arc<Shared>, mut state: Locked<'a>) -> Option<Locked<'a>> {
    let (mut pause, mut least) = (FIRST_PAUSE, 0);
    while shared.may_spin
        && state.willing == WakeMask::NONE
        && pause <= LONGEST_PAUSE
        && let Some(bytes) =
            state.core().ok()?.gathering().filter(|bytes| (least..AMPLE_GROUP).contains(bytes))
    {
        let seen = shared.callers.look();
        drop(state);
        shared.callers.spin(seen, pause, std::hint::spin_loop);
        state = shared.lock();
        (least, pause) = (bytes + STREAM_RATE * pause.as_micros() as usize, 2 * pause);
    }
    Some(state)
}

/// Starts what was submitted, unless that is one group that a caller waits for, or is about to: its
/// own write needs no switch of threads, and the callers then keep the writing among themselves.
/// Returns whether it was left to such a caller.
fn start_or_leave_to_caller(shared: &Shared, state: &mut Locked) -> Option<bool> {
    let free = state.leader == Leader::None;
    let Some(group) = state.core().ok()?.lone_group().filter(|_| free) else {
        state.core().ok()?.start();
        return Some(false);
    };
    let mask = Trigger::group(group).into();
    if state.willing.has(mask) {
        if !state.awaits_last_waiters() {
            state.wake_successor(mask);
        }
        return Some(true);
    }
    if shared.unattended.load(Relaxed) && shared.may_spin {
        state.left_to_caller.take_if(|(earlier, _)| *earlier != group);
        if state.left_to_caller.get_or_insert_with(|| (group, Instant::now())).1.elapsed() < TICK {
            return Some(true);
        }
    }
    state.core().ok()?.start();
    Some(false)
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
