//! `barelog append`
//!
//! One thread reads the input and submits it. The main thread waits for the outcomes, so that an
//! acknowledgement or a failure never waits for more input.

mod input;
mod json;
mod lines;
mod records;
mod send;
mod submit;
mod tally;

use std::io::{self, ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc;

use anyhow::Context;
use barelog::{Compression, Error, Locator, Store, Writer};
use indicatif::ProgressBar;

use self::input::{Format, Input};
use self::records::Reader;
use self::send::Refused;
use self::submit::{Submitted, Submitter};
use self::tally::{Tally, Unacknowledged};
use crate::output::{self, counted};
use crate::remote::{Remote, ServerOptions};
use crate::stop::Stop;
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
    /// How the partition compresses from now on [default: as it has so far; a new one does not]
    #[arg(long, value_enum)]
    compression: Option<Codec>,
    /// Print each record's offset as soon as it is durable
    #[arg(long)]
    acks: bool,
    #[command(flatten)]
    server: ServerOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Codec {
    None,
    /// The quicker
    Lz4,
    /// The smaller
    Zstd,
}

impl Append {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self.server.connect(&self.target).context(stored(0))? {
            Some(remote) => self.run_remotely(&remote),
            None => self.run_locally(),
        }
    }

    fn run_locally(&self) -> anyhow::Result<()> {
        let locator = self.target.locator()?;
        let inputs = Input::check_all(&self.files, self.format, Some(&locator));
        let inputs = inputs.context(stored(0))?;
        let store = self.open(locator)?;
        let writer = self.writer(&store).map_err(|error| self.target.blame(error));
        let writer = writer.context(stored(0))?;

        let mut tally = self.tally(&inputs);
        let (sender, submissions) = mpsc::sync_channel(DEPTH);
        let mut submitter = Submitter { store: store.clone(), writer, sender };
        let reader = Reader::start(inputs, self.format, move |records, times| {
            submitter.submit(records, times)
        });
        let reader = reader.context(stored(0))?;
        let acknowledged = submissions.into_iter().try_for_each(|submitted: Submitted| {
            submitted.token.wait()?;
            tally.add(submitted.offsets, submitted.bytes)
        });
        let appended = acknowledged.and_then(|()| reader.finish());
        let closed = store.close();
        let count = tally.count;
        appended.map_err(|error| self.account(error, count))?;
        closed.map_err(|error| self.target.blame(error)).with_context(|| {
            format!("{}, which is all of the input, but closing the store failed", stored(count))
        })
    }

    fn writer(&self, store: &Store) -> barelog::Result<Writer> {
        let mut writer = store.partition(&self.partition)?.writer();
        if let Some(codec) = self.compression {
            let compression = match codec {
                Codec::None => Compression::None,
                Codec::Lz4 => Compression::Lz4,
                Codec::Zstd => Compression::Zstd,
            };
            writer.set_compression(compression)?.wait()?;
        }
        Ok(writer)
    }

    fn run_remotely(&self, remote: &Remote) -> anyhow::Result<()> {
        anyhow::ensure!(
            matches!(self.compression, None | Some(Codec::None)),
            "{}: a server compresses by the partition's policy; leave --compression out",
            stored(0)
        );
        if self.format == Format::Json {
            output::note(
                "a server gives records its own times, so those of the input are left out",
            );
        }
        let inputs = Input::check_all(&self.files, self.format, None).context(stored(0))?;
        let partition = remote.partition(&self.partition)?;
        let mut tally = self.tally(&inputs);
        let appended = send::run(remote, &partition, inputs, self.format, &mut tally);

        appended.map_err(|error| match error.downcast() {
            Ok(Refused { error, unknown }) if error.is_unknown() => {
                let (stored, next) = (stored(tally.count), counted(unknown, "record"));
                remote.blame(error).context(format!(
                    "{stored}, and the outcome of those in flight is unknown ({next}, which may be stored up to any point)"
                ))
            }
            Ok(Refused { error, .. }) => self.account(remote.blame(error), tally.count),
            Err(error) => self.account(error, tally.count),
        })
    }

    fn open(&self, locator: Locator) -> anyhow::Result<Store> {
        let missing = matches!(&locator, Locator::Path(path)
            if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound));
        let open = if missing { Store::open_or_create } else { Store::open };
        self.target.opened(open(locator, self.target.options()?), Access::Writable)
    }

    /// It shows a line of progress, unless typed input or acknowledgements would mix with it.
    fn tally(&self, inputs: &[Input]) -> Tally {
        let typed = io::stdin().is_terminal() && inputs.iter().any(Input::is_standard);
        let hidden = typed || self.acks;
        Tally::new(
            if hidden { ProgressBar::hidden() } else { output::progress("stored") },
            self.acks,
        )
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
