//! Submits records to a local store, without waiting for their outcomes.

use std::sync::mpsc::SyncSender;

use anyhow::Context;
use barelog::{Error, Token, Writer};

/// Records that the store has admitted.
pub(super) struct Submitted {
    pub(super) token: Token,
    pub(super) bytes: u64,
}

pub(super) struct Submitter {
    pub(super) writer: Writer,
    pub(super) sender: SyncSender<Submitted>,
}

impl Submitter {
    /// Submits the records as one batch, or in smaller ones if that does not fit. So a store that
    /// is nearly full takes as many as it can.
    pub(super) fn submit(&mut self, mut records: &[&[u8]]) -> anyhow::Result<()> {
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
