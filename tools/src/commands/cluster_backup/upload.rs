//! Copies a store's partitions into a cluster.

use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use barelog::{Error, Part, Partition, Record, Store};
use barelog_client::{ErrorKind, MAX_BATCH_RECORDS, Policy};
use indicatif::ProgressBar;

use super::policy;
use crate::output::progress;
use crate::remote::Remote;

/// The version of the protocol that has imports, and what a server takes of a partition.
const VERSION: u32 = 2;
const MAX_POSITIONS: usize = 1024;
const MAX_GAP: u64 = 1 << 24;
const BATCH_BYTES: usize = 1 << 20;
/// A record's time and length.
const HEADER: usize = 12;
/// How often a write is sent whose outcome stays unknown.
const TRIES: u32 = 4;

struct Upload<'a> {
    remote: &'a Remote,
    target: barelog_client::Partition,
    next: u64,
    pending: Vec<(SystemTime, Record)>,
    bytes: usize,
    /// It shrinks to what the server takes.
    max_count: usize,
}

/// Nothing is written unless all the names are free, or `replaces`.
pub(crate) fn upload(store: &Store, remote: &Remote, replaces: bool) -> anyhow::Result<()> {
    let mut taken = remote.list()?;
    taken.retain(|listed| store.existing_partition(&listed.name).is_ok());
    if let Some(first) = taken.first().filter(|_| !replaces) {
        bail!(
            "the cluster already has a partition named {:?}, and is untouched; to replace such partitions, add --force",
            first.name
        );
    }
    let partitions = store.partitions()?;
    for partition in &partitions {
        check(partition).with_context(|| {
            format!(
                "partition {:?} cannot be restored, and the cluster is untouched",
                partition.name()
            )
        })?;
    }
    settled(remote, async || remote.client.adopt_version(VERSION).await)?;
    let bar = progress("restored");
    for partition in partitions {
        if let Ok(place) =
            taken.binary_search_by(|listed| listed.name.as_str().cmp(partition.name()))
        {
            remote.run(remote.partition(partition.name())?.with_id(&taken[place].id).delete())?;
        }
        copy(&partition, remote, &bar).with_context(|| {
            format!(
                "partition {:?} and those after it are not whole; to begin again, add --force",
                partition.name()
            )
        })?;
    }
    Ok(())
}

fn check(source: &Partition) -> anyhow::Result<()> {
    ensure!(source.positions()?.len() <= MAX_POSITIONS, "it has over {MAX_POSITIONS} positions");
    ensure!(
        source.offset_at(SystemTime::now())? == source.next_offset()?,
        "it has records of the future; check the clocks"
    );
    policy::load(source).map(drop)
}

fn copy(source: &Partition, remote: &Remote, bar: &ProgressBar) -> anyhow::Result<()> {
    let named = remote.partition(source.name())?;
    settled(remote, async || named.create().await)?;
    let id = remote.run(named.details())?.id;
    let mut upload = Upload {
        remote,
        target: named.with_id(&id),
        next: 0,
        pending: Vec::new(),
        bytes: 0,
        max_count: MAX_BATCH_RECORDS,
    };
    let offsets = source.offsets()?;
    upload.next = offsets.start;
    if offsets.start > 0 {
        upload.import(0)?;
    }
    for record in source.read(offsets) {
        match record {
            Ok(record) => {
                bar.inc(record.len() as u64);
                upload.add(record)?;
            }
            Err(Error::Damaged(damage)) if damage.part == Part::Lost => {
                upload.skip_to(damage.records.map_or(upload.next, |(_, lost)| lost.end))?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    upload.flush()?;
    for (consumer, offset) in source.positions()? {
        settled(remote, async || upload.target.set_position(&consumer, offset).await)?;
    }
    match policy::load(source)? {
        policy if policy == Policy::default() => Ok(()),
        policy => settled(remote, async || upload.target.set_policy(policy).await),
    }
}

/// Repeats a write whose outcome is unknown. Each of a restore's writes does no harm if it is made twice.
fn settled<T>(
    remote: &Remote,
    write: impl AsyncFn() -> barelog_client::Result<T>,
) -> anyhow::Result<T> {
    for _ in 1..TRIES {
        match remote.wait(write()) {
            Err(error) if error.is_unknown() => {}
            outcome => return outcome.map_err(|error| remote.blame(error)),
        }
    }
    remote.run(write())
}

impl Upload<'_> {
    fn add(&mut self, record: Record) -> anyhow::Result<()> {
        if self.bytes + HEADER + record.len() > BATCH_BYTES
            || self.pending.len() == MAX_BATCH_RECORDS
        {
            self.flush()?;
        }
        self.bytes += HEADER + record.len();
        self.pending.push((record.timestamp(), record));
        Ok(())
    }

    fn skip_to(&mut self, offset: u64) -> anyhow::Result<()> {
        self.flush()?;
        while self.next < offset {
            self.next = offset.min(self.next + MAX_GAP);
            self.import(0)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        while !self.pending.is_empty() {
            self.import(self.pending.len().min(self.max_count))?;
        }
        self.bytes = 0;
        Ok(())
    }

    /// Sends the first of the pending records, or finds that they are too many.
    fn import(&mut self, count: usize) -> anyhow::Result<()> {
        let (end, is_repeated) = (self.next + count as u64, std::cell::Cell::new(false));
        let records: Vec<_> =
            self.pending[..count].iter().map(|(time, record)| (*time, &record[..])).collect();
        let is_stored = settled(self.remote, async || {
            match (self.target.import(self.next, &records).await, is_repeated.replace(true)) {
                // An earlier attempt has stored them.
                (Err(error), true)
                    if error.kind() == (ErrorKind::WrongOffset { next_offset: end }) =>
                {
                    Ok(true)
                }
                (Err(error), _) if error.kind() == ErrorKind::TooLarge && count > 1 => Ok(false),
                (outcome, _) => outcome.map(|()| true),
            }
        })?;
        if is_stored {
            self.next = end;
            self.pending.drain(..count);
        } else {
            self.max_count = count / 2;
        }
        Ok(())
    }
}
