//! The subcommands, one to a file.

mod append;
mod backup;
mod checkpoint;
mod cluster;
mod cluster_backup;
mod compact;
mod create;
mod delete;
mod doctor;
mod dump;
mod grow;
mod info;
mod manual;
mod nvme;
mod read;
mod rekey;
mod remote_info;
mod restore;
mod salvage;
mod slice;
mod trim;
mod truncate;
mod upgrade;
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
    Salvage(salvage::Salvage),
    Grow(grow::Grow),
    Compact(compact::Compact),
    Upgrade(upgrade::Upgrade),
    Rekey(rekey::Rekey),
    Dump(dump::Dump),
    Slice(slice::Slices),
    Cluster(cluster::Cluster),
    Doctor(doctor::Doctor),
    Nvme(nvme::Nvme),
    Completions(manual::Completions),
    Man(manual::Man),
}

impl Command {
    /// `definition` builds the whole command line, for the commands that print it.
    pub(crate) fn run(self, definition: fn() -> clap::Command) -> anyhow::Result<()> {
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
            Self::Salvage(command) => command.run(),
            Self::Grow(command) => command.run(),
            Self::Compact(command) => command.run(),
            Self::Upgrade(command) => command.run(),
            Self::Rekey(command) => command.run(),
            Self::Dump(command) => command.run(),
            Self::Slice(command) => command.run(),
            Self::Cluster(command) => command.run(),
            Self::Doctor(command) => command.run(),
            Self::Nvme(command) => command.run(),
            Self::Completions(command) => command.run(definition()),
            Self::Man(command) => command.run(definition()),
        }
    }
}
