//! A new cluster of `barelog-server`s: by default three, with no flag but those that join them.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use barelog_client::{Client, Options};
use tempfile::TempDir;

use crate::process::{Process, free_addresses, metric, until};
use crate::relay::Relay;

pub(crate) struct Nodes {
    pub(crate) processes: Vec<Process>,
    pub(crate) addresses: Vec<SocketAddr>,
    /// If there are any, callers and peers reach the nodes through them.
    relays: Vec<Relay>,
    flags: &'static [&'static str],
    folder: TempDir,
}

#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) count: usize,
    pub(crate) flags: &'static [&'static str],
    pub(crate) round_trip: Option<Duration>,
}

impl Plan {
    pub(crate) const USUAL: Self = Self { count: 3, flags: &[], round_trip: None };

    pub(crate) async fn start(self, dir: &Path) -> Result<Nodes> {
        let (addresses, folder) = (free_addresses(self.count)?, tempfile::tempdir_in(dir)?);
        let relays =
            addresses.iter().filter_map(|&address| Some(Relay::to(address, self.round_trip?)));
        let relays = relays.collect::<Result<_>>()?;
        let mut nodes =
            Nodes { processes: Vec::new(), addresses, relays, flags: self.flags, folder };
        nodes.processes = (0..self.count).map(|index| nodes.spawn(index)).collect::<Result<_>>()?;
        nodes.until_whole().await?;
        Ok(nodes)
    }
}

impl Nodes {
    pub(crate) async fn start(dir: &Path) -> Result<Self> {
        Plan::USUAL.start(dir).await
    }

    fn roster(&self) -> Vec<String> {
        let route = |(index, own): (usize, &SocketAddr)| {
            self.relays.get(index).map_or(*own, |relay| relay.address).to_string()
        };
        self.addresses.iter().enumerate().map(route).collect()
    }

    fn spawn(&self, index: usize) -> Result<Process> {
        let roster =
            self.roster().into_iter().zip(1..).map(|(address, id)| format!("{id}={address}"));
        let (node, roster) = ((index + 1).to_string(), roster.collect::<Vec<_>>().join(","));
        let mut command = Command::new(env!("CARGO_BIN_EXE_barelog-server"));
        command.arg(self.folder.path().join(&node)).args(self.flags);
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
                (in_reach == self.addresses.len() as f64 && headless == 0.0).then_some(())
            };
            until("nodes that reach each other", is_whole).await?;
        }
        Ok(())
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.roster().join(","))
    }

    pub(crate) fn client(&self) -> Result<Client> {
        Ok(Client::new(&self.url(), Options::default())?)
    }
}
