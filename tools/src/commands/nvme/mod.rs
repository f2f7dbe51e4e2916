//! `barelog nvme`: the drive itself, which the kernel's tools no longer see once it is bound.

mod bind;
mod controller;
mod describe;
pub(super) mod drive;
mod list;
mod usage;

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
