//! Nodes, and the network between them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use barelog_client::{Client, Options};
use tokio::process::Command;

use super::SERVER;
use super::{Caller, Disk, Node, NodeId, Relay, Site, TIMEOUT, until};

const DISK_SIZE: u64 = 256 << 20;

/// What to start.
pub(crate) struct Plan {
    /// The initial nodes, numbered from 1.
    pub(crate) nodes: u64,
    /// Further nodes, which are not started, and which the initial nodes' rosters lack.
    pub(crate) spares: u64,
    /// Whether peers connect through relays. If so, their hints name no address that a client knows.
    pub(crate) relayed: bool,
    /// The nodes whose stores are on faulty disks.
    pub(crate) faulty_disks: &'static [NodeId],
    pub(crate) token: Option<&'static str>,
    /// For every node, each as one word. A `--name=value` replaces the rig's own of that name.
    pub(crate) flags: &'static [&'static str],
}

impl Default for Plan {
    fn default() -> Self {
        Self { nodes: 3, spares: 0, relayed: true, faulty_disks: &[], token: None, flags: &[] }
    }
}

impl Plan {
    /// Starts the initial nodes, and returns when all are healthy.
    pub(crate) async fn start(self) -> Cluster {
        let cluster = self.prepare();
        cluster.launch().await;
        cluster.healthy().await;
        cluster
    }

    /// Starts no process yet.
    pub(crate) fn prepare(self) -> Cluster {
        let (site, ids) = (Site::new(), 1..=self.nodes + self.spares);
        let pairs = ids.clone().flat_map(|from| ids.clone().map(move |to| (from, to)));
        let relays: BTreeMap<_, _> = (pairs.filter(|(from, to)| self.relayed && from != to))
            .map(|(from, to)| ((from, to), Relay::to(site.address(to))))
            .collect();
        let node = |id: NodeId| {
            let route = |to| relays.get(&(id, to)).map_or(site.address(to), |relay| relay.address);
            let roster: Vec<_> =
                (1..=self.nodes.max(id)).map(|to| format!("{to}={}", route(to))).collect();
            self.node(&site, id, &roster.join(","))
        };
        Cluster { nodes: ids.map(node).collect(), relays, plan: self, site }
    }

    fn node(&self, site: &Site, id: NodeId, roster: &str) -> Node {
        let disk = (self.faulty_disks.contains(&id))
            .then(|| Disk::new(&site.path(&format!("{id}.image")), DISK_SIZE));
        let own = [
            format!("--node={id}"),
            format!("--listen={}", site.address(id)),
            format!("--roster={roster}"),
            "--wal-size=8MiB".into(),
            "--threads=2".into(),
        ];
        let bootstrap = (id <= self.nodes).then(|| "--bootstrap".into());
        let node = Node::new(site, id, own.into_iter().chain(bootstrap).collect(), disk);
        if let Some(token) = self.token {
            node.set_flag("--token-file", &site.file("token", token));
        }
        for flag in self.flags {
            match flag.split_once('=') {
                Some((name, value)) => node.set_flag(name, value),
                None => node.add_switch(flag),
            }
        }
        node
    }
}

/// Dropping it ends its processes. If the test is failing, it prints their logs.
pub(crate) struct Cluster {
    nodes: Vec<Node>,
    relays: BTreeMap<(NodeId, NodeId), Relay>,
    plan: Plan,
    pub(crate) site: Site,
}

impl Cluster {
    pub(crate) async fn of(nodes: u64) -> Self {
        Plan { nodes, ..Plan::default() }.start().await
    }

    /// Three nodes that hold no needless election on a busy machine.
    pub(crate) async fn patient() -> Self {
        Plan { flags: &["--election-timeout=1.5"], relayed: false, ..Plan::default() }.start().await
    }

    pub(crate) fn initial_nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        1..=self.plan.nodes
    }

    /// The other two of three.
    pub(crate) fn others(&self, id: NodeId) -> [NodeId; 2] {
        self.peers_of(id).try_into().unwrap()
    }

    /// The other initial nodes, however many.
    pub(crate) fn peers_of(&self, id: NodeId) -> Vec<NodeId> {
        self.initial_nodes().filter(|&other| other != id).collect()
    }

    pub(crate) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize - 1]
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().filter(|node| node.is_running()).map(|node| node.id)
    }

    /// Starts all initial nodes, and returns when they take connections.
    pub(crate) async fn launch(&self) {
        self.initial_nodes().for_each(|id| self.node(id).spawn());
        for id in self.initial_nodes() {
            self.node(id).listens().await;
        }
    }

    /// Waits until each running node passes its health check.
    pub(crate) async fn healthy(&self) {
        for id in self.running() {
            let passes =
                async || self.http(id).get("/health").send().await.is_ok_and(|it| it.is_ok());
            until(&format!("node {id} is healthy"), passes).await;
        }
    }

    /// It carries the calls that `from` makes to `to`, and their replies.
    pub(crate) fn link(&self, from: NodeId, to: NodeId) -> &Relay {
        &self.relays[&(from, to)]
    }

    /// Those from it and those to it.
    pub(crate) fn links_of(&self, id: NodeId) -> impl Iterator<Item = &Relay> {
        let touching = move |(from, to): (NodeId, NodeId)| from == id || to == id;
        self.relays.iter().filter(move |(pair, _)| touching(**pair)).map(|(_, relay)| relay)
    }

    /// Cuts it off from its peers. Callers still reach it.
    pub(crate) fn isolate(&self, id: NodeId) {
        self.links_of(id).for_each(Relay::cut);
    }

    pub(crate) fn heal_network(&self) {
        self.relays.values().for_each(Relay::release);
    }

    pub(crate) fn http(&self, id: NodeId) -> Caller {
        Caller { address: self.node(id).address, token: self.plan.token.map(Into::into) }
    }

    /// A patient client of the initial nodes.
    pub(crate) fn client(&self) -> Client {
        self.client_of(self.initial_nodes().map(|id| self.node(id).address), self.options())
    }

    /// The `barelog` command, in whose arguments `@` stands for the initial nodes.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let program = Path::new(SERVER).with_file_name("barelog");
        assert!(program.exists(), "this test needs the command too; run it with --workspace");
        let roster: Vec<_> =
            self.initial_nodes().map(|id| self.node(id).address.to_string()).collect();
        let mut command = Command::new(program);
        command.args(arguments.replace('@', &format!("http://{}", roster.join(","))).split(' '));
        command.env_remove("BARELOG_TOKEN").kill_on_drop(true);
        command
    }

    pub(crate) fn options(&self) -> Options {
        self.plan.token.into_iter().fold(Options::default().deadline(TIMEOUT), Options::token)
    }

    pub(crate) fn client_of(
        &self,
        roster: impl IntoIterator<Item = SocketAddr>,
        options: Options,
    ) -> Client {
        let roster: Vec<_> = roster.into_iter().map(|address| address.to_string()).collect();
        Client::new(&format!("http://{}", roster.join(",")), options).unwrap()
    }
}
