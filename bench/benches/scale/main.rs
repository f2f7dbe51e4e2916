//! How a store scales with its partitions, with what it holds, and with time.
//!
//! ```text
//! cargo bench -p barelog-bench --bench scale [-- [--dir DIR] [partitions|open|retention]...]
//! ```
//!
//! Each measurement runs in a process of its own, so that its peak memory is its own, and each
//! claim is printed with its figure, its target, and whether it is met. The modules give the
//! methods. The stores are files, which take up to 13 GiB and are deleted afterwards.

mod child;
mod open;
mod partitions;
mod report;
mod retention;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use serde::Deserialize;

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Partitions,
    Open,
    Retention,
}

#[derive(Parser)]
struct Arguments {
    /// What to measure; by default, all.
    names: Vec<Name>,
    /// Where to put the stores.
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    dir: PathBuf,
    /// `cargo bench` passes this, and `cargo test` does not.
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    child: Option<String>,
}

fn main() -> Result<()> {
    let Arguments { names, dir, bench, child } = Arguments::parse();
    if let Some(task) = child {
        return serve(&task);
    }
    if !bench {
        println!("scale: skipped, since it is for `cargo bench`");
        return Ok(());
    }
    for name in if names.is_empty() { Name::value_variants() } else { &names } {
        let folder = tempfile::tempdir_in(&dir)
            .with_context(|| format!("cannot make a folder in {dir:?}; choose one with --dir"))?;
        match name {
            Name::Partitions => partitions::measure(folder.path()),
            Name::Open => open::measure(folder.path()),
            Name::Retention => retention::measure(folder.path()),
        }?;
    }
    Ok(())
}

/// What a child can be asked to do, by the name that [`child::run`] is given.
#[derive(Deserialize)]
enum Task {
    Partitions(partitions::Load),
    Fill(open::Fill),
    Open(open::Open),
    Retention(retention::Load),
}

/// The child's side of [`child::run`].
fn serve(task: &str) -> Result<()> {
    match serde_json::from_str(task)? {
        Task::Partitions(load) => child::answer(&load.run()?),
        Task::Fill(fill) => fill.run(),
        Task::Open(open) => child::answer(&open.run()?),
        Task::Retention(load) => child::answer(&load.run()?),
    }
}
