//! The command line.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use crate::budget::Budget;
use crate::ids::NodeId;
use crate::placement::Placement;
use crate::roster::{Roster, parse_address};

/// An entry must fit in a record of the engine's, with the rest of its round.
const MAX_BODY: u64 = 32 << 20;
const MIN_MEMORY: u64 = 128 << 20;
const MAX_ZONE: usize = 64;

const EXAMPLES: &str = "\
Examples:
  barelog-server --try /tmp/trial
      Three nodes on this machine, on ports 7401 to 7403
  barelog-server orders.barelog --listen 127.0.0.1:7401
      A cluster of one
  barelog-server /dev/nvme0n1 --listen 0.0.0.0:7401 --node 1 --bootstrap \\
      --roster 1=a.example:7401,2=b.example:7401,3=c.example:7401 \\
      --token-file token --tls-cert a.pem --tls-key a.key --tls-ca ca.pem
      The first of three machines";

/// Serves partitions over HTTP, and replicates them with Raft
#[derive(Debug, clap::Parser)]
#[command(name = "barelog-server", version, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A file, a block device, /dev/ng0n1, vfio://0000:01:00.0[/NSID], vfio-user://SOCKET or slice://NAME@DEVICE. A missing store is made
    pub(crate) device: PathBuf,
    /// Where to listen, for callers and for peers
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7401")]
    pub(crate) listen: String,
    /// This node's number
    #[arg(long, value_name = "ID")]
    pub(crate) node: Option<NonZeroU64>,
    /// All nodes, this one too. Without it, a blank store begins a cluster of one
    #[arg(long, value_name = "ID=HOST:PORT,…", requires = "node", value_parser = roster)]
    pub(crate) roster: Option<BTreeMap<NodeId, String>>,
    /// Found a new cluster with the roster's nodes. A node that has state ignores it
    #[arg(long)]
    pub(crate) bootstrap: bool,
    /// Serve although the stores are old copies of themselves. It is for a cluster whose nodes were
    /// all put back from copies of their files: give it to every node, once
    #[arg(long)]
    pub(crate) accept_old_store: bool,
    /// Start three nodes to try, with DEVICE as their folder, on the port of --listen and the next two
    #[arg(long = "try", conflicts_with_all = ["node", "roster", "bootstrap", "token_file", "peer_token_file", "tls_cert", "insecure"])]
    pub(crate) trial: bool,
    /// Log more; twice for Raft's own events
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub(crate) verbose: u8,

    /// How many nodes have each partition, from 1 to 9. It takes effect once all nodes have the same. By default every node has every partition
    #[arg(long, value_name = "N", value_parser = replicas, help_heading = "Placement")]
    pub(crate) replicas: Option<usize>,
    /// Where this node is, such as its rack. A partition's replicas are put in different zones
    #[arg(long, value_name = "NAME", value_parser = zone, conflicts_with = "trial", help_heading = "Placement")]
    pub(crate) zone: Option<String>,
    /// How long a node may be down before its replicas are made again on others
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = long_seconds, help_heading = "Placement")]
    pub(crate) replace_after: Duration,
    /// How much the replicas that move to this node may copy in a second, from 1MiB
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = move_rate, help_heading = "Placement")]
    pub(crate) move_rate: u64,

    /// A file with the token that callers must give
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub(crate) token_file: Option<PathBuf>,
    /// A file with the token that peers, and changes of members, must give. By default it is the callers'
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub(crate) peer_token_file: Option<PathBuf>,
    /// This node's certificate chain, as PEM. It turns TLS on, towards peers too
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Security")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "Security")]
    pub(crate) tls_key: Option<PathBuf>,
    /// The authorities that sign the peers' certificates, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "Security")]
    pub(crate) tls_ca: Option<PathBuf>,
    /// Listen beyond loopback without a token or without TLS. Whoever reaches the port, or sees its
    /// traffic, can then read and delete everything
    #[arg(long, help_heading = "Security")]
    pub(crate) insecure: bool,

    /// The memory for the store, running groups, requests and replication: at least 128MiB, and 16 times --max-body
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = size, help_heading = "Limits")]
    pub(crate) memory: u64,
    /// The largest request body, up to 32MiB
    #[arg(long, value_name = "SIZE", default_value = "16MiB", value_parser = body_size, help_heading = "Limits")]
    pub(crate) max_body: usize,
    /// The most connections of callers
    #[arg(long, value_name = "N", default_value = "1024", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Limits")]
    pub(crate) max_connections: u32,
    /// How long a caller may be silent in the middle of a request. An idle connection gets six times that
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds, help_heading = "Limits")]
    pub(crate) caller_timeout: Duration,
    /// How long the disk may take over a transfer before this node steps down
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = seconds, help_heading = "Limits")]
    pub(crate) stall_timeout: Duration,
    /// How long a vote may take with its durable write, beyond the round trips. Raise it on all nodes for slow disks
    #[arg(long, value_name = "SECONDS", default_value = "0.3", value_parser = election_timeout, help_heading = "Limits")]
    pub(crate) election_timeout: Duration,
    /// The threads that serve requests. By default, one for each core
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) threads: Option<NonZeroUsize>,

    /// The back end for a path
    #[arg(long, value_enum, default_value_t, help_heading = "Store")]
    pub(crate) io: Io,
    /// A file with the store's key, in 64 hexadecimal digits. With it a new store is encrypted
    #[arg(long, value_name = "FILE", help_heading = "Store")]
    pub(crate) key_file: Option<PathBuf>,
    /// For a new store, the size that it never passes
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Store")]
    pub(crate) size: Option<u64>,
    /// For a new store, the size of its WAL
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Store")]
    pub(crate) wal_size: Option<u64>,
    /// How long after the start, and after each scrub, the store is scrubbed in the background
    #[arg(long, value_name = "SECONDS", default_value = "21600", value_parser = long_seconds, help_heading = "Store")]
    pub(crate) scrub_interval: Duration,
    /// How much such a scrub reads in a second
    #[arg(long, value_name = "SIZE", default_value = "8MiB", value_parser = size, help_heading = "Store")]
    pub(crate) scrub_rate: u64,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum Io {
    /// io_uring where it is allowed, and otherwise sync
    #[default]
    Auto,
    /// io_uring, or an error
    Uring,
    /// Blocking system calls on a few threads
    Sync,
}

