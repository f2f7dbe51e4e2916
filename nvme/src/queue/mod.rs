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
    Action, BackendKind, Buffer, Clock, DeviceOptions, Extent, Geometry, IoError, OpenError, Pool,
    Process, Scope, SliceError, Status, Wakeup,
};

/// The longest that one wait lasts, whatever the caller asks for.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// How often to look at another queue's progress while a proof waits for it.
const PEER_WAIT: Duration = Duration::from_micros(50);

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

/// One thread's way to a device. In a steady state it neither allocates nor takes a lock.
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

    /// Confines a queue that was opened for a slice to that slice's `extent`, and renames it.
    pub(crate) fn narrow(&mut self, name: &str, extent: Extent) {
        let (whole, cache) = (*self.geometry(), &self.in_flight.barriers.cache);
        let sharing = self.sharing.take().unwrap_or_else(|| Sharing::new(whole, cache));
        self.share(Sharing { slice: Some((extent, Device::new(name))), ..sharing });
    }

    /// Confines the queue to `extent` while `work` runs, which must leave it idle.
    pub(crate) fn within<T>(&mut self, extent: Extent, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = (self.in_flight.geometry, self.in_flight.window);
        self.in_flight.geometry = window::geometry_of(extent, before.0);
        self.in_flight.window.start += extent.start.0;
        let result = work(self);
        (self.in_flight.geometry, self.in_flight.window) = before;
        result
    }

    /// Whether the queue's device is a slice of another.
    #[doc(hidden)]
    pub fn is_slice(&self) -> bool {
        self.sharing.as_ref().is_some_and(|sharing| sharing.slice.is_some())
    }

    pub(crate) fn options(&self) -> &DeviceOptions {
        &self.options
    }

    pub(crate) fn add_notes(&mut self, notes: Vec<String>) {
        self.notes.extend(notes);
    }

    /// Opens one more queue on this device, for another thread. The lock lasts until the last
    /// of them is dropped. Use each queue with its own pools; only it sees a growth that it made.
    pub fn add_queue(&self) -> Result<Self, OpenError> {
        self.check_process().map_err(|_| OpenError::forked(self.name()))?;
        let Some(sharing) = &self.sharing else {
            return (self.add_queue)(self.geometry(), &self.options);
        };
        let mut queue = (self.add_queue)(&sharing.whole, &self.options)?;
        queue.share(sharing.clone());
        Ok(queue)
    }

    /// Opens one more queue, which locks `scope` against the other queues of this device.
    #[doc(hidden)]
    pub fn add_queue_for(&self, scope: Scope) -> Result<Self, OpenError> {
        if self.sharing.is_some() {
            return Err(OpenError::slice(self.name(), SliceError::Nested));
        }
        let mut queue = self.add_queue()?;
        if scope.is_whole() {
            queue.claim()?;
        } else {
            let lock = Some(Arc::new(self.device.lock_part(scope)?));
            let sharing = Sharing::new(*queue.geometry(), &queue.in_flight.barriers.cache);
            queue.share(Sharing { lock, ..sharing });
        }
        Ok(queue)
    }

    /// Claims the device for one writer, among the queues that [`add_queue`](Self::add_queue)
    /// made. The lock keeps other opens out, and the claim does the same for these siblings. It
    /// restricts no command: it only makes their claims fail with [`OpenError::Locked`].
    ///
    /// The claim ends when this queue is dropped, unless a transfer is then still in the device.
    /// The next queue to claim the device learns the size at which this one left it.
    pub fn claim(&mut self) -> Result<(), OpenError> {
        self.check_process().map_err(|_| OpenError::forked(self.name()))?;
        if !self.has_claim {
            self.in_flight.geometry.size = self.device.claim()?.unwrap_or(self.geometry().size);
            self.has_claim = true;
        }
        Ok(())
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

    /// Starts what was submitted and collects what has ended, without waiting.
    pub fn poll(&mut self) {
        self.wait(Duration::ZERO);
    }

    /// Like [`poll`](Self::poll), but if no completion is ready it waits for at most `timeout`.
    /// It may return early.
    pub fn wait(&mut self, timeout: Duration) {
        if let Some(mut turn) = self.begin_turn() {
            turn.run(timeout);
            self.end_turn(turn);
        }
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

    /// Polls until the barrier is decided. The completions that arrive meanwhile are kept.
    pub fn wait_for_proof(&mut self, mut barrier: Barrier) -> Result<Proof, IoError> {
        loop {
            match self.prove(barrier) {
                Verdict::Pending(again) => barrier = again,
                Verdict::Proven(proof) => return Ok(proof),
                Verdict::Failed(error) => return Err(error),
            }
            self.wait_for_device();
        }
    }

    /// Submits a command and polls until it completes. Other completions are kept.
    pub fn run(&mut self, command: Command) -> Result<Option<Buffer>, IoError> {
        let ticket = self.submit(command);
        loop {
            let completions = &mut self.in_flight.completions;
            let index = completions.iter().position(|completion| completion.ticket == ticket);
            if let Some(completion) = index.and_then(|index| completions.remove(index)) {
                return completion.result.map(|()| completion.buffer);
            }
            self.wait_for_device();
        }
    }

    /// Splits [`wait`](Self::wait) in three, so that the middle, [`Turn::run`], needs no access to
    /// the queue. Returns `None` during another turn, and in a child of `fork`.
    pub fn begin_turn(&mut self) -> Option<Turn> {
        self.begin_poll(0)
    }

    /// Begins a poll that does not wait if more than `known` completions are ready.
    #[inline]
    fn begin_poll(&mut self, known: usize) -> Option<Turn> {
        if let Err(status) = self.check_process() {
            self.started_early = false;
            self.in_flight.fail_all(status);
            return None;
        }
        let mut poller = self.poller.take()?;
        // This lies between a completion and the next doorbell, and only deadlines depend on it.
        let now = self.clock.roughly_elapsed();
        (poller.now, self.started_early) = (now, false);
        let staged = self.in_flight.has_staged();
        self.in_flight.start_all(now, &mut poller.starting);
        let refused = staged && !self.in_flight.is_busy();
        let longest = if self.in_flight.completions.len() > known || refused {
            Duration::ZERO
        } else if std::mem::take(&mut self.waits_for_peer) {
            PEER_WAIT
        } else {
            self.in_flight.next_check.saturating_sub(now).min(LONGEST_WAIT)
        };
        Some(Turn { poller, queue: self.id, longest })
    }

    /// Takes a turn back, with what it collected.
    ///
    /// # Panics
    /// If the turn is another queue's.
    #[inline]
    pub fn end_turn(&mut self, turn: Turn) {
        assert_eq!(turn.queue, self.id, "a turn must end on the queue that began it");
        let mut poller = turn.poller;
        if let Err(status) = self.check_process() {
            return self.in_flight.fail_all(status);
        }
        let quiet = poller.finished.is_empty();
        poller.finished.drain(..).for_each(|finished| self.in_flight.finish(finished));
        self.poller = Some(poller);
        // A busy queue saves reading the clock twice a poll, yet looks at its deadlines in time.
        if quiet || turn.longest.is_zero() {
            self.check_deadlines();
        }
    }

    /// Whether a turn has anything to start or to collect. Blocking calls need none, only
    /// [`check_deadlines`](Self::check_deadlines).
    pub fn needs_turn(&self) -> bool {
        self.in_flight.has_staged()
            || (self.is_busy() && self.in_flight.in_device() > self.blocking_calls)
    }

    /// Fails the commands that are past their deadlines, as a poll does.
    pub fn check_deadlines(&mut self) {
        self.in_flight.expire(self.clock.elapsed());
    }

    /// Whether [`begin_blocking_call`](Self::begin_blocking_call) ever returns a call.
    pub fn has_blocking_calls(&self) -> bool {
        self.blocking.is_some()
    }

    /// If just one short command above normal priority is unfinished, and it has yet to start,
    /// lends it out as a plain system call. For a lone write that beats the ring, and the thread
    /// that waits for it needs no other. It may run beside a turn.
    pub fn begin_blocking_call(&mut self) -> Option<BlockingCall> {
        let (device, class) = (self.blocking.as_ref()?, self.in_flight.single_foreground()?);
        let transfer = self.in_flight.start(class, self.clock.elapsed())?;
        self.blocking_calls += 1;
        Some(BlockingCall::new(Arc::clone(device), transfer, self.id, self.process))
    }

    /// Takes a blocking call back, and runs it first if nobody has.
    ///
    /// # Panics
    /// If the call is another queue's.
    pub fn end_blocking_call(&mut self, mut call: BlockingCall) {
        assert_eq!(call.queue, self.id, "a call must end on the queue that began it");
        self.blocking_calls -= 1;
        match self.check_process() {
            Ok(()) => self.in_flight.finish(call.outcome()),
            Err(status) => self.in_flight.fail_all(status),
        }
    }

    /// Waits although completions are ready.
    fn wait_for_device(&mut self) {
        let ready = self.in_flight.completions.len();
        let Some(mut turn) = self.begin_poll(ready) else {
            // In a child of `fork`, every command has just failed.
            return assert!(
                !self.process.is_current(),
                "a blocking wait during a turn would never end"
            );
        };
        turn.run(LONGEST_WAIT);
        self.end_turn(turn);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !self.process.is_current() {
            return;
        }
        self.in_flight.cancel_staged();
        while self.poller.is_some() && self.in_flight.is_busy() {
            self.wait_for_device();
        }
        let idle = self.in_flight.in_device() == 0;
        // A blocking call that is still out holds the file, and no back end can stop it.
        let stopped = self.poller.as_mut().is_some_and(|poller| poller.backend.close(idle));
        self.in_flight.stopped = idle || (stopped && self.blocking_calls == 0);
        if let Some(encryption) = self.poller.as_mut().and_then(|poller| poller.encryption.as_mut())
        {
            encryption.stopped = self.in_flight.stopped;
        }
        // A write that is still in the device could land on top of the next writer's.
        if self.has_claim && idle {
            self.device.release(self.geometry().size);
        }
        if !idle && let Some(sharing) = &mut self.sharing {
            std::mem::forget(sharing.lock.take());
        }
        if !self.in_flight.stopped {
            tracing::warn!("the device still has transfers; their memory is never freed");
        }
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
