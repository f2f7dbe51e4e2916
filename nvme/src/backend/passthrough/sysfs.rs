//! What sysfs says of a generic character device, its block device and its controllers.

use std::fs::Metadata;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::backend::sysfs::{device_number, entries, value};

/// Whether `path` is the generic character device of an NVMe namespace.
pub(crate) fn is_generic_device(path: &Path) -> bool {
    path.metadata().ok().and_then(|found| Parent::of(&found)).is_some()
}

/// The folder that holds both devices of a namespace: that of its controller, or with native
/// multipathing that of its subsystem.
pub(super) struct Parent(PathBuf);

impl Parent {
    /// `None` unless `device` is a generic character device.
    pub(super) fn of(device: &Metadata) -> Option<Self> {
        device.file_type().is_char_device().then_some(())?;
        let folder = Path::new("/sys/dev/char").join(device_number(device)).canonicalize().ok()?;
        let is_generic = folder.join("subsystem").read_link().ok()?.ends_with("nvme-generic");
        folder.parent().filter(|_| is_generic).map(|parent| Self(parent.into()))
    }

    /// The block device of a namespace. The numbers in the two devices' names may differ.
    pub(super) fn disk(&self, namespace: u32) -> Option<Disk> {
        let is_it = |disk: &Disk| {
            disk.number("nsid") == Some(namespace.into()) && disk.number("hidden") == Some(0)
        };
        entries(&self.0).into_iter().map(Disk).find(is_it)
    }

    /// Whether every command goes to one and the same PCIe controller.
    pub(super) fn is_pcie_controller(&self) -> bool {
        is_pcie_controller(&self.0)
    }

    /// For each PCIe controller that a command may go to, the folder of its interrupt vectors.
    pub(super) fn vector_folders(&self) -> Vec<PathBuf> {
        let mut controllers =
            if self.0.join("transport").exists() { vec![self.0.clone()] } else { entries(&self.0) };
        controllers.retain(|folder| is_pcie_controller(folder));
        controllers.iter().map(|folder| folder.join("device/msi_irqs")).collect()
    }
}

fn is_pcie_controller(folder: &Path) -> bool {
    value(folder.join("transport")).is_some_and(|transport| transport == "pcie")
}

/// The folder of a namespace's block device.
pub(super) struct Disk(PathBuf);

impl Disk {
    pub(super) fn number(&self, name: &str) -> Option<u64> {
        value(self.0.join(name))?.parse().ok()
    }

    pub(super) fn is_zoned(&self) -> bool {
        value(self.0.join("queue/zoned")).is_some_and(|model| model != "none")
    }

    /// Where its device file should be.
    pub(super) fn path(&self) -> PathBuf {
        Path::new("/dev").join(self.0.file_name().unwrap_or_default())
    }

    /// Whether `file` is this block device.
    pub(super) fn is(&self, file: &Metadata) -> bool {
        file.file_type().is_block_device() && value(self.0.join("dev")) == Some(device_number(file))
    }
}
