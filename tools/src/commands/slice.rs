//! `barelog slice`

use barelog::slices::{self, Layout, Slice};
use indicatif::BinaryBytes;
use serde_json::json;

use crate::output::{Output, note, printable, waiting};
use crate::target::Target;
use crate::values;

/// Divide a device among several stores
///
/// A slice is a named range of a device. Every command takes one as slice://NAME@DEVICE.
#[derive(clap::Args)]
pub(crate) struct Slices {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Create(Create),
    List(List),
    Remove(Remove),
}

/// Add blank slices to a device, all or none, and list the new ones
///
/// Without --force it accepts only a device that is blank or has slices already.
#[derive(clap::Args)]
struct Create {
    #[command(flatten)]
    target: Target,
    /// Each has up to 32 letters, digits, dots, dashes and underscores
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// The size of each, in whole MiB [default: equal parts of the largest free range]
    #[arg(long, value_name = "N", value_parser = values::size)]
    size: Option<u64>,
    /// Where the first begins, a multiple of 1MiB [default: wherever there is room]
    #[arg(long, value_name = "N", value_parser = values::size)]
    start: Option<u64>,
    /// Destroy what a device without slices holds
    #[arg(long)]
    force: bool,
    /// Print one JSON list
    #[arg(long)]
    json: bool,
}

/// List a device's slices
#[derive(clap::Args)]
struct List {
    #[command(flatten)]
    target: Target,
    /// Print one JSON list
    #[arg(long)]
    json: bool,
}

/// Remove a slice that is not open, or all slices
#[derive(clap::Args)]
struct Remove {
    #[command(flatten)]
    target: Target,
    /// The slice's name
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Remove every slice and their table, which leaves the device blank
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Destroy the stores or other data in them
    #[arg(long)]
    force: bool,
}

impl Slices {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Create(command) => command.run(),
            Command::List(command) => command.run(),
            Command::Remove(command) => command.run(),
        }
    }
}

impl Create {
    fn run(self) -> anyhow::Result<()> {
        let Self { target, names, size, start, force, json } = self;
        let layout = size.into_iter().fold(Layout::default(), Layout::size);
        let layout = start.into_iter().fold(layout, Layout::start);
        let (device, options) = (target.locator()?, target.options()?.overwrite(force));
        let made = waiting("making slices", || slices::create(device, &names, layout, options));
        print(&made.map_err(|error| target.blame(error))?, &target, json)
    }
}

impl List {
    fn run(self) -> anyhow::Result<()> {
        let Self { target, json } = self;
        let found = slices::list(target.locator()?, target.options()?);
        print(&found.map_err(|error| target.blame(error))?, &target, json)
    }
}

impl Remove {
    fn run(self) -> anyhow::Result<()> {
        let Self { target, name, force, .. } = self;
        let (device, options) = (target.locator()?, target.options()?.overwrite(force));
        let removed = waiting("removing", || match name {
            Some(name) => slices::remove(device, &name, options),
            None => slices::remove_all(device, options),
        });
        removed.map_err(|error| target.blame(error))
    }
}

fn print(slices: &[Slice], target: &Target, json: bool) -> anyhow::Result<()> {
    let locator = |slice: &Slice| format!("slice://{}@{}", slice.name, target.name());
    let mut output = Output::new();
    if json {
        let row = |slice: &Slice| {
            let Slice { name, start, size, .. } = slice;
            json!({"name": name, "start": start, "size": size, "locator": locator(slice)})
        };
        output.json(&Vec::from_iter(slices.iter().map(row)))?;
    } else if slices.is_empty() {
        note(format_args!("{}: its slice table is empty", target.name()));
    } else {
        output.line(format_args!("{:>15} {:>15} {:>12}  slice", "start", "bytes", "size"))?;
        for slice in slices {
            let (Slice { start, size, .. }, locator) = (slice, printable(&locator(slice)));
            let rounded = BinaryBytes(*size).to_string();
            output.line(format_args!("{start:15} {size:15} {rounded:>12}  {locator}"))?;
        }
    }
    output.flush()
}
