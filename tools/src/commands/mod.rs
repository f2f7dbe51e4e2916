//! The subcommands, one to a file.

mod append;
mod backup;
mod checkpoint;
mod create;
mod delete;
mod doctor;
mod info;
mod nvme;
mod read;
mod remote_info;
mod restore;
mod trim;
mod truncate;
mod verify;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Create(create::Create),
    Append(append::Append),
    Read(read::Read),
    Info(info::Info),
    Verify(verify::Verify),
    Checkpoint(checkpoint::Checkpoint),
    Trim(trim::Trim),
    Truncate(truncate::Truncate),
    Delete(delete::Delete),
    Backup(backup::Backup),
    Restore(restore::Restore),
    Doctor(doctor::Doctor),
    Nvme(nvme::Nvme),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Create(command) => command.run(),
            Self::Append(command) => command.run(),
            Self::Read(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Checkpoint(command) => command.run(),
            Self::Trim(command) => command.run(),
            Self::Truncate(command) => command.run(),
            Self::Delete(command) => command.run(),
            Self::Backup(command) => command.run(),
            Self::Restore(command) => command.run(),
            Self::Doctor(command) => command.run(),
            Self::Nvme(command) => command.run(),
        }
    }
}
