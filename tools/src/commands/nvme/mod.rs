//! `barelog nvme`: the drive itself, which the kernel's tools no longer see once it is bound.

mod bind;
mod describe;
pub(super) mod drive;
mod list;
mod usage;

use std::ffi::OsString;

use barelog::Locator;
use barelog_nvme::admin::PciFunction;

/// List NVMe drives, hand one to the userspace driver or back, and ask it about itself
#[derive(clap::Args)]
pub(crate) struct Nvme {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::List),
    Bind(bind::Bind),
    Unbind(bind::Unbind),
    Identify(describe::Identify),
    Smart(describe::Smart),
}

impl Nvme {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::List(command) => command.run(),
            Command::Bind(command) => command.run(),
            Command::Unbind(command) => command.run(),
            Command::Identify(command) => command.run(),
            Command::Smart(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
struct Controller {
    /// A PCI address such as 0000:01:00.0, with or without vfio://, or a /dev/nvme device;
    /// identify and smart also take vfio-user://SOCKET
    device: OsString,
}

impl Controller {
    fn locator(&self) -> anyhow::Result<Locator> {
        let address = match Locator::parse(&self.device)? {
            Locator::Path(path) if path.exists() => drive::address_of(&path)?,
            Locator::Path(path) => path.display().to_string(),
            locator => return Ok(locator),
        };
        Locator::parse(format!("vfio://{address}")).map_err(|_| {
            anyhow::anyhow!("{address:?} is no PCI address and no device; see `barelog nvme list`")
        })
    }

    fn function(&self) -> anyhow::Result<PciFunction> {
        match self.locator()? {
            Locator::Vfio { controller, .. } => Ok(PciFunction::find(&controller)?),
            other => anyhow::bail!("{other} is not on the PCI bus, and needs no binding"),
        }
    }
}
