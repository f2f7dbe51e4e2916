//! The options of `barelog-bench qualify`.

use std::path::PathBuf;
use std::time::Duration;

use barelog::{IoMode, Locator};
use barelog_conformance::LEAST_SIZE;
use clap::builder::{OsStringValueParser, TypedValueParser};

use crate::units::{self, MIB};
use crate::values::io_mode;

#[derive(Debug, clap::Args)]
#[group(id = "qualify")]
pub(crate) struct Settings {
    /// A block device, vfio://0000:01:00.0, or a file of zeros
    #[arg(value_parser = OsStringValueParser::new().try_map(Locator::parse))]
    pub(super) device: Locator,
    /// Destroy whatever the device holds
    #[arg(long)]
    pub(super) force: bool,
    /// About how long the kills and the loads take together
    #[arg(long, value_name = "SECONDS", default_value = "3m", value_parser = runtime)]
    pub(super) runtime: Duration,
    /// The working set [default: 1g, or the device's size if that is less]
    #[arg(long, value_parser = size)]
    pub(super) size: Option<u64>,
    /// barelog's back end for a path
    #[arg(long, default_value = "auto", value_parser = io_mode())]
    pub(super) io: IoMode,
    /// Write until the power is cut, and print the acknowledgements. Send them to another machine
    #[arg(long, conflicts_with = "runtime")]
    pub(super) power_cut: bool,
    /// Check that the device holds all that --power-cut acknowledged in this file, or - for
    /// standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["power_cut", "force", "runtime", "size"])]
    pub(super) after_power_cut: Option<PathBuf>,
    /// Be the writer that is killed, on the store that was made for this seed
    #[arg(long, hide = true, requires = "size")]
    pub(super) writer: Option<u64>,
}

fn runtime(text: &str) -> Result<Duration, String> {
    let time = units::parse_time(text)?;
    if time < Duration::from_millis(1) { Err("expected at least 1ms".into()) } else { Ok(time) }
}

fn size(text: &str) -> Result<u64, String> {
    match units::parse_size(text)? {
        size if size < LEAST_SIZE as u64 => {
            Err(format!("expected at least {}m", LEAST_SIZE as u64 / MIB))
        }
        size => Ok(size / MIB * MIB),
    }
}
