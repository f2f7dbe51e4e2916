//! What sysfs says of a block device: its request queue, its cache and its preferred writes.

use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::backend::sysfs::{device_number, entries, value};

/// How many layers of device-mapper and md devices are looked through.
const MOST_LAYERS: usize = 8;

/// What becomes of a completed write, as far as the kernel tells.
///
/// The kernel drops every flush and FUA flag of a device that it takes for write-through. But that
/// setting can change while the device is open, and an administrator can give it to any device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WriteCache {
    /// The device has a volatile cache, or nothing is known.
    WriteBack,
    /// The device needs no flush now. It may later: a SCSI or virtio disk can turn its cache on,
    /// and a device-mapper or md device can get other members.
    WriteThrough,
    /// The device has a volatile cache, and the kernel was told to ignore it.
    Ignored,
    /// An NVMe namespace whose controller has no volatile cache. No setting changes that.
    Absent,
}

/// A whole disk's folder in sysfs.
pub(super) struct Disk(PathBuf);

impl Disk {
    /// The disk that `file` is, or is a partition of. `None` for a regular file.
    pub(super) fn of(file: &File) -> Option<Self> {
        let found = file.metadata().ok().filter(|found| found.file_type().is_block_device())?;
        Some(Self::at(Path::new("/sys/dev/block").join(device_number(&found))))
    }

    fn at(folder: PathBuf) -> Self {
        Self(if folder.join("partition").exists() { folder.join("..") } else { folder })
    }

    fn text(&self, name: impl AsRef<Path>) -> Option<String> {
        value(self.0.join(name))
    }

    /// A number about its request queue.
    pub(super) fn setting(&self, name: &str) -> Option<u64> {
        self.text(format!("queue/{name}"))?.parse().ok()
    }

    pub(super) fn write_cache(&self) -> WriteCache {
        if self.text("queue/write_cache").as_deref() != Some("write through") {
            return WriteCache::WriteBack;
        }
        // A driver offers FUA only beside a cache, and an administrator cannot change `fua`. The
        // NVMe driver offers both or neither.
        match self.setting("fua") {
            Some(0) if self.0.join("nsid").exists() => WriteCache::Absent,
            Some(1) => WriteCache::Ignored,
            _ if self.driver_reports_a_cache() => WriteCache::Ignored,
            _ => WriteCache::WriteThrough,
        }
    }

    /// SCSI and virtio disks have a `cache_type`. A loop device's cache is its file's.
    fn driver_reports_a_cache(&self) -> bool {
        let folders = entries(self.0.join("device/scsi_disk")).into_iter().chain([self.0.clone()]);
        let mut types = folders.filter_map(|folder| self.text(folder.join("cache_type")));
        types.any(|kind| kind.starts_with("write back"))
            || (self.0.join("loop").exists() && self.text("ro").as_deref() == Some("0"))
    }

    /// The smallest write that costs the drives nothing extra, in bytes; zero if it is not known.
    ///
    /// For a device made of others, `minimum_io_size` is the chunk of a stripe or of a thin pool.
    /// Padding each small write to that would cost far more than it saves, so its members count.
    pub(super) fn minimum_io_size(&self) -> u64 {
        self.minimum_io_size_within(MOST_LAYERS)
    }

    fn minimum_io_size_within(&self, layers: usize) -> u64 {
        let members = if layers == 0 { Vec::new() } else { entries(self.0.join("slaves")) };
        let sizes = members.into_iter().map(|at| Self::at(at).minimum_io_size_within(layers - 1));
        sizes.max().or_else(|| self.setting("minimum_io_size")).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::WriteCache::*;
    use super::*;

    fn sysfs(files: &[(&str, &str)]) -> TempDir {
        let root = TempDir::new().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        root
    }

    #[test]
    fn only_an_nvme_namespace_without_fua_is_believed_to_have_no_cache() {
        let (through, back) =
            (("queue/write_cache", "write through"), ("queue/write_cache", "write back"));
        let (fua, no_fua, nvme) = (("queue/fua", "1"), ("queue/fua", "0"), ("nsid", "1"));
        let scsi = |kind| ("device/scsi_disk/0:0:0:0/cache_type", kind);
        let cases: [(&[_], _); 11] = [
            (&[], WriteBack),
            (&[back, fua, nvme], WriteBack),
            (&[through, no_fua, nvme], Absent),
            (&[through, fua, nvme], Ignored),
            (&[through, nvme], WriteThrough),
            (&[through, no_fua, ("dm/name", "volume")], WriteThrough),
            (&[through, no_fua, scsi("write through")], WriteThrough),
            (&[through, no_fua, scsi("write back, no read (daft)")], Ignored),
            (&[through, no_fua, ("cache_type", "write back")], Ignored),
            (&[through, no_fua, ("loop/offset", "0"), ("ro", "0")], Ignored),
            (&[through, no_fua, ("loop/offset", "0"), ("ro", "1")], WriteThrough),
        ];
        for (files, expected) in cases {
            assert_eq!(Disk::at(sysfs(files).path().into()).write_cache(), expected, "{files:?}");
        }
    }

    #[test]
    fn a_stacked_device_prefers_the_writes_of_its_members_and_not_its_own_chunk() {
        let root = sysfs(&[
            ("first/queue/minimum_io_size", "16384"),
            ("first/part/partition", "1"),
            ("second/queue/minimum_io_size", "4096"),
            ("array/queue/minimum_io_size", "524288"),
            ("thin/queue/minimum_io_size", "65536"),
        ]);
        let path = |name| root.path().join(name);
        for (upper, lower) in [("array", "first/part"), ("array", "second"), ("thin", "array")] {
            let members = path(upper).join("slaves");
            fs::create_dir_all(&members).unwrap();
            symlink(path(lower), members.join(lower.replace('/', "-"))).unwrap();
        }
        let sizes = ["second", "first/part", "thin"].map(|at| Disk::at(path(at)).minimum_io_size());
        assert_eq!(sizes, [4096, 16384, 16384]);
    }
}
