//! The values of `--filename`.

use std::path::{Path, PathBuf};

use barelog::Locator;
use barelog_nvme::null::Model;

use crate::units;

const MODEL: &str = "model://";

/// What a job runs on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filename {
    Device(Locator),
    /// The device that costs nothing.
    Null,
    /// The same device with the timing of a drive.
    Modelled(Model),
}

impl Filename {
    pub(crate) fn parse(text: std::ffi::OsString) -> Result<Self, String> {
        match text.to_str().and_then(|text| text.strip_prefix(MODEL)) {
            Some(settings) => parse_model(settings).map(Self::Modelled),
            None if text == "null://" => Ok(Self::Null),
            None => Locator::parse(text).map(Self::Device).map_err(|error| error.to_string()),
        }
    }

    /// Whether it is made for the run, and is gone once it is closed.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Null | Self::Modelled(_))
    }

    /// Whether it drops most of what is written to it.
    pub(crate) fn is_lossy(&self) -> bool {
        matches!(self, Self::Null | Self::Modelled(Model { lossy: true, .. }))
    }

    /// Unless it belongs to the userspace driver.
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::Device(Locator::Path(path)) = self { Some(path) } else { None }
    }
}

fn parse_model(settings: &str) -> Result<Model, String> {
    let mut model = Model::default();
    for setting in settings.split_terminator(',') {
        match setting.split_once('=') {
            Some(("latency", time)) => model.latency = units::parse_time(time)?,
            Some(("bandwidth", size)) => model.bandwidth = units::parse_size(size)?,
            None if setting == "lossy" => model.lossy = true,
            _ => {
                return Err(format!(
                    "expected latency=TIME, bandwidth=SIZE or lossy after {MODEL}"
                ));
            }
        }
    }
    Ok(model)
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
            Self::Modelled(Model { latency, bandwidth, lossy, .. }) => {
                let (latency, lossy) = (latency.as_micros(), if *lossy { ",lossy" } else { "" });
                write!(formatter, "{MODEL}latency={latency}us,bandwidth={bandwidth}{lossy}")
            }
        }
    }
}
