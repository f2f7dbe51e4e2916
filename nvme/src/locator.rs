//! Where a device is, as users write it.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::OpenError;

pub(crate) const LONGEST_SLICE_NAME: usize = 32;
pub(crate) const SLICE_NAME_RULE: &str = "a slice's name has 1 to 32 ASCII letters, digits, dots, \
    dashes and underscores, and begins with a letter or a digit";
const NESTED: &str = "a slice cannot have slices; name the whole device";

/// Whether the name follows [`SLICE_NAME_RULE`], and so needs no quoting in a locator or a shell.
pub(crate) fn is_slice_name(name: &str) -> bool {
    name.len() <= LONGEST_SLICE_NAME
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

/// Where a device is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Locator {
    /// A file, a block device, or the character device of an NVMe namespace (`/dev/ng0n1`).
    Path(PathBuf),
    /// `vfio://0000:01:00.0[/NSID]`: an NVMe namespace, through the userspace driver.
    #[non_exhaustive]
    Vfio {
        /// The controller's PCI address, as sysfs spells it.
        controller: String,
        /// The namespace id, from 1.
        namespace: u32,
    },
    /// `vfio-user://SOCKET[?nsid=NSID]`: the same, on a controller that another process serves.
    #[non_exhaustive]
    VfioUser {
        /// The server's Unix socket, or a folder that holds it under the name `cntrl`.
        socket: PathBuf,
        /// The namespace id, from 1.
        namespace: u32,
    },
    /// `slice://NAME@DEVICE`: a slice of any of the others.
    #[non_exhaustive]
    Slice {
        /// The slice's name.
        name: String,
        /// The device that it lies on.
        device: Box<Locator>,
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
            Some(("vfio-user", _)) => Self::parse_vfio_user(text.as_bytes()).ok_or_else(|| {
                bad("expected vfio-user://SOCKET, or vfio-user://SOCKET?nsid=NSID with NSID from 1")
            }),
            Some(("slice", rest)) => match rest.split_once('@') {
                None | Some((_, "")) => Err(bad("expected slice://NAME@DEVICE")),
                Some((name, _)) if !is_slice_name(name) => Err(bad(SLICE_NAME_RULE)),
                Some((_, device)) if device.starts_with("slice://") => Err(bad(NESTED)),
                // The name is ASCII, so it is as long in the text as it is here.
                Some((name, _)) => {
                    let device = &text.as_bytes()["slice://@".len() + name.len()..];
                    Self::parse(OsStr::from_bytes(device))?.slice(name)
                }
            },
            Some((scheme, _)) if !scheme.contains('/') => Err(bad(
                "its scheme is unknown; give a path, vfio://0000:01:00.0, vfio-user://SOCKET or \
                 slice://NAME@DEVICE",
            )),
            _ => Ok(Self::Path(text.into())),
        }
    }

    /// The locator of this device's slice `name`.
    pub fn slice(&self, name: &str) -> Result<Self, OpenError> {
        let slice = Self::Slice { name: name.into(), device: Box::new(self.clone()) };
        let reason = match self {
            Self::Slice { .. } => NESTED,
            _ if !is_slice_name(name) => SLICE_NAME_RULE,
            _ => return Ok(slice),
        };
        Err(OpenError::BadLocator { text: slice.to_string(), reason })
    }

    /// The device that a slice lies on. Any other locator is its own.
    pub fn whole_device(&self) -> &Self {
        if let Self::Slice { device, .. } = self { device } else { self }
    }

    fn parse_namespace(text: &str) -> Option<u32> {
        text.parse().ok().filter(|id| (1..u32::MAX).contains(id))
    }

    fn parse_vfio_user(text: &[u8]) -> Option<Self> {
        let mut parts = text.strip_prefix(b"vfio-user://")?.splitn(2, |&byte| byte == b'?');
        let socket = OsStr::from_bytes(parts.next().filter(|path| !path.is_empty())?).into();
        let query = str::from_utf8(parts.next().unwrap_or(b"nsid=1")).ok()?;
        Some(Self::VfioUser {
            socket,
            namespace: Self::parse_namespace(query.strip_prefix("nsid=")?)?,
        })
    }

    fn parse_vfio(text: &str) -> Option<Self> {
        let (pci, namespace) = text.split_once('/').unwrap_or((text, "1"));
        let namespace = Self::parse_namespace(namespace)?;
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
            Self::VfioUser { socket, namespace } => {
                let socket = socket.to_string_lossy();
                write!(formatter, "vfio-user://{}?nsid={namespace}", socket.escape_debug())
            }
            Self::Slice { name, device } => {
                write!(formatter, "slice://{}@", name.escape_debug())?;
                match &**device {
                    Self::Path(path) => path.to_string_lossy().escape_debug().fmt(formatter),
                    drive => drive.fmt(formatter),
                }
            }
        }
    }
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
    fn a_socket_may_be_followed_by_a_namespace() {
        for (text, namespace) in [("vfio-user:///run/0/7", 1), ("vfio-user:///run/0/7?nsid=2", 2)] {
            let expected = Locator::VfioUser { socket: "/run/0/7".into(), namespace };
            assert_eq!(Locator::parse(text).unwrap(), expected);
            assert_eq!(Locator::parse(expected.to_string()).unwrap(), expected);
        }
        for text in ["vfio-user://", "vfio-user://s?nsid=0", "vfio-user://s?ns=1"] {
            assert!(matches!(Locator::parse(text), Err(OpenError::BadLocator { .. })), "{text}");
        }
    }

    #[test]
    fn a_slice_is_named_before_any_other_locator() {
        for device in ["/dev/nvme0n1", "a@b", "vfio://0000:01:00.0/2", "vfio-user:///s?nsid=2"] {
            let (text, device) =
                (format!("slice://log-0@{device}"), Locator::parse(device).unwrap());
            let slice = Locator::parse(&text).unwrap();
            assert_eq!(slice, device.slice("log-0").unwrap());
            assert_eq!((slice.to_string(), slice.whole_device()), (text, &device));
            assert!(slice.slice("inner").is_err() && device.slice("a@b").is_err());
        }
        let not_utf8 = Locator::parse(OsStr::from_bytes(b"slice://a@\xff\x1b")).unwrap();
        assert_eq!(not_utf8.whole_device(), &Locator::Path(OsStr::from_bytes(b"\xff\x1b").into()));
        assert!(!not_utf8.to_string().contains('\x1b'));
        let long = format!("{}@d", "n".repeat(33));
        for rest in ["", "a", "a@", "@d", "-a@d", "a/b@d", "é@d", "a@slice://b@d", "a@x://d", &long]
        {
            let parsed = Locator::parse(format!("slice://{rest}"));
            assert!(matches!(parsed, Err(OpenError::BadLocator { .. })), "{rest}");
        }
        for path in ["a@d", "slice:a@d", "./slice://a@d"] {
            assert_eq!(Locator::parse(path).unwrap(), Locator::Path(path.into()));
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
