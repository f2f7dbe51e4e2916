//! Nodes on this machine: how fast they commit, how soon they resume, and what they cost.
//!
//! ```text
//! cargo bench -p barelog-cluster [-- [--dir DIR] [throughput|producer|clients|failover|moves|bytes|idle|memory|scale]...]
//! ```
//!
//! Each claim is printed with its figure, its target, and whether it is met. The modules give the
//! methods. `throughput` needs `etcd` on the path: Debian's etcd-server. `clients` needs each adapter: see
//! `cluster/clients/README.md`, and build Rust's with `--release`.

#[allow(dead_code, reason = "the conformance suite uses the rest")]
#[path = "../../tests/conformance/adapter.rs"]
mod adapter;
mod bytes_written;
mod clients;
#[path = "../../clients/rust/src/cork.rs"]
mod cork;
mod etcd;
mod failover;
mod idle;
mod load;
mod memory;
mod moves;
mod nodes;
mod process;
mod producer;
mod relay;
mod report;
mod scale;
mod throughput;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The callers of both systems take less from the nodes' cores.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Throughput,
    Producer,
    Clients,
    Failover,
    Moves,
    Bytes,
    Idle,
    Memory,
    Scale,
}

#[derive(Parser)]
struct Arguments {
    /// What to measure; by default, all.
    names: Vec<Name>,
    /// Where to put the stores, which take up to 7 GiB and are deleted afterwards.
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    dir: PathBuf,
    /// The interleaved rounds of `throughput`, `producer` and `clients`. `failover` makes four times as many trials.
    #[arg(long, default_value = "5", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The seconds of each load in a round.
    #[arg(long, default_value = "4", value_parser = clap::value_parser!(u64).range(1..))]
    runtime: u64,
    /// `cargo bench` passes this, and `cargo test` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The callers share one thread, and leave the other cores to the nodes.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { names, dir, rounds, runtime, bench } = Arguments::parse();
    if !bench {
        println!("replication: skipped, since it is for `cargo bench`");
        return Ok(());
    }
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    tempfile::tempdir_in(&dir)
        .with_context(|| format!("cannot make a folder in {dir:?}; choose one with --dir"))?;
    for name in if names.is_empty() { Name::value_variants() } else { &names } {
        match name {
            Name::Throughput => {
                throughput::measure(&dir, rounds, Duration::from_secs(runtime)).await
            }
            Name::Failover => failover::measure(&dir, 4 * usize::from(rounds)).await,
            Name::Producer => producer::measure(&dir, rounds, Duration::from_secs(runtime)).await,
            Name::Clients => clients::measure(&dir, rounds).await,
            Name::Moves => moves::measure(&dir, rounds, Duration::from_secs(runtime)).await,
            Name::Scale => scale::measure(&dir).await,
            Name::Bytes => bytes_written::measure(&dir).await,
            Name::Idle => idle::measure(&dir).await,
            Name::Memory => memory::measure(&dir).await,
        }?;
    }
    Ok(())
}
