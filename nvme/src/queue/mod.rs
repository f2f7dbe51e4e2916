//! A queue: submit, poll, prove.

mod barrier;
mod barrier_table;
mod beside;
mod cache;
mod command;
mod device;
mod encryption;
mod in_flight;
mod poll;
mod priority;
mod proof;
mod sharing;
mod siblings;
mod turns;
mod window;

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

pub use barrier::{Barrier, Verdict};
use barrier_table::{BarrierState, BarrierTable};
pub(crate) use cache::Cache;
pub use command::{Command, Completion, Counters, Ticket};
pub(crate) use device::Device;
pub use encryption::Cipher;
use encryption::{EncryptedCalls, Encryption, Layer};
use in_flight::{InFlightTable, class_of};
use poll::Poller;
pub use poll::{BlockingCall, Turn};
pub use priority::Priority;
pub use proof::Proof;
use sharing::Sharing;

use crate::id::unique_id;
use crate::interface::{Backend, Blocking};
use crate::memory::{Memory, PAGE};
use crate::neighbours::Neighbours;
use crate::{
    Action, BackendKind, Clock, DeviceOptions, Extent, Geometry, IoError, OpenError, Pool, Process,
    Status, Wakeup,
};

/// Opens another queue under the same lock, given the shape that the device has by now.
pub(crate) type AddQueue =
    Box<dyn Fn(&Geometry, &DeviceOptions) -> Result<Queue, OpenError> + Send>;

/// Says whether the device is a file that has lost its last name.
pub(crate) type IsUnlinked = Box<dyn Fn() -> bool + Send>;

/// All that a queue is made from.
pub(crate) struct Parts {
    pub(crate) device: Arc<Device>,
    pub(crate) is_unlinked: Option<IsUnlinked>,
    pub(crate) neighbours: Option<Arc<dyn Neighbours>>,
    pub(crate) kind: BackendKind,
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) geometry: Geometry,
    pub(crate) memory: Arc<dyn Memory>,
    /// From [`unique_id`]: the owner of the registrations that `memory` makes.
    pub(crate) owner: u64,
    /// Whether the device reaches registered memory only.
    pub(crate) needs_registration: bool,
    /// Shared by every queue whose writes pass through the same cache.
    pub(crate) cache: Cache,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) wakeup: Wakeup,
    /// Set if a transfer can also be a plain blocking call.
    pub(crate) blocking: Option<Arc<dyn Blocking>>,
    pub(crate) add_queue: AddQueue,
    /// What the user should know of how the device was opened.
    pub(crate) notes: Vec<String>,
}

/// One thread's way to a device. In a steady state it neither allocates nor, unless it encrypts, takes a lock.
///
/// Dropping it waits for the transfers in flight, until their deadlines at most. A child of `fork`
/// does not inherit the device or its lock. It may drop its parent's queues, pools and buffers.
/// Its commands fail with [`Status::Forked`], and a buffer's memory is not mapped in it.
pub struct Queue {
    id: u64,
    in_flight: InFlightTable,
    /// `None` while a [`Turn`] has it.
    poller: Option<Box<Poller>>,
    submitted: u64,
    blocking_calls: usize,
    process: Process,
    device: Arc<Device>,
    has_claim: bool,
    is_unlinked: Option<IsUnlinked>,
    neighbours: Option<Arc<dyn Neighbours>>,
    waits_for_peer: bool,
    /// Whether a command has started early since the last poll.
    started_early: bool,
    options: DeviceOptions,
    kind: BackendKind,
    /// The owner whose registration every buffer must have, if the device needs one.
    required_owner: Option<u64>,
    memory: Arc<dyn Memory>,
    clock: Arc<dyn Clock>,
    wakeup: Wakeup,
    blocking: Option<Arc<dyn Blocking>>,
    add_queue: AddQueue,
    notes: Vec<String>,
    /// Set if the queue has only a part of the device.
    sharing: Option<Sharing>,
}

impl Queue {
    pub(crate) fn new(parts: Parts, options: &DeviceOptions) -> Self {
        let Parts { backend, geometry, wakeup, .. } = parts;
        let process = Process::current();
        let sharing = (!options.scope.is_whole()).then(|| Sharing::new(geometry, &parts.cache));
        let barriers = BarrierTable::new(parts.device.name.id, parts.cache, &geometry);
        let poller = Poller {
            backend: ManuallyDrop::new(backend),
            process,
            wakeup: wakeup.clone(),
            now: Duration::ZERO,
            starting: Vec::with_capacity(geometry.depth),
            finished: Vec::with_capacity(geometry.depth),
            encryption: None,
        };
        let mut queue = Self {
            id: unique_id(),
            in_flight: InFlightTable::new(geometry, barriers, parts.owner, options.timeout),
            poller: Some(Box::new(poller)),
            submitted: 0,
            blocking_calls: 0,
            process,
            device: parts.device,
            has_claim: false,
            is_unlinked: parts.is_unlinked,
            neighbours: parts.neighbours,
            waits_for_peer: false,
            started_early: false,
            options: options.clone(),
            kind: parts.kind,
            required_owner: parts.needs_registration.then_some(parts.owner),
            memory: parts.memory,
            clock: parts.clock,
            wakeup,
            blocking: parts.blocking,
            add_queue: parts.add_queue,
            notes: parts.notes,
            sharing: None,
        };
        sharing.into_iter().for_each(|sharing| queue.share(sharing));
        queue
    }

