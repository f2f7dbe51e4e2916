//! `barelog cluster`

mod progress;
mod status;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use barelog_client::{NodeOverview, Overview};

use crate::output::Output;
use crate::remote::{Remote, ServerOptions};

/// Look at a cluster, or change its nodes
///
/// A change needs the peers' token. The cluster carries it out by itself, so the command may be interrupted.
#[derive(clap::Args)]
pub(crate) struct Cluster {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the nodes, what is under-replicated or moving, and which nodes may be stopped
    Status(Connection),
    /// Add a running node, or put a drained one back to work, and wait until it has its share
    Add {
        #[command(flatten)]
        change: Change,
        /// The node's number
        #[arg(value_parser = clap::value_parser!(u64).range(1..))]
        node: u64,
        /// Where the other nodes reach it [default: the address that the cluster has for it]
        #[arg(value_name = "HOST:PORT")]
        address: Option<String>,
    },
    /// Move all replicas off a node, which stays a member
    Drain {
        #[command(flatten)]
        change: Change,
        /// The node's number
        #[arg(value_parser = clap::value_parser!(u64).range(1..))]
        node: u64,
    },
    /// Move all replicas off a node, or make them again if it is down, and take it out of the cluster
    Remove {
        #[command(flatten)]
        change: Change,
        /// The node's number
        #[arg(value_parser = clap::value_parser!(u64).range(1..))]
        node: u64,
        /// Remove a node that is down at once, although partitions may then never have a quorum again
        #[arg(long)]
        force: bool,
    },
    /// Set how many replicas each partition has
    Replicas {
        #[command(flatten)]
        change: Change,
        /// From 1 to 9
        #[arg(value_name = "N", value_parser = clap::value_parser!(u64).range(1..=9))]
        count: u64,
    },
}

#[derive(clap::Args)]
struct Connection {
    /// http://HOST:PORT[,HOST:PORT…] or https://…, with any of the cluster's nodes
    url: String,
    /// Print the cluster's status as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerOptions,
    #[arg(from_global)]
    key_file: Option<PathBuf>,
    #[arg(from_global)]
    wait: Option<Duration>,
}

#[derive(clap::Args)]
struct Change {
    /// Do not wait until the replicas have moved
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Cluster {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Status(connection) => {
                let remote = connection.open()?;
                connection.print(&remote.run(remote.client.overview())?)
            }
            Command::Add { change, node, address } => change.run(
                |remote| {
                    let address = match address {
                        Some(given) => given,
                        None => address_of(remote, node)?.with_context(|| {
                            format!("node {node} is not a member, so it needs its HOST:PORT")
                        })?,
                    };
                    remote.run(remote.client.add_member(node, &address)).map(drop)
                },
                |now| {
                    find(now, node)
                        .is_some_and(|added| added.duty == "active" && added.state == "up")
                        && is_at_rest(now)
                },
            ),
            Command::Drain { change, node } => change.run(
                |remote| remote.run(remote.client.set_draining(node, true)),
                |now| find(now, node).is_none_or(|drained| drained.duty == "drained"),
            ),
            Command::Remove { change, node, force } => change.run(
                |remote| {
                    ensure!(
                        address_of(remote, node)?.is_some(),
                        "node {node} is not a member; `barelog cluster status` lists those"
                    );
                    match force {
                        true => remote.run(remote.client.remove_member_by_force(node)).map(drop),
                        false => remote.run(remote.client.remove_member(node)).map(drop),
                    }
                },
                |now| find(now, node).is_none() && is_at_rest(now),
            ),
            Command::Replicas { change, count } => change.run(
                |remote| remote.run(remote.client.set_replicas(count)),
                |now| now.replicas == Some(count) && is_at_rest(now),
            ),
        }
    }
}

impl Connection {
    fn open(&self) -> anyhow::Result<Remote> {
        ensure!(
            self.key_file.is_none() && self.wait.is_none(),
            "--key-file and --wait are for a local store; leave them out. A change waits for its moves unless you give --no-wait"
        );
        self.server.connect_to(&self.url)
    }

    fn print(&self, overview: &Overview) -> anyhow::Result<()> {
        let mut output = Output::new();
        if self.json { output.json(overview) } else { status::print(overview, &mut output) }?;
        output.flush()
    }
}

impl Change {
    fn run(
        &self,
        begin: impl FnOnce(&Remote) -> anyhow::Result<()>,
        is_done: impl Fn(&Overview) -> bool,
    ) -> anyhow::Result<()> {
        let remote = self.connection.open()?;
        begin(&remote)?;
        self.connection.print(&progress::wait(&remote, |now| self.no_wait || is_done(now))?)
    }
}

/// That of a member.
fn address_of(remote: &Remote, node: u64) -> anyhow::Result<Option<String>> {
    let members = remote.run(remote.client.members())?.members;
    Ok(members.into_iter().find(|member| member.node == node).map(|member| member.address))
}

fn find(overview: &Overview, node: u64) -> Option<&NodeOverview> {
    overview.nodes.iter().find(|found| found.node == node)
}

fn is_at_rest(overview: &Overview) -> bool {
    overview.moves.is_empty() && overview.planned_moves == 0
}
