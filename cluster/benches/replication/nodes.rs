//! A new cluster of three `barelog-server`s, with default settings.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use barelog_client::{Client, Options};
use tempfile::TempDir;

use crate::process::{Process, free_addresses, metric, until};

pub(crate) struct Nodes {
    pub(crate) processes: Vec<Process>,
    pub(crate) addresses: Vec<SocketAddr>,
    folder: TempDir,
}

impl Nodes {
    pub(crate) async fn start(dir: &Path) -> Result<Self> {
        let (addresses, folder) = (free_addresses(3)?, tempfile::tempdir_in(dir)?);
        let mut nodes = Self { processes: Vec::new(), addresses, folder };
        nodes.processes = (0..3).map(|index| nodes.spawn(index)).collect::<Result<_>>()?;
        nodes.until_whole().await?;
        Ok(nodes)
    }

    fn spawn(&self, index: usize) -> Result<Process> {
        let roster = self.addresses.iter().zip(1..).map(|(address, id)| format!("{id}={address}"));
        let (node, roster) = ((index + 1).to_string(), roster.collect::<Vec<_>>().join(","));
        let mut command = Command::new(env!("CARGO_BIN_EXE_barelog-server"));
        command.arg(self.folder.path().join(&node));
        command.args(["--listen", &self.addresses[index].to_string(), "--node", &node]);
        command.args(["--roster", &roster, "--bootstrap"]);
        Ok(Process::start(&mut command, &self.folder.path().join(node + ".log"))?)
    }

    /// Kills it, if it still runs, and starts it without waiting.
    pub(crate) fn restart(&mut self, index: usize) -> Result<()> {
        self.processes[index].kill();
        self.processes[index] = self.spawn(index)?;
        Ok(())
    }

    /// Until each node reaches the others, and knows every partition's primary.
    pub(crate) async fn until_whole(&self) -> Result<()> {
        for &address in &self.addresses {
            let is_whole = async || {
                let in_reach = metric(address, "barelog_members_in_reach").await.ok()?;
                let headless = metric(address, "barelog_partitions_without_primary").await.ok()?;
                (in_reach == 3.0 && headless == 0.0).then_some(())
            };
            until("three nodes that reach each other", is_whole).await?;
        }
        Ok(())
    }

    pub(crate) fn client(&self) -> Result<Client> {
        let roster: Vec<_> = self.addresses.iter().map(SocketAddr::to_string).collect();
        Ok(Client::new(&format!("http://{}", roster.join(",")), Options::default())?)
    }
}
