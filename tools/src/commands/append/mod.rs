//! `barelog append`
//!
//! One thread reads the input and submits it. The main thread waits for the tokens, so that an
//! acknowledgement or a failure never waits for more input.

mod input;
mod lines;
mod submit;

use std::io::{self, ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::Context;
use barelog::{Error, Locator, Store, Token};
use indicatif::ProgressBar;

use self::input::Input;
use self::submit::Submitter;
use crate::failure::Stop;
use crate::output::{self, Output, counted};
use crate::target::{Access, Target};
use crate::values;

/// The most submissions in flight. The store's own budget bounds their bytes.
const DEPTH: usize = 4096;

/// Append files, or standard input, as it arrives
///
/// It makes the partition, and the store too where the path does not exist. It stops at the first
/// failure, and says how many records were stored.
#[derive(clap::Args)]
pub(crate) struct Append {
    #[command(flatten)]
    target: Target,
    /// The partition's name
    #[arg(value_parser = values::partition_name)]
    partition: String,
    /// What to append; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// What makes a record
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Print each record's offset as soon as it is durable
    #[arg(long)]
    acks: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Each line, without its newline; every other byte is kept
    #[default]
    Lines,
    /// Each file
    Raw,
}

/// Records that the store has admitted.
struct Submitted {
    token: Token,
    bytes: u64,
}

/// The offsets could not be printed, while the store went on with what was in flight.
#[derive(Debug, thiserror::Error)]
#[error("their offsets are lost, and `barelog info` shows where the partition ends")]
struct Unacknowledged;

impl Append {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let locator = self.target.locator()?;
        let inputs = Input::check_all(&self.files, self.format, &locator).context(stored(0))?;
        let store = self.open(locator)?;
        let partition = store.partition(&self.partition).map_err(|error| self.target.blame(error));
        let writer = partition.context(stored(0))?.writer();

        let progress = self.progress(&inputs);
        let (sender, submissions) = mpsc::sync_channel(DEPTH);
        let submitter = Submitter { writer, sender, format: self.format };
        let submitter = thread::Builder::new().spawn(move || submitter.run(&inputs));
        let submitter = submitter.context("cannot start a thread").context(stored(0))?;
        let mut count = 0;
        // After a failure the submitter is left behind: it may be waiting for input that never comes.
        let appended = self.acknowledge(submissions, &mut count, progress).and_then(|()| {
            submitter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let closed = store.close();
        appended.map_err(|error| self.account(error, count))?;
        closed.context(self.target.name()).with_context(|| {
            format!("{}, which is all of the input, but closing the store failed", stored(count))
        })
    }

    fn open(&self, locator: Locator) -> anyhow::Result<Store> {
        let missing = matches!(&locator, Locator::Path(path)
            if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound));
        let open = if missing { Store::open_or_create } else { Store::open };
        self.target.opened(open(locator, self.target.options()), Access::Writable)
    }

    /// A line of progress, unless typed input or acknowledgements would mix with it.
    fn progress(&self, inputs: &[Input]) -> ProgressBar {
        let typed = io::stdin().is_terminal() && inputs.iter().any(Input::is_standard);
        if typed || self.acks { ProgressBar::hidden() } else { output::progress("stored") }
    }

    /// Waits for each submission in turn, and counts the records that are durable.
    fn acknowledge(
        &self,
        submissions: Receiver<Submitted>,
        count: &mut u64,
        progress: ProgressBar,
    ) -> anyhow::Result<()> {
        let mut output = Output::new();
        for Submitted { token, bytes } in submissions {
            token.wait()?;
            let mut offsets = token.offsets();
            *count += offsets.end - offsets.start;
            progress.inc(bytes);
            if self.acks {
                let printed = offsets.try_for_each(|offset| output.line(offset));
                printed.and_then(|()| output.flush()).context(Unacknowledged)?;
            }
        }
        Ok(())
    }

    /// Adds to a failure what became of the records.
    fn account(&self, error: anyhow::Error, count: u64) -> anyhow::Error {
        if error.is::<Stop>() {
            return Stop::CutOffByPipe.into();
        }
        let (rest, error) = match error.downcast::<Error>() {
            Ok(error) if error.is_unknown() => {
                ("the outcome of those in flight is unknown", self.target.blame(error))
            }
            Ok(error) => ("the rest is not stored", self.target.blame(error)),
            Err(error) if error.is::<Unacknowledged>() => ("some more may be", error),
            Err(error) => ("the rest is not stored", error),
        };
        error.context(format!("{}, and {rest}", stored(count)))
    }
}

fn stored(count: u64) -> String {
    format!("{} {} stored", counted(count, "record"), if count == 1 { "was" } else { "were" })
}
