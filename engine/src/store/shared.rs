//! The core behind its lock, and who must hear of what happened under it.
//!
//! No thread holds the lock while it waits for the device, or while it wakes another.

use std::mem;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use barelog_nvme::{IoError, Pool, Process, Wakeup};
use barelog_segments::PartitionId;
use barelog_wal::GroupSequence;
use crossbeam::utils::CachePadded;
use rustc_hash::FxHashSet;
use slab::Slab;
use smallvec::SmallVec;

use super::awaited::Awaited;
use super::signal::Signal;
use super::sync::{AtomicBool, Mutex, MutexGuard, has_several_cpus};
use super::waiters::Waiters;
use super::wake_mask::WakeMask;
use crate::event::Event;
use crate::open_run::OpenRun;
use crate::polled::{self, Core};
use crate::{Error, Resource, Result};

/// A group waits for the last group's waiters for two commits and this long, at most.
const LAST_WAITERS_GRACE: Duration = Duration::from_micros(200);

/// What the store's own thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Driver {
    /// It will look at the core without being told.
    Awake,
    /// It waits for the device, for a tick at most.
    Polling,
    /// It looks again within a tick.
    Ticking,
    /// It sleeps until it is told.
    Asleep,
}

/// What a caller is doing with the device, outside the lock. At most one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leader {
    None,
    InCall,
    Polling,
}

pub(super) struct State {
    /// `None` once the store is closed.
    pub(super) core: Option<Box<Core>>,
    /// The core, after a thread has panicked under the lock, perhaps with a change half made. The
    /// driver drops it, so the store ends as in a crash and no checkpoint publishes that state.
    pub(super) doomed: Option<Box<Core>>,
    /// The core is dropped, so a token that has no outcome would never get one.
    pub(super) ended: bool,
    pub(super) driver: Driver,
    pub(super) leader: Leader,
    /// The events for which a caller spins or sleeps who would make a write itself.
    pub(super) willing: WakeMask,
    pub(super) tasks: Slab<Option<(Awaited, Waker)>>,
    /// The watched partitions that have changed. It is empty except while tasks are being woken.
    moved: FxHashSet<PartitionId>,
    /// What the last submission that got `Busy` lacked.
    pub(super) lacking: Resource,
    /// Nothing that admission waits for has come back since then.
    pub(super) crowded: bool,
    /// When the driver is to have the tasks that wait for memory try again.
    pub(super) tasks_retry_at: Option<Instant>,
    /// Those who wait for admission are numbered as they come. This is the oldest that was refused,
    /// and no later one may try, so that small appends cannot starve a large one. Once it is gone
    /// all may: admitting them one by one would keep the line from ever ending.
    pub(super) first_in_line: Option<u64>,
    pub(super) joined_line: u64,
    /// The group that the driver has left for its caller to write, and since when.
    pub(super) left_to_caller: Option<(GroupSequence, Instant)>,
    /// The driver is to drop the core once this is resolved.
    pub(super) closing: Option<polled::Token>,
}

impl State {
    fn new(core: Option<Box<Core>>) -> Self {
        Self {
            ended: core.is_none(),
            core,
            doomed: None,
            driver: Driver::Awake,
            leader: Leader::None,
            willing: WakeMask::NONE,
            tasks: Slab::new(),
            moved: FxHashSet::default(),
            lacking: Resource::Memory,
            crowded: false,
            tasks_retry_at: None,
            first_in_line: None,
            joined_line: 0,
            left_to_caller: None,
            closing: None,
        }
    }
}

/// Each append counts a reference to this and reads its flags, so what other threads write often has
/// cache lines of its own.
pub(super) struct Shared {
    state: CachePadded<Mutex<State>>,
    /// What a child of `fork` locks instead. It has no core, and no thread of the parent holds it.
    state_in_child: CachePadded<Mutex<State>>,
    process: Process,
    forked: IoError,
    pub(super) callers: CachePadded<Signal>,
    pub(super) waiters: CachePadded<Waiters>,
    pub(super) driver: CachePadded<Signal>,
    wakeup: Wakeup,
    /// A submission was left for its caller's wait to start.
    pub(super) unattended: AtomicBool,

    /// Whether there is a second CPU, without which spinning only delays what it waits for.
    pub(super) may_spin: bool,
    /// The host's eventfd, once it has asked for one.
    pub(super) event: OnceLock<OwnedFd>,
}