    /// Makes an idle queue that has no barriers the one that `sharing` describes.
    fn share(&mut self, sharing: Sharing) {
        let in_flight = &mut self.in_flight;
        let mut geometry = sharing.whole;
        if sharing.own_cache.is_some() {
            in_flight.window.writes_through = geometry.volatile_cache;
            geometry = window::without_cache(geometry);
        }
        if let Some((extent, device)) = &sharing.slice {
            in_flight.window.start = extent.start.0;
            geometry = window::geometry_of(*extent, geometry);
            self.device = Arc::clone(device);
        }
        let cache = sharing.own_cache.as_ref().unwrap_or(&in_flight.barriers.cache).clone();
        in_flight.barriers = BarrierTable::new(self.device.name.id, cache, &geometry);
        (in_flight.geometry, in_flight.counters) = (geometry, Counters::default());
        self.sharing = Some(sharing);
    }

    pub(crate) fn options(&self) -> &DeviceOptions {
        &self.options
    }

    pub(crate) fn add_notes(&mut self, notes: Vec<String>) {
        self.notes.extend(notes);
    }

    /// Fails with [`Status::Unlinked`] if the device is a file that had a name and has none now.
    /// Commands still work on such a file, but its contents vanish when it is closed. On a file
    /// this takes one system call.
    pub fn check_linked(&self) -> Result<(), IoError> {
        self.check_process().map_err(|status| self.error(Action::Write, status))?;
        if self.is_unlinked.as_ref().is_some_and(|is_unlinked| is_unlinked()) {
            return Err(self.error(Action::Write, Status::Unlinked));
        }
        Ok(())
    }

    /// The device's name for messages: its path as it was given, or its locator.
    pub fn name(&self) -> &str {
        self.device.name()
    }

    /// An error about this device, for a failure that the caller has found by itself.
    #[doc(hidden)]
    pub fn error(&self, action: Action, status: Status) -> IoError {
        IoError::new(self.device.name.id, action, Extent::default(), status)
    }

    #[inline]
    fn check_process(&self) -> Result<(), Status> {
        if self.process.is_current() { Ok(()) } else { Err(Status::Forked) }
    }

    /// The back end.
    pub fn backend(&self) -> BackendKind {
        self.kind
    }

    /// The shape of the device.
    pub fn geometry(&self) -> &Geometry {
        &self.in_flight.geometry
    }

    /// What the user should know of how the device was opened, such as a fallback and its cause.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The clock that times this queue's deadlines.
    pub fn clock(&self) -> Arc<dyn Clock> {
        Arc::clone(&self.clock)
    }

    /// How much has gone to the device.
    pub fn counters(&self) -> Counters {
        self.in_flight.counters
    }

    /// How long the device has had its oldest transfer, to within some milliseconds.
    pub fn oldest_transfer(&self) -> Option<Duration> {
        self.in_flight.oldest_start().map(|started| self.clock.elapsed().saturating_sub(started))
    }

    /// A new pool of at most `limit` bytes of buffers for this device.
    pub fn pool(&self, limit: usize) -> Pool {
        Pool::new(Arc::clone(&self.memory), limit, self.process)
    }

    /// Encrypts all later writes and decrypts all later reads, but for those
    /// [in clear](Command::in_clear). The queue keeps up to `memory` bytes for the copies that it
    /// writes from. A queue that is added to this one has no cipher.
    ///
    /// # Panics
    /// If the queue has a cipher already, or a turn is out.
    #[doc(hidden)]
    pub fn set_cipher(&mut self, cipher: Arc<dyn Cipher>, memory: usize) {
        let InFlightTable { window, owner, geometry, .. } = self.in_flight;
        let pool = self.pool(memory).into();
        let layer = Arc::new(Layer { cipher, start: window.start, owner, pool });
        let poller = self.poller.as_mut().filter(|poller| poller.encryption.is_none());
        poller.expect("a cipher is set once, between polls").encryption =
            Some(Encryption::new(Arc::clone(&layer), geometry.depth));
        self.blocking =
            self.blocking.take().map(|calls| Arc::new(EncryptedCalls(layer, calls)) as _);
    }

    /// A handle with which another thread ends this queue's wait.
    pub fn wakeup(&self) -> &Wakeup {
        &self.wakeup
    }

    /// Takes a command, which starts by the next poll. It gets exactly one completion, also if it
    /// is refused as misaligned or out of range.
    #[inline]
    pub fn submit(&mut self, mut command: Command) -> Ticket {
        self.submitted += 1;
        let ticket = Ticket(self.submitted);
        let mut refusal = self.check(&command).err();
        if command
            .barrier_id
            .is_some_and(|barrier_id| !self.in_flight.barriers.add_command(barrier_id))
        {
            command.barrier_id = None;
            refusal = Some(Status::Invalid("its barrier is decided, or belongs to another queue"));
        }
        let extent = command.extents.first().copied().unwrap_or_default();
        let failure =
            refusal.map(|status| IoError::new(self.device.name.id, command.action, extent, status));
        let (early, class) = (failure.is_none() && self.start_early(&command), class_of(&command));
        self.in_flight.stage(command, Some(ticket), failure);
        if early {
            self.started_early = true;
            self.in_flight.start(class, self.clock.roughly_elapsed());
        }
        ticket
    }

