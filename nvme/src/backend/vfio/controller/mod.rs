//! A controller and the queue pairs that share it: who has which queue, and what happens to all
//! of them when something goes wrong. Only the [supervisor](super::supervisor) calls this.

mod admin;
mod control;
mod device;
mod error;
mod host_memory;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::device::{Device, optional};
pub(super) use self::error::ControllerError;
use super::dma::Dma;
use super::pair_state::{PairState, State};
use super::ring::{Layout, Ring};
use super::transport::{Interrupt, Transport};
use crate::backend::queue_config::QueueConfig;
use crate::backend::spec::DATA_SIZE;
use crate::backend::spec::entry::{CHANGED_NAMESPACES_LOG, FIRMWARE_LOG, HEALTH_LOG};
use crate::backend::spec::health::{HEALTH_SIZE, Health};
use crate::backend::spec::identify::{ControllerInfo, NamespaceInfo};
use crate::queue::Cache;
use crate::{DeviceOptions, OpenError, Scope};

/// How often in a row a controller is enabled again before it is given up.
const RESTARTS: usize = 2;
/// The names of the event types.
const EVENT_TYPES: [&str; 8] =
    ["error", "health", "notice", "immediate", "one-shot", "reserved", "command set", "vendor"];
const UNMAPPABLE_BAR: &str = "the kernel does not let the drive's registers be mapped, so each \
    doorbell costs a system call; if they share a page, boot with pci=resource_alignment=ADDRESS";
/// The type and the detail of the event that asks for a reset.
const PERSISTENT_INTERNAL_ERROR: (&str, u8) = ("error", 0x03);

/// A queue pair, as the controller's side knows it.
struct AttachedPair {
    shared: Arc<PairState>,
    ring: Layout,
    namespace: NamespaceInfo,
    scope: Scope,
    cache: Cache,
}

/// All that a new queue pair is made from.
pub(super) struct PairResources {
    pub(super) queue: u16,
    pub(super) shared: Arc<PairState>,
    pub(super) ring: Ring,
    pub(super) dma: Dma,
    pub(super) config: QueueConfig,
    pub(super) cache: Cache,
}

/// Whether a new queue pair may share what it locks of its namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Exclusive,
    Beside,
}

pub(super) struct Controller {
    /// Its PCI address or its socket, for messages.
    name: String,
    device: Device,
    /// By queue id.
    pairs: BTreeMap<u16, AttachedPair>,
    cache: Cache,
    /// The end of the last pause after which the controller's limits were checked.
    checked_pause: Option<Instant>,
    /// Why it was given up.
    dead: Option<String>,
}

impl Controller {
    pub(super) fn start(
        name: String,
        transport: Arc<dyn Transport>,
        admin_timeout: Duration,
    ) -> Result<Self, OpenError> {
        let device =
            Device::start(transport, admin_timeout).map_err(|t| t.into_open_error(&name))?;
        Ok(Self {
            name,
            device,
            pairs: BTreeMap::new(),
            cache: Cache::default(),
            checked_pause: None,
            dead: None,
        })
    }

    pub(super) fn is_unused(&self) -> bool {
        self.pairs.is_empty()
    }

    /// Runs admin commands for a caller, and recovers if they leave the controller in doubt.
    fn run_admin<T>(
        &mut self,
        commands: impl FnOnce(&mut Device) -> Result<T, ControllerError>,
    ) -> Result<T, OpenError> {
        if let Some(cause) = &self.dead {
            let cause = format!("the controller {} was given up, because it {cause}", self.name);
            return Err(OpenError::unsupported(
                cause,
                "close all that is open on it, and open again",
            ));
        }
        commands(&mut self.device).map_err(|error| {
            if error.needs_reset() {
                self.reset(&error);
            }
            error.into_open_error(&self.name)
        })
    }

    pub(super) fn identify(&mut self) -> Result<(ControllerInfo, Vec<NamespaceInfo>), OpenError> {
        self.run_admin(|device| Ok((device.info.clone(), device.namespaces()?)))
    }

