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

use std::path::PathBuf;

use anyhow::{Context, Result};
use barelog::Error;
use barelog::polled::Core;
use clap::{Parser, ValueEnum};

const MIB: u64 = 1 << 20;
const RECORD: usize = 256;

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
        return child::serve(&task);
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

/// Asks again for as long as the core is busy.
fn insist<T>(core: &mut Core, mut ask: impl FnMut(&mut Core) -> barelog::Result<T>) -> Result<T> {
    loop {
        match ask(core) {
            Err(Error::Busy(_)) => core.wait(std::time::Duration::from_millis(10)),
            answer => return Ok(answer?),
        }
    }
}

fn checkpoint(core: &mut Core) -> Result<()> {
    let token = core.checkpoint()?;
    Ok(core.wait_for(&token)?)
}

/// A record that no other seed gives, and that does not compress.
fn record(seed: u64) -> [u8; RECORD] {
    let mut bytes = [0; RECORD];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
