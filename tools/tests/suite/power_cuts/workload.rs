//! A seeded workload that notes when, by the disk's log, each change was acknowledged.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;
use std::{fs, mem};

use barelog::polled::{Core, Token};
use barelog::{Batch, Compression, Error, IoMode, Options, Store};
use fastrand::Rng;

use super::journal::Moment;
use crate::support::{noise, writer_of};

const PARTITIONS: [&str; 3] = ["a", "b", "c"];
const CHANGES: usize = 400;
const MOST_IN_FLIGHT: usize = 12;
/// A partition is trimmed when it has this many records, so that space is used again.
const MOST_RECORDS: usize = 40;

/// Two in three can be compressed.
fn record(seed: u64, length: usize) -> Vec<u8> {
    let period = if seed.is_multiple_of(3) { length } else { length / 4 + 1 };
    noise(seed, period).into_iter().cycle().take(length).collect()
}

/// The store that the workload begins with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    NewFile,
    NewOnDevice,
    /// It is on the device already, and the second half of the workload has it upgraded.
    OfFormat1,
}

/// What a partition holds: its first offset, and the seed and length of each record.
#[derive(Clone, Debug, Default)]
struct Contents {
    first: u64,
    records: Vec<(u64, usize)>,
}

/// A partition's contents after one more change.
struct Version {
    contents: Contents,
    acknowledged: Option<Moment>,
}

/// What was submitted, and what was promised when.
pub(super) struct History {
    /// When the creation of the store returned.
    pub(super) created: Moment,
    /// The acknowledgements that came while the store had a size that it had not had before.
    pub(super) after_growth: Vec<Moment>,
    /// The same for a WAL that had just grown, and for a file that had just been cut short.
    pub(super) after_wal_growth: Vec<Moment>,
    pub(super) after_shrinking: Vec<Moment>,
    /// The acknowledgements of records that were appended to a run.
    pub(super) of_runs: Vec<Moment>,
    versions: [Vec<Version>; 3],
}

struct Workload<'a> {
    log: &'a Path,
    history: History,
    path: &'a str,
    /// Those of the store, its WAL and its file, as last seen.
    sizes: [u64; 3],
    /// Bytes, over all opens.
    packed: u64,
    compacted: u64,
    /// Each with its partition and version.
    in_flight: Vec<(Token, usize, usize)>,
}

pub(super) fn run(
    path: &str,
    start: Start,
    log: &Path,
    options: Options,
    random: &mut Rng,
) -> History {
    // The threshold is low enough for packs, and the cap for a WAL that grows once in a file.
    let options = options
        .max_size(16 << 20)
        .body_threshold(16_000)
        .io([IoMode::Auto, IoMode::Sync][random.usize(..2)]);
    let options = if start == Start::NewFile { options } else { options.wal_size(1 << 20) };
    let mut core = match start {
        Start::OfFormat1 => Core::open(path, options.clone()).unwrap(),
        _ => Core::create(path, options.clone()).unwrap(),
    };
    let empty =
        |_| vec![Version { contents: Contents::default(), acknowledged: Some(Moment::default()) }];
    let history = History {
        created: Moment::now(log),
        after_growth: Vec::new(),
        after_wal_growth: Vec::new(),
        after_shrinking: Vec::new(),
        of_runs: Vec::new(),
        versions: PARTITIONS.map(empty),
    };
    let mut workload = Workload {
        log,
        history,
        path,
        sizes: sizes(&core, path),
        packed: 0,
        compacted: 0,
        in_flight: Vec::new(),
    };
    if start != Start::OfFormat1 {
        compress(&mut core);
    }
    for change in 0..CHANGES {
        match start {
            _ if change != CHANGES / 2 => {}
            Start::NewFile => workload.grow_wal(&mut core, random),
            Start::NewOnDevice => {}
            Start::OfFormat1 => {
                workload.settle(&mut core, 0);
                assert!(core.info().can_upgrade);
                drop(core);
                core = Core::open(path, options.clone().upgrade(true)).unwrap();
                compress(&mut core);
            }
        }
        workload.submit(&mut core, random);
        match random.u32(..100) {
            0 => drop(core.checkpoint().unwrap()),
            1 => drop(core.compact().unwrap()),
            2..5 => {
                // Without a close, the next open is a recovery, which the cuts then interrupt.
                workload.settle(&mut core, 0);
                workload.count(&core);
                if random.bool() {
                    core.close().unwrap()
                } else {
                    drop(core)
                }
                core = Core::open(path, options.clone()).unwrap();
            }
            5..12 => (0..8).for_each(|_| workload.submit(&mut core, random)),
            12..15 => workload.burst(&mut core, random),
            15..40 => workload.settle(&mut core, random.usize(..MOST_IN_FLIGHT) / 3),
            _ => workload.settle(&mut core, MOST_IN_FLIGHT),
        }
    }
    // Appends go on while the file is cut short, so that the file system's journal is flushed.
    let compaction = core.compact().unwrap();
    while compaction.outcome().is_none() {
        workload.append_one(&mut core, 0, random);
        workload.settle(&mut core, 0);
    }
    compaction.outcome().unwrap().unwrap();
    workload.burst(&mut core, random);
    workload.count(&core);
    assert!(core.info().partitions.iter().any(|info| info.bytes < info.original_bytes));
    core.close().unwrap();
    let Workload { history, packed, compacted, .. } = workload;
    assert!(packed > 0 && compacted > 0, "the workload is too weak to mean much");
    history
}

