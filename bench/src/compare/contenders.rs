//! Turns a row into the commands that measure it, and keeps their scratch folder.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::child::Child;
use super::place::Place;
use super::rows::{DRIVE_LATENCY, IN_FLIGHT, Load, PACES, Rivals, Row};
use super::settings::{BARELOG, FILE, FIO, RAFT_LOG, Settings};
use super::snapshot;
use crate::files;
use crate::output;
use crate::units::MIB;

/// The names in the scratch folder. All but fio's file are in `WORK`, which lasts for one row.
const FIO_FILE: &str = "fio";
const WORK: &str = "work";
const TARGET: &str = "work/target";
const JOB_FILE: &str = "work/jobs.fio";
const PACED_THREADS: f64 = 64.0;
/// The appends a second of the writer beside the readers.
const STEADY_RATE: u32 = 1000;
/// The batches that raft-log keeps in flight, so that it encodes one while it writes another.
const RAFT_LOG_BATCHES: usize = 4;
/// In tmpfs, a longer ramp could use up the write limit before anything is counted.
const LONGEST_RAMP_IN_MEMORY: Duration = Duration::from_millis(400);

pub(super) struct Contender {
    pub(super) name: String,
    pub(super) child: Child,
    /// The job file that the child reads, if it reads one.
    pub(super) jobs: Option<String>,
    /// Whether it opens a copy of the killed store that has its name.
    reopens: bool,
}

impl Contender {
    fn new(name: &str, child: Child) -> Self {
        Self { name: name.into(), child, jobs: None, reopens: false }
    }

    fn with_jobs(name: &str, jobs: &str) -> Self {
        let child = Child::Bench(format!("{JOB_FILE} --engine={name} --filename={TARGET}"));
        Self { jobs: Some(jobs.into()), ..Self::new(name, child) }
    }
}

pub(super) struct Bench<'a> {
    pub(super) settings: &'a Settings,
    pub(super) fio_version: Option<String>,
    pub(super) place: &'a Place,
    folder: &'a Path,
    /// Those of fio's that work here, once its file is written.
    ioengines: Option<Vec<&'static str>>,
}

impl<'a> Bench<'a> {
    pub(super) fn new(settings: &'a Settings, place: &'a Place) -> Result<Self> {
        let folder = place.scratch();
        let version = settings.has(FIO).then(|| Command::new("fio").arg("--version").output());
        let version = version.transpose().context(
            "cannot run fio; install it (on Debian, apt-get install fio), or leave it out of --engines",
        )?;
        let fio_version =
            version.map(|output| String::from_utf8_lossy(&output.stdout).trim().into());
        fs::create_dir(folder.join(WORK))?;
        Ok(Self { settings, fio_version, place, folder, ioengines: None })
    }

