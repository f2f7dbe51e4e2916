//! Names a device and opens it with the right back end.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::backend::{file, vfio};
use crate::{NewFile, OpenError, Queue};

/// Where a device is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Locator {
    /// A file or a block device.
    Path(PathBuf),
    /// `vfio://0000:01:00.0[/NSID]`: an NVMe namespace, through the userspace driver.
    Vfio {
        /// The controller's PCI address, as sysfs spells it.
        controller: String,
        /// The namespace id, from 1.
        namespace: u32,
    },
}

impl Locator {
    /// Reads a locator as users write it. Anything without a scheme is a path.
    pub fn parse(text: impl AsRef<OsStr>) -> Result<Self, OpenError> {
        let text = text.as_ref();
        let bad = |reason| OpenError::BadLocator { text: text.display().to_string(), reason };
        if text.is_empty() {
            return Err(bad("give a path or vfio://0000:01:00.0"));
        }
        let lossy = String::from_utf8_lossy(text.as_bytes());
        match lossy.split_once("://") {
            Some(("vfio", rest)) => Self::parse_vfio(rest).ok_or_else(|| {
                bad("expected vfio://0000:01:00.0, or vfio://0000:01:00.0/NSID with NSID from 1")
            }),
            Some((scheme, _)) if !scheme.contains('/') => {
                Err(bad("its scheme is unknown; give a path or vfio://0000:01:00.0"))
            }
            _ => Ok(Self::Path(text.into())),
        }
    }

    fn parse_vfio(text: &str) -> Option<Self> {
        let (pci, namespace) = text.split_once('/').unwrap_or((text, "1"));
        let namespace = namespace.parse().ok().filter(|id| (1..u32::MAX).contains(id))?;
        let (rest, function) = pci.rsplit_once('.')?;
        let (rest, slot) = rest.rsplit_once(':')?;
        let (domain, bus) = rest.rsplit_once(':').unwrap_or(("0", rest));
        let hex = |digits, most| u32::from_str_radix(digits, 16).ok().filter(|&n| n <= most);
        let (domain, bus) = (hex(domain, u32::MAX)?, hex(bus, 0xff)?);
        let (slot, function) = (hex(slot, 0x1f)?, hex(function, 7)?);
        let controller = format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}");
        Some(Self::Vfio { controller, namespace })
    }
}

impl fmt::Display for Locator {
    /// Control characters in a path are escaped.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => write!(formatter, "{path:?}"),
            Self::Vfio { controller, namespace } => {
                write!(formatter, "vfio://{controller}/{namespace}")
            }
        }
    }
}

/// The back end for a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoMode {
    /// io_uring where it is allowed; otherwise `Sync`, with a note that says so.
    #[default]
    Auto,
    /// io_uring, or an error.
    Uring,
    /// `pwritev2` and `preadv2` on a few threads.
    Sync,
}

/// How to open a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// The back end for a path.
    pub io: IoMode,
    /// Refuse every write. Read-only opens of a path share it with each other, never with a writer.
    pub read_only: bool,
    /// The most transfers in flight. The device may allow fewer.
    pub depth: usize,
    /// How long the device may take over one transfer.
    pub timeout: Duration,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        Self { io: IoMode::Auto, read_only: false, depth: 128, timeout: Duration::from_secs(30) }
    }
}

/// Opens and locks an existing device.
pub fn open(locator: &Locator, options: &DeviceOptions) -> Result<Queue, OpenError> {
    match locator {
        Locator::Path(path) => file::open(path, options),
        Locator::Vfio { controller, namespace } => vfio::open(controller, *namespace, options),
    }
}

/// Makes an empty file. It gets its name from [`NewFile::link`], so that a crash before then
/// leaves nothing half made at `path`.
pub fn create_file(path: &Path, options: &DeviceOptions) -> Result<(Queue, NewFile), OpenError> {
    file::create(path, options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pci_addresses_are_read_as_lspci_and_sysfs_print_them() {
        for (text, namespace) in [("vfio://0000:0A:00.1", 1), ("vfio://0a:00.1/7", 7)] {
            let expected = Locator::Vfio { controller: "0000:0a:00.1".into(), namespace };
            assert_eq!(Locator::parse(text).unwrap(), expected);
        }
    }

    #[test]
    fn a_mistyped_locator_is_never_taken_for_a_path() {
        for text in ["", "vfoi://0000:01:00.0", "vfio://../x", "vfio://01:00.0/0", "vfio://01:00.8"]
        {
            assert!(matches!(Locator::parse(text), Err(OpenError::BadLocator { .. })), "{text}");
        }
        assert_eq!(Locator::parse("./a://b").unwrap(), Locator::Path("./a://b".into()));
    }
}
