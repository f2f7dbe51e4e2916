//! The in-flight table: commands between submission and completion, split into transfers, ordered
//! and timed.

use std::collections::VecDeque;
use std::time::Duration;

use slab::Slab;

use super::barrier_table::{BarrierTable, Serial};
use super::window::Window;
use crate::interface::{Finished, Transfer};
use crate::memory::PAGE;
use crate::{
    Action, Command, Completion, Counters, Extent, Geometry, IoError, Priority, Status, Ticket,
};

/// One command has at most this much in flight, so that a long one cannot bury the others.
const MOST_IN_FLIGHT: u64 = 4 << 20;
/// A transfer that is found late gets this much longer, in case it was the process that stood
/// still and not the device.
const GRACE: Duration = Duration::from_millis(50);
/// Staged commands wait by class: one for each priority, and one more for reads of normal priority.
const CLASSES: usize = 4;
const READS: usize = CLASSES - 1;

pub(super) fn class_of(command: &Command) -> usize {
    match (command.priority, command.action) {
        (Priority::Normal, Action::Read) => READS,
        (priority, _) => priority as usize,
    }
}

struct Pending {
    command: Command,
    /// `None` for a barrier's own flush, and once the completion has been delivered.
    ticket: Option<Ticket>,
    /// The next transfer begins in this extent, this far in, and this far into the data.
    extent: usize,
    within: u64,
    position: usize,
    transfers: u32,
    bytes_in_flight: u64,
    staged: bool,
    failure: Option<IoError>,
}

