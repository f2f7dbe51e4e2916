//! Sends records to a server. To keep their order one batch is in flight at a time, and what
//! arrives meanwhile makes the next.

use std::sync::mpsc;

use anyhow::Context;
use barelog_client::{Error, ErrorKind, MAX_BATCH_RECORDS, Partition};

use super::input::{Format, Input};
use super::records::Reader;
use super::tally::Tally;
use crate::remote::Remote;

/// A batch takes in no more once it has so many bytes.
const ENOUGH: usize = 1 << 20;
/// The reads that may wait for their turn. So many from a pipe make a whole batch.
const DEPTH: usize = 16;

/// The server's error, and the number of records that it is about.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub(super) struct Refused {
    pub(super) error: Error,
    pub(super) records: u64,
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

pub(super) fn run(
    remote: &Remote,
    partition: &Partition,
    inputs: Vec<Input>,
    format: Format,
    tally: &mut Tally,
) -> anyhow::Result<()> {
    let (sender, arrivals) = mpsc::sync_channel(DEPTH);
    let reader = Reader::start(inputs, format, move |records, _| {
        sender.send(Arrival::new(records)).ok().context("an earlier batch has failed")
    })?;
    while let Ok(first) = arrivals.recv() {
        let (mut bytes, mut gathered) = (first.bytes.len(), vec![first]);
        while bytes < ENOUGH
            && gathered.len() < MAX_BATCH_RECORDS
            && let Ok(next) = arrivals.try_recv()
        {
            bytes += next.bytes.len();
            gathered.push(next);
        }
        let records: Vec<_> = gathered.iter().flat_map(Arrival::records).collect();
        send(remote, partition, &records, tally)?;
    }
    reader.finish()?;
    // As on a local store, an empty input still makes the partition.
    if tally.count == 0 { remote.run(partition.create()).map(drop) } else { Ok(()) }
}

/// Sends the records as one batch, or in smaller ones if the server finds that too large.
fn send(
    remote: &Remote,
    partition: &Partition,
    mut records: &[&[u8]],
    tally: &mut Tally,
) -> anyhow::Result<()> {
    let mut most = MAX_BATCH_RECORDS;
    while !records.is_empty() {
        let (batch, rest) = records.split_at(most.min(records.len()));
        let stored = match batch {
            // Without a batch's framing, a record may be as large as the server's limit.
            [record] => remote.wait(partition.append(record)).map(|offset| offset..offset + 1),
            _ => remote.wait(partition.append_many(batch)),
        };
        match stored {
            Ok(offsets) => {
                tally.add(offsets, batch.iter().map(|record| record.len() as u64).sum())?;
                records = rest;
            }
            Err(error) if batch.len() > 1 && is_for_its_size(&error) => most = batch.len() / 2,
            Err(error) => return Err(Refused { error, records: batch.len() as u64 }.into()),
        }
    }
    Ok(())
}

fn is_for_its_size(error: &Error) -> bool {
    !error.is_unknown() && matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Full)
}
