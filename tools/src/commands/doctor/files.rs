//! Checks for a store in a file, on a block device, or on an NVMe character device.

use std::path::Path;

use barelog::{BackendKind, Locator, OpenError};
use barelog_nvme::{DeviceOptions, Queue, create_file, open};
use rustix::fs::{Access, AtFlags, CWD, accessat};

use super::check::Check;

/// Opens the path read-only. For a folder, or a file that does not exist yet, it makes a nameless
/// file where the store would be.
fn probe(path: &Path) -> Result<Queue, OpenError> {
    let mut options = DeviceOptions::default();
    if path.exists() && !path.is_dir() {
        options.read_only = true;
        return open(&Locator::Path(path.into()), &options);
    }
    let inside = path.join(format!(".barelog-doctor-{}", std::process::id()));
    Ok(create_file(if path.is_dir() { &inside } else { path }, &options)?.0)
}

pub(super) fn checks(path: &Path) -> Vec<Check> {
    let queue = match probe(path) {
        Ok(queue) => queue,
        Err(OpenError::Locked(_)) => {
            let finding = format!("{path:?} is open in another process, so it was not examined");
            return vec![Check::warning("access", finding, "close it there, or name its folder")];
        }
        Err(error) => return vec![Check::refusal("access", error)],
    };
    let note = |about: &str| queue.notes().iter().find(|note| note.contains(about));
    let access = match accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS) {
        Err(error) if path.exists() => {
            let finding = format!("{path:?} can be read, but not written: {error}");
            Check::problem("access", finding, "change its owner or mode; a read-only open works")
        }
        _ => Check::ok("access", format!("{path:?} can be read and written")),
    };
    let ring = match (queue.backend(), note("io_uring is not available")) {
        (BackendKind::Sync, Some(note)) => Check::warning(
            "io_uring",
            note,
            "on Linux 5.11 or later, run: sysctl kernel.io_uring_disabled=0; in a container, use \
             a seccomp profile that allows io_uring_setup, io_uring_enter and io_uring_register",
        ),
        _ => Check::ok("io_uring", note("poll queues").map_or("it is allowed", String::as_str)),
    };
    if queue.backend() == BackendKind::Passthrough {
        let blocks = format!("it works, in blocks of {} bytes", queue.geometry().sector_size);
        let finding = note("FUA").map_or(blocks.clone(), |note| format!("{blocks}; {note}"));
        return vec![access, ring, Check::ok("passthrough", finding)];
    }
    let direct = match note("tmpfs").or(note("O_DIRECT")) {
        Some(note) => {
            Check::warning("O_DIRECT", note, "keep the store on ext4, XFS or a block device")
        }
        None => Check::ok(
            "O_DIRECT",
            format!("it works, in sectors of {} bytes", queue.geometry().sector_size),
        ),
    };
    vec![access, ring, direct]
}
