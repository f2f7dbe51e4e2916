//! Sends records to a server, through an ordered producer.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Context;
use barelog_client::{Error, Partition, Producer, ProducerOptions, Receipt};
use futures_util::FutureExt;
use tokio::sync::mpsc;

use super::input::{Format, Input};
use super::records::Reader;
use super::tally::Tally;
use crate::remote::Remote;

/// The reads that may wait for the producer.
const DEPTH: usize = 4;
/// No further read is taken while so many records await their outcomes. The producer bounds their bytes.
const MAX_PENDING: usize = 1 << 18;

/// The server's error, and the number of records whose outcome is unknown.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub(super) struct Refused {
    pub(super) error: Error,
    pub(super) unknown: u64,
}

/// The records of one read.
struct Arrival {
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

impl Arrival {
    fn new(records: &[&[u8]]) -> Self {
        Self { bytes: records.concat(), lengths: records.iter().map(|one| one.len()).collect() }
    }

    fn records(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lengths.iter().filter_map(move |length| rest.split_off(..*length))
    }
}

/// The receipt of each record that has no outcome yet, and its bytes.
#[derive(Default)]
struct Pending(VecDeque<(Receipt, u64)>);

pub(super) fn run(
    remote: &Remote,
    partition: &Partition,
    inputs: Vec<Input>,
    format: Format,
    tally: &mut Tally,
) -> anyhow::Result<()> {
    let (sender, mut arrivals) = mpsc::channel(DEPTH);
    let reader = Reader::start(inputs, format, move |records, _| {
        sender.blocking_send(Arrival::new(records)).ok().context("an earlier record has failed")
    })?;
    remote.wait(async {
        let (mut producer, mut pending) = (partition.producer(ProducerOptions::default()), Pending::default());
        let sent = async {
            loop {
                tokio::select! {
                    biased;
                    Some(()) = pending.oldest() => pending.count(tally).await?,
                    Some(arrival) = arrivals.recv(), if pending.0.len() < MAX_PENDING => pending.send(&mut producer, &arrival).await,
                    else => return anyhow::Ok(()),
                }
            }
        };
        let sent = sent.await;
        // Each record's outcome has been told already.
        drop(producer.close().await);
        sent
    })?;
    reader.finish()?;
    // As on a local store, an empty input still makes the partition.
    if tally.count == 0 { remote.run(partition.create()).map(drop) } else { Ok(()) }
}

impl Pending {
    /// The producer refuses a record only after an earlier one has failed, whose receipt then says why.
    async fn send(&mut self, producer: &mut Producer, arrival: &Arrival) {
        for record in arrival.records() {
            let Ok(receipt) = producer.send(record).await else { return };
            self.0.push_back((receipt, record.len() as u64));
        }
    }

    /// Waits for the outcome of the oldest, if there is one.
    async fn oldest(&self) -> Option<()> {
        self.0.front()?.0.clone().map(drop).map(Some).await
    }

    /// Counts the records that have an outcome, up to the first that has failed.
    async fn count(&mut self, tally: &mut Tally) -> anyhow::Result<()> {
        let (mut run, mut bytes): (Range<u64>, _) = (0..0, 0);
        while let Some(outcome) = self.0.front_mut().and_then(|(receipt, _)| receipt.now_or_never())
        {
            if outcome.as_ref().ok() != Some(&run.end) {
                tally.add(std::mem::take(&mut run), std::mem::take(&mut bytes))?;
            }
            let offset = match outcome {
                Ok(offset) => offset,
                Err(error) => {
                    return Err(Refused { error, unknown: self.count_unknown().await }.into());
                }
            };
            run = if run.is_empty() { offset } else { run.start }..offset + 1;
            bytes += self.0.pop_front().map_or(0, |(_, size)| size);
        }
        tally.add(run, bytes)
    }

    async fn count_unknown(&mut self) -> u64 {
        let mut count = 0;
        for (receipt, _) in self.0.drain(..) {
            count += u64::from(receipt.await.is_err_and(|error| error.is_unknown()));
        }
        count
    }
}
