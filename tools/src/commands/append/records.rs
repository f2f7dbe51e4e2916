//! Turns the input into records.

use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow};
use barelog::limits::MAX_PAYLOAD;

use super::input::{Format, Input};
use super::lines::{Lines, Problem};

/// A thread that reads the input. After a failure elsewhere it is left behind: it may be waiting
/// for input that never comes.
pub(super) struct Reader(JoinHandle<anyhow::Result<()>>);

impl Reader {
    /// Gives `take` the records in order, as many at a time as have arrived.
    pub(super) fn start(
        inputs: Vec<Input>,
        format: Format,
        mut take: impl FnMut(&[&[u8]]) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let read = move || {
            let mut buffer = Vec::new();
            inputs.iter().try_for_each(|input| match format {
                Format::Lines => read_lines(input, &mut buffer, &mut take),
                Format::Raw => input.read_whole(&mut buffer).and_then(|()| take(&[&buffer])),
            })
        };
        thread::Builder::new().spawn(read).map(Self).context("cannot start a thread")
    }

    pub(super) fn finish(self) -> anyhow::Result<()> {
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn read_lines(
    input: &Input,
    buffer: &mut Vec<u8>,
    mut take: impl FnMut(&[&[u8]]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let explain = |problem| match problem {
        Problem::Unreadable(error) => anyhow::Error::new(error).context(input.unreadable()),
        Problem::TooLong(line) => anyhow!(
            "line {line} of {input} is too long: the limit of a record is {} MiB; split it",
            MAX_PAYLOAD >> 20
        ),
    };
    let mut lines = Lines::new(input.open()?, buffer);
    while let Some(batch) = lines.next_batch().map_err(explain)? {
        take(&batch)?;
    }
    Ok(())
}