impl Pending {
    fn has_more(&self) -> bool {
        self.failure.is_none() && self.extent < self.command.extents.len()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DeadlineState {
    InTime,
    Suspected,
    Overdue,
}

#[derive(Clone, Copy)]
struct Slot {
    pending: usize,
    extent: Extent,
    sync: Option<Serial>,
    started: Duration,
    deadline: Duration,
    state: DeadlineState,
}

pub(super) struct InFlightTable {
    pub(super) geometry: Geometry,
    pub(super) window: Window,
    pub(super) barriers: BarrierTable,
    pub(super) completions: VecDeque<Completion>,
    pub(super) counters: Counters,
    pub(super) timeout: Duration,
    /// No transfer's deadline is earlier than this.
    pub(super) next_check: Duration,
    /// The device is known to have no transfer of this queue any more, and to get none.
    pub(super) stopped: bool,
    pub(super) owner: u64,
    commands: Slab<Pending>,
    /// By class, the commands that could start a transfer.
    staged: [VecDeque<usize>; CLASSES],
    /// The bytes that the class of reads has in the device, and the most that it may.
    reading: u64,
    pub(super) read_limit: u64,
    staged_flushes: usize,
    /// By transfer id.
    slots: Slab<Slot>,
    /// Transfers in flight that are not of normal priority.
    foreground_transfers: usize,
    overdue: usize,
}

impl InFlightTable {
    pub(super) fn new(
        geometry: Geometry,
        barriers: BarrierTable,
        owner: u64,
        timeout: Duration,
    ) -> Self {
        Self {
            geometry,
            window: Window::default(),
            barriers,
            completions: VecDeque::with_capacity(geometry.depth),
            counters: Counters::default(),
            timeout,
            next_check: Duration::MAX,
            stopped: false,
            owner,
            commands: Slab::with_capacity(geometry.depth),
            staged: std::array::from_fn(|_| VecDeque::with_capacity(geometry.depth)),
            reading: 0,
            read_limit: u64::MAX,
            staged_flushes: 0,
            slots: Slab::with_capacity(geometry.depth),
            foreground_transfers: 0,
            overdue: 0,
        }
    }

    /// Transfers that the device has, overdue ones included.
    pub(super) fn in_device(&self) -> usize {
        self.slots.len()
    }

    /// When the oldest transfer that the device has was started.
    pub(super) fn oldest_start(&self) -> Option<Duration> {
        self.slots.iter().map(|(_, slot)| slot.started).min()
    }

    /// Whether some command has yet to get its completion.
    pub(super) fn is_busy(&self) -> bool {
        self.slots.len() > self.overdue || self.has_staged()
    }

    pub(super) fn has_staged(&self) -> bool {
        (0..CLASSES).any(|class| self.may_start(class))
    }

    /// Whether a class has a command that the limit on reads does not hold back. Behind a transfer
    /// that is overdue, it would hold them for ever.
    #[inline]
    fn may_start(&self, class: usize) -> bool {
        !self.staged[class].is_empty()
            && (class != READS || self.reading <= self.read_limit / 2 || self.overdue > 0)
    }

    fn longest(&self, command: &Command) -> u64 {
        let longest = self.geometry.longest(command.action);
        if class_of(command) != READS || self.read_limit == u64::MAX {
            return longest;
        }
        let unit = u64::from(self.geometry.sector_size).max(PAGE as u64);
        longest.min((self.read_limit.saturating_sub(self.reading) / unit).max(1) * unit)
    }

    pub(super) fn has_staged_flush(&self) -> bool {
        self.staged_flushes > 0
    }

    /// The class of the one command that somebody waits for, if there is no other such.
    pub(super) fn single_foreground(&self) -> Option<usize> {
        let [urgent, foreground, ..] = &self.staged;
        let pending = &self.commands[*urgent.front().or(foreground.front())?];
        let short = pending.command.extents[0].length <= u64::from(self.geometry.max_transfer);
        (self.foreground_transfers == 0 && urgent.len() + foreground.len() == 1 && short)
            .then(|| class_of(&pending.command))
    }

    /// If nothing else is staged or in the device and `command` is one transfer: the transfer that
    /// staging and starting it will give. A sync does not qualify, because other queues must know
    /// of one before the device does.
    #[inline]
    pub(super) fn single_transfer(&self, command: &Command) -> Option<Transfer> {
        let (&[extent], action) = (&command.extents[..], command.action) else { return None };
        let single = self.commands.is_empty()
            && extent.length <= self.longest(command)
            && extent.length == self.geometry.before_boundary(action, self.window.place(extent));
        let transfer = || command.transfer(self.slots.vacant_key(), extent, 0, self.owner);
        (single && !action.syncs()).then(|| self.window.apply(transfer()))
    }

    /// Takes a command in. With a `failure` it completes at once.
    #[inline]
    pub(super) fn stage(
        &mut self,
        command: Command,
        ticket: Option<Ticket>,
        failure: Option<IoError>,
    ) {
        let (flush, class) = (command.action == Action::Flush, class_of(&command));
        let needless = flush && !self.geometry.volatile_cache;
        let staged = failure.is_none() && !needless && !command.extents.is_empty();
        let key = self.commands.insert(Pending {
            command,
            ticket,
            extent: 0,
            within: 0,
            position: 0,
            transfers: 0,
            bytes_in_flight: 0,
            staged,
            failure,
        });
        if staged {
            self.staged_flushes += usize::from(flush);
            self.staged[class].push_back(key);
        } else {
            self.complete(key);
        }
    }

    /// Stages a command again, or completes it, if it is time for either.
    #[inline(always)]
    fn advance(&mut self, key: usize) {
        let pending = &mut self.commands[key];
        if pending.staged {
            return;
        }
        if pending.has_more() {
            if pending.bytes_in_flight < MOST_IN_FLIGHT {
                pending.staged = true;
                self.staged_flushes += usize::from(pending.command.action == Action::Flush);
                match class_of(&pending.command) {
                    // Interleaved reads would all end at once, and wake their readers in a herd.
                    READS if self.read_limit < u64::MAX => self.staged[READS].push_front(key),
                    class => self.staged[class].push_back(key),
                }
            }
        } else if pending.transfers == 0 {
            self.complete(key);
        }
    }

    fn complete(&mut self, key: usize) {
        self.deliver(key);
        self.commands.remove(key);
    }

    /// Tells the barrier and the submitter, once. The buffer stays while the device has it.
    #[inline(always)]
    fn deliver(&mut self, key: usize) {
        let Pending { command, ticket, transfers, failure, .. } = &mut self.commands[key];
        let result = failure.map_or(Ok(()), Err);
        if let Some(barrier_id) = command.barrier_id.take() {
            self.barriers.record(barrier_id, command.action, &command.extents, result);
        }
        if let Some(ticket) = ticket.take() {
            let buffer = if *transfers == 0 { command.data.take_buffer() } else { None };
            self.completions.push_back(Completion { ticket, tag: command.tag, result, buffer });
        }
    }

    /// Starts as many transfers as there is room for.
    pub(super) fn start_all(&mut self, now: Duration, transfers: &mut Vec<Transfer>) {
        for class in 0..CLASSES {
            while self.may_start(class)
                && let Some(transfer) = self.start(class, now)
            {
                transfers.push(transfer);
            }
        }
    }

    /// Starts the next transfer of this class.
    #[inline(always)]
    pub(super) fn start(&mut self, class: usize, now: Duration) -> Option<Transfer> {
        let depth = self.geometry.depth;
        let room = if class == Priority::Urgent as usize { depth } else { depth - depth / 16 };
        loop {
            let stuck = self.overdue >= room;
            if self.slots.len() >= room && !stuck {
                return None;
            }
            let key = self.staged[class].pop_front()?;
            let pending = &mut self.commands[key];
            pending.staged = false;
            let action = pending.command.action;
            self.staged_flushes -= usize::from(action == Action::Flush);
            if stuck {
                let extent = pending.command.extents[0];
                let error = IoError::new(self.barriers.device, action, extent, Status::TimedOut);
                pending.failure.get_or_insert(error);
                if action == Action::Flush {
                    self.barriers.lose_cache(error);
                }
            }
            let transfer = pending.has_more().then(|| self.cut_transfer(key, now));
            self.advance(key);
            if transfer.is_some() {
                return transfer;
            }
        }
    }

    #[inline(always)]
    fn cut_transfer(&mut self, key: usize, now: Duration) -> Transfer {
        let longest = self.longest(&self.commands[key].command);
        let pending = &mut self.commands[key];
        let (action, whole) = (pending.command.action, pending.command.extents[pending.extent]);
        let mut extent = Extent::new(whole.start + pending.within, whole.length - pending.within);
        extent.length =
            self.geometry.before_boundary(action, self.window.place(extent)).min(longest);
        let transfer =
            pending.command.transfer(self.slots.vacant_key(), extent, pending.position, self.owner);
        pending.position += extent.length as usize;
        pending.within += extent.length;
        if pending.within == whole.length {
            (pending.extent, pending.within) = (pending.extent + 1, 0);
        }
        pending.transfers += 1;
        pending.bytes_in_flight += extent.length;
        self.reading += if class_of(&pending.command) == READS { extent.length } else { 0 };
        self.foreground_transfers += usize::from(pending.command.priority != Priority::Normal);
        self.counters.count(action, extent.length);

        let sync = action.syncs().then(|| self.barriers.sync_started(action));
        let deadline = now.saturating_add(self.timeout);
        self.next_check = self.next_check.min(deadline);
        let slot = Slot {
            pending: key,
            extent,
            sync,
            started: now,
            deadline,
            state: DeadlineState::InTime,
        };
        self.slots.insert(slot);
        self.window.apply(transfer)
    }

    #[inline]
    pub(super) fn finish(&mut self, Finished { id, result }: Finished) {
        let slot = self.slots.remove(usize::from(id));
        let overdue = slot.state == DeadlineState::Overdue;
        self.overdue -= usize::from(overdue);
        let pending = &mut self.commands[slot.pending];
        let action = pending.command.action;
        pending.transfers -= 1;
        pending.bytes_in_flight -= slot.extent.length;
        self.reading -= if class_of(&pending.command) == READS { slot.extent.length } else { 0 };
        self.foreground_transfers -= usize::from(pending.command.priority != Priority::Normal);
        match result {
            Ok(()) if action == Action::Grow => {
                self.geometry.size = self.geometry.size.max(slot.extent.end().0);
            }
            Ok(()) if action == Action::Shrink => self.geometry.size = slot.extent.start.0,
            Ok(()) => {}
            Err(status) => {
                let error = IoError::new(self.barriers.device, action, slot.extent, status);
                pending.failure.get_or_insert(error);
                if action.syncs() || status.is_device_wide() {
                    self.barriers.lose_cache(error);
                } else if self.window.makes_durable(action) {
                    self.barriers.cache.lose_elsewhere();
                }
            }
        }
        if let Some(serial) = slot.sync {
            self.barriers.sync_finished(serial, action == Action::Flush && result.is_ok(), overdue);
        }
        self.advance(slot.pending);
    }

    /// Fails the commands whose transfers are past their deadlines.
    pub(super) fn expire(&mut self, now: Duration) {
        if now < self.next_check {
            return;
        }
        self.next_check = Duration::MAX;
        for id in 0..self.geometry.depth {
            let Some(slot) = self.slots.get_mut(id) else { continue };
            match slot.state {
                DeadlineState::Overdue => continue,
                _ if now < slot.deadline => {}
                DeadlineState::InTime => {
                    (slot.state, slot.deadline) = (DeadlineState::Suspected, now + GRACE);
                }
                DeadlineState::Suspected => {
                    slot.state = DeadlineState::Overdue;
                    let slot = *slot;
                    self.time_out(slot);
                    continue;
                }
            }
            self.next_check = self.next_check.min(slot.deadline);
        }
    }

    fn time_out(&mut self, slot: Slot) {
        self.overdue += 1;
        let pending = &mut self.commands[slot.pending];
        let action = pending.command.action;
        let error = IoError::new(self.barriers.device, action, slot.extent, Status::TimedOut);
        // A timeout outranks an earlier error: it tells the submitter that a write may yet land.
        pending.failure = Some(error);
        if slot.sync.is_some() {
            self.barriers.lose_cache(error);
            self.barriers.sync_overdue();
        }
        self.deliver(slot.pending);
    }

    /// Completes every command with `status`, for a queue that will never hear from its device.
    #[cold]
    pub(super) fn fail_all(&mut self, status: Status) {
        let keys: Vec<usize> = self.commands.iter().map(|(key, _)| key).collect();
        for key in keys {
            let Pending { command, failure, .. } = &mut self.commands[key];
            let (action, extent) = (command.action, command.extents[0]);
            *failure = Some(IoError::new(self.barriers.device, action, extent, status));
            self.deliver(key);
        }
        self.cancel_staged();
        self.slots.iter_mut().for_each(|(_, slot)| slot.state = DeadlineState::Overdue);
        self.overdue = self.slots.len();
    }

    /// Drops the commands that have not started, and starts no more of the others.
    pub(super) fn cancel_staged(&mut self) {
        for (_, pending) in &mut self.commands {
            (pending.extent, pending.staged) = (pending.command.extents.len(), false);
            (pending.ticket, pending.command.barrier_id) = (None, None);
        }
        self.staged.iter_mut().for_each(VecDeque::clear);
    }
}

impl Drop for InFlightTable {
    /// Gives up, for good, the memory that the device may still touch. That is the default, so
    /// that it also holds when the queue's own drop is cut short by a panic.
    fn drop(&mut self) {
        self.barriers.abandon_syncs(self.stopped);
        if !self.stopped {
            self.commands
                .drain()
                .filter(|pending| pending.transfers > 0)
                .for_each(std::mem::forget);
        }
    }
}
