//! `barelog-bench`: runs a fio-style job on an engine, and reports as fio does.
//!
//! A run reads top to bottom: the [`job`] is checked, its [`target`] is claimed, one of the
//! [`engines`] writes the working set through, the threads [`append`] while [`measure`] keeps the
//! time, and the [`report`] is printed.

mod allocations;
mod append;
mod data;
mod engines;
mod job;
mod measure;
mod report;
mod target;
mod units;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use crate::job::Job;
use crate::report::Format;

/// Measures durable appends and block I/O, with fio's options and output.
///
/// Sizes are read as fio reads them: 4k and 4kb are 4096 bytes, and 4kib is 4000.
#[derive(Debug, Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    job: Job,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Normal)]
    output_format: Format,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Err(problem) = arguments.job.check() {
        Arguments::command().error(clap::error::ErrorKind::ValueValidation, problem).exit();
    }
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tell(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { job, output_format }: &Arguments) -> Result<()> {
    let outcome = engines::run(job).with_context(|| job.filename.to_string())?;
    match io::stdout().write_all(output_format.render(job, &outcome).as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot print the result"),
    }
}

/// Prints a message on standard error, if that is open.
fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "barelog-bench: {message}");
}
