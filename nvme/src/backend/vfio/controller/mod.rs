//! A controller and the queue pairs that share it: who has which queue, and what happens to all
//! of them when something goes wrong. Only the [supervisor](super::supervisor) calls this.

mod admin;
mod device;
mod power;
mod trouble;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use self::device::{Device, optional};
pub(super) use self::trouble::Trouble;
use super::dma::Dma;
use super::link::{Link, State};
use super::ring::{Layout, Ring};
use super::shape::Shape;
use super::spec::DATA_SIZE;
use super::spec::entry::{CHANGED_NAMESPACES_LOG, HEALTH_LOG};
use super::spec::health::{HEALTH_SIZE, Health};
use super::spec::identify::{ControllerInfo, NamespaceInfo};
use super::transport::Transport;
use crate::queue::Cache;
use crate::{DeviceOptions, OpenError};

/// How often in a row a controller is enabled again before it is given up.
const RESTARTS: usize = 2;
/// The names of the event types.
const EVENT_TYPES: [&str; 8] =
    ["error", "health", "notice", "immediate", "one-shot", "reserved", "command set", "vendor"];

/// A queue pair, as the controller's side knows it.
struct Member {
    link: Arc<Link>,
    ring: Layout,
    namespace: NamespaceInfo,
    cache: Cache,
}

/// All that a new queue pair is made from.
pub(super) struct Grant {
    pub(super) queue: u16,
    pub(super) link: Arc<Link>,
    pub(super) ring: Ring,
    pub(super) dma: Dma,
    pub(super) shape: Shape,
    pub(super) cache: Cache,
}

/// Whether a new queue pair may share its namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Exclusive,
    Beside,
}

pub(super) struct Controller {
    /// Its locator without a namespace, for messages.
    name: String,
    device: Device,
    /// By queue id.
    members: BTreeMap<u16, Member>,
    cache: Cache,
    /// Why it was given up.
    dead: Option<String>,
}

impl Controller {
    pub(super) fn start(
        name: String,
        transport: Arc<dyn Transport>,
        admin_timeout: Duration,
    ) -> Result<Self, OpenError> {
        let device = Device::start(transport, admin_timeout).map_err(|t| t.explain(&name))?;
        Ok(Self { name, device, members: BTreeMap::new(), cache: Cache::default(), dead: None })
    }

    pub(super) fn is_unused(&self) -> bool {
        self.members.is_empty()
    }

    /// Runs admin commands for a caller, and recovers if they leave the controller in doubt.
    fn ask<T>(
        &mut self,
        ask: impl FnOnce(&mut Device) -> Result<T, Trouble>,
    ) -> Result<T, OpenError> {
        if let Some(cause) = &self.dead {
            let cause = format!("the controller {} was given up, because it {cause}", self.name);
            return Err(OpenError::unsupported(
                cause,
                "close all that is open on it, and open again",
            ));
        }
        ask(&mut self.device).map_err(|trouble| {
            if trouble.needs_reset() {
                self.reset(&trouble);
            }
            trouble.explain(&self.name)
        })
    }

    pub(super) fn identify(&mut self) -> Result<(ControllerInfo, Vec<NamespaceInfo>), OpenError> {
        self.ask(|device| Ok((device.info.clone(), device.namespaces()?)))
    }

    pub(super) fn health(&mut self) -> Result<Health, OpenError> {
        self.ask(Device::health)
    }

    /// Makes a queue pair for a namespace.
    pub(super) fn attach(
        &mut self,
        id: u32,
        access: Access,
        options: &DeviceOptions,
    ) -> Result<Grant, OpenError> {
        let cache = match self.members.values().find(|member| member.namespace.id == id) {
            None => self.cache.for_another_namespace(),
            Some(member) if access == Access::Beside => member.cache.clone(),
            Some(_) => {
                return Err(OpenError::Locked(format!("namespace {id} of {}", self.name).into()));
            }
        };
        let Some(namespace) = self.ask(|device| device.namespace(id))? else {
            return Err(self.no_namespace(id));
        };
        let shape = Shape::new(&self.name, &self.device.info, namespace, options)?;
        let pairs = self.device.info.queue_pairs;
        let queue =
            (1..=pairs).find(|queue| !self.members.contains_key(queue)).ok_or_else(|| {
                let cause = format!("all {pairs} I/O queue pairs of {} are in use", self.name);
                OpenError::unsupported(cause, "open fewer queues on it")
            })?;
        let ring = self.ask(|device| Ok(device.new_ring(queue, shape.entries)?))?;
        self.ask(|device| device.create_queues(queue, ring.layout()))?;
        let link = Arc::new(Link::new());
        link.set(State::Open);
        let member =
            Member { link: link.clone(), ring: ring.layout(), namespace, cache: cache.clone() };
        self.members.insert(queue, member);
        Ok(Grant { queue, link, ring, dma: self.device.dma.clone(), shape, cache })
    }