/// Holds the lock. When it is dropped, it wakes whoever has reason to run.
pub(super) struct Locked<'a> {
    shared: &'a Arc<Shared>,
    guard: Option<MutexGuard<'a, State>>,
    wakes_driver: bool,
    ends_poll: bool,
    /// What has happened outside the core.
    events: WakeMask,
    /// One who sleeps on this mask is to write the next group.
    successor: WakeMask,
}

impl Shared {
    pub(super) fn new(mut core: Core) -> Self {
        core.pools().into_iter().for_each(Pool::supply_ahead);
        let wakeup = core.queue().wakeup().clone();
        let (process, forked) = (Process::current(), core.forked());
        let [state, state_in_child] =
            [Some(Box::new(core)), None].map(State::new).map(|state| Mutex::new(state).into());
        let (callers, waiters, driver, unattended, event) = Default::default();
        Self {
            state,
            state_in_child,
            process,
            forked,
            callers,
            waiters,
            driver,
            wakeup,
            unattended,
            may_spin: has_several_cpus(),
            event,
        }
    }

    /// Fails in a child of `fork`, which has neither the store's thread nor its buffers.
    #[inline]
    pub(super) fn check_process(&self) -> Result<()> {
        if self.process.is_current() { Ok(()) } else { Err(Error::Io(self.forked)) }
    }

    #[inline]
    pub(super) fn lock(self: &Arc<Self>) -> Locked<'_> {
        let mut doomed = false;
        let state = if self.process.is_current() { &self.state } else { &self.state_in_child };
        let guard = Some(state.lock().unwrap_or_else(|poisoned| {
            let mut state = poisoned.into_inner();
            doomed = state.core.is_some();
            state.doomed = state.core.take().or(state.doomed.take());
            state
        }));
        Locked {
            shared: self,
            guard,
            wakes_driver: doomed,
            ends_poll: doomed,
            events: WakeMask::NONE,
            successor: WakeMask::NONE,
        }
    }

    /// Has the driver start a submission whose caller turns out not to wait for it.
    #[inline]
    pub(super) fn attend(self: &Arc<Self>) {
        if self.unattended.load(Relaxed) {
            self.lock().delegate();
        }
    }

    /// Whether a caller is likely to wait for the submission that it has just made, and so to make
    /// the write itself. `last` is the number of its submission before, in the same partition.
    ///
    /// One that waited for the last is. One that has several in flight is not, nor is a host with an
    /// event loop.
    #[inline]
    fn will_wait(&self, token: &polled::Token, last: u64) -> bool {
        // Numbers begin again in a partition that has been idle.
        (token.outcomes.is_resolved(last) || token.number <= last) && self.event.get().is_none()
    }

    /// Sees that a record in an open run gets started, without the lock. The driver does not go to
    /// sleep while a partition has a lease.
    #[inline]
    pub(super) fn see_run_started(&self, run: &OpenRun, token: &polled::Token, last: &mut u64) {
        let waits = self.will_wait(token, mem::replace(last, token.number));
        if self.unattended.load(Relaxed) != waits {
            self.unattended.store(waits, Relaxed);
        }
        if !waits && run.is_first_to_announce() {
            self.wakeup.wake();
            self.driver.raise(WakeMask::ALL, 1);
        }
    }
}

impl<'a> Locked<'a> {
    pub(super) fn core(&mut self) -> Result<&mut Core> {
        let shared = self.shared;
        self.core
            .as_deref_mut()
            .ok_or_else(|| shared.check_process().err().unwrap_or(Error::Closed))
    }

    /// A token's outcome. One that a panic has left behind gets it here.
    pub(super) fn outcome_of(&self, token: &polled::Token) -> Option<Result<()>> {
        if self.ended {
            let Shared { process, forked, .. } = **self.shared;
            token.outcomes.end(&if process.is_current() {
                Error::Abandoned
            } else {
                Error::Unknown(forked)
            });
        }
        token.outcome()
    }

    pub(super) fn wake_driver(&mut self) {
        match mem::replace(&mut self.driver, Driver::Awake) {
            Driver::Awake => {}
            Driver::Polling => self.ends_poll = true,
            Driver::Ticking | Driver::Asleep => self.wakes_driver = true,
        }
    }

