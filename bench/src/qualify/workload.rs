//! The load that is interrupted by a kill or a power cut, and the check of what it left.
//!
//! A seed decides every record, so a check needs only to know how far each partition was
//! acknowledged. Old records are trimmed, so the load can run for any length of time.

use std::collections::VecDeque;
use std::convert::Infallible;

use anyhow::{Context, Result, ensure};
use barelog::{Error, Store, Token};

use super::acknowledgement::{Acknowledgement, PARTITIONS, this_boot};
use super::drive::Drive;
use crate::units::MIB;

/// The most appends in flight.
const DEPTH: usize = 8;
/// The most bytes that a partition keeps, so that a check is quick.
const MOST_KEPT: u64 = 32 * MIB;

/// What one partition's appends look like.
struct Shape {
    longest_record: u64,
    most_records: u64,
}

/// Between them they pass through the WAL, through packs, and through bodies of their own.
const SHAPES: [Shape; PARTITIONS] = [
    Shape { longest_record: 256, most_records: 2048 },
    Shape { longest_record: 8 << 10, most_records: 8 },
    Shape { longest_record: 512 << 10, most_records: 1 },
];

#[derive(Clone, Copy)]
pub(super) struct Workload {
    pub(super) seed: u64,
    pub(super) working_set: u64,
}

impl Workload {
    /// Makes the store, over whatever the device holds.
    pub(super) fn create(self, drive: &Drive) -> Result<()> {
        let options = drive.store_options().overwrite(true).max_size(self.working_set);
        let store = Store::create(drive.locator.clone(), options)?;
        for partition in 0..PARTITIONS {
            store.create_partition(&self.name(partition), 0)?.1.wait()?;
        }
        Ok(store.close()?)
    }

    /// Goes on from where the store ends, until the store or `tell` fails.
    pub(super) fn write(
        self,
        drive: &Drive,
        mut tell: impl FnMut(&Acknowledgement) -> Result<()>,
    ) -> Result<Infallible> {
        let store = Store::open(drive.locator.clone(), drive.store_options())?;
        let (mut writers, mut next) = (Vec::new(), [0; PARTITIONS]);
        for (partition, next) in next.iter_mut().enumerate() {
            let found = store.existing_partition(&self.name(partition))?;
            *next = found.next_offset()?;
            writers.push(found.writer());
        }
        let Self { seed, working_set } = self;
        let mut durable = Acknowledgement { seed, working_set, boot: this_boot(), ends: next };
        let mut in_flight = VecDeque::<(usize, Token)>::new();
        loop {
            let partition = fastrand::usize(..PARTITIONS);
            let (writer, first) = (&mut writers[partition], next[partition]);
            let most = SHAPES[partition].most_records;
            let end = first + fastrand::u64(1..=most >> fastrand::u32(..=most.ilog2()));
            let records: Vec<_> = (first..end).map(|at| self.record(partition, at)).collect();
            let token = match writer.append_at(first, &records) {
                // Only a checkpoint frees the space of trimmed records.
                Err(Error::Full) => {
                    store.checkpoint()?.wait()?;
                    writer.append_at(first, &records)?
                }
                submitted => submitted?,
            };
            in_flight.push_back((partition, token));
            next[partition] = end;
            let kept = self.kept(partition);
            if end > kept && first / (kept / 4) != end / (kept / 4) {
                // A trim that fails halts the store, which the next append reports.
                let _token = writer.trim(end - kept)?;
            }
            let ready = in_flight.len().saturating_sub(fastrand::usize(..DEPTH));
            for (partition, token) in in_flight.drain(..ready) {
                token.wait()?;
                durable.ends[partition] = token.offsets().end;
                tell(&durable)?;
            }
        }
    }

    /// Checks, without a write, that the store has every record that was acknowledged and not
    /// trimmed, and no wrong record. Returns how many records it compared.
    pub(super) fn check(self, drive: &Drive, acknowledged: &Acknowledgement) -> Result<u64> {
        let store = Store::open(drive.locator.clone(), drive.store_options().read_only(true))
            .context("the store does not open")?;
        let mut compared = 0;
        for (partition, &end) in acknowledged.ends.iter().enumerate() {
            let found = store
                .existing_partition(&self.name(partition))
                .context("the device does not hold the store that gave these acknowledgements")?;
            let offsets = found.offsets()?;
            ensure!(
                offsets.end >= end,
                "{} acknowledged records of partition {partition} are lost: it ends at offset {}, \
                 and was acknowledged up to {end}",
                end - offsets.end,
                offsets.end,
            );
            ensure!(
                offsets.start <= offsets.end.saturating_sub(self.kept(partition)),
                "partition {partition} begins at offset {}, and was never trimmed that far",
                offsets.start
            );
            let mut records = found.read(offsets.clone());
            for offset in offsets {
                let record = records.next().transpose()?;
                ensure!(
                    record.is_some_and(|record| *record == *self.record(partition, offset)),
                    "the record at offset {offset} of partition {partition} is not what was written"
                );
                compared += 1;
            }
        }
        Ok(compared)
    }

    /// Recovers the store for writing, closes it, and checks it and all its structures again.
    pub(super) fn recover(self, drive: &Drive, acknowledged: &Acknowledgement) -> Result<()> {
        Store::open(drive.locator.clone(), drive.store_options())?.close()?;
        self.check(drive, acknowledged)?;
        let found = barelog::verify(drive.locator.clone(), drive.store_options(), |_| {})?;
        let first = found.damage.iter().chain(&found.recovery.damaged_copies).next();
        first.map_or(Ok(()), |damage| Err(anyhow::anyhow!("{damage}")))
    }

    fn name(self, partition: usize) -> String {
        format!("qualify-{}-{partition}", self.seed)
    }

    /// The records that a trim leaves. All partitions together keep under a quarter of the store.
    fn kept(self, partition: usize) -> u64 {
        let bytes = (self.working_set / 16).min(MOST_KEPT);
        (bytes / (SHAPES[partition].longest_record / 2)).max(4)
    }

    fn record(self, partition: usize, offset: u64) -> Vec<u8> {
        let place = offset * PARTITIONS as u64 + partition as u64;
        let mut random = fastrand::Rng::with_seed(self.seed ^ place).fork();
        let mut bytes = vec![0; random.u64(..=SHAPES[partition].longest_record) as usize];
        random.fill(&mut bytes);
        bytes
    }
}
