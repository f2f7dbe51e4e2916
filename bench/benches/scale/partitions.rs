//! Many quiet partitions: 100,000 that each get twenty records, spread over 50 checkpoints.
//!
//! The load has 50 rounds, and asks for a checkpoint after each. The store adds its own when its
//! budget is small. *Round robin* gives each partition a record in turn. *At random* puts each of a
//! partition's records in a different round, and shuffles each round.
//!
//! Peak memory is that of the whole process, the load's own tables included. The heap at rest is
//! what the store has allocated after the last checkpoint. Space is the length of the file, so it
//! counts holes between records, and growth ahead of need. A sample is read back at the end.

use std::path::{Path, PathBuf};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use barelog::Options;
use barelog::polled::{Core, Cursor, Partition};
use serde::{Deserialize, Serialize};

use crate::child;
use crate::report::{claim, figure, mib};
use crate::workload::{MIB, RECORD, checkpoint, record, retry_while_busy};

const PARTITIONS: u64 = 100_000;
const RECORDS_EACH: u64 = 20;
const ROUNDS: u64 = 50;
const DATA: u64 = PARTITIONS * RECORDS_EACH * RECORD as u64;
const BYTES_A_PARTITION: u64 = 512;
const APPENDS_A_POLL: usize = 1024;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Spreading {
    RoundRobin,
    AtRandom,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Load {
    path: PathBuf,
    spreading: Spreading,
    budget: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    peak_memory: u64,
    heap_at_rest: u64,
    beyond_wal: u64,
    /// The most of the WAL that any of the checkpoints that were asked for left in use.
    blocks_left: u64,
    checkpoints: u64,
    reads: u64,
    bytes_read: u64,
    bytes_written: u64,
    time: Duration,
    cpu_time: Duration,
}

pub(crate) fn measure(folder: &Path) -> Result<()> {
    for budget in [256 * MIB, 32 * MIB] {
        for spreading in [Spreading::RoundRobin, Spreading::AtRandom] {
            println!("{PARTITIONS} partitions, {spreading:?}, a budget of {} MiB", budget / MIB);
            let path = folder.join("partitions");
            let found: Outcome =
                child::run("Partitions", Load { path: path.clone(), spreading, budget })?;
            std::fs::remove_file(path)?;
            let per_byte = |bytes: u64| bytes as f64 / DATA as f64;
            let allowed = budget + BYTES_A_PARTITION * PARTITIONS;
            claim("peak memory, MiB", mib(found.peak_memory), mib(allowed));
            claim("file beyond the WAL, per byte of data", per_byte(found.beyond_wal), 3.0);
            claim(
                "WAL blocks after a checkpoint (a seal takes one)",
                found.blocks_left as f64,
                1.0,
            );
            figure("heap at rest, bytes a partition", (found.heap_at_rest / PARTITIONS) as f64);
            figure("checkpoints", found.checkpoints as f64);
            figure("reads per record", found.reads as f64 / (PARTITIONS * RECORDS_EACH) as f64);
            figure("bytes read per byte of data", per_byte(found.bytes_read));
            figure("bytes written per byte of data", per_byte(found.bytes_written));
            figure("time, s", found.time.as_secs_f64());
            figure("CPU time, s", found.cpu_time.as_secs_f64());
        }
    }
    Ok(())
}

impl Spreading {
    /// The partitions that get a record in a round, given how many each has.
    fn round(self, round: u64, counts: &[u8], random: &mut fastrand::Rng) -> Vec<u32> {
        match self {
            Self::RoundRobin => {
                let length = PARTITIONS * RECORDS_EACH / ROUNDS;
                (round * length..(round + 1) * length).map(|n| (n % PARTITIONS) as u32).collect()
            }
            Self::AtRandom => {
                let missing = |index: u32| RECORDS_EACH - u64::from(counts[index as usize]);
                let mut chosen: Vec<_> = (0..PARTITIONS as u32)
                    .filter(|&index| random.u64(..ROUNDS - round) < missing(index))
                    .collect();
                random.shuffle(&mut chosen);
                chosen
            }
        }
    }
}

impl Load {
    pub(crate) fn run(&self) -> Result<Outcome> {
        let mut counts = vec![0; PARTITIONS as usize];
        let mut partitions = Vec::with_capacity(PARTITIONS as usize);
        let (heap_before, start) = (child::heap(), Instant::now());
        let mut core = Core::create(&self.path, Options::default().memory_budget(self.budget))?;
        for index in 0..PARTITIONS {
            partitions.push(retry_while_busy(&mut core, |core| {
                core.partition(&format!("topic-{index}"))
            })?);
        }

        let (mut random, mut wal_left) = (fastrand::Rng::with_seed(1), 0);
        for round in 0..ROUNDS {
            for some in self.spreading.round(round, &counts, &mut random).chunks(APPENDS_A_POLL) {
                for index in some.iter().map(|&index| index as usize) {
                    let writer = core.writer(partitions[index])?;
                    let record = record(index as u64 * RECORDS_EACH + u64::from(counts[index]));
                    drop(retry_while_busy(&mut core, |core| core.append(&writer, &record))?);
                    counts[index] += 1;
                }
                core.poll();
            }
            checkpoint(&mut core)?;
            wal_left = wal_left.max(core.metrics().space.wal);
        }

        let (peak_memory, heap_at_rest) = (child::peak_memory()?, child::heap() - heap_before);
        let (time, cpu_time, metrics) = (start.elapsed(), child::cpu_time()?, core.metrics());
        for (index, &partition) in (0..).zip(&partitions).step_by(97) {
            check(&mut core, index, partition)?;
        }
        let info = core.info();
        ensure!(info.partitions.iter().all(|partition| partition.next_offset == RECORDS_EACH));
        Ok(Outcome {
            peak_memory,
            heap_at_rest,
            beyond_wal: self.path.metadata()?.len() - info.wal_size,
            blocks_left: wal_left / u64::from(info.block_size),
            checkpoints: metrics.checkpoints,
            reads: metrics.device_reads,
            bytes_read: metrics.device_bytes_read,
            bytes_written: metrics.device_bytes_written,
            time,
            cpu_time,
        })
    }
}

fn check(core: &mut Core, index: u64, partition: Partition) -> Result<()> {
    let (mut cursor, mut found) = (Cursor::new(partition, ..), Vec::new());
    loop {
        match core.read(&mut cursor) {
            Poll::Pending => core.wait(Duration::MAX),
            Poll::Ready(Some(record)) => found.extend_from_slice(&record?),
            Poll::Ready(None) => break,
        }
    }
    let expected = (0..RECORDS_EACH).flat_map(|offset| record(index * RECORDS_EACH + offset));
    ensure!(found.into_iter().eq(expected), "partition {index} has the wrong records");
    Ok(())
}
