//! `barelog-bench`: runs fio-style jobs on an engine, and reports as fio does.
//!
//! A run reads top to bottom: the [`options`] of the command line or of a [`jobfile`] become each
//! [`job`]; the [`run`] claims each [`target`], and has one of the [`engines`] write its working set
//! through; the threads work while [`measure`] keeps the time; and the [`report`] is printed.
//! [`compare`] starts many such runs, and [`qualify`] tests a drive with some.

mod allocations;
mod append;
mod block_sizes;
mod compare;
mod data;
mod direction;
mod distribution;
mod engine_kind;
mod engines;
mod filename;
mod files;
mod flamegraph;
mod job;
mod jobfile;
mod logs;
mod measure;
mod meter;
mod options;
mod order;
mod output;
mod pace;
mod pattern;
mod qualify;
mod report;
mod run;
mod samples;
mod split;
mod status;
mod target;
mod units;
mod usage;
mod values;
mod verify_pattern;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use crate::job::Job;
use crate::options::Options;
use crate::output::{note, print};
use crate::report::Format;

const WRONG_USAGE: u8 = 2;

/// Measures durable appends, reads and block I/O, with fio's options and output.
///
/// Sizes are read as fio reads them: 4k and 4kb are 4096 bytes, and 4kib is 4000.
#[derive(Debug, Parser)]
#[command(version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// A fio job file, or - for standard input. Options given here replace those of all its jobs
    jobfile: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Normal)]
    output_format: Format,
    /// Sample the process's stacks while the jobs run, and draw them
    #[arg(long, value_name = "FILE.svg")]
    flamegraph: Option<PathBuf>,
    /// Destroy whatever a target holds, not only an earlier run's data
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Measures barelog beside its peers and fio, and writes a table and plots
    Compare(compare::Settings),
    /// Checks that barelog keeps its promises on a blank drive, and measures it there
    Qualify(qualify::Settings),
    /// One of the comparison's measurements that are not jobs
    #[command(hide = true)]
    Probe(compare::Probe),
}

fn main() -> ExitCode {
    let matches = Arguments::command().get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let result = match &arguments.command {
        Some(Command::Compare(settings)) => compare::run(settings),
        Some(Command::Qualify(settings)) => qualify::run(settings),
        Some(Command::Probe(probe)) => probe.run(),
        None => match jobs(&arguments, &matches) {
            Ok(jobs) => run::run(&jobs, arguments.force, arguments.flamegraph.as_deref())
                .and_then(|stages| print(&arguments.output_format.render(&stages))),
            Err(problem) => {
                note(problem);
                return ExitCode::from(WRONG_USAGE);
            }
        },
    };
    result.inspect_err(|error| note(format_args!("{error:#}"))).map_or(1, |()| 0).into()
}

fn jobs(arguments: &Arguments, matches: &ArgMatches) -> Result<Vec<Job>, String> {
    match &arguments.jobfile {
        Some(path) => jobfile::read(path, &Options::given(matches)),
        None => {
            let job = Job::from_command_line(arguments.options.clone())?;
            engines::check(&job)?;
            Ok(vec![job])
        }
    }
}
