//! What a report says of the drive and the machine, and the names that it must not give away.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use barelog::{Action, Locator};
use barelog_nvme::admin;
use nix::sys::stat::{major, minor};
use nix::sys::utsname::uname;

use super::drive::Drive;
use crate::units;

/// Facts that hold for every drive of a model, and for every machine of a kind.
pub(super) fn facts(drive: &Drive) -> Vec<(&'static str, String)> {
    let geometry = &drive.geometry;
    let yes_or_no = |holds| if holds { "yes" } else { "no" }.to_string();
    let (model, firmware) = product(drive);
    let mut facts = Vec::new();
    facts.extend(model.map(|model| ("model", model)));
    facts.extend(firmware.map(|firmware| ("firmware", firmware)));
    let file = if drive.file().is_some() { ", on a file" } else { "" };
    facts.extend([
        ("back end", format!("{}{file}", drive.backend)),
        ("size", units::bytes(geometry.size as f64)),
        ("sector", units::bytes(geometry.sector_size.into())),
        ("write unit", units::bytes(geometry.write_unit.into())),
        ("longest transfer", units::bytes(geometry.max_transfer.into())),
        ("volatile cache", yes_or_no(geometry.volatile_cache)),
        ("native FUA", yes_or_no(geometry.native_fua)),
        ("write zeroes", yes_or_no(geometry.supports(Action::WriteZeroes))),
        ("deallocate", yes_or_no(geometry.supports(Action::Deallocate))),
        ("machine", machine()),
    ]);
    facts.extend(drive.notes.iter().map(|note| ("note", note.clone())));
    facts
}

/// The model and the firmware's revision.
fn product(drive: &Drive) -> (Option<String>, Option<String>) {
    match &drive.locator {
        Locator::Path(path) => (
            attribute(path, "model"),
            attribute(path, "firmware_rev").or_else(|| attribute(path, "rev")),
        ),
        locator => admin::identify(locator).ok().map(|(it, _)| (it.model, it.firmware)).unzip(),
    }
}

/// From sysfs, for the drive that a device file stands for.
fn attribute(path: &Path, name: &str) -> Option<String> {
    let metadata = fs::metadata(path).ok().filter(|metadata| !metadata.is_file())?;
    let kind = if metadata.file_type().is_block_device() { "block" } else { "char" };
    let node = format!("/sys/dev/{kind}/{}:{}", major(metadata.rdev()), minor(metadata.rdev()));
    // A partition's folder lies in that of its disk.
    let read = |folder| fs::read_to_string(format!("{node}/{folder}/{name}")).ok();
    Some(read("device").or_else(|| read("../device"))?.trim().into())
}

fn machine() -> String {
    // What follows the numbers of a kernel's release may name its builder or its host.
    let release = uname().map(|names| names.release().to_string_lossy().into_owned());
    let release = release.unwrap_or_default();
    let numbers = release.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or("");
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let build = if cfg!(debug_assertions) { ", a debug build of barelog" } else { "" };
    format!("Linux {numbers}, {}, {cores} cores{build}", std::env::consts::ARCH)
}

/// Each way in which an error may spell the device, the longest first. A path can hold a serial
/// number, as those in `/dev/disk/by-id` do, or the name of a user.
pub(super) fn names(drive: &Drive) -> Vec<String> {
    let mut names = vec![drive.locator.to_string()];
    match &drive.locator {
        Locator::Path(path) | Locator::VfioUser { socket: path, .. } => {
            for path in fs::canonicalize(path).into_iter().chain([path.clone()]) {
                let name = path.display().to_string();
                names.extend([format!("{path:?}"), format!("{name:?}"), name]);
            }
        }
        Locator::Vfio { controller, .. } => names.push(controller.clone()),
        _ => {}
    }
    // A failed check quotes an error, which has quoted the name already.
    names.extend(names.clone().iter().map(|name| name.escape_debug().to_string()));
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    names
}
