//! The values of `--filename`.

use std::path::{Path, PathBuf};

use barelog::{Locator, OpenError};

/// What a job runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Filename {
    Device(Locator),
    /// The device that costs nothing.
    Null,
}

impl Filename {
    pub(crate) fn parse(text: std::ffi::OsString) -> Result<Self, OpenError> {
        if text == "null://" { Ok(Self::Null) } else { Locator::parse(text).map(Self::Device) }
    }

    /// Unless it belongs to the userspace driver.
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::Device(Locator::Path(path)) = self { Some(path) } else { None }
    }
}

impl From<PathBuf> for Filename {
    fn from(path: PathBuf) -> Self {
        Self::Device(Locator::Path(path))
    }
}

impl std::fmt::Display for Filename {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Device(locator) => locator.fmt(formatter),
            Self::Null => formatter.write_str("null://"),
        }
    }
}