fn compress(core: &mut Core) {
    for (name, compression) in [("a", Compression::Lz4), ("c", Compression::Zstd)] {
        let writer = writer_of(core, name);
        drop(core.submit(Batch::new().set_compression(writer, compression)).unwrap());
    }
}

fn sizes(core: &Core, path: &str) -> [u64; 3] {
    let info = core.info();
    [info.size, info.wal, fs::metadata(path).map_or(0, |file| file.len())]
}

impl Workload<'_> {
    fn submit(&mut self, core: &mut Core, random: &mut Rng) {
        let partition = random.usize(..PARTITIONS.len());
        let writer = writer_of(core, PARTITIONS[partition]);
        let mut contents = self.history.versions[partition].last().unwrap().contents.clone();
        let Contents { first, records } = &mut contents;
        let cut = random.usize(..=records.len());
        let offset = *first + cut as u64;
        let token = if records.len() >= MOST_RECORDS {
            records.drain(..cut);
            *first = offset;
            self.admit(core, |core| core.trim(&writer, offset))
        } else if random.u32(..40) == 0 {
            records.truncate(cut);
            self.admit(core, |core| core.truncate(&writer, offset))
        } else {
            let longest = if random.u32(..8) == 0 { 300_000 } else { 8000 };
            let count = random.usize(1..=3);
            let new: Vec<_> =
                (0..count).map(|_| (random.u64(..), random.usize(..longest))).collect();
            let batch: Vec<_> = new.iter().map(|&(seed, length)| record(seed, length)).collect();
            records.extend(new);
            self.admit(core, |core| core.append_many(&writer, &batch))
        };
        self.expect(token, partition, contents);
    }

    fn append_one(&mut self, core: &mut Core, partition: usize, random: &mut Rng) {
        let (writer, seed) = (writer_of(core, PARTITIONS[partition]), random.u64(..));
        let mut contents = self.history.versions[partition].last().unwrap().contents.clone();
        let record = record(seed, random.usize(..2000));
        contents.records.push((seed, record.len()));
        let token = self.admit(core, |core| core.append(&writer, &record));
        self.expect(token, partition, contents);
    }

    /// Appends so many records at once that their partition gets a lease, and then as many again,
    /// all of which go to its run.
    fn burst(&mut self, core: &mut Core, random: &mut Rng) {
        let (partition, count) = (random.usize(..PARTITIONS.len()), random.usize(8..40));
        for _ in 0..2 {
            (0..count).for_each(|_| self.append_one(core, partition, random));
            self.settle(core, 0);
        }
        self.history.of_runs.extend(self.history.versions[partition].last().unwrap().acknowledged);
    }

    /// Submits a batch that only a larger WAL holds, and then appends until the new part is reached.
    fn grow_wal(&mut self, core: &mut Core, random: &mut Rng) {
        let fillers =
            (0..40).map(|number| self.admit(core, |core| core.partition(&number.to_string())));
        let (fillers, mut batch) = (Vec::from_iter(fillers), Batch::new());
        let writers =
            Vec::from_iter(fillers.into_iter().map(|filler| core.writer(filler).unwrap()));
        writers.iter().for_each(|writer| _ = batch.append(writer, &[0; 15_000]));
        drop(self.admit(core, |core| core.submit(&mut batch)));
        writers.iter().for_each(|writer| drop(self.admit(core, |core| core.delete(writer))));
        let end = core.metrics().wal_bytes + core.info().wal / 2;
        while core.metrics().wal_bytes < end {
            self.append_one(core, 1, random);
            self.settle(core, 0);
        }
        self.history.after_wal_growth.extend(self.history.versions[1].last().unwrap().acknowledged);
    }

    fn expect(&mut self, token: Token, partition: usize, contents: Contents) {
        let versions = &mut self.history.versions[partition];
        self.in_flight.push((token, partition, versions.len()));
        versions.push(Version { contents, acknowledged: None });
    }

    fn count(&mut self, core: &Core) {
        self.packed += core.metrics().packed_bytes;
        self.compacted += core.metrics().compacted_bytes;
    }

    fn admit<T>(
        &mut self,
        core: &mut Core,
        mut submit: impl FnMut(&mut Core) -> barelog::Result<T>,
    ) -> T {
        loop {
            match submit(core) {
                Err(Error::Busy(_)) => self.poll(core),
                admitted => return admitted.unwrap(),
            }
        }
    }

    fn settle(&mut self, core: &mut Core, most_in_flight: usize) {
        while self.in_flight.len() > most_in_flight {
            self.poll(core);
        }
    }

    /// The log is looked at after the tokens, so a moment may be late but is never early.
    fn poll(&mut self, core: &mut Core) {
        core.wait(Duration::from_millis(1));
        let resolved: Vec<_> =
            self.in_flight.extract_if(.., |(token, ..)| token.outcome().is_some()).collect();
        let (now, [size, wal, file]) = (Moment::now(self.log), sizes(core, self.path));
        for (token, partition, version) in resolved {
            token.outcome().unwrap().unwrap();
            self.history.versions[partition][version].acknowledged = Some(now);
            let [old_size, old_wal, old_file] = mem::replace(&mut self.sizes, [size, wal, file]);
            self.history.after_growth.extend((size > old_size).then_some(now));
            self.history.after_wal_growth.extend((wal > old_wal).then_some(now));
            self.history.after_shrinking.extend((file < old_file).then_some(now));
        }
    }
}

