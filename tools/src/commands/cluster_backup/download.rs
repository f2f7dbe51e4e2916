//! Copies a running cluster's partitions into a store.

use std::ops::Range;

use anyhow::{Context, ensure};
use barelog::{Batch, Partition, Store};
use barelog_client::{Details, ErrorKind, Fetch, Listed, MAX_BATCH_RECORDS};
use indicatif::ProgressBar;

use super::policy;
use crate::output::{note, progress};
use crate::remote::Remote;

const PAGE_BYTES: u64 = 4 << 20;

struct Download<'a> {
    remote: &'a Remote,
    store: &'a Store,
    bar: ProgressBar,
    is_whole: bool,
}

/// Each partition is copied as it was at one moment, but for old records that are dropped meanwhile.
/// Returns whether no record is lost.
pub(crate) fn download(remote: &Remote, store: &Store) -> anyhow::Result<bool> {
    let mut download = Download { remote, store, bar: progress("copied"), is_whole: true };
    for listed in &remote.list()? {
        download
            .partition(listed)
            .with_context(|| format!("partition {:?} is not copied", listed.name))?;
    }
    store.checkpoint()?.wait()?;
    Ok(download.is_whole)
}

impl Download<'_> {
    fn partition(&mut self, Listed { name, id, .. }: &Listed) -> anyhow::Result<()> {
        let source = self.remote.partition(name)?.with_id(id);
        let Details { first_offset, next_offset: end, policy, positions, .. } =
            match self.remote.wait(source.details()) {
                Err(error) if error.kind() == ErrorKind::WrongPartition => return Ok(()),
                described => described.map_err(|error| self.remote.blame(error))?,
            };
        let (copy, mut stored) = self.store.create_partition(name, first_offset)?;
        let (mut writer, mut next, mut is_trimmed) = (copy.writer(), first_offset, false);
        while next < end {
            // A fetch of whatever is first cannot be outrun by a limit that keeps trimming.
            let from = if is_trimmed { Fetch::first() } else { Fetch::from(next) };
            let records = match self
                .remote
                .wait(source.fetch(from.count(end - next).max_bytes(PAGE_BYTES)))
            {
                Ok(page) => {
                    let first = page.next_offset - page.records.len() as u64;
                    if std::mem::take(&mut is_trimmed) {
                        next = first.min(end);
                        writer.trim(next)?.wait()?;
                    }
                    ensure!(
                        next == end || !page.records.is_empty(),
                        "its end has moved back; try again"
                    );
                    page.records
                }
                Err(error) => {
                    match (error.kind(), error.lost_until()) {
                        (ErrorKind::Trimmed { first_offset }, _) => {
                            (next, is_trimmed) = (first_offset.min(end), true);
                            writer.trim(next)?.wait()?;
                        }
                        (ErrorKind::WrongPartition, _) => return Ok(writer.delete()?.wait()?),
                        (_, Some(until)) => {
                            self.leave_out(&copy, next..until.min(end))?;
                            (next, is_trimmed) = (until.min(end), false);
                        }
                        _ => return Err(self.remote.blame(error)),
                    }
                    continue;
                }
            };
            let mut batch = Batch::new();
            for record in records.iter().take((end - next) as usize) {
                batch.timestamp(record.time).append(&writer, &record.data);
                self.bar.inc(record.data.len() as u64);
                next += 1;
            }
            std::mem::replace(&mut stored, self.store.submit(&mut batch)?).wait()?;
        }
        stored.wait()?;
        for (consumer, offset) in positions {
            drop(writer.set_position(&consumer, offset)?);
        }
        Ok(policy::save(&copy, policy)?.wait()?)
    }

    /// Gives the copy these offsets with no records.
    fn leave_out(&mut self, copy: &Partition, offsets: Range<u64>) -> anyhow::Result<()> {
        note(format_args!(
            "partition {:?}: offsets {offsets:?} are lost on every node, and so in the backup",
            copy.name()
        ));
        self.is_whole = false;
        let (writer, mut batch) = (copy.writer(), Batch::new());
        for first in offsets.clone().step_by(MAX_BATCH_RECORDS) {
            batch.clear();
            // With no time of their own, they would hold the later records' times up.
            batch.timestamp(std::time::UNIX_EPOCH);
            for _ in (first..offsets.end).take(MAX_BATCH_RECORDS) {
                batch.append(&writer, b"");
            }
            self.store.submit(&mut batch)?.wait()?;
        }
        Ok(copy.discard(offsets)?.wait()?)
    }
}
