//! The argument that names a controller.

use std::ffi::OsString;

use barelog::Locator;
use barelog_nvme::admin::PciFunction;

use super::drive;

#[derive(clap::Args)]
pub(super) struct Controller {
    /// A PCI address such as 0000:01:00.0, with or without vfio://, or a /dev/nvme device;
    /// identify and smart also take vfio-user://SOCKET
    device: OsString,
}

impl Controller {
    pub(super) fn locator(&self) -> anyhow::Result<Locator> {
        let address = match Locator::parse(&self.device)?.whole_device().clone() {
            Locator::Path(path) if path.exists() => drive::address_of(&path)?,
            Locator::Path(path) => path.display().to_string(),
            locator => return Ok(locator),
        };
        Locator::parse(format!("vfio://{address}")).map_err(|_| {
            anyhow::anyhow!("{address:?} is no PCI address and no device; see `barelog nvme list`")
        })
    }

    pub(super) fn function(&self) -> anyhow::Result<PciFunction> {
        match self.locator()? {
            Locator::Vfio { controller, .. } => Ok(PciFunction::find(&controller)?),
            other => anyhow::bail!("{other} is not on the PCI bus, and needs no binding"),
        }
    }
}