impl Arguments {
    pub(crate) fn node(&self) -> NodeId {
        self.node.map_or(1, NonZeroU64::get)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let least = MIN_MEMORY.max(Budget::BODIES * self.max_body as u64);
        match &self.roster {
            _ if self.memory < least => Err(format!(
                "--memory must be at least {}MiB; raise it, or lower --max-body",
                least.div_ceil(1 << 20)
            )),
            Some(roster) if !roster.contains_key(&self.node()) => {
                Err(format!("the roster lacks this node; add {}=HOST:PORT to it", self.node()))
            }
            Some(roster)
                if roster.len() > 1 && self.tls_cert.is_some() && self.tls_ca.is_none() =>
            {
                Err("peers' certificates must be checked; give their authority with --tls-ca"
                    .into())
            }
            Some(roster)
                if self.bootstrap
                    && self.replicas.is_none()
                    && roster.len() > Placement::MAX_REPLICAS =>
            {
                Err(format!(
                    "only {} nodes can each have every partition; say how many are to have each, with --replicas",
                    Placement::MAX_REPLICAS
                ))
            }
            _ => Ok(()),
        }
    }
}

fn roster(text: &str) -> Result<BTreeMap<NodeId, String>, String> {
    let (mut nodes, mut addresses) = (BTreeMap::new(), BTreeSet::new());
    for item in text.split(',').map(str::trim) {
        let parts = item
            .split_once('=')
            .and_then(|(id, rest)| Some((id.trim().parse::<NonZeroU64>().ok()?, rest.trim())));
        let (id, rest) =
            parts.ok_or_else(|| format!("{item:?} is not ID=HOST:PORT, with an ID from 1"))?;
        if nodes.insert(id.get(), parse_address(rest)?).is_some() || !addresses.insert(rest) {
            return Err(format!("the number or the address of {item:?} stands twice"));
        }
    }
    match nodes.len() {
        ..=Roster::MAX_NODES => Ok(nodes),
        _ => Err(format!("a cluster has at most {} nodes", Roster::MAX_NODES)),
    }
}

/// As in dd, `k`, `m`, `KiB` and `MiB` count in 1,024s, and `kB` and `MB` in 1,000s.
fn size(text: &str) -> Result<u64, String> {
    let (lower, units) = (text.trim().to_ascii_lowercase(), parse_size::Config::new());
    let units = if lower.ends_with('b') { units.with_decimal() } else { units.with_binary() };
    units.parse_size(&lower).map_err(|error| format!("{error}; write it like 64MiB, 64m or 1.5GB"))
}

fn body_size(text: &str) -> Result<usize, String> {
    match size(text)? {
        bytes @ 1024..=MAX_BODY => Ok(bytes as usize),
        _ => Err("it must be 1KiB to 32MiB".into()),
    }
}

fn move_rate(text: &str) -> Result<u64, String> {
    match size(text)? {
        bytes @ 1_048_576.. => Ok(bytes),
        _ => Err("it must be at least 1MiB".into()),
    }
}

fn replicas(text: &str) -> Result<usize, String> {
    match text.parse() {
        Ok(count @ 1..=Placement::MAX_REPLICAS) => Ok(count),
        _ => Err(format!("give 1 to {}", Placement::MAX_REPLICAS)),
    }
}

fn zone(text: &str) -> Result<String, String> {
    match text.len() {
        1..=MAX_ZONE => Ok(text.into()),
        _ => Err(format!("a zone's name has 1 to {MAX_ZONE} bytes")),
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds @ 0.001..=86_400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give 0.001 to 86400 seconds".into()),
    }
}

fn election_timeout(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(0.1..=60.0) => seconds(text),
        _ => Err("give 0.1 to 60 seconds".into()),
    }
}

fn long_seconds(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds @ 0.1..=1e9) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give 0.1 to 1000000000 seconds".into()),
    }
}
