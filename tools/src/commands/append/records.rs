//! Turns the input into records.

use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use barelog::limits::MAX_PAYLOAD;

use super::input::{Format, Input};
use super::json;
use super::lines::{Lines, Problem};

/// A thread that reads the input. After a failure elsewhere it is left behind: it may be waiting
/// for input that never comes.
pub(super) struct Reader(JoinHandle<anyhow::Result<()>>);

impl Reader {
    /// Gives `take` the records in order, as many at a time as have arrived. It also gets their
    /// times, or none if the format has none.
    pub(super) fn start(
        inputs: Vec<Input>,
        format: Format,
        mut take: impl FnMut(&[&[u8]], &[SystemTime]) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let read = move || {
            let mut buffer = Vec::new();
            inputs.iter().try_for_each(|input| match format {
                Format::Lines => {
                    read_lines(input, &mut buffer, MAX_PAYLOAD, |lines| take(lines, &[]))
                }
                Format::Json => read_objects(input, &mut buffer, &mut take),
                Format::Raw => input.read_whole(&mut buffer).and_then(|()| take(&[&buffer], &[])),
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
    limit: usize,
    mut take: impl FnMut(&[&[u8]]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let explain = |problem| match problem {
        Problem::Unreadable(error) => anyhow::Error::new(error).context(input.unreadable()),
        Problem::TooLong(line) => anyhow!(
            "line {line} of {input} is too long: the limit of a record is {} MiB; split it",
            MAX_PAYLOAD >> 20
        ),
    };
    let mut lines = Lines::new(input.open()?, buffer, limit);
    while let Some(batch) = lines.next_batch().map_err(explain)? {
        take(&batch)?;
    }
    Ok(())
}

/// What comes before a bad line is taken first.
fn read_objects(
    input: &Input,
    buffer: &mut Vec<u8>,
    mut take: impl FnMut(&[&[u8]], &[SystemTime]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut number = 0_u64;
    read_lines(input, buffer, json::LONGEST_LINE, |lines| {
        let (mut records, mut times, now) = (Vec::new(), Vec::new(), SystemTime::now());
        let parsed = lines.iter().try_for_each(|line| {
            number += 1;
            if !line.trim_ascii().is_empty() {
                let (record, time) = json::parse(line)?;
                records.push(record);
                times.push(time.unwrap_or(now));
            }
            anyhow::Ok(())
        });
        if !records.is_empty() {
            take(&Vec::from_iter(records.iter().map(Vec::as_slice)), &times)?;
        }
        parsed.with_context(|| {
            format!("line {number} of {input} is no record as `read --format json` prints one")
        })
    })
}
