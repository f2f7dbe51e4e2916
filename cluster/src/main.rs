//! `barelog-server`: partitions that are replicated with Raft, behind an HTTP API.
//!
//! An append takes three forms. An [`http`] route parses it into a [`request`], which the [`node`]
//! takes to its partition's primary. The request carries a [`command`], which that [`group`] decides
//! against its [`state`]. The outcome becomes part of a log [`entry`], which reaches the other
//! replicas through [`peer`].
//!
//! The modules form layers, and each uses only what stands before it in this list:
//!
//! 1. Plain data: [`ids`], [`time`], [`version`], [`generation`], [`policy`], [`records`], [`refusal`],
//!    [`roster`], [`placement`], [`report`], [`command`] and [`request`].
//! 2. The replicated [`state`], the log [`entry`], and the [`overview`] of a cluster.
//! 3. The process's surroundings: [`budget`], [`counters`], [`arguments`], [`security`], [`settings`],
//!    [`values`], [`disk`], [`stream`], [`sync`] and [`task`].
//! 4. [`peer`], then [`group`], then [`node`], then [`http`].
//! 5. [`service`] and [`supervisor`], then [`server`], which runs a node, and [`trial`], which runs
//!    three servers.

#![forbid(unsafe_code)]

mod arguments;
mod budget;
mod command;
mod counters;
mod disk;
mod entry;
mod generation;
mod group;
mod http;
mod ids;
mod node;
mod overview;
mod peer;
mod placement;
mod policy;
mod records;
mod refusal;
mod report;
mod request;
mod roster;
mod security;
mod server;
mod service;
mod settings;
mod state;
mod stream;
mod supervisor;
mod sync;
mod task;
mod time;
mod trial;
mod values;
mod version;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use futures_util::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::arguments::Arguments;

/// A request makes dozens of small allocations, which another thread often frees.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Err(mistake) = arguments.check() {
        Arguments::command().error(clap::error::ErrorKind::ArgumentConflict, mistake).exit();
    }
    start_logging(arguments.verbose);
    abort_on_panic();
    // If it stays low, connections are refused sooner.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

    match run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "barelog-server: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = arguments.threads {
        runtime.worker_threads(threads.get());
    }
    let runtime = runtime.enable_all().build()?;
    let ended = runtime.block_on(match arguments.trial {
        true => trial::run(&arguments).boxed(),
        false => server::run(arguments).boxed(),
    });
    // A write to a disk that has stalled may never return.
    runtime.shutdown_background();
    ended
}

/// A node with a dead task would go on claiming to lead groups that it no longer serves.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// Openraft reports each failed call of each group, where the links report once for all.
fn start_logging(verbose: u8) {
    let (ours, raft) = match verbose {
        0 => (LevelFilter::INFO, LevelFilter::OFF),
        1 => (LevelFilter::DEBUG, LevelFilter::WARN),
        _ => (LevelFilter::DEBUG, LevelFilter::INFO),
    };
    let filter = Targets::new().with_target("barelog", ours).with_target("openraft", raft);
    let lines = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .with_target(verbose > 0);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(filter).init();
}
