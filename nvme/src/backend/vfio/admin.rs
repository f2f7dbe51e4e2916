//! Asks about NVMe controllers, which the kernel's tools no longer see once VFIO has them.
//!
//! A question works beside this process's open queues. If there are none, it brings the
//! controller up and shuts it down again; if another process has it, the answer is
//! [`OpenError::Locked`].

use super::controller::Controller;
pub use super::pci::PciFunction;
use super::supervisor::Supervisor;
pub use crate::backend::spec::health::Health;
pub use crate::backend::spec::identify::{ControllerInfo, NamespaceInfo};
use crate::{DeviceOptions, Locator, OpenError};

fn query<T: Send + 'static>(
    locator: &Locator,
    command: fn(&mut Controller) -> Result<T, OpenError>,
) -> Result<T, OpenError> {
    let (location, _) = super::resolve(locator)?;
    Ok(Supervisor::call_at(&location, DeviceOptions::default().timeout, command)?.1)
}

/// The controller that `locator` names, and all its active namespaces.
pub fn identify(locator: &Locator) -> Result<(ControllerInfo, Vec<NamespaceInfo>), OpenError> {
    query(locator, Controller::identify)
}

/// The SMART log of the controller that `locator` names.
pub fn health(locator: &Locator) -> Result<Health, OpenError> {
    query(locator, Controller::health)
}
