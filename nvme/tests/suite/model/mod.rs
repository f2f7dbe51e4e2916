//! A model of an NVMe controller, served over vfio-user from a thread of the test.
//!
//! It shares no code with the driver. It holds the driver strictly to the specification, and
//! fails the test when it is dropped if any rule was broken. It also misbehaves on demand.

mod admin;
mod controller;
mod host_memory;
mod io;
mod memory;
mod server;

use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use barelog_nvme::*;
use tempfile::TempDir;

pub(crate) use self::controller::Controller;
use crate::support::{DEVICE_SIZE, Device, options};

pub(crate) const FLUSH: u8 = 0x00;
pub(crate) const WRITE: u8 = 0x01;
pub(crate) const READ: u8 = 0x02;
pub(crate) const WRITE_ZEROES: u8 = 0x08;
pub(crate) const DATASET_MANAGEMENT: u8 = 0x09;
pub(crate) const DO_NOT_RETRY: u16 = 1 << 14;
/// VFIO's indexes of two interrupts.
pub(crate) const ERROR_INTERRUPT: u32 = 3;
pub(crate) const REQUEST_INTERRUPT: u32 = 4;

/// What kind of controller to model. The names in capitals are the specification's.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) pci_id: (u16, u16),
    pub(crate) model: &'static str,
    pub(crate) version: u32,
    /// MQES.
    pub(crate) last_entry: u16,
    /// DSTRD.
    pub(crate) stride: u8,
    /// MPSMIN.
    pub(crate) page: u8,
    /// CAP.CSS.
    pub(crate) command_sets: u8,
    /// How long CSTS.RDY takes to follow CC.EN, and SHST to follow SHN.
    pub(crate) transition: Duration,
    pub(crate) mdts: u8,
    pub(crate) queue_pairs: u16,
    pub(crate) volatile_cache: bool,
    /// Whether it has Write Zeroes and Dataset Management.
    pub(crate) optional_commands: bool,
    /// WZSL and DMRSL.
    pub(crate) limits: (u8, u32),
    pub(crate) shadow_doorbells: bool,
    pub(crate) refuses_shadow_doorbells: bool,
    /// If not, each doorbell write is a message, and is checked.
    pub(crate) mapped_doorbells: bool,
    /// CRDT1, in units of 100 ms.
    pub(crate) retry_delay: u16,
    /// Whether it refuses every feature, and so has no I/O queue.
    pub(crate) degraded: bool,
    /// HMPRE and HMMIN, in units of 4 KiB.
    pub(crate) host_memory: (u32, u32),
    pub(crate) refuses_host_memory: bool,
    /// MTFA, in units of 100 ms.
    pub(crate) activation_time: u16,
    pub(crate) namespaces: Vec<Namespace>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            pci_id: (0x1234, 0x5678),
            model: "A model\x1b[2J",
            version: 0x1_04_00,
            last_entry: 255,
            stride: 0,
            page: 0,
            command_sets: 1,
            transition: Duration::from_millis(2),
            mdts: 0,
            queue_pairs: 8,
            volatile_cache: true,
            optional_commands: true,
            limits: (0, 0),
            shadow_doorbells: false,
            refuses_shadow_doorbells: false,
            mapped_doorbells: false,
            retry_delay: 0,
            degraded: false,
            host_memory: (0, 0),
            refuses_host_memory: false,
            activation_time: 0,
            namespaces: vec![Namespace::new(9), Namespace::new(12)],
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Namespace {
    /// Zero makes it inactive.
    pub(crate) blocks: u64,
    pub(crate) block_shift: u8,
    /// The index of its format, among 64.
    pub(crate) format: u8,
    pub(crate) metadata: u16,
    /// NPWG, zero-based.
    pub(crate) granularity: u16,
    /// OPTPERF.
    pub(crate) performance_fields: u8,
    /// NOIOB.
    pub(crate) boundary: u16,
    pub(crate) write_protected: bool,
    pub(crate) command_set: u8,
}

impl Namespace {
    pub(crate) fn new(block_shift: u8) -> Self {
        Self {
            blocks: DEVICE_SIZE as u64 >> block_shift,
            block_shift,
            format: 1,
            performance_fields: 0b01,
            ..Self::default()
        }
    }
}

