//! The `barelog` command.

#![forbid(unsafe_code)]

mod commands;
mod examples;
mod failure;
mod output;
mod remote;
mod sizes;
mod stop;
mod target;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::target::Io;

/// A durable log on a file, a block device or an NVMe drive
#[derive(Parser)]
#[command(name = "barelog", version)]
#[command(after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 damage found")]
struct Arguments {
    /// The back end for a path
    #[arg(long, global = true, value_enum, default_value_t, display_order = 100)]
    io: Io,
    /// A file with the store's key, in 64 hexadecimal digits. With it a new store is encrypted
    #[arg(long, global = true, value_name = "FILE", display_order = 101)]
    key_file: Option<PathBuf>,
    /// How long to wait for another process to release the store, such as 10s [default: not at all]
    #[arg(long, global = true, value_name = "TIME", display_order = 102)]
    #[arg(value_parser = values::duration)]
    wait: Option<Duration>,
    #[command(subcommand)]
    command: Command,
}

/// The arguments, as the help, the completions and the man pages show them.
fn command() -> clap::Command {
    examples::add_to(Arguments::command())
}

fn main() -> ExitCode {
    let arguments = Arguments::from_arg_matches(&command().get_matches());
    match arguments.unwrap_or_else(|error| error.exit()).command.run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => failure::report(&error),
    }
}
