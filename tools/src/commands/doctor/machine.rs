//! Checks of the machine's and this process's settings.

use indicatif::BinaryBytes;
use rustix::process::{Resource, getrlimit};

use super::check::Check;
use crate::commands::nvme::drive::{entries, value};

/// A store's default memory budget and the driver's queues, rounded up.
const PINNED: u64 = 320 << 20;
/// With this much, io_uring registers at least one region of buffers.
const REGISTERED: u64 = 8 << 20;
const CAP_IPC_LOCK: u32 = 14;
const RAISE_MEMLOCK: &str = "set LimitMEMLOCK=infinity in the service's unit, or add the line \
     `USER - memlock unlimited` to /etc/security/limits.conf and log in again";

/// The bytes that this process may pin, if there is a limit.
fn memlock_limit() -> Option<u64> {
    let status = value("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let capabilities = effective.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok());
    getrlimit(Resource::Memlock)
        .current
        .filter(|_| capabilities.unwrap_or(0) >> CAP_IPC_LOCK & 1 == 0)
}

fn memlock(needed: u64, short: impl FnOnce(String) -> Check) -> Check {
    match memlock_limit() {
        None => Check::ok("memlock", "there is no limit on locked memory"),
        Some(limit) if limit >= needed => {
            Check::ok("memlock", format!("{} can be locked", BinaryBytes(limit)))
        }
        Some(limit) => short(format!("only {} can be locked", BinaryBytes(limit))),
    }
}

pub(super) fn memlock_for_files() -> Check {
    memlock(REGISTERED, |finding| {
        Check::warning("memlock", finding + ", so io_uring costs a little more CPU", RAISE_MEMLOCK)
    })
}

pub(super) fn memlock_for_vfio() -> Check {
    memlock(PINNED, |finding| {
        let need = BinaryBytes(PINNED);
        let finding =
            format!("{finding}, and a store on vfio:// with the default budget pins up to {need}");
        Check::problem("memlock", finding, RAISE_MEMLOCK)
    })
}

pub(super) fn huge_pages() -> Check {
    let free = value("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages");
    let transparent = value("/sys/kernel/mm/transparent_hugepage/enabled");
    let wanted = PINNED >> 21;
    match free.and_then(|count| count.parse().ok()).unwrap_or(0) {
        free if free >= wanted => Check::ok("huge pages", format!("{free} of 2 MiB are free")),
        free => {
            let others = match transparent.is_some_and(|modes| !modes.contains("[never]")) {
                true => "transparent huge pages where the kernel has them",
                false => "ordinary pages, which the IOMMU translates more slowly",
            };
            Check::warning(
                "huge pages",
                format!("{free} of 2 MiB are free; beyond those, vfio:// uses {others}"),
                format!("optional; as root, run: sysctl vm.nr_hugepages={wanted}"),
            )
        }
    }
}

pub(super) fn iommu() -> Check {
    if entries("/sys/kernel/iommu_groups").is_empty() {
        return Check::warning(
            "IOMMU",
            "there is none, or it is off, so vfio:// cannot be used",
            "turn it on in the firmware and the kernel (intel_iommu=on); on a cloud machine \
             without one, name the drive's block device instead",
        );
    }
    Check::ok("IOMMU", "it is on")
}