    pub(super) fn contenders(&mut self, row: &Row, peak: Option<f64>) -> Result<Vec<Contender>> {
        let (settings, size) = (self.settings, self.settings.size);
        let everyone = || [BARELOG].into_iter().chain(settings.peers());
        let alone = |child| vec![Contender::new(BARELOG, child)];
        Ok(match row.load {
            Load::Append { options, part, rivals } => {
                let (timed, limit) = (self.timed(1.0), self.place.write_limit() / MIB);
                let load = format!(
                    "--rw=append {options} --size={} {timed} --write_limit={limit}m",
                    size / part
                );
                let contender = |name| {
                    let mut job = format!("--engine={name} --filename={TARGET} {load}");
                    if rivals == Rivals::Pipelined {
                        job = format!("{job} {}", pipeline(name));
                    }
                    Contender::new(name, Child::Bench(job))
                };
                let mut contenders: Vec<_> = everyone().map(contender).collect();
                if let Rivals::PeersAndFio(bs, depth) = rivals {
                    let load = format!("--rw=write --sync=dsync --time_based {}", self.timed(1.0));
                    contenders.extend(self.fio(&load, bs, depth, size / part)?);
                }
                contenders
            }
            Load::Null { options, pinned } => {
                let timed = self.timed(if pinned { 1.0 } else { 0.4 });
                let load =
                    format!("--filename=null:// --rw=append {options} --size={size} {timed}");
                alone(if pinned { Child::Pinned(load) } else { Child::Bench(load) })
            }
            Load::Threaded => {
                let timed = self.timed(1.0);
                let load = format!(
                    "--filename=null:// --rw=append --bs=256 --iodepth={IN_FLIGHT} --size={size} {timed}"
                );
                let polled =
                    Contender::new("polled core", Child::Bench(format!("{load} --polled")));
                vec![Contender::new(BARELOG, Child::Bench(load)), polled]
            }
            Load::Modelled => alone(Child::Bench(format!(
                "--filename=model://latency={DRIVE_LATENCY}us --rw=append --bs=256 --size={} {}",
                size / 4,
                self.timed(1.0),
            ))),
            Load::Quiet => alone(Child::Probe(format!(
                "quiet {BARELOG} {TARGET} --partitions={}",
                settings.quiet_partitions
            ))),
            Load::Paced => {
                let jobs = self.paced_jobs(peak.context("the peak is not known")?);
                everyone().map(|name| Contender::with_jobs(name, &jobs)).collect()
            }
            Load::Sequential => {
                let load =
                    format!("--filename={TARGET} --rw=read --bs=4k --batch=256 --size={size}");
                let mut contenders = alone(Child::Bench(load));
                contenders.extend(self.fio("--rw=read", "1m", 8, size)?);
                contenders
            }
            // The ramp caches the indexes. The records are far more than the cache holds.
            Load::Random => alone(Child::Bench(format!(
                "--filename={TARGET} --rw=randread --bs=256 --batch=64 --size={} --ramp_time={time} --runtime={time}",
                size / 2,
                time = self.time(0.5),
            ))),
            Load::Readers => vec![Contender::with_jobs(BARELOG, &self.readers_jobs())],
            Load::Open => {
                let engines = || everyone().filter(|&name| name != FILE);
                // Each engine's files are there twice, and have more than the records in them.
                let needed = size.saturating_mul(engines().count() as u64 * 5 / 2);
                ensure!(
                    !self.place.in_memory || needed <= self.place.room,
                    "its files would fill the memory; lower --size, or give a disk as the first --folder"
                );
                engines().map(|name| self.killed(name)).collect::<Result<_>>()?
            }
            Load::Idle => {
                alone(Child::Probe(format!("idle {BARELOG} {TARGET} --runtime={}", self.time(1.0))))
            }
        })
    }

    pub(super) fn measure(&self, contender: &Contender) -> Result<Value> {
        let Contender { name, child, jobs, reopens } = contender;
        if let Some(jobs) = jobs {
            fs::write(self.folder.join(JOB_FILE), jobs)?;
        }
        if *reopens {
            let work = self.folder.join(WORK);
            snapshot::restore(&work.join(format!("{name}.killed")), &work.join(name))?;
        }
        let report = child.run(self.folder)?;
        self.remove(TARGET)?;
        Ok(report)
    }

    /// Removes what a row has left.
    pub(super) fn tidy(&self) -> Result<()> {
        self.remove(WORK)?;
        Ok(fs::create_dir(self.folder.join(WORK))?)
    }

    /// Commits the removal too, so that the next measurement does not pay for it.
    fn remove(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        if path.is_dir() {
            fs::remove_dir_all(path)?;
        } else if path.exists() {
            fs::remove_file(path)?;
        }
        Ok(nix::unistd::syncfs(File::open(self.folder)?)?)
    }

    /// A share of the runtime, as fio and we read it.
    fn time(&self, share: f64) -> String {
        format!("{}ms", self.settings.runtime.mul_f64(share).as_millis().max(1))
    }

    fn timed(&self, share: f64) -> String {
        let longest = LONGEST_RAMP_IN_MEMORY.div_duration_f64(self.settings.runtime);
        let ramp = if self.place.in_memory { longest.min(share / 5.0) } else { share / 5.0 };
        format!("--ramp_time={} --runtime={}", self.time(ramp), self.time(share))
    }

