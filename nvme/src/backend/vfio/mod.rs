//! The userspace NVMe driver.
//!
//! A [`transport`] gives registers and memory. One [`supervisor`] thread for each controller
//! brings it up, runs its admin queue and resets it ([`controller`]). Each [`Queue`] has a
//! [`pair`] of its own, which shares one word with the supervisor ([`pair_state`]) and nothing with
//! other pairs.

pub mod admin;
mod controller;
mod dma;
mod doorbell;
mod fence;
mod pair;
mod pair_state;
mod pci;
mod quirks;
mod ring;
mod supervisor;
mod transport;

use std::sync::Arc;

use self::controller::{Access, Controller, ControllerError, PairResources};
use self::pair::Driver;
use self::supervisor::{Location, Supervisor};
use crate::queue::{Device, Parts};
use crate::{BackendKind, DeviceOptions, Locator, OpenError, Queue, SystemClock, Wakeup};

/// The controller and the namespace that a locator names.
fn resolve(locator: &Locator) -> Result<(Location, u32), OpenError> {
    match locator {
        Locator::Vfio { controller, namespace } => {
            Ok((Location::Pci(controller.clone()), *namespace))
        }
        Locator::VfioUser { socket, namespace } => {
            Ok((Location::Socket(transport::find_socket(socket)?), *namespace))
        }
        Locator::Slice { device, .. } => resolve(device),
        Locator::Path(path) => Err(OpenError::unsupported(
            format!("{path:?} is a path, not a controller"),
            "name it as vfio://0000:01:00.0 or vfio-user://SOCKET",
        )),
    }
}

pub(crate) fn open(locator: &Locator, options: &DeviceOptions) -> Result<Queue, OpenError> {
    let (location, namespace) = resolve(locator)?;
    let kind = if matches!(location, Location::Pci(_)) {
        BackendKind::Vfio
    } else {
        BackendKind::VfioUser
    };
    let device = Device::new(&locator.to_string());
    let wakeup = Wakeup::new(device.name())?;
    let attach = attach(namespace, Access::Exclusive, options);
    let (supervisor, resources) = Supervisor::call_at(&location, options.timeout, attach)?;
    queue(kind, device, supervisor, resources, wakeup, options)
}

fn attach(
    namespace: u32,
    access: Access,
    options: &DeviceOptions,
) -> impl FnOnce(&mut Controller) -> Result<PairResources, OpenError> + Clone + use<> {
    let options = options.clone();
    move |controller| controller.attach(namespace, access, &options)
}

fn queue(
    kind: BackendKind,
    device: Arc<Device>,
    supervisor: Supervisor,
    mut resources: PairResources,
    wakeup: Wakeup,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
    let (namespace, geometry) = (resources.config.namespace, resources.config.geometry);
    let (dma, cache) = (resources.dma.clone(), resources.cache.clone());
    let (notes, clock) =
        (std::mem::take(&mut resources.config.notes), Arc::<SystemClock>::default());
    let driver = Driver::new(supervisor.clone(), resources, Arc::clone(&clock), options.timeout)
        .map_err(|error| ControllerError::Memory(error).into_open_error(device.name()))?;
    let sibling = Arc::clone(&device);
    let add_queue = move |_: &_, options: &DeviceOptions| {
        let wakeup = Wakeup::new(sibling.name())?;
        let resources = supervisor.call(attach(namespace, Access::Beside, options));
        let resources = resources.ok_or_else(|| supervisor::ended(sibling.name()))??;
        queue(kind, Arc::clone(&sibling), supervisor.clone(), resources, wakeup, options)
    };
    let parts = Parts {
        device,
        is_unlinked: None,
        neighbours: None,
        kind,
        backend: Box::new(driver),
        geometry,
        owner: dma.owner,
        memory: Arc::new(dma),
        needs_registration: true,
        cache,
        clock,
        wakeup,
        blocking: None,
        add_queue: Box::new(add_queue),
        notes,
    };
    Ok(Queue::new(parts, options))
}