    pub(super) fn health(&mut self) -> Result<Health, OpenError> {
        self.run_admin(Device::health)
    }

    /// Makes a queue pair for a namespace.
    pub(super) fn attach(
        &mut self,
        id: u32,
        access: Access,
        options: &DeviceOptions,
    ) -> Result<PairResources, OpenError> {
        let siblings = || self.pairs.values().filter(|pair| pair.namespace.id == id);
        let is_free = !siblings().any(|pair| pair.scope.overlaps(options.scope));
        let cache = match siblings().next() {
            None => self.cache.for_another_namespace(),
            Some(pair) if access == Access::Beside || is_free => pair.cache.clone(),
            Some(_) => {
                return Err(OpenError::Locked(format!("namespace {id} of {}", self.name).into()));
            }
        };
        self.require_io_queues()?;
        let Some(namespace) = self.run_admin(|device| device.namespace(id))? else {
            return Err(self.no_namespace(id));
        };
        let mut config = QueueConfig::new(&self.name, &self.device.info, namespace, options)?;
        let most = self.device.info.queue_pairs;
        let queue = (1..=most).find(|queue| !self.pairs.contains_key(queue)).ok_or_else(|| {
            let cause = format!("all {most} I/O queue pairs of {} are in use", self.name);
            OpenError::unsupported(cause, "open fewer queues on it")
        })?;
        let ring = self.run_admin(|device| Ok(device.new_ring(queue, config.entries)?))?;
        let unmappable = self.device.control.transport.describe().bar_is_unmappable;
        config.notes.extend(unmappable.then(|| UNMAPPABLE_BAR.into()));
        // Not before the first queue: a question about the controller should pin no memory for it.
        config.notes.extend(self.run_admin(Device::lend_host_memory)?);
        self.run_admin(|device| device.create_queues(queue, ring.layout()))?;
        let shared = Arc::new(PairState::new());
        shared.set(State::Open);
        let pair = AttachedPair {
            shared: shared.clone(),
            ring: ring.layout(),
            namespace,
            scope: options.scope,
            cache: cache.clone(),
        };
        self.pairs.insert(queue, pair);
        Ok(PairResources { queue, shared, ring, dma: self.device.dma.clone(), config, cache })
    }

    fn require_io_queues(&mut self) -> Result<(), OpenError> {
        let Some(status) = self.device.queue_refusal else { return Ok(()) };
        let health = self.run_admin(|device| optional(device.health()))?;
        let warnings = health.iter().flat_map(Health::warnings);
        let warnings: String = warnings.map(|warning| format!(", and {warning}")).collect();
        Err(OpenError::unsupported(
            format!(
                "the controller {} is degraded: it grants no I/O queue ({status}){warnings}",
                self.name
            ),
            "`barelog nvme smart` shows its health; cycle its power, or replace it",
        ))
    }

    fn no_namespace(&mut self, id: u32) -> OpenError {
        let active = self.run_admin(Device::namespaces).unwrap_or_default();
        let ids: Vec<_> = active.iter().map(|namespace| namespace.id.to_string()).collect();
        let remedy = match ids.is_empty() {
            true => "it has none, so create and attach one with nvme-cli".into(),
            false => format!("name one that it has: {}", ids.join(", ")),
        };
        OpenError::unsupported(format!("{} has no active namespace {id}", self.name), remedy)
    }

    /// Ends a queue pair. One with commands in flight has waited for them in vain.
    pub(super) fn detach(&mut self, queue: u16, idle: bool) {
        if !idle {
            self.reset_for(queue, ControllerError::Stalled);
        }
        self.retire(queue);
        self.pairs.remove(&queue);
    }

