//! Submits records to a local store, without waiting for their outcomes.

use std::ops::Range;
use std::sync::mpsc::SyncSender;
use std::time::SystemTime;

use anyhow::Context;
use barelog::{Batch, Error, Store, Token, Writer};

/// Records that the store has admitted.
pub(super) struct Submitted {
    pub(super) token: Token,
    pub(super) offsets: Range<u64>,
    pub(super) bytes: u64,
}

pub(super) struct Submitter {
    pub(super) store: Store,
    pub(super) writer: Writer,
    pub(super) sender: SyncSender<Submitted>,
}

impl Submitter {
    /// Submits the records as one batch, or in smaller ones if that does not fit. So a store that
    /// is nearly full takes as many as it can.
    pub(super) fn submit(
        &mut self,
        mut records: &[&[u8]],
        mut times: &[SystemTime],
    ) -> anyhow::Result<()> {
        let mut most = records.len();
        while !records.is_empty() {
            let (batch, rest) = records.split_at(most.min(records.len()));
            match self.append(batch, times) {
                Ok((token, offsets)) => {
                    let bytes = batch.iter().map(|record| record.len() as u64).sum();
                    let sent = self.sender.send(Submitted { token, offsets, bytes });
                    sent.ok().context("an earlier submission has failed")?;
                    (records, times) = (rest, times.get(batch.len()..).unwrap_or_default());
                }
                Err(Error::Full | Error::TooLarge { .. }) if batch.len() > 1 => {
                    most = batch.len() / 2;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn append(
        &mut self,
        records: &[&[u8]],
        times: &[SystemTime],
    ) -> barelog::Result<(Token, Range<u64>)> {
        let token = if times.is_empty() {
            self.writer.append_many(records)?
        } else {
            let mut batch = Batch::new();
            for (record, time) in records.iter().zip(times) {
                batch.timestamp(*time).append(&self.writer, record);
            }
            self.store.submit(&mut batch)?
        };
        let first = token.offsets().start;
        Ok((token, first..first + records.len() as u64))
    }
}
