//! The `passthrough` back end: NVMe commands through io_uring, on a namespace's generic character
//! device (`/dev/ngXnY`), while the kernel's driver keeps the controller.
//!
//! Such commands pass the kernel's block layer by, so this back end does that layer's work. It
//! keeps to the kernel's limits and takes the block device's lock ([`namespace`]), retries what
//! failed ([`commands`]), and notices the resets that may lose the drive's cache ([`resets`]).

mod abi;
mod addressing;
mod commands;
mod kernel;
mod namespace;
mod resets;
mod sysfs;

use std::path::Path;
use std::sync::Arc;

use self::commands::Commands;
use self::namespace::Namespace;
pub(crate) use self::sysfs::is_generic_device;
use crate::id::unique_id;
use crate::memory::PlainMemory;
use crate::queue::{Cache, Device, Parts};
use crate::{BackendKind, DeviceOptions, IoMode, OpenError, Queue, SystemClock, Wakeup};

/// What the queues on one open namespace share.
#[derive(Clone)]
struct Shared {
    namespace: Arc<Namespace>,
    device: Arc<Device>,
    cache: Cache,
}

pub(crate) fn open(path: &Path, options: &DeviceOptions) -> Result<Queue, OpenError> {
    if options.io == IoMode::Sync {
        return Err(OpenError::unsupported(
            format!(
                "{path:?} takes NVMe commands through io_uring, and the sync back end was asked for"
            ),
            "choose the auto back end, or name the namespace's block device",
        ));
    }
    let mut notes = Vec::new();
    let namespace = Arc::new(Namespace::open(path, options, &mut notes)?);
    let device = Device::new(&path.to_string_lossy());
    let wakeup = Wakeup::new(device.name())?;
    let mut commands = commands(&namespace)?;
    let trial = commands.trial_read(options.timeout, &wakeup);
    trial.map_err(|status| namespace.refusal("a read", status))?;
    let shared = Shared { cache: namespace.block.cache(), namespace, device };
    Ok(queue(shared, commands, wakeup, notes, options))
}

fn commands(namespace: &Arc<Namespace>) -> Result<Commands, OpenError> {
    Commands::new(namespace).map_err(|error| {
        let Namespace { path, block_path, .. } = &**namespace;
        OpenError::unsupported(
            format!("io_uring cannot carry NVMe commands to {path:?} ({error})"),
            format!("allow io_uring, on Linux 5.19 or later, or name {block_path:?} instead"),
        )
    })
}

fn queue(
    shared: Shared,
    commands: Commands,
    wakeup: Wakeup,
    notes: Vec<String>,
    options: &DeviceOptions,
) -> Queue {
    let Shared { namespace, device, cache, .. } = shared.clone();
    let add_queue = move |_: &_, options: &DeviceOptions| {
        let wakeup = Wakeup::new(shared.device.name())?;
        let commands = self::commands(&shared.namespace)?;
        Ok(queue(shared.clone(), commands, wakeup, Vec::new(), options))
    };
    let parts = Parts {
        device,
        is_unlinked: None,
        neighbours: Some(Arc::clone(&namespace.block) as _),
        kind: BackendKind::Passthrough,
        backend: Box::new(commands),
        geometry: namespace.geometry,
        // Linux 6.1 refuses a command from a registered buffer unless all that follows it in that
        // buffer would fit one request too.
        memory: Arc::new(PlainMemory),
        owner: unique_id(),
        needs_registration: false,
        cache,
        clock: Arc::new(SystemClock::default()),
        wakeup,
        blocking: None,
        add_queue: Box::new(add_queue),
        notes,
    };
    Queue::new(parts, options)
}