    /// Takes a pair's queues from the controller, for good.
    fn retire(&mut self, queue: u16) {
        let Some(shared) = self.pairs.get(&queue).map(|pair| pair.shared.clone()) else { return };
        shared.halt();
        if shared.state() == State::Halted
            && let Err(error) = self.device.delete_queues(queue)
        {
            self.reset(&error);
        }
        if shared.state() != State::Lost {
            shared.set(State::Dead);
        }
    }

    /// A request that a pair made before a reset is stale: the pair is not open again until the
    /// supervisor has come to its later request for new queues.
    fn is_open(&self, queue: u16) -> bool {
        self.pairs.get(&queue).is_some_and(|pair| pair.shared.is_open())
    }

    /// Aborts a command that has been out since `waited` ago, unless a pause explains that.
    pub(super) fn abort(&mut self, queue: u16, id: u16, waited: Duration) {
        self.tick();
        let excused = self.device.control.resumed().is_some_and(|at| at.elapsed() < waited);
        if self.is_open(queue) && !excused {
            tracing::warn!(controller = self.name, queue, id, "a command is late; aborting it");
            self.device.admin.abort(queue, id, self.device.info.abort_limit);
        }
    }

    pub(super) fn reset_for(&mut self, queue: u16, error: ControllerError) {
        if self.is_open(queue) {
            // If the pause is too long, the reset is due for that as well.
            let _ = self.device.control.wait_out_pause();
            self.reset(&error);
        }
    }

    /// Stops every pair, and starts the controller afresh. Each pair asks for new queues when it
    /// next polls.
    fn reset(&mut self, cause: &ControllerError) {
        tracing::warn!(controller = self.name, "the controller {cause}; resetting it");
        self.halt_pairs();
        let mut restarts = 0;
        let error = loop {
            if restarts == 0 && self.device.control.cannot_confirm_a_stop() {
                break ControllerError::NotReady;
            }
            if let Err(error) = self.device.control.disable() {
                break error;
            }
            for pair in self.pairs.values() {
                pair.shared.advance(State::Halted, State::Stopped);
            }
            restarts += 1;
            match self.device.restart() {
                Ok(()) => return,
                Err(error) if restarts == RESTARTS => break error,
                Err(_) => {}
            }
        };
        self.give_up(&error);
    }

    fn halt_pairs(&mut self) {
        self.pairs.values().for_each(|pair| pair.shared.halt());
        // After the halt, so that a write which counts this loss as past has not been sent.
        self.cache.lose();
    }

    /// Fails every pair for good, and closes the device. The pairs must be halted.
    fn give_up(&mut self, error: &ControllerError) {
        self.let_go(error.to_string());
        tracing::error!(controller = self.name, "the controller {error}; giving it up");
    }

    fn let_go(&mut self, why: String) {
        let revoked = self.device.control.transport.revoke_dma();
        self.device.control.transport.release();
        for AttachedPair { shared, .. } in self.pairs.values() {
            let in_doubt = !revoked && shared.state() == State::Halted;
            shared.set(if in_doubt { State::Lost } else { State::Dead });
        }
        self.dead = Some(why);
    }

    /// Lets go of the controller, although its queues are open.
    fn handle_interrupt(&mut self, interrupt: Interrupt) {
        self.halt_pairs();
        if interrupt == Interrupt::Error {
            // The kernel may be resetting the link, and nothing that crosses it can be trusted.
            return self.give_up(&ControllerError::LinkError);
        }
        for queue in self.pairs.keys().copied().collect::<Vec<_>>() {
            self.retire(queue);
        }
        if self.dead.is_none() {
            self.shut_device_down();
            self.give_up(&ControllerError::Requested);
        }
    }

    /// Creates the queues of a pair that has cleared its ring after a reset.
    pub(super) fn recreate_queues(&mut self, queue: u16) {
        let Some(AttachedPair { shared, ring, .. }) = self.pairs.get(&queue) else { return };
        let (shared, ring) = (Arc::clone(shared), *ring);
        let recreated = shared.state() == State::Cleared
            && queue <= self.device.info.queue_pairs
            && self.has_same_namespace(queue)
            && self.run_admin(|device| device.create_queues(queue, ring)).is_ok();
        shared.advance(State::Cleared, if recreated { State::Open } else { State::Dead });
    }