/// What to do with an I/O command instead of running it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// Complete it with this status field.
    Fail(u16),
    /// Keep silent until it is aborted.
    HoldUntilAbort,
    /// Keep silent, ignore aborts, and run it at the last moment of a reset.
    Hold,
    /// The same, and never finish the reset.
    HoldForEver,
    /// Hold it, and complete a command with this id.
    WrongId(u16),
    /// Hold it, and repeat the queue's last completion.
    RepeatLast,
    /// Hold it, and set CSTS.CFS.
    Fatal,
    /// Read as all ones from now on.
    Vanish,
    /// The server closes its socket.
    Exit,
    /// The server stops, with our memory still mapped.
    Freeze,
}

/// What the model has seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Seen {
    /// The opcode of each I/O command, and when it was fetched.
    pub(crate) commands: Vec<(u8, Instant)>,
    pub(crate) enables: usize,
    pub(crate) shutdowns: usize,
    /// How long after the last disable CSTS was first read.
    pub(crate) rest_after_disable: Option<Duration>,
    pub(crate) disconnects: usize,
    pub(crate) aborts: usize,
    pub(crate) chained_lists: usize,
    pub(crate) out_of_order: usize,
    /// The first block and the count of each read and write.
    pub(crate) transfers: Vec<(u64, usize)>,
    /// Writes to the registers of the I/O queues' tails, and of their heads.
    pub(crate) doorbells: [usize; 2],
    /// The CNS of each Identify.
    pub(crate) identified: Vec<u32>,
    /// The size of each host memory buffer that it took, and whether that was a returned one.
    pub(crate) host_memory: Vec<(u64, bool)>,
    /// Reads of CSTS that showed a pause, and resets during one.
    pub(crate) pauses_shown: usize,
    pub(crate) resets_in_a_pause: usize,
    pub(crate) logs_read: Vec<u8>,
}

impl Seen {
    pub(crate) fn count(&self, opcode: u8) -> usize {
        self.commands.iter().filter(|(seen, _)| *seen == opcode).count()
    }
}

pub(crate) struct Model {
    controller: Arc<Mutex<Controller>>,
    server: Option<JoinHandle<()>>,
    folder: TempDir,
}

impl Model {
    pub(crate) fn new(change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        change(&mut config);
        // A socket's path must be short, so it does not go under the build's folder.
        let folder = TempDir::new().unwrap();
        let listener = UnixListener::bind(folder.path().join("cntrl")).unwrap();
        let controller = Arc::new(Mutex::new(Controller::new(config)));
        let served = Arc::clone(&controller);
        let server = Some(thread::spawn(move || server::serve(&listener, &served)));
        Self { controller, server, folder }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Controller> {
        self.controller.lock().unwrap()
    }

    pub(crate) fn seen(&self) -> Seen {
        self.lock().seen.clone()
    }

    pub(crate) fn locator(&self, namespace: u32) -> Locator {
        Locator::parse(format!("vfio-user://{}?nsid={namespace}", self.folder.path().display()))
            .unwrap()
    }

    pub(crate) fn try_open(&self, namespace: u32) -> Result<Queue, OpenError> {
        open(&self.locator(namespace), &DeviceOptions::default())
    }

    pub(crate) fn open(&self, namespace: u32) -> Device {
        self.try_open(namespace).unwrap().into()
    }

    pub(crate) fn open_with_timeout(&self, timeout: Duration) -> Device {
        open(&self.locator(1), &options(|options| options.timeout = timeout)).unwrap().into()
    }

    /// Gives the next commands with this opcode these faults, in turn.
    pub(crate) fn inject(&self, opcode: u8, faults: &[Fault]) {
        self.lock().faults.extend(faults.iter().map(|&fault| (opcode, fault)));
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, holds: impl Fn(&Controller) -> bool) {
        let started = Instant::now();
        while !holds(&self.lock()) {
            assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
            thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if let Ok(mut controller) = self.controller.lock() {
            controller.finished = true;
        }
        let served = self.server.take().unwrap().join();
        assert!(served.is_ok() || thread::panicking(), "the driver broke a rule; see above");
    }
}