    /// A stage for each offered rate.
    fn paced_jobs(&self, peak: f64) -> String {
        let mut text = format!(
            "[global]\nrw=append\nbs=256\nnumjobs={PACED_THREADS}\nsize={}\nramp_time={}\n\
             group_reporting\nstonewall\n",
            self.settings.size / 4,
            self.time(0.1),
        );
        for pace in PACES {
            let each = (peak * pace / PACED_THREADS).ceil();
            let runtime = self.time(if pace == PACES[0] { 2.5 } else { 0.4 });
            text += &format!("[{pace} of the peak]\nrate_iops={each}\nruntime={runtime}\n");
        }
        text
    }

    /// The writer alone, the readers alone, and both. Each reader has a partition of its own.
    fn readers_jobs(&self) -> String {
        let (size, ramp, runtime) = (self.settings.size, self.time(0.1), self.time(1.0));
        let writer = format!("rw=append\nbs=256\nrate_iops={STEADY_RATE}\nsize={}\n", size / 4);
        let readers =
            format!("rw=read\nbs=4k\nbatch=256\nnumjobs=8\npartitions=8\nsize={}\n", size / 2);
        format!(
            "[global]\ntime_based\nramp_time={ramp}\nruntime={runtime}\ngroup_reporting\nnew_group\n\
             [writer alone]\n{writer}[readers alone]\nstonewall\n{readers}\
             [writer]\nstonewall\n{writer}[readers]\n{readers}"
        )
    }

    /// Fills a store, once, in a process that is then killed.
    fn killed(&self, name: &str) -> Result<Contender> {
        let (size, original) = (self.settings.size, format!("{WORK}/{name}.killed"));
        Child::Probe(format!("fill {name} {original} --size={size}")).run(self.folder)?;
        // So that no writeback runs beside an open.
        files::evict(&self.folder.join(original))?;
        let open = Child::Probe(format!("open {name} {WORK}/{name} --size={size}"));
        Ok(Contender { reopens: true, ..Contender::new(name, open) })
    }

    /// fio's ways to keep `depth` transfers in flight. psync needs a thread for each.
    fn fio(&mut self, load: &str, bs: &str, depth: u64, size: u64) -> Result<Vec<Contender>> {
        // Each thread has a part of its own, so that none overwrites what another has in flight.
        let part = size / depth / MIB * MIB;
        let contender = |&ioengine: &&str| {
            let spread = match ioengine {
                "psync" => format!("--numjobs={depth} --size={part} --offset_increment={part}"),
                _ => format!("--iodepth={depth} --size={size}"),
            };
            let child =
                fio(&format!("--ioengine={ioengine} {load} --bs={bs} {spread} --group_reporting"));
            Contender::new(&format!("{FIO} {ioengine}"), child)
        };
        Ok(self.ioengines()?.iter().map(contender).collect())
    }

    fn ioengines(&mut self) -> Result<&[&'static str]> {
        // fio shows the limit of a device, and tmpfs has none.
        if self.ioengines.is_none() && self.settings.has(FIO) && !self.place.in_memory {
            let size = self.settings.size;
            fio(&format!("--rw=write --bs=1m --size={size} --end_fsync=1")).run(self.folder)?;
            let works = |ioengine: &&str| {
                let tried = fio(&format!("--ioengine={ioengine} --size=4k")).run(self.folder);
                tried
                    .inspect_err(|error| output::note(format_args!("leaving out {error:#}")))
                    .is_ok()
            };
            self.ioengines = Some(
                ["psync"]
                    .into_iter()
                    .chain(["io_uring", "libaio"].into_iter().filter(works))
                    .collect(),
            );
        }
        Ok(self.ioengines.as_deref().unwrap_or_default())
    }
}

/// The options that keep [`IN_FLIGHT`] records in flight. A peer that blocks gets them as one batch.
fn pipeline(engine: &str) -> String {
    match engine {
        BARELOG => format!("--iodepth={IN_FLIGHT}"),
        RAFT_LOG => {
            format!("--iodepth={RAFT_LOG_BATCHES} --batch={}", IN_FLIGHT / RAFT_LOG_BATCHES)
        }
        _ => format!("--batch={IN_FLIGHT}"),
    }
}

fn fio(arguments: &str) -> Child {
    Child::Fio(format!("--name=limit --filename={FIO_FILE} --direct=1 {arguments}"))
}
