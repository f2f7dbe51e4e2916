//! A cold open after a kill, with 1 GiB and with 10 GiB stored.
//!
//! The stores are filled with batches that are small enough to pass through the WAL, which leaves
//! more in the catalog than bodies would. In each round one process makes a checkpoint, fills the
//! WAL to the same level, and gets `SIGKILL` as its last append is acknowledged. A fresh one then
//! opens the store, and appends a record and waits for it. The time runs until that is
//! acknowledged, so work that the open defers to it counts. Direct I/O keeps every open cold.
//!
//! What ran just before changes a disk's speed, so the two cases that are compared run by
//! themselves and take turns to go first. The figures are medians. A peer's time is not measured
//! here: the target stands for a fifth of the best peer's on a disk of 650 MB/s.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use barelog::polled::Core;
use barelog::{Options, Store};
use nix::libc;
use serde::{Deserialize, Serialize};

use crate::child;
use crate::report::{claim, figure, mib};
use crate::workload::{MIB, RECORD, checkpoint, record, retry_while_busy};

const ROUNDS: usize = 11;
const BATCH: u64 = 128;
const BATCH_BYTES: u64 = BATCH * RECORD as u64;
/// Four groups are in flight, as under a writer with about 4,096 records outstanding.
const GROUP: u64 = 256 << 10;
const TARGET_MS: f64 = 130.0;
/// GiB stored, and MiB of records in the WAL of 64 MiB. The first two are compared.
const CASES: [(u64, u64); 6] = [(1, 32), (10, 32), (1, 1), (1, 16), (1, 48), (1, 56)];

/// Appends to a store, and dies.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Fill {
    path: PathBuf,
    /// The store is first brought up to this many bytes of records.
    stored: u64,
    in_wal: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Open {
    path: PathBuf,
    records: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    to_open: Duration,
    to_append: Duration,
    cpu_time: Duration,
    peak_memory: u64,
    groups: u64,
    bytes_read: u64,
    bytes_written: u64,
    barriers: u64,
}

pub(crate) fn measure(folder: &Path) -> Result<()> {
    let mut outcomes = CASES.map(|_| Vec::<Outcome>::new());
    let compared = (0..ROUNDS).flat_map(|round| [round % 2, 1 - round % 2]);
    for case in compared.chain((0..ROUNDS).flat_map(|_| 2..CASES.len())) {
        let (gib, in_wal) = CASES[case];
        let path = folder.join(format!("{gib}"));
        let fill = Fill { path: path.clone(), stored: gib << 30, in_wal: in_wal * MIB };
        let records = child::run("Fill", fill)?;
        outcomes[case].push(child::run("Open", Open { path, records })?);
    }

    let median = |case: usize, of: fn(&Outcome) -> f64| {
        let mut values: Vec<_> = outcomes[case].iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    };
    let time = |case| median(case, |found| ms(found.to_append));
    let memory = |case| median(case, |found| mib(found.peak_memory));
    for (case, (gib, in_wal)) in CASES.into_iter().enumerate() {
        println!("a cold open, {gib} GiB stored, {in_wal} MiB in the WAL");
        let what = "time to the first acknowledged append, ms";
        if gib == 1 {
            claim(what, time(case), TARGET_MS)
        } else {
            figure(what, time(case))
        }
        figure("time to open, ms", median(case, |found| ms(found.to_open)));
        figure("CPU time, ms", median(case, |found| ms(found.cpu_time)));
        figure("peak memory, MiB", memory(case));
        figure("groups replayed", median(case, |found| found.groups as f64));
        figure("read, MiB", median(case, |found| mib(found.bytes_read)));
        figure("written, MiB", median(case, |found| mib(found.bytes_written)));
        figure("barriers", median(case, |found| found.barriers as f64));
    }
    println!("a cold open, 10 GiB against 1 GiB");
    claim("ratio of the times", time(1) / time(0), 1.5);
    claim("ratio of the peak memories", memory(1) / memory(0), 1.5);
    Ok(())
}

fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

impl Fill {
    /// Answers with the number of acknowledged records.
    pub(crate) fn run(&self) -> Result<()> {
        let mut core =
            Core::open_or_create(&self.path, Options::default().group_wal_extent(GROUP))?;
        let log = retry_while_busy(&mut core, |core| core.partition("log"))?;
        let (writer, batch) = (core.writer(log)?, (0..BATCH).map(record).collect::<Vec<_>>());
        let append =
            |core: &mut Core| retry_while_busy(core, |core| core.append_many(&writer, &batch));

        // What earlier rounds added goes, so that each finds as much stored.
        let records = self.stored / RECORD as u64;
        drop(retry_while_busy(&mut core, |core| core.truncate(&writer, records))?);
        while core.next_offset(log)? < records {
            drop(append(&mut core)?);
        }
        checkpoint(&mut core)?;

        // With no poll among these, a checkpoint cannot begin before the last is acknowledged.
        let checkpoints = core.metrics().checkpoints;
        let tokens = (0..self.in_wal / BATCH_BYTES).map(|_| append(&mut core));
        for token in tokens.collect::<Result<Vec<_>>>()? {
            core.wait_for(&token)?;
        }
        ensure!(core.metrics().checkpoints == checkpoints, "a checkpoint has emptied the WAL");
        child::answer(&core.offsets(log)?.end)?;
        // SAFETY: it takes no pointer, and ends the process.
        unsafe { libc::raise(libc::SIGKILL) };
        bail!("the process has outlived its kill")
    }
}

impl Open {
    pub(crate) fn run(&self) -> Result<Outcome> {
        let start = Instant::now();
        let store = Store::open(&self.path, Options::default())?;
        let to_open = start.elapsed();
        let token = store.partition("log")?.writer().append(&record(0))?;
        let offset = token.offset();
        token.wait()?;
        let (to_append, cpu_time, metrics) =
            (start.elapsed(), child::cpu_time()?, store.metrics()?);
        ensure!(!store.recovery().clean, "the store was not killed");
        ensure!(offset == self.records, "{offset} of {} records are there", self.records);
        let outcome = Outcome {
            to_open,
            to_append,
            cpu_time,
            peak_memory: child::peak_memory()?,
            groups: store.recovery().groups,
            bytes_read: metrics.device_bytes_read,
            bytes_written: metrics.device_bytes_written,
            barriers: metrics.barriers,
        };
        store.close()?;
        Ok(outcome)
    }
}
