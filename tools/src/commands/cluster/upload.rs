//! Copies a store's partitions into a cluster.

use std::time::SystemTime;

use anyhow::{Context, bail};
use barelog::{Error, Part, Partition, Record, Store};
use barelog_client::{ErrorKind, MAX_BATCH_RECORDS, Policy};
use indicatif::ProgressBar;

use super::policy;
use crate::output::progress;
use crate::remote::Remote;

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
}

/// Nothing is written unless all the names are free, or `replaces`.
pub(crate) fn upload(store: &Store, remote: &Remote, replaces: bool) -> anyhow::Result<()> {
    let (mut taken, mut after) = (Vec::new(), None);
    loop {
        let page = remote.run(remote.client.list(after.as_deref()))?;
        taken.extend(
            page.partitions
                .into_iter()
                .filter(|listed| store.existing_partition(&listed.name).is_ok()),
        );
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    if let Some(first) = taken.first().filter(|_| !replaces) {
        bail!(
            "the cluster already has a partition named {:?}, and is untouched; to replace such partitions, add --force",
            first.name
        );
    }
    for listed in taken {
        remote.run(remote.partition(&listed.name)?.with_id(&listed.id).delete())?;
    }
    let bar = progress("restored");
    for partition in store.partitions()? {
        copy(&partition, remote, &bar).with_context(|| {
            format!(
                "partition {:?} and those after it are not whole; to begin again, add --force",
                partition.name()
            )
        })?;
    }
    Ok(())
}

fn copy(source: &Partition, remote: &Remote, bar: &ProgressBar) -> anyhow::Result<()> {
    let named = remote.partition(source.name())?;
    settled(remote, async || named.create().await)?;
    let id = remote.run(named.details())?.id;
    let mut upload =
        Upload { remote, target: named.with_id(&id), next: 0, pending: Vec::new(), bytes: 0 };
    let offsets = source.offsets()?;
    upload.skip_to(offsets.start)?;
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
        if std::mem::replace(&mut self.next, offset) < offset { self.import() } else { Ok(()) }
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        if self.pending.is_empty() { Ok(()) } else { self.import() }
    }

    fn import(&mut self) -> anyhow::Result<()> {
        let (end, is_repeated) =
            (self.next + self.pending.len() as u64, std::cell::Cell::new(false));
        let records: Vec<_> =
            self.pending.iter().map(|(time, record)| (*time, &record[..])).collect();
        settled(self.remote, async || {
            match (self.target.import(self.next, &records).await, is_repeated.replace(true)) {
                // An earlier attempt has stored them.
                (Err(error), true)
                    if error.kind() == (ErrorKind::WrongOffset { next_offset: end }) =>
                {
                    Ok(())
                }
                (outcome, _) => outcome,
            }
        })?;
        (self.next, self.bytes) = (end, 0);
        self.pending.clear();
        Ok(())
    }
}
