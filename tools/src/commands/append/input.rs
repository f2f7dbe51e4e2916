//! The files to append.

use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use barelog::Locator;
use barelog::limits::MAX_PAYLOAD;
use rustix::fs::{Access, access};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    /// Each line, without its newline; every other byte is kept
    #[default]
    Lines,
    /// Each file
    Raw,
    /// Each object that `read --format json` prints, with its time but not its offset
    Json,
}

/// A file that was found readable. It is opened again in its turn, since there may be more files
/// than descriptors.
pub(super) struct Input(PathBuf);

impl Input {
    /// Finds what is wrong with any of the files before the store is touched.
    pub(super) fn check_all(
        paths: &[PathBuf],
        format: Format,
        device: Option<&Locator>,
    ) -> anyhow::Result<Vec<Self>> {
        let store = match device.map(Locator::whole_device) {
            Some(Locator::Path(path)) => path.metadata().ok().map(|found| identity(&found)),
            _ => None,
        };
        let inputs: Vec<_> = paths.iter().cloned().map(Self).collect();
        for (position, input) in inputs.iter().enumerate() {
            let found = input.examine().with_context(|| input.unreadable())?;
            ensure!(!found.is_dir(), "{input} is a directory; name the files in it");
            ensure!(
                Some(identity(&found)) != store,
                "{input} is the store itself; name another file"
            );
            // A later one is refused in its turn, with what came before it stored.
            if position == 0 && format == Format::Raw && found.is_file() {
                input.check_length(&input.open()?)?;
            }
        }
        Ok(inputs)
    }

    pub(super) fn is_standard(&self) -> bool {
        self.0 == Path::new("-")
    }

    /// Opening a FIFO would wait for its writer, so this only asks.
    fn examine(&self) -> io::Result<Metadata> {
        if self.is_standard() {
            return standard_input()?.metadata();
        }
        access(&self.0, Access::READ_OK)?;
        self.0.metadata()
    }

    pub(super) fn open(&self) -> anyhow::Result<File> {
        let file = if self.is_standard() { standard_input() } else { File::open(&self.0) };
        file.with_context(|| self.unreadable())
    }

    /// Replaces `record` with all of the file.
    pub(super) fn read_whole(&self, record: &mut Vec<u8>) -> anyhow::Result<()> {
        let file = self.open()?;
        self.check_length(&file)?;
        record.clear();
        let read = file.take(MAX_PAYLOAD as u64 + 1).read_to_end(record);
        ensure!(read.with_context(|| self.unreadable())? <= MAX_PAYLOAD, self.too_large());
        Ok(())
    }

    fn check_length(&self, mut file: &File) -> anyhow::Result<()> {
        let length = file.metadata().with_context(|| self.unreadable())?.len();
        let left = length.saturating_sub(file.stream_position().unwrap_or(0));
        ensure!(left <= MAX_PAYLOAD as u64, self.too_large());
        Ok(())
    }

    pub(super) fn unreadable(&self) -> String {
        format!("cannot read {self}")
    }

    fn too_large(&self) -> String {
        let limit = MAX_PAYLOAD >> 20;
        format!("{self} is too large: the limit of a record is {limit} MiB; split it")
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_standard() {
            true => formatter.write_str("standard input"),
            false => write!(formatter, "{:?}", self.0),
        }
    }
}

/// Standard input without the library's buffer, which would cost a copy.
fn standard_input() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
