//! Disables, enables and shuts down a controller, through its registers.

use std::cell::Cell;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::ControllerError;
use crate::backend::spec::identify::ControllerInfo;
use crate::backend::spec::register::*;
use crate::backend::vfio::fence;
use crate::backend::vfio::quirks::{DISABLE_DELAY, Quirk};
use crate::backend::vfio::ring::Layout;
use crate::backend::vfio::transport::Transport;

/// The least and the most time that a shutdown gets, whatever the controller asks for.
const SHUTDOWN_TIME: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// How long a firmware activation may take, if the controller does not say.
const ACTIVATION_TIME: Duration = Duration::from_secs(60);

pub(super) struct Control {
    pub(super) transport: Arc<dyn Transport>,
    pub(super) capabilities: Capabilities,
    model: String,
    activation_time: Duration,
    /// When the last pause that was seen ended.
    resumed: Cell<Option<Instant>>,
}

/// Polls until `attempt` has an answer, sleeping a little longer each time.
pub(super) fn poll_for<T>(
    what: &'static str,
    limit: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>, ControllerError>,
) -> Result<T, ControllerError> {
    let started = Instant::now();
    loop {
        // The time is taken first, so that a process that stood still looks once more.
        let waited = started.elapsed();
        match attempt()? {
            Some(answer) => return Ok(answer),
            None if waited > limit => return Err(ControllerError::Late { what, limit }),
            None => thread::sleep((waited / 4).min(Duration::from_millis(5))),
        }
    }
}

impl Control {
    pub(super) fn new(transport: Arc<dyn Transport>) -> Result<Self, ControllerError> {
        let control = Self {
            capabilities: read_capabilities(&*transport),
            transport,
            model: String::new(),
            activation_time: ACTIVATION_TIME,
            resumed: Cell::new(None),
        };
        control.status()?;
        Ok(control)
    }

    /// Takes in what the controller has said of itself.
    pub(super) fn learn(&mut self, info: &ControllerInfo) {
        self.model.clone_from(&info.model);
        let stated = Some(info.activation_time).filter(|time| !time.is_zero());
        self.activation_time = stated.unwrap_or(ACTIVATION_TIME);
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        quirk.affects(self.transport.describe().id, &self.model)
    }

    /// CSTS. All ones would also read as fatal, so removal is tested first.
    fn status(&self) -> Result<u32, ControllerError> {
        Some(self.transport.read(CSTS))
            .filter(|&status| status != ALL_ONES)
            .ok_or(ControllerError::Removed)
    }

    /// Whether the controller, which should be running, is.
    pub(super) fn check(&self) -> Result<(), ControllerError> {
        match self.status()? {
            status if status & CSTS_FATAL != 0 => Err(ControllerError::Fatal),
            status if status & CSTS_READY == 0 => Err(ControllerError::NotReady),
            _ => Ok(()),
        }
    }

    /// Whether the controller has stopped taking commands while it activates firmware. Another host,
    /// or a management controller, can make it do so.
    pub(super) fn is_paused(&self) -> bool {
        const STATE: u32 = CSTS_PAUSED | CSTS_FATAL | CSTS_READY;
        self.status().is_ok_and(|status| status & STATE == CSTS_PAUSED | CSTS_READY)
    }

    /// Waits until a pause is over. A reset during one would cut the activation short.
    pub(super) fn wait_out_pause(&self) -> Result<(), ControllerError> {
        if self.is_paused() {
            let resumed = || Ok((!self.is_paused()).then_some(()));
            poll_for("activate its firmware", self.activation_time, resumed)?;
            self.resumed.set(Some(Instant::now()));
        }
        Ok(())
    }

    pub(super) fn resumed(&self) -> Option<Instant> {
        self.resumed.get()
    }

    /// How long CSTS.RDY may take to follow CC.EN. It can change with CC, so it is read anew.
    fn ready_time(&self) -> Duration {
        let capabilities = read_capabilities(&*self.transport);
        let with_media = capabilities.has_ready_timeouts().then(|| self.transport.read(CRTO));
        READY_UNIT * (capabilities.ready_units().max(with_media.unwrap_or(0) & 0xffff) + 1)
    }

    /// Whether the controller is enabled and yet not ready. Disabling it then changes nothing that
    /// can be seen, so nothing shows that it has let go of our memory.
    pub(super) fn cannot_confirm_a_stop(&self) -> bool {
        self.transport.read(CC) & CC_ENABLE != 0
            && self.status().is_ok_and(|status| status & CSTS_READY == 0)
    }

    /// On success the controller has no queue, runs no command and touches no memory.
    pub(super) fn disable(&self) -> Result<(), ControllerError> {
        let (limit, configuration) = (self.ready_time(), self.transport.read(CC));
        self.status()?;
        if configuration & CC_ENABLE != 0 {
            // Clearing EN before the controller is ready is undefined. If it never gets there,
            // that is still the only thing left to try.
            let settled = || Ok((self.status()? & (CSTS_READY | CSTS_FATAL) != 0).then_some(()));
            if let Err(ControllerError::Removed) = poll_for("settle", limit, settled) {
                return Err(ControllerError::Removed);
            }
        }
        if configuration & (CC_ENABLE | CC_SHUTDOWN_MASK) != 0 {
            self.transport.write(CC, configuration & !(CC_ENABLE | CC_SHUTDOWN_MASK));
            if self.has(Quirk::DelayAfterDisable) {
                thread::sleep(DISABLE_DELAY);
            }
        }
        poll_for("stop", limit, || Ok((self.status()? & CSTS_READY == 0).then_some(())))?;
        // What the controller wrote last comes before our next use of that memory.
        fence::full();
        Ok(())
    }

    /// Starts a disabled controller with an empty admin ring.
    pub(super) fn enable(&self, admin: Layout) -> Result<(), ControllerError> {
        let (transport, capabilities) = (&self.transport, self.capabilities);
        transport.write(AQA, (admin.entries - 1) << 16 | (admin.entries - 1));
        for (register, address) in [(ASQ, admin.submissions), (ACQ, admin.completions)] {
            transport.write(register, address as u32);
            transport.write(register + 4, (address >> 32) as u32);
        }
        let sets = if capabilities.has_command_sets() { CC_ALL_COMMAND_SETS } else { 0 };
        let configuration = CC_ENTRY_SIZES | capabilities.page_code() << CC_PAGE_SHIFT | sets;
        transport.write(CC, configuration);
        let limit = self.ready_time();
        fence::before_doorbell();
        transport.write(CC, configuration | CC_ENABLE);
        // A fatal status from before the reset may linger until the controller is ready.
        let ready =
            poll_for("get ready", limit, || Ok((self.status()? & CSTS_READY != 0).then_some(())));
        match self.check() {
            Err(ControllerError::NotReady) => ready.and(Err(ControllerError::NotReady)),
            verdict => verdict,
        }
    }

    /// Has the controller save what it holds, so that its power can be cut.
    pub(super) fn shut_down(&self, asked_for: Duration) -> Result<(), ControllerError> {
        self.transport.write(CC, self.transport.read(CC) & !CC_SHUTDOWN_MASK | CC_SHUTDOWN_NORMAL);
        poll_for("shut down", asked_for.clamp(SHUTDOWN_TIME.0, SHUTDOWN_TIME.1), || {
            Ok((self.status()? & CSTS_SHUTDOWN_MASK == CSTS_SHUTDOWN_COMPLETE).then_some(()))
        })
    }
}

fn read_capabilities(transport: &dyn Transport) -> Capabilities {
    Capabilities(u64::from(transport.read(CAP)) | u64::from(transport.read(CAP + 4)) << 32)
}
