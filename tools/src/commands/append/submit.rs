//! Reads the input and submits its records, without waiting for their outcomes.

use std::sync::mpsc::SyncSender;

use anyhow::{Context, anyhow};
use barelog::limits::MAX_PAYLOAD;
use barelog::{Error, Writer};

use super::input::Input;
use super::lines::{Lines, Problem};
use super::{Format, Submitted};

pub(super) struct Submitter {
    pub(super) writer: Writer,
    pub(super) sender: SyncSender<Submitted>,
    pub(super) format: Format,
}

impl Submitter {
    pub(super) fn run(mut self, inputs: &[Input]) -> anyhow::Result<()> {
        let mut buffer = Vec::new();
        inputs.iter().try_for_each(|input| match self.format {
            Format::Lines => self.submit_lines(input, &mut buffer),
            Format::Raw => input.read_whole(&mut buffer).and_then(|()| self.submit(&[&buffer])),
        })
    }

    fn submit_lines(&mut self, input: &Input, buffer: &mut Vec<u8>) -> anyhow::Result<()> {
        let explain = |problem| match problem {
            Problem::Unreadable(error) => anyhow::Error::new(error).context(input.unreadable()),
            Problem::TooLong(line) => anyhow!(
                "line {line} of {input} is too long: the limit of a record is {} MiB; split it",
                MAX_PAYLOAD >> 20
            ),
        };
        let mut lines = Lines::new(input.open()?, buffer);
        while let Some(batch) = lines.next_batch().map_err(explain)? {
            self.submit(&batch)?;
        }
        Ok(())
    }

    /// Submits the records as one batch, or in smaller ones if that does not fit. So a store that
    /// is nearly full takes as many as it can.
    fn submit(&mut self, mut records: &[&[u8]]) -> anyhow::Result<()> {
        let mut most = records.len();
        while !records.is_empty() {
            let (batch, rest) = records.split_at(most.min(records.len()));
            match self.writer.append_many(batch) {
                Ok(token) => {
                    let bytes = batch.iter().map(|record| record.len() as u64).sum();
                    let sent = self.sender.send(Submitted { token, bytes });
                    sent.ok().context("an earlier submission has failed")?;
                    records = rest;
                }
                Err(Error::Full | Error::TooLarge { .. }) if batch.len() > 1 => {
                    most = batch.len() / 2;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
