//! A controller as the kernel's own driver shows it.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use barelog_nvme::admin::PciFunction;

/// What a folder holds, in order; nothing if it cannot be read.
pub(crate) fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut all: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    all.sort();
    all
}

pub(crate) fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

/// A value in sysfs or procfs.
pub(crate) fn value(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().into())
}

/// The folder that the kernel's driver keeps for the controller, such as `nvme0`.
pub(super) fn kernel_folder(function: &PciFunction) -> Option<PathBuf> {
    entries(function.folder().join("nvme")).pop()
}

/// The sysfs folders of the controller's disks.
pub(super) fn disks(function: &PciFunction) -> Vec<PathBuf> {
    let is_disk =
        |folder: &PathBuf| value(folder.join("hidden")).is_some_and(|hidden| hidden == "0");
    children(function).into_iter().filter(is_disk).collect()
}

/// The sysfs folders of the controller's own character device, and of its namespaces' ones.
fn character_devices(function: &PciFunction) -> Vec<PathBuf> {
    let generic = children(function).into_iter().filter(|folder| name(folder).starts_with("ng"));
    generic.chain(kernel_folder(function)).collect()
}

/// All that lies beside the controller's namespaces in sysfs.
fn children(function: &PciFunction) -> Vec<PathBuf> {
    let Some(controller) = kernel_folder(function) else { return Vec::new() };
    // With native multipathing the disks belong to the subsystem, and the controller has only
    // hidden paths to them.
    let mut parents = entries("/sys/class/nvme-subsystem");
    parents.retain(|subsystem| subsystem.join(name(&controller)).exists());
    parents.push(controller);
    parents.into_iter().flat_map(entries).collect()
}

/// The PCI address behind `/dev/nvme0`, `/dev/nvme0n1` or `/dev/ng0n1`.
pub(super) fn address_of(device: &Path) -> anyhow::Result<String> {
    let found = device.metadata().with_context(|| format!("cannot examine {device:?}"))?;
    let number = format!("{}:{}", rustix::fs::major(found.rdev()), rustix::fs::minor(found.rdev()));
    let owns = |function: &PciFunction| {
        let folders = match found.file_type() {
            kind if kind.is_block_device() => disks(function),
            kind if kind.is_char_device() => character_devices(function),
            _ => Vec::new(),
        };
        folders.iter().any(|folder| value(folder.join("dev")).as_ref() == Some(&number))
    };
    match &PciFunction::controllers().into_iter().filter(owns).collect::<Vec<_>>()[..] {
        [one] => Ok(one.address.clone()),
        [] => {
            anyhow::bail!("{device:?} is not a whole NVMe drive; `barelog nvme list` shows those")
        }
        _ => anyhow::bail!("{device:?} has several controllers; name one from `barelog nvme list`"),
    }
}