    /// Hands an idle drive a command before the bookkeeping, which then costs no latency. Only
    /// the userspace driver can do that without a system call.
    #[inline]
    fn start_early(&mut self, command: &Command) -> bool {
        if matches!(self.kind, BackendKind::Vfio | BackendKind::VfioUser)
            && let Some(poller) = &mut self.poller
            && poller.encryption.is_none()
            && let Some(transfer) = self.in_flight.single_transfer(command)
        {
            // SAFETY: as in `Poller::run`. `submit` keeps the command next, and records this very
            // transfer as started.
            unsafe { poller.backend.start_early(transfer) };
            return true;
        }
        false
    }

    #[inline]
    fn check(&self, command: &Command) -> Result<(), Status> {
        self.check_process()?;
        let geometry = self.geometry();
        let require =
            |holds: bool, reason| if holds { Ok(()) } else { Err(Status::Invalid(reason)) };
        require(
            !self.options.read_only || command.action == Action::Read,
            "the device is open read-only",
        )?;
        require(geometry.supports(command.action), "the device does not offer that")?;
        let sector_mask = u64::from(geometry.sector_size) - 1;
        let size = if command.action == Action::Grow { i64::MAX as u64 } else { geometry.size };
        let mut total = 0_u64;
        for &Extent { start, length } in &command.extents {
            require((start.0 | length) & sector_mask == 0, "it is not aligned to a sector")?;
            require(length > 0 || command.action == Action::Flush, "it is empty")?;
            start.0.checked_add(length).filter(|&end| end <= size).ok_or(Status::OutOfRange)?;
            total = total.saturating_add(length);
        }
        let Some((mapping, offset, length)) = command.data.position() else { return Ok(()) };
        require(
            total == length as u64 && total > 0,
            "its extents and its buffer differ in length",
        )?;
        require(offset % PAGE == 0, "its memory is not aligned")?;
        let owner = mapping.registration.as_ref().map(|known| known.owner);
        let reachable = self.required_owner.is_none() || self.required_owner == owner;
        require(reachable, "its buffer is from another device's pool")
    }

    /// Gives the device about this many bytes of reads of normal priority at once, so that what is
    /// waited for does not queue behind more of them there. `None` is no limit.
    pub fn limit_reads(&mut self, bytes: Option<u64>) {
        self.in_flight.read_limit = bytes.unwrap_or(u64::MAX);
    }

    /// The next completion that polling has collected.
    #[inline]
    pub fn next_completion(&mut self) -> Option<Completion> {
        self.in_flight.completions.pop_front()
    }

    /// Drops the completions that polling has collected, for a caller whose barriers tell it all.
    pub fn discard_completions(&mut self) {
        self.in_flight.completions.clear();
    }

    /// Whether a command is waiting for, or is in, the device.
    pub fn is_busy(&self) -> bool {
        self.in_flight.is_busy()
    }

    /// Whether a command is waiting for a poll to start it, or has started early and has yet to
    /// be polled for.
    #[inline]
    pub fn has_staged(&self) -> bool {
        self.started_early || self.in_flight.has_staged()
    }

    /// A new, empty barrier. Its writes and its flush have this priority.
    pub fn barrier(&mut self, priority: Priority) -> Barrier {
        Barrier { id: self.in_flight.barriers.open(), priority }
    }

    /// Says what is known of a barrier, and submits a flush if it needs one that no other barrier
    /// has asked for. There is no verdict while one of its commands is incomplete.
    pub fn prove(&mut self, barrier: Barrier) -> Verdict {
        if let Err(status) = self.check_process() {
            return Verdict::Failed(self.error(Action::Flush, status));
        }
        let in_flight = &mut self.in_flight;
        match in_flight.barriers.evaluate(
            barrier.id,
            self.clock.roughly_elapsed(),
            in_flight.timeout,
        ) {
            BarrierState::Decided(Ok(proof)) => return Verdict::Proven(proof),
            BarrierState::Decided(Err(error)) => return Verdict::Failed(error),
            BarrierState::NeedsFlush if !in_flight.has_staged_flush() => {
                in_flight.stage(Command::flush().priority(barrier.priority), None, None);
            }
            BarrierState::WaitingForPeer => self.waits_for_peer = true,
            BarrierState::NeedsFlush | BarrierState::Waiting => {}
        }
        Verdict::Pending(barrier)
    }

    /// Gives up a barrier. Its writes go on, and nothing will prove them.
    pub fn abandon(&mut self, barrier: Barrier) {
        self.in_flight.barriers.close(barrier.id);
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "Queue({}, {} transfers in flight)",
            self.kind,
            self.in_flight.in_device()
        )
    }
}
