//! Checks for the userspace driver.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use barelog_nvme::admin::PciFunction;
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;

use super::check::Check;

/// Only asks: opening a group would keep its real user out for a moment.
fn may_open(path: impl AsRef<Path>) -> Result<(), Errno> {
    accessat(CWD, path.as_ref(), Access::READ_OK | Access::WRITE_OK, AtFlags::EACCESS)
}

pub(super) fn checks(function: &PciFunction) -> Vec<Check> {
    let address = &function.address;
    let isolation = match function.isolated_group() {
        Ok(group) => {
            Check::ok("IOMMU group", format!("{address} is in group {group}, which is viable"))
        }
        Err(error) => Check::refusal("IOMMU group", error),
    };
    let Some(group) = function.group else { return vec![isolation] };
    if let Err(error) = function.require_vfio() {
        return vec![isolation, Check::refusal("driver", error)];
    }
    let nodes = [format!("/dev/vfio/{group}"), "/dev/vfio/vfio".into()];
    let permissions = match nodes.iter().find_map(|node| Some((node, may_open(node).err()?))) {
        None => Check::ok("permissions", format!("this user may open {}", nodes[0])),
        Some((node, Errno::NOENT)) => Check::problem(
            "permissions",
            format!("{node} does not exist"),
            format!("in a container, pass it in (--device {node})"),
        ),
        Some((node, _)) => Check::problem(
            "permissions",
            format!("this user may not open {node}"),
            format!("as root, run: chown {} {node}", rustix::process::geteuid().as_raw()),
        ),
    };
    vec![isolation, Check::ok("driver", format!("{address} is bound to vfio-pci")), permissions]
}

pub(super) fn socket(path: &Path) -> Check {
    let path = if path.is_dir() { path.join("cntrl") } else { path.into() };
    if !path.metadata().is_ok_and(|found| found.file_type().is_socket()) {
        return Check::problem(
            "socket",
            format!("{path:?} is not a socket"),
            "start its server, or check the path",
        );
    }
    match may_open(&path) {
        Ok(()) => Check::ok("socket", format!("this user may connect to {path:?}")),
        Err(_) => Check::problem(
            "socket",
            format!("this user may not connect to {path:?}"),
            "change its owner or mode",
        ),
    }
}