    /// Whether a pair's commands still mean what they did when it was opened.
    fn has_same_namespace(&mut self, queue: u16) -> bool {
        let before = self.pairs[&queue].namespace;
        let now = self.run_admin(|device| device.namespace(before.id));
        let same = matches!(now, Ok(Some(now)) if now.continues(&before));
        if !same {
            tracing::error!(controller = self.name, "namespace {} is gone or changed", before.id);
        }
        same
    }

    /// Notices an interrupt, a fatal status, a removal, a firmware activation or an event, and deals with it.
    pub(super) fn tick(&mut self) {
        if self.dead.is_none()
            && let Some(interrupt) = self.device.control.transport.take_interrupt()
        {
            return self.handle_interrupt(interrupt);
        }
        // `run_admin` has recovered from any error, and nobody waits for the error.
        let event = self.run_admin(|device| {
            device.control.wait_out_pause()?;
            device.control.check()?;
            device.admin.reap()?;
            Ok(device.admin.take_event())
        });
        // A controller that refuses the request is not asked again until its next reset.
        if let Ok(Some(Ok(event))) = event {
            self.handle_event(event);
        }
        let resumed = self.device.control.resumed();
        if std::mem::replace(&mut self.checked_pause, resumed) != resumed {
            let _ = self.run_admin(Device::check_firmware);
        }
    }

    /// Reads the event's log, since the controller reports no more of its type until then.
    fn handle_event(&mut self, event: u32) {
        let (kind, detail, log) =
            (EVENT_TYPES[event as usize & 7], (event >> 8) as u8, (event >> 16) as u8);
        if (kind, detail) == PERSISTENT_INTERNAL_ERROR {
            return self.reset(&ControllerError::InternalError);
        }
        let mut warnings = Vec::new();
        let _ = self.run_admin(|device| {
            match log {
                0 => {}
                HEALTH_LOG => {
                    warnings.extend(optional(device.health())?.iter().flat_map(|h| h.warnings()))
                }
                CHANGED_NAMESPACES_LOG => drop(optional(device.log(log, DATA_SIZE))?),
                // The pause may have been too short to be seen.
                FIRMWARE_LOG => {
                    optional(device.log(log, HEALTH_SIZE))?;
                    device.check_firmware()?;
                }
                _ => drop(optional(device.log(log, HEALTH_SIZE))?),
            }
            device.admin.request_event();
            Ok(())
        });
        tracing::warn!(
            controller = self.name,
            kind,
            detail,
            ?warnings,
            "the controller reports an event"
        );
        if log == CHANGED_NAMESPACES_LOG {
            for queue in self.pairs.keys().copied().collect::<Vec<_>>() {
                if self.is_open(queue) && !self.has_same_namespace(queue) {
                    self.retire(queue);
                    self.cache.lose();
                }
            }
        }
    }

    /// Leaves the controller ready to lose its power, and unable to touch our memory.
    pub(super) fn shut_down(mut self) {
        if self.dead.is_none() {
            self.shut_device_down();
            self.device.control.transport.revoke_dma();
            // Now, and not when the last doorbell is dropped: the next open may be at hand.
            self.device.control.transport.release();
        }
    }

    fn shut_device_down(&mut self) {
        if let Err(error) = self.device.shut_down() {
            tracing::warn!(controller = self.name, "the controller {error}");
        }
    }
}

impl Drop for Controller {
    /// The host's subscriber runs on the supervisor's thread, and may panic. The controller must lose our
    /// memory before its rings and its host memory buffer are freed.
    fn drop(&mut self) {
        if std::thread::panicking() && self.dead.is_none() {
            self.halt_pairs();
            self.let_go("lost its supervisor to a panic".into());
        }
    }
}
