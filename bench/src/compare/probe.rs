//! The measurements that are not jobs. Each prints JSON, and then dies as in a crash.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use barelog::{Options, Store, Writer};
use nix::sys::signal::{Signal, raise};
use serde_json::{Value, json};

use super::quiet;
use crate::data::Noise;
use crate::engine_kind::Engine;
use crate::engines::peers::{self, Batch, Log, Settings};
use crate::output;
use crate::units;
use crate::usage::{Reading, proc_field};

const RECORD_BYTES: usize = 256;
/// Most records are appended in large batches, to save time. The last sixteenth comes in small
/// ones, so that barelog has records in its WAL to replay, as the peers have.
const BATCHES: [u64; 2] = [1024, 64];
/// Long enough for a store to seal its WAL.
const SETTLING: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Kind {
    /// Makes the folder, and appends `size` bytes of records
    Fill,
    /// Times the open of what a fill left
    Open,
    /// Makes the folder, appends a record, and counts the CPU time while nothing happens
    Idle,
    /// Makes the folder, and counts the bytes that a store writes for many quiet partitions
    Quiet,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Probe {
    kind: Kind,
    engine: Engine,
    folder: PathBuf,
    #[arg(long, default_value = "256", value_parser = units::parse_size)]
    size: u64,
    #[arg(long, default_value = "1", value_parser = units::parse_time)]
    runtime: Duration,
    #[arg(long, default_value_t = 1)]
    partitions: usize,
}

impl Probe {
    pub(crate) fn run(&self) -> Result<()> {
        let records = self.size / RECORD_BYTES as u64;
        let is_new = !matches!(self.kind, Kind::Open);
        if is_new {
            fs::create_dir(&self.folder)
                .with_context(|| format!("cannot make {:?}", self.folder))?;
        }
        // It stays open until the process is killed.
        let mut log = None;
        let began = Instant::now();
        let report = match self.kind {
            Kind::Fill => fill(&**log.insert(self.open(is_new)?), records)?,
            Kind::Open => {
                let log = log.insert(self.open(is_new)?);
                let (open, peak) = (began.elapsed(), proc_field("/proc/self/status", "VmHWM:"));
                let found = log.recovered()?;
                ensure!(found == records, "it has {found} of its {records} records");
                json!({ "open_ns": open.as_nanos() as u64, "peak_memory_kib": peak })
            }
            Kind::Idle => {
                fill(&**log.insert(self.open(is_new)?), records)?;
                thread::sleep(SETTLING);
                let before = Reading::now(None)?;
                thread::sleep(self.runtime);
                let usage = Reading::now(None)?.since(before);
                json!({ "cpu_percent": usage.percent_of_a_core(usage.cpu()) })
            }
            Kind::Quiet => {
                let path = self.folder.join("store");
                let ratio = quiet::device_bytes_per_user_byte(&path, self.partitions)?;
                json!({ "bytes_per_user_byte": ratio })
            }
        };
        output::print(&format!("{report}\n"))?;
        Ok(raise(Signal::SIGKILL)?)
    }

    fn open(&self, is_new: bool) -> Result<Box<dyn Log>> {
        let (folder, record_bytes) = (&self.folder, RECORD_BYTES as u64);
        match self.engine {
            Engine::Barelog => Ok(Box::new(Barelog::open(folder, is_new)?)),
            peer => peers::open(peer, &Settings { folder, record_bytes, recycled: 0 }),
        }
    }
}

fn fill(log: &dyn Log, records: u64) -> Result<Value> {
    let noise = Noise::new(BATCHES[0] as usize * RECORD_BYTES);
    let (mut payloads, mut appended) = (noise.payloads(), 0);
    while appended < records {
        let count = BATCHES[usize::from(appended >= records / 16 * 15)].min(records - appended);
        let payload = &payloads.take()[..count as usize * RECORD_BYTES];
        log.append(&Batch {
            partition: 0,
            first_index: appended + 1,
            record_bytes: RECORD_BYTES,
            payload,
        })?;
        appended += count;
    }
    Ok(json!({ "records": records }))
}

/// A store with the default options, used as the peers are.
struct Barelog {
    writer: Mutex<Writer>,
    recovered: u64,
}

impl Barelog {
    fn open(folder: &Path, is_new: bool) -> Result<Self> {
        let (path, options) = (folder.join("store"), Options::default());
        let store =
            if is_new { Store::create(&path, options) } else { Store::open(&path, options) }?;
        ensure!(is_new || !store.recovery().clean, "the store was closed, not killed");
        let partition = store.partition("records")?;
        Ok(Self { writer: partition.writer().into(), recovered: partition.offsets()?.end })
    }
}

impl Log for Barelog {
    fn append(&self, batch: &Batch) -> Result<()> {
        let records: Vec<_> = batch.records().map(|(_, record)| record).collect();
        let token = self.writer.lock().expect("there is one thread").append_many(&records)?;
        Ok(token.wait()?)
    }

    fn recovered(&self) -> Result<u64> {
        Ok(self.recovered)
    }
}
