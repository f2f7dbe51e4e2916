//! A simulated disk for tests: seeded, with a volatile cache, reordering, tearing and faults.
//!
//! The same seed and the same calls give the same run. Time is simulated too: it passes a little
//! with each poll, and all at once when a queue waits for something late.
//!
//! ```
//! use barelog_nvme::{Action, Address, Command, sim};
//!
//! let disk = sim::Disk::new(sim::Config::default());
//! disk.inject(|request| (request.action == Action::Write).then_some(sim::Fault::FailBefore));
//! let mut queue = disk.open()?;
//! let buffer = queue.pool(4096).take_past_limit(4096)?;
//! assert!(queue.run(Command::write(Address(0), buffer)).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clock;
mod config;
mod connection;
mod controller;
mod fault;
mod medium;
mod neighbour;

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use self::clock::SimClock;
pub use self::config::Config;
use self::connection::{Calls, Connection, RecycledMemory};
use self::controller::{Controller, SharedController};
pub use self::fault::{Fault, Request};
use self::neighbour::Neighbour;
use crate::id::unique_id;
use crate::queue::{Device, Parts};
use crate::{Address, BackendKind, DeviceOptions, Extent, Geometry, OpenError, Queue, Wakeup};

const NAME: &str = "the simulated disk";

/// A handle to a simulated disk, which outlives its queues as a real one outlives processes.
#[derive(Clone)]
pub struct Disk {
    controller: SharedController,
    clock: Arc<SimClock>,
    memory: Arc<RecycledMemory>,
}

impl Disk {
    /// A disk full of zeros.
    pub fn new(config: Config) -> Self {
        let clock = Arc::<SimClock>::default();
        let controller = SharedController::new(Controller::new(config, Arc::clone(&clock)));
        Self { controller, clock, memory: Arc::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Controller> {
        self.controller.lock()
    }

    /// Opens and locks the disk with default options.
    pub fn open(&self) -> Result<Queue, OpenError> {
        self.open_with(&DeviceOptions::default())
    }

    /// Opens and locks the disk. As with a file, the lock outlasts a queue while a write of that
    /// queue can still land.
    pub fn open_with(&self, options: &DeviceOptions) -> Result<Queue, OpenError> {
        if !options.takes_no_lock() && self.lock().is_locked() {
            return Err(OpenError::Locked(NAME.into()));
        }
        self.add_queue(options)
    }

    /// Opens the disk as a reader in another process does. The queue takes no lock, outlives a
    /// [kill](Self::kill), and gets no injected fault.
    #[doc(hidden)]
    pub fn open_beside_writer(&self) -> Result<Queue, OpenError> {
        self.add_queue(&DeviceOptions {
            read_only: true,
            beside_writer: true,
            ..Default::default()
        })
    }

    /// Has `meanwhile` run before each read and each wait of such a reader, on the reader's thread.
    /// So a test can move the writer on in the middle of a reader's call.
    #[doc(hidden)]
    pub fn interleave(&self, meanwhile: impl FnMut() + Send + 'static) {
        self.lock().meanwhile = Some(Box::new(meanwhile));
    }

    /// Opens one more queue, beside those that are open.
    pub fn add_queue(&self, options: &DeviceOptions) -> Result<Queue, OpenError> {
        let wakeup = Wakeup::new(NAME)?;
        let mut controller = self.lock();
        let is_beside = options.takes_no_lock();
        let device = controller.device.upgrade().filter(|_| !is_beside);
        let device = device.unwrap_or_else(|| Device::new(NAME));
        if !is_beside {
            controller.device = Arc::downgrade(&device);
        }
        let config = &controller.config;
        let geometry = Geometry {
            size: controller.medium.size(),
            trailing_data: false,
            sector_size: config.sector_size,
            write_unit: config.sector_size,
            max_transfer: config.max_transfer,
            max_write_zeroes: config.max_transfer,
            max_deallocate: if config.grows_to.is_none() || options.punch_holes {
                config.max_transfer
            } else {
                0
            },
            depth: options.depth.clamp(1, usize::from(u16::MAX)),
            volatile_cache: config.volatile_cache,
            native_fua: config.native_fua,
            write_through: false,
            io_boundary: 0,
            growable: config.grows_to.is_some(),
        };
        let (disk, shared) = (self.clone(), self.controller.clone());
        let (blocks, connection) = (config.blocking_calls, controller.connect(is_beside));
        let parts = Parts {
            device,
            is_unlinked: Some(Box::new(move || shared.lock().unlinked)),
            neighbours: Some(Arc::new(Neighbour(self.controller.clone()))),
            kind: BackendKind::Sim,
            backend: Box::new(Connection::new(self.controller.clone(), connection, geometry.depth)),
            geometry,
            memory: Arc::clone(&self.memory) as _,
            owner: unique_id(),
            needs_registration: false,
            cache: controller.cache.clone(),
            clock: Arc::clone(&self.clock) as _,
            wakeup,
            blocking: blocks.then(|| Arc::new(Calls(self.controller.clone(), connection)) as _),
            add_queue: Box::new(move |_, options| disk.add_queue(options)),
            notes: Vec::new(),
        };
        Ok(Queue::new(parts, options))
    }

    /// Has `choose` see each transfer from now on, and pick its fault if it is to have one. It
    /// must not call the disk.
    pub fn inject(&self, choose: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.lock().choose = Box::new(choose);
    }

    /// Injects no more faults.
    pub fn heal(&self) {
        self.inject(|_| None);
    }

    /// Cuts the power. Any part of what was cached or in flight may have reached the medium, and
    /// a sector that was being written may hold garbage. Open queues reach the disk no more.
    pub fn cut_power(&self) {
        self.lock().cut_power();
    }

    /// Kills the process that has the disk open. Its transfers in flight land or not, the cache
    /// keeps what it holds, and its queues reach the disk no more.
    pub fn kill(&self) {
        self.lock().kill();
    }

    /// Takes the disk's name away, as deleting an open file does. Commands still work, and
    /// [`Queue::check_linked`] fails from now on.
    #[doc(hidden)]
    pub fn unlink(&self) {
        self.lock().unlinked = true;
    }

    /// Whether a queue is open and was neither killed nor lost its power.
    pub fn is_connected(&self) -> bool {
        self.lock().is_connected()
    }

    /// Lets simulated time pass.
    pub fn advance(&self, time: Duration) {
        self.clock.advance(time);
    }

    /// Changes how large the disk can grow, as other files of a file system do.
    pub fn set_growth_limit(&self, limit: u64) {
        self.lock().config.grows_to = Some(limit);
    }

    /// Its size now, in bytes.
    pub fn size(&self) -> u64 {
        self.lock().medium.size()
    }

    /// What a read of `extent` would return.
    pub fn peek(&self, extent: Extent) -> Vec<u8> {
        self.lock().medium.read(extent)
    }

    /// Changes bytes behind everybody's back, as rot does.
    pub fn poke(&self, address: Address, bytes: &[u8]) {
        self.lock().medium.write_through(address, bytes);
    }
}

impl std::fmt::Debug for Disk {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Disk").field(&self.lock().config).finish()
    }
}
