//! `barelog doctor`: what this machine allows, what stands in the way, and what mends it.
//!
//! It changes nothing, and brings no controller up.

mod check;
mod files;
mod machine;
mod vfio;

use std::ffi::OsString;

use barelog::Locator;
use barelog_nvme::admin::PciFunction;

use self::check::{Check, Status};
use crate::output::{Output, counted, printable};

/// Check what this machine, or one device, allows, and say how to mend the rest
#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if something keeps DEVICE from being used.")]
pub(crate) struct Doctor {
    /// A file, a block device, /dev/ng0n1, vfio://0000:01:00.0, vfio-user://SOCKET or slice://NAME@DEVICE
    device: Option<OsString>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let device = self.device.as_ref().map(Locator::parse).transpose()?;
        let checks = match device.as_ref().map(Locator::whole_device).cloned() {
            None => whole_machine(),
            Some(Locator::Path(path)) => {
                let mut checks = files::checks(&path);
                checks.push(machine::memlock_for_files());
                checks
            }
            Some(Locator::Vfio { controller, .. }) => {
                let mut checks = match PciFunction::find(&controller) {
                    Ok(function) => vfio::checks(&function),
                    Err(error) => vec![Check::refusal("controller", error)],
                };
                checks.extend([machine::memlock_for_vfio(), machine::huge_pages()]);
                checks
            }
            Some(Locator::VfioUser { socket, .. }) => vec![vfio::socket(&socket)],
            Some(other) => anyhow::bail!("there are no checks for {other}"),
        };
        let problems = checks.iter().filter(|check| check.status == Status::Problem).count();
        let mut output = Output::new();
        if self.json {
            output.json(&serde_json::json!({ "checks": checks }))?;
        } else {
            checks.iter().try_for_each(|check| print(check, &mut output))?;
        }
        output.flush()?;
        // A machine without a usable drive is no failure: most stores are files.
        anyhow::ensure!(
            self.device.is_none() || problems == 0,
            "found {}",
            counted(problems as u64, "problem")
        );
        Ok(())
    }
}

fn whole_machine() -> Vec<Check> {
    let mut checks = files::checks(".".as_ref());
    checks.extend([machine::iommu(), machine::memlock_for_vfio(), machine::huge_pages()]);
    let controllers = PciFunction::controllers();
    if controllers.is_empty() {
        checks.push(Check::warning(
            "controller",
            "this machine has no NVMe controller",
            "use a file or a block device",
        ));
    }
    checks.extend(controllers.iter().flat_map(vfio::checks));
    checks
}

fn print(
    Check { name, status, finding, remedy }: &Check,
    output: &mut Output,
) -> anyhow::Result<()> {
    let status = match status {
        Status::Ok => "ok",
        Status::Warning => "warning",
        Status::Problem => "PROBLEM",
    };
    output.line(format_args!("{status:9}{name:13}{}", printable(finding)))?;
    remedy
        .iter()
        .try_for_each(|remedy| output.line(format_args!("{:22}remedy: {}", "", printable(remedy))))
}
