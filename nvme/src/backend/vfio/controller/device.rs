//! An enabled controller, and the admin commands that the driver needs of it.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use super::ControllerError;
use super::admin::Admin;
use super::control::Control;
use super::host_memory::HostMemory;
use crate::NvmeStatus;
use crate::backend::spec::Data;
use crate::backend::spec::entry::{Feature, HEALTH_LOG, Subject, Submission};
use crate::backend::spec::health::{HEALTH_SIZE, Health};
use crate::backend::spec::identify::{self, ControllerInfo, NamespaceInfo};
use crate::backend::spec::register::{DOORBELLS, VS};
use crate::backend::vfio::dma::Dma;
use crate::backend::vfio::doorbell::{Doorbell, Shadow};
use crate::backend::vfio::quirks::{INIT_DELAY, QUEUE_DELAY, Quirk};
use crate::backend::vfio::ring::{Layout, Ring};
use crate::backend::vfio::transport::{GRANULE, Transport};

/// The most I/O queue pairs that we ask for.
const MOST_PAIRS: usize = 1024;
/// The most namespaces that are tried one by one, where a controller cannot list them.
const MOST_TRIED: u32 = 1024;
/// In the configuration of events: the five critical warnings that every version has, changes to
/// namespaces, and firmware activations.
const WARNING_EVENTS: u32 = 0x1f;
const NAMESPACE_EVENTS: u32 = 1 << 8;
const ACTIVATION_EVENTS: u32 = 1 << 9;

pub(super) struct Device {
    pub(super) info: ControllerInfo,
    pub(super) admin: Admin,
    shadow: Option<Arc<Shadow>>,
    host_memory: Option<HostMemory>,
    /// Why the controller grants no I/O queue.
    pub(super) queue_refusal: Option<NvmeStatus>,
    pub(super) dma: Dma,
    pub(super) control: Control,
}

/// Turns the refusal of a command that a controller need not have into `None`.
pub(super) fn optional<T>(
    result: Result<T, ControllerError>,
) -> Result<Option<T>, ControllerError> {
    match result {
        Err(ControllerError::Refused { .. }) => Ok(None),
        result => result.map(Some),
    }
}

impl Device {
    /// Takes a controller over, in whatever state its last owner left it.
    pub(super) fn start(
        transport: Arc<dyn Transport>,
        timeout: Duration,
    ) -> Result<Self, ControllerError> {
        let dma = Dma::new(&transport);
        let mut control = Control::new(transport)?;
        refuse_unsupported(&control)?;
        if control.has(Quirk::DelayBeforeInit) {
            thread::sleep(INIT_DELAY);
        }
        // A pause that does not end is one more reason to disable it.
        let _ = control.wait_out_pause();
        // In this order, the last owner's commands cannot reach our memory.
        control.disable()?;
        control.transport.allow_dma()?;
        let mut admin = Admin::new(&control, &dma, timeout)?;
        let info = control.enable(admin.restart()).and_then(|()| describe(&control, &mut admin));
        let info = info.inspect_err(|_| _ = control.transport.revoke_dma())?;
        control.learn(&info);
        let mut device = Self {
            info,
            admin,
            shadow: None,
            host_memory: None,
            queue_refusal: None,
            dma,
            control,
        };
        device.configure_first().inspect_err(|_| _ = device.control.transport.revoke_dma())?;
        Ok(device)
    }

    fn configure_first(&mut self) -> Result<(), ControllerError> {
        let page_size = self.info.page_size;
        if self.info.shadow_doorbells {
            let memory = self.dma.shared(2 * page_size)?;
            self.shadow = Some(Arc::new(Shadow { memory, page_size }));
        }
        match self.configure() {
            Err(ControllerError::NoShadow) => {
                (self.shadow, self.info.shadow_doorbells) = (None, false);
                self.admin.set_shadow(None);
                self.configure()
            }
            result => result,
        }
    }

    /// Enables the controller again after it was disabled, as it was before.
    pub(super) fn restart(&mut self) -> Result<(), ControllerError> {
        self.control.enable(self.admin.restart())?;
        self.check_firmware()?;
        self.configure()?;
        self.enable_host_memory().map(drop)
    }

    /// Fails if new firmware has withdrawn what the open queues rely on. A reset activates it too.
    pub(super) fn check_firmware(&mut self) -> Result<(), ControllerError> {
        let (now, before) = (describe(&self.control, &mut self.admin)?, &self.info);
        let promises = |info: &ControllerInfo| {
            (info.serial.clone(), info.volatile_cache, info.max_transfer, info.page_size)
        };
        if promises(&now) != promises(before) {
            return Err(ControllerError::Changed);
        }
        self.control.learn(&now);
        self.info.firmware = now.firmware;
        Ok(())
    }

