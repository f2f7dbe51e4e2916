//! Finds out whether anything uses a controller's disks.

use std::fs::File;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use barelog_nvme::admin::PciFunction;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{FlockType, fcntl_getlk};

use super::drive::{disks, entries, name, value};

/// Each use of a disk or partition that sysfs and procfs know of, in words.
pub(super) fn known_uses(function: &PciFunction) -> Vec<String> {
    let table = |path| value(path).unwrap_or_default();
    let (mounts, swaps) = (table("/proc/self/mountinfo"), table("/proc/swaps"));
    let mut uses = Vec::new();
    for folder in disks(function).into_iter().flat_map(with_partitions) {
        let (device, number) = (name(&folder), value(folder.join("dev")));
        let is_this = |path: &str| number.is_some() && number_of(Path::new(path)) == number;
        for fields in mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>()) {
            // btrfs makes its device numbers up, so the source is compared too.
            if let [_, _, mounted, _, place, .., source, _] = fields[..]
                && (Some(mounted) == number.as_deref()
                    || source.starts_with("/dev/") && is_this(source))
            {
                uses.push(format!("{device} is mounted on {place}"));
            }
        }
        if swaps.lines().filter_map(|line| line.split_whitespace().next()).any(is_this) {
            uses.push(format!("{device} is swap"));
        }
        let holders = entries(folder.join("holders"));
        uses.extend(holders.iter().map(|holder| format!("{device} is part of {}", name(holder))));
    }
    uses
}

fn with_partitions(disk: PathBuf) -> Vec<PathBuf> {
    let mut all = entries(&disk);
    all.retain(|folder| folder.join("partition").exists());
    all.insert(0, disk);
    all
}

fn number_of(path: &Path) -> Option<String> {
    let device = path.metadata().ok().filter(|found| found.file_type().is_block_device())?.rdev();
    Some(format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device)))
}

/// Claims each disk as a file system would. That finds the uses which `known_uses` cannot see,
/// such as a mount in another namespace, and keeps new ones out while the claims are held.
pub(super) fn claim(function: &PciFunction) -> anyhow::Result<Vec<File>> {
    let claim = |folder: PathBuf| {
        let path = Path::new("/dev").join(name(&folder));
        anyhow::ensure!(
            number_of(&path) == value(folder.join("dev")),
            "{path:?} is missing, so its use cannot be checked"
        );
        let opened =
            File::options().read(true).custom_flags(OFlags::EXCL.bits() as i32).open(&path);
        let file = opened.map_err(|error| match Errno::from_io_error(&error) {
            Some(Errno::BUSY) => {
                anyhow::anyhow!("{path:?} is held by a program, a pool or a mount elsewhere")
            }
            _ => anyhow::anyhow!("cannot check whether {path:?} is in use: {error}"),
        })?;
        // The process that had the claim on behalf of all slices may have ended before the others.
        let lock = fcntl_getlk(&file, &FlockType::WriteLock.into());
        anyhow::ensure!(!matches!(lock, Ok(Some(_))), "{path:?} is held by a program");
        Ok(file)
    };
    disks(function).into_iter().map(claim).collect()
}