    fn no_namespace(&mut self, id: u32) -> OpenError {
        let active = self.ask(Device::namespaces).unwrap_or_default();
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
            self.reset_for(queue, Trouble::Stalled);
        }
        self.retire(queue);
        self.members.remove(&queue);
    }

    /// Takes a pair's queues from the controller, for good.
    fn retire(&mut self, queue: u16) {
        let Some(link) = self.members.get(&queue).map(|member| member.link.clone()) else { return };
        link.halt();
        if link.state() == State::Halted
            && let Err(trouble) = self.device.delete_queues(queue)
        {
            self.reset(&trouble);
        }
        if link.state() != State::Lost {
            link.set(State::Dead);
        }
    }

    /// A request that a pair made before a reset is stale: the pair is not open again until the
    /// supervisor has come to its later request to rejoin.
    fn is_open(&self, queue: u16) -> bool {
        self.members.get(&queue).is_some_and(|member| member.link.is_open())
    }

    pub(super) fn abort(&mut self, queue: u16, id: u16) {
        self.tend();
        if self.is_open(queue) {
            tracing::warn!(controller = self.name, queue, id, "a command is late; aborting it");
            self.device.admin.abort(queue, id, self.device.info.abort_limit);
        }
    }

    pub(super) fn reset_for(&mut self, queue: u16, trouble: Trouble) {
        if self.is_open(queue) {
            self.reset(&trouble);
        }
    }

    /// Stops every pair, and starts the controller afresh. Each pair rejoins when it next polls.
    fn reset(&mut self, cause: &Trouble) {
        tracing::warn!(controller = self.name, "the controller {cause}; resetting it");
        self.members.values().for_each(|member| member.link.halt());
        // After the halt, so that a write which counts this loss as past has not been sent.
        self.cache.lose();
        let mut restarts = 0;
        let trouble = loop {
            if restarts == 0 && self.device.power.cannot_confirm_a_stop() {
                break Trouble::NotReady;
            }
            if let Err(trouble) = self.device.power.disable() {
                break trouble;
            }
            for member in self.members.values() {
                member.link.advance(State::Halted, State::Stopped);
            }
            restarts += 1;
            match self.device.restart() {
                Ok(()) => return,
                Err(trouble) if restarts == RESTARTS => break trouble,
                Err(_) => {}
            }
        };
        tracing::error!(controller = self.name, "the controller {trouble}; giving it up");
        let severed = self.device.power.transport.sever();
        for Member { link, .. } in self.members.values() {
            let in_doubt = !severed && link.state() == State::Halted;
            link.set(if in_doubt { State::Lost } else { State::Dead });
        }
        self.dead = Some(trouble.to_string());
    }

    /// Creates the queues of a pair that has cleared its ring after a reset.
    pub(super) fn rejoin(&mut self, queue: u16) {
        let Some(Member { link, ring, .. }) = self.members.get(&queue) else { return };
        let (link, ring) = (Arc::clone(link), *ring);
        let rejoined = link.state() == State::Cleared
            && self.has_same_namespace(queue)
            && self.ask(|device| device.create_queues(queue, ring)).is_ok();
        link.advance(State::Cleared, if rejoined { State::Open } else { State::Dead });
    }

    /// Whether a pair's commands still mean what they did when it was opened.
    fn has_same_namespace(&mut self, queue: u16) -> bool {
        let before = self.members[&queue].namespace;
        let now = self.ask(|device| device.namespace(before.id));
        let same = matches!(now, Ok(Some(now)) if now.continues(&before));
        if !same {
            tracing::error!(controller = self.name, "namespace {} is gone or changed", before.id);
        }
        same
    }

    /// Notices a fatal status, a removal or an event, and deals with it.
    pub(super) fn tend(&mut self) {
        // `ask` has recovered from any trouble, and nobody waits for the error.
        let event = self.ask(|device| {
            device.power.check()?;
            device.admin.reap()?;
            Ok(device.admin.take_event())
        });
        // A controller that refuses the request is not asked again until its next reset.
        if let Ok(Some(Ok(event))) = event {
            self.handle(event);
        }
    }

    /// Reads the event's log, since the controller reports no more of its type until then.
    fn handle(&mut self, event: u32) {
        let (kind, detail, log) =
            (EVENT_TYPES[event as usize & 7], (event >> 8) as u8, (event >> 16) as u8);
        let mut warnings = Vec::new();
        let _ = self.ask(|device| {
            match log {
                0 => {}
                HEALTH_LOG => {
                    warnings.extend(optional(device.health())?.iter().flat_map(|h| h.warnings()))
                }
                CHANGED_NAMESPACES_LOG => drop(optional(device.log(log, DATA_SIZE))?),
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
            for queue in self.members.keys().copied().collect::<Vec<_>>() {
                if self.is_open(queue) && !self.has_same_namespace(queue) {
                    self.retire(queue);
                    self.cache.lose();
                }
            }
        }
    }

    /// Leaves the controller ready to lose its power, and unable to touch our memory.
    pub(super) fn shut_down(self) {
        if self.dead.is_none() {
            let Device { power, info, .. } = &self.device;
            if let Err(trouble) = power.shut_down(info.shutdown_time) {
                tracing::warn!(controller = self.name, "the controller {trouble}");
            }
            power.transport.sever();
        }
    }
}