impl History {
    /// In order.
    pub(super) fn acknowledgements(&self) -> Vec<Moment> {
        let versions = self.versions.iter().flat_map(|versions| &versions[1..]);
        BTreeSet::from_iter(versions.filter_map(|version| version.acknowledged))
            .into_iter()
            .collect()
    }

    /// Checks that each partition is as after some change, and none before the last that was
    /// acknowledged by `moment`.
    pub(super) fn check(&self, store: &Store, moment: Moment) -> anyhow::Result<()> {
        for (name, versions) in PARTITIONS.iter().zip(&self.versions) {
            let partition = store.partition(name)?;
            let (offsets, found) =
                (partition.offsets()?, partition.read(..).collect::<Result<Vec<_>, _>>()?);
            let matches = |Version { contents: Contents { first, records }, .. }: &Version| {
                (*first, records.len()) == (offsets.start, found.len())
                    && records
                        .iter()
                        .zip(&found)
                        .all(|(&(seed, length), found)| **found == record(seed, length))
            };
            let promised = versions
                .iter()
                .rposition(|version| version.acknowledged.is_some_and(|at| at <= moment))
                .unwrap();
            anyhow::ensure!(
                versions[promised..].iter().any(matches),
                "{name} holds {offsets:?}, as after change {:?}, and {promised} was acknowledged",
                versions.iter().rposition(matches)
            );
        }
        Ok(())
    }
}
