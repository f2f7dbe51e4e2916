//! What sysfs says of a PCI function, and whether VFIO can have it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::OpenError;
use crate::backend::sysfs::{entries, value};

/// The PCI class code of an NVMe I/O controller.
pub(super) const NVME_CLASS: u32 = 0x01_08_02;
const DEVICES: &str = "/sys/bus/pci/devices";
/// The drivers that do no DMA of their own, and so may share an IOMMU group with VFIO.
const HARMLESS_DRIVERS: [&str; 3] = [PciFunction::VFIO_DRIVER, "pci-stub", "pcieport"];

/// A PCI function, as it was when it was looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PciFunction {
    /// Its address, such as `0000:01:00.0`.
    pub address: String,
    /// Its vendor id.
    pub vendor: u16,
    /// Its device id.
    pub device: u16,
    /// The kernel driver that it is bound to.
    pub driver: Option<String>,
    /// Its IOMMU group. It has none if no IOMMU protects memory from it.
    pub group: Option<u32>,
    class: u32,
}

impl PciFunction {
    /// The kernel driver that hands a function to userspace.
    pub const VFIO_DRIVER: &str = "vfio-pci";

    /// Every NVMe controller of this machine, by address.
    pub fn controllers() -> Vec<Self> {
        let mut all = Self::all_in(Path::new(DEVICES));
        all.retain(|function| function.class == NVME_CLASS);
        all
    }

    /// The NVMe controller at `address`, spelled as [`Locator`](crate::Locator) has it.
    pub fn find(address: &str) -> Result<Self, OpenError> {
        let remedy = "`barelog nvme list` shows the NVMe controllers";
        let cause =
            match Self::all_in(Path::new(DEVICES)).into_iter().find(|f| f.address == address) {
                Some(function) if function.class == NVME_CLASS => return Ok(function),
                Some(_) => format!("the PCI device {address} is not an NVMe controller"),
                None => format!("there is no PCI device {}", address.escape_debug()),
            };
        Err(OpenError::unsupported(cause, remedy))
    }

    /// Its folder in sysfs.
    pub fn folder(&self) -> PathBuf {
        Path::new(DEVICES).join(&self.address)
    }

    /// The others of its IOMMU group whose kernel drivers keep VFIO from having the group.
    fn obstacles(&self) -> Vec<Self> {
        let mut others = Self::all_in(&self.folder().join("iommu_group/devices"));
        let harmless = |driver: &str| HARMLESS_DRIVERS.contains(&driver);
        others.retain(|other| {
            other.address != self.address && !other.driver.as_deref().is_none_or(harmless)
        });
        others
    }

    fn all_in(folder: &Path) -> Vec<Self> {
        let mut all: Vec<_> =
            entries(folder).iter().filter_map(|entry| Self::read(entry)).collect();
        all.sort_by(|one, other| one.address.cmp(&other.address));
        all
    }

    fn read(folder: &Path) -> Option<Self> {
        let text = |name| value(folder.join(name));
        let number = |name| u32::from_str_radix(text(name)?.strip_prefix("0x")?, 16).ok();
        let last_part = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
        let link = |name| last_part(&fs::read_link(folder.join(name)).ok()?);
        // VFIO's no-IOMMU mode makes up a group, which protects nothing.
        let made_up = text("iommu_group/name").is_some_and(|name| name == "vfio-noiommu");
        Some(Self {
            address: last_part(folder)?,
            vendor: number("vendor")? as u16,
            device: number("device")? as u16,
            driver: link("driver"),
            group: link("iommu_group").filter(|_| !made_up).and_then(|name| name.parse().ok()),
            class: number("class")?,
        })
    }

    /// Its IOMMU group, unless it has none or shares it with a device that the kernel drives.
    pub fn isolated_group(&self) -> Result<u32, OpenError> {
        if !self.obstacles().is_empty() {
            return Err(self.group_not_viable());
        }
        self.protected_group()
    }

    pub(super) fn protected_group(&self) -> Result<u32, OpenError> {
        self.group.ok_or_else(|| {
            OpenError::unsupported(
                format!("no IOMMU protects memory from {}", self.address),
                "turn it on in the firmware and the kernel (intel_iommu=on), or name the drive's \
                 block device instead",
            )
        })
    }

    /// Fails, with the remedy, unless it is bound to VFIO.
    pub fn require_vfio(&self) -> Result<(), OpenError> {
        let address = &self.address;
        match self.driver.as_deref() {
            Some(Self::VFIO_DRIVER) => Ok(()),
            driver => Err(OpenError::unsupported(
                format!("{address} is bound to {}, not to vfio-pci", driver.unwrap_or("no driver")),
                format!("as root, run: barelog nvme bind {address}"),
            )),
        }
    }

    pub(super) fn group_not_viable(&self) -> OpenError {
        let name =
            |other: Self| format!("{} ({})", other.address, other.driver.unwrap_or_default());
        let others: Vec<_> = self.obstacles().into_iter().map(name).collect();
        let (address, others) = (&self.address, others.join(", "));
        OpenError::unsupported(
            format!(
                "{address} shares its IOMMU group with devices that the kernel drives: {others}"
            ),
            "unbind those if nothing needs them, or move the drive to another slot",
        )
    }
}