    /// Makes sure that another thread starts what is waiting to be started.
    #[inline]
    pub(super) fn delegate(&mut self) {
        self.shared.unattended.store(false, Relaxed);
        if self.core.as_ref().is_some_and(|core| core.has_unstarted()) {
            match self.leader {
                Leader::Polling => self.ends_poll = true,
                Leader::None | Leader::InCall => self.wake_driver(),
            }
        }
    }

    /// Sees that what was just admitted gets started, and unlocks. `last` is the number of the
    /// caller's submission before it in the same partition. Without one, anybody's counts as that.
    #[inline]
    pub(super) fn see_started(
        mut self,
        token: &polled::Token,
        last: Option<&mut u64>,
    ) -> &'a Arc<Shared> {
        let shared = self.shared;
        if self.driver == Driver::Asleep {
            self.wake_driver();
        }
        let last = last.map_or(token.number - 1, |last| mem::replace(last, token.number));
        if shared.will_wait(token, last) {
            shared.unattended.store(true, Relaxed);
        } else {
            self.delegate();
        }
        shared
    }

    /// Like [`delegate`](Self::delegate), but to a caller who sleeps on `mask`, if there is one.
    pub(super) fn wake_successor(&mut self, mask: WakeMask) {
        self.successor = mask;
    }

    /// Whether the next group is to wait for the [waiters](Waiters) of the last, who have yet to run.
    #[inline]
    pub(super) fn awaits_last_waiters(&self) -> bool {
        let Some(core) = &self.core else { return false };
        let waiters = &self.shared.waiters;
        waiters.follow(core.next_to_write());
        let patience = |commit: Duration| 2 * commit + LAST_WAITERS_GRACE;
        waiters.any_earlier()
            && self.leader == Leader::None
            && core.lone_group().is_some()
            && core
                .quickest_commit()
                .is_some_and(|commit| core.since_last_commit() < patience(commit))
    }

    /// Has those who wait for admission try again.
    pub(super) fn announce_room(&mut self) {
        self.events |= WakeMask::ROOM;
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        self.guard.as_ref().expect("the guard goes only in drop")
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        self.guard.as_mut().expect("the guard goes only in drop")
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        let wakes = self.wakes_driver
            || self.ends_poll
            || self.successor != WakeMask::NONE
            || self.events != WakeMask::NONE;
        if wakes || self.core.as_deref().is_none_or(Core::has_events) {
            self.unlock_and_wake();
        }
    }
}

impl Locked<'_> {
    fn unlock_and_wake(&mut self) {
        let Some(mut state) = self.guard.take().filter(|_| self.shared.process.is_current()) else {
            return;
        };
        let State { core, tasks: waiting, moved, crowded, willing, .. } = &mut *state;
        let mut events = if core.is_some() { self.events } else { WakeMask::ALL };
        for event in core.iter_mut().flat_map(|core| core.take_events()) {
            match event {
                Event::Moved(id) => drop(moved.insert(id)),
                other => events |= other.into(),
            }
        }
        let news = events != WakeMask::NONE || !moved.is_empty();
        let mut tasks = SmallVec::<[Waker; 8]>::new();
        if news {
            let due = |task: &mut (Awaited, Waker)| task.0.has_come(events, moved);
            tasks.extend(waiting.iter_mut().filter_map(|(_, task)| Some(task.take_if(due)?.1)));
            moved.clear();
            *crowded &= !events.has(WakeMask::ROOM);
            willing.0 &= !events.0;
        }
        let has_successor = willing.has(self.successor);
        drop(state);

        let shared = self.shared;
        if self.ends_poll {
            shared.wakeup.wake();
        }
        if self.wakes_driver {
            shared.driver.raise(WakeMask::ALL, 1);
        }
        // These go first: by the time that the successor runs, some have joined its group.
        shared.callers.raise(events, u32::MAX);
        // One who is willing and not asleep is spinning, or about to look again.
        if self.successor != WakeMask::NONE
            && !shared.callers.raise(self.successor, 1)
            && !has_successor
        {
            shared.lock().delegate();
        }

        if let Some(event) = shared.event.get().filter(|_| news) {
            // The only failure is a full counter, which is readable already.
            let _ = rustix::io::write(event, &1_u64.to_ne_bytes());
        }
        tasks.into_iter().for_each(Waker::wake);
    }
}