    /// Gives the controller the host memory buffer that it asks for, unless it has it. It must work
    /// without one, so a failure is only a note.
    pub(super) fn lend_host_memory(&mut self) -> Result<Option<String>, ControllerError> {
        if self.info.preferred_host_memory == 0 || self.host_memory.is_some() {
            return Ok(None);
        }
        let cause = match HostMemory::new(&self.dma, &self.info) {
            Ok(memory) => {
                self.host_memory = Some(memory);
                self.enable_host_memory()?.map(|status| format!("it refused one: {status}"))
            }
            Err(error) => Some(error.to_string()),
        };
        Ok(cause.map(|cause| {
            format!("the drive asks for a host memory buffer and has none, so it may be slower ({cause})")
        }))
    }

    /// Returns the controller's refusal, if any. After any other error it may still use the memory.
    fn enable_host_memory(&mut self) -> Result<Option<NvmeStatus>, ControllerError> {
        let Some(memory) = &mut self.host_memory else { return Ok(None) };
        match self.admin.run(&self.control, "take its host memory buffer", memory.enable()) {
            Ok(_) => memory.was_lent = true,
            Err(ControllerError::Refused { status, .. }) => {
                self.host_memory = None;
                return Ok(Some(status));
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Has the controller save what it holds, so that its power can be cut.
    pub(super) fn shut_down(&mut self) -> Result<(), ControllerError> {
        // Even a controller that is late for these is told to shut down.
        let mut prepared = self.control.wait_out_pause();
        if prepared.is_ok() && self.host_memory.is_some() {
            let command = Submission::set_feature(Feature::HostMemory, 0);
            prepared = self.run("give its host memory buffer back", command).map(drop);
        }
        self.control.shut_down(self.info.shutdown_time).and(prepared)
    }

    /// Sets what a reset clears.
    fn configure(&mut self) -> Result<(), ControllerError> {
        if let Some(shadow) = self.shadow.clone() {
            self.admin.set_shadow(Some(&shadow));
            let (first, page) = (shadow.memory.address, shadow.page_size as u64);
            let command = Submission::configure_shadow_doorbells(first, first + page);
            optional(self.run("set shadow doorbells up", command))?
                .ok_or(ControllerError::NoShadow)?;
        }
        // Both counts are zero-based, and the controller may grant more than was asked for.
        let wanted = self.doorbell_pairs().clamp(2, MOST_PAIRS + 1) as u32 - 2;
        let command = Submission::set_feature(Feature::QueueCount, wanted << 16 | wanted);
        (self.info.queue_pairs, self.queue_refusal) =
            match self.run("set the number of queues", command) {
                Ok(granted) => ((wanted.min(granted >> 16).min(granted & 0xffff) + 1) as u16, None),
                // A degraded controller can still say what is wrong with it.
                Err(ControllerError::Refused { status, .. }) => (0, Some(status)),
                Err(error) => return Err(error),
            };

        if self.info.retry_delays.iter().any(|delay| !delay.is_zero()) {
            // Only a host that says it honours retry delays (ACRE) is given any.
            let command = Submission::set_feature(Feature::HostBehavior, 0);
            optional(self.admin.exchange(&self.control, "enable retry delays", command, 1))?;
        }
        let notices = if self.info.reports_namespace_changes { NAMESPACE_EVENTS } else { 0 }
            | if self.info.reports_activations { ACTIVATION_EVENTS } else { 0 };
        let command = Submission::set_feature(Feature::Events, WARNING_EVENTS | notices);
        optional(self.run("enable events", command))?;
        self.admin.request_event();
        Ok(())
    }

    /// How many queue pairs, the admin one included, have room for their doorbells.
    fn doorbell_pairs(&self) -> usize {
        let registers = self.control.transport.describe().register_bytes - DOORBELLS;
        let room = self.shadow.as_ref().map_or(registers, |shadow| registers.min(shadow.page_size));
        room / (2 * self.control.capabilities.doorbell_stride())
    }

    fn run(
        &mut self,
        command: &'static str,
        submission: Submission,
    ) -> Result<u32, ControllerError> {
        self.admin.run(&self.control, command, submission)
    }

    fn identify(&mut self, subject: Subject, namespace: u32) -> Result<Data, ControllerError> {
        let command = Submission::identify(subject, namespace);
        self.admin.exchange(&self.control, "identify a namespace", command, 0)
    }

    /// `None` if the controller has no such active namespace.
    pub(super) fn namespace(&mut self, id: u32) -> Result<Option<NamespaceInfo>, ControllerError> {
        if !(1..=self.info.highest_namespace).contains(&id) {
            return Ok(None);
        }
        let data = optional(self.identify(Subject::Namespace, id))?;
        let mut namespace = data.and_then(|data| NamespaceInfo::parse(id, &data));
        if let Some(namespace) = &mut namespace
            && self.control.capabilities.has_command_sets()
            && !self.control.has(Quirk::BasicIdentify)
            && !self.control.has(Quirk::NoDescriptors)
            && let Some(descriptors) = optional(self.identify(Subject::NamespaceDescriptors, id))?
        {
            namespace.command_set = identify::command_set(&descriptors);
        }
        Ok(namespace)
    }

    /// The active namespaces; the first 1,024 of them.
    pub(super) fn namespaces(&mut self) -> Result<Vec<NamespaceInfo>, ControllerError> {
        let mut ids = (1..=self.info.highest_namespace.min(MOST_TRIED)).collect();
        if has_later_identify(&self.control, &self.info)
            && let Some(list) = optional(self.identify(Subject::ActiveNamespaces, 0))?
        {
            ids = identify::namespace_list(&list);
        }
        ids.into_iter().filter_map(|id| self.namespace(id).transpose()).collect()
    }

    pub(super) fn log(&mut self, log: u8, bytes: usize) -> Result<Data, ControllerError> {
        self.admin.exchange(&self.control, "read a log", Submission::get_log(log, bytes), 0)
    }

    pub(super) fn health(&mut self) -> Result<Health, ControllerError> {
        self.log(HEALTH_LOG, HEALTH_SIZE).map(|data| Health::parse(&data))
    }

    /// Memory and doorbells for the I/O queue pair `queue`.
    pub(super) fn new_ring(&self, queue: u16, entries: u32) -> io::Result<Ring> {
        let doorbells = Doorbell::pair(&self.control.transport, self.control.capabilities, queue);
        let mut ring = Ring::new(&self.dma, entries, self.info.page_size, doorbells)?;
        ring.set_shadow(self.shadow.as_ref());
        Ok(ring)
    }

    /// Gives the controller an empty ring. If it refuses, it has neither queue.
    pub(super) fn create_queues(
        &mut self,
        queue: u16,
        ring: Layout,
    ) -> Result<(), ControllerError> {
        let command = Submission::create_completion_queue(queue, ring.entries, ring.completions);
        self.run("create a completion queue", command)?;
        let command = Submission::create_submission_queue(queue, ring.entries, ring.submissions);
        let created = self.run("create a submission queue", command);
        if let Err(ControllerError::Refused { .. }) = created {
            self.delete(Submission::delete_completion_queue(queue))?;
        }
        if self.control.has(Quirk::DelayAfterQueueCreation) {
            thread::sleep(QUEUE_DELAY);
        }
        created.map(drop)
    }

    /// On success, every command of the pair has ended and the controller has let go of its ring.
    pub(super) fn delete_queues(&mut self, queue: u16) -> Result<(), ControllerError> {
        self.delete(Submission::delete_submission_queue(queue))?;
        self.delete(Submission::delete_completion_queue(queue))
    }

    fn delete(&mut self, command: Submission) -> Result<(), ControllerError> {
        optional(self.run("delete a queue", command))?.map(drop).ok_or(ControllerError::KeepsQueue)
    }
}

fn refuse_unsupported(control: &Control) -> Result<(), ControllerError> {
    let (capabilities, stride) = (control.capabilities, control.capabilities.doorbell_stride());
    let lacking = if !capabilities.has_nvm_command_set() && !capabilities.has_command_sets() {
        "has no NVM command set".into()
    } else if capabilities.page_size() > GRANULE {
        format!("needs memory pages of {} KiB", capabilities.page_size() / 1024)
    } else if capabilities.queue_entries() < 2 && !control.has(Quirk::MissingQueueSize) {
        "reports queues of a single entry".into()
    } else if control.transport.describe().register_bytes < DOORBELLS + 4 * stride {
        "has no doorbells for an I/O queue".into()
    } else if control.has(Quirk::WideSubmissions) {
        "needs submission entries of 128 bytes".into()
    } else {
        return Ok(());
    };
    Err(ControllerError::Unsupported(lacking))
}

fn has_later_identify(control: &Control, info: &ControllerInfo) -> bool {
    info.version >= (1, 2, 0) && !control.has(Quirk::BasicIdentify)
}

/// What the controller says of itself, less what is known to be untrue or of no use.
fn describe(control: &Control, admin: &mut Admin) -> Result<ControllerInfo, ControllerError> {
    let mut identify =
        |subject| admin.exchange(control, "identify itself", Submission::identify(subject, 0), 0);
    let version = control.transport.read(VS);
    let mut info =
        ControllerInfo::parse(&identify(Subject::Controller)?, control.capabilities, version);
    if has_later_identify(control, &info)
        && let Some(limits) = optional(identify(Subject::NvmLimits))?
    {
        info.add_limits(&limits);
    }
    if control.has(Quirk::DepthOne) {
        info.queue_entries = 2;
    } else if info.queue_entries < 2 {
        info.queue_entries = 64;
    }
    info.stripe_size = info.max_transfer.filter(|_| control.has(Quirk::Striped));
    info.write_zeroes &= !control.has(Quirk::BrokenWriteZeroes);
    info.shadow_doorbells &= !control.transport.describe().doorbells_are_memory
        && 4 * control.capabilities.doorbell_stride() <= info.page_size;
    Ok(info)
}
