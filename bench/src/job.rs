//! What to run: a job's options, with their defaults settled and checked against each other.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use barelog::limits::MAX_PAYLOAD;
use barelog::{IoMode, Locator};

use crate::block_sizes::BlockSizes;
use crate::direction::Direction;
use crate::distribution::Distribution;
use crate::engine_kind::Engine;
use crate::filename::Filename;
use crate::logs::LogOptions;
use crate::options::{IoEngine, Options, spelling};
use crate::output;
use crate::pace::Rate;
use crate::pattern::Pattern;
use crate::units::{Amount, MIB};
use crate::values::Verify;
use crate::verify_pattern::VerifyPattern;

/// A store of this size reaches half its retained capacity before it runs short of space, so its
/// checkpoints come as they do in one without a cap.
const DEFAULT_SIZE: u64 = 1024 * MIB;
const SMALLEST_SIZE: u64 = 4 * MIB;
/// So that no sum of sizes or offsets overflows.
const LARGEST_SIZE: u64 = 1 << 50;
/// An allowance for the framing of a record.
const FRAMING: u64 = 16;
/// For appends, which have no end of their own.
const DEFAULT_RUNTIME: Duration = Duration::from_secs(10);

/// One load on one target. The fields are explained at their [`Options`].
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    /// Its place among the run's jobs.
    pub(crate) number: usize,
    /// The jobs of one stage run at the same time.
    pub(crate) stage: usize,
    pub(crate) group: usize,
    pub(crate) group_reporting: bool,
    pub(crate) engine: Engine,
    pub(crate) filename: Filename,
    pub(crate) io: IoMode,
    pub(crate) polled: bool,
    pub(crate) rw: Pattern,
    pub(crate) read_percent: usize,
    /// The bytes from the end of a sequential block to the start of the next.
    pub(crate) skip: i64,
    /// The size of a record, or the least size of a block.
    pub(crate) bs: u64,
    /// For reads and for writes. They are the same unless the job has both.
    pub(crate) sizes: [BlockSizes; 2],
    pub(crate) numjobs: usize,
    pub(crate) iodepth: usize,
    pub(crate) batch: usize,
    pub(crate) partitions: usize,
    pub(crate) size: Option<Amount>,
    pub(crate) fill_device: bool,
    pub(crate) io_size: Option<Amount>,
    pub(crate) number_ios: Option<u64>,
    pub(crate) offset: Amount,
    pub(crate) offset_increment: Amount,
    pub(crate) runtime: Option<Duration>,
    /// `None` if only the runtime ends it.
    pub(crate) passes: Option<u64>,
    pub(crate) startdelay: [Duration; 2],
    pub(crate) ramp_time: Duration,
    pub(crate) write_limit: Option<u64>,
    /// For reads and for writes. A direction that the job lacks has none.
    pub(crate) rates: [Rate; 2],
    pub(crate) sync: bool,
    pub(crate) writes_per_flush: Option<usize>,
    pub(crate) end_fsync: bool,
    pub(crate) verify: bool,
    pub(crate) verify_pattern: Option<VerifyPattern>,
    pub(crate) has_checksums: bool,
    pub(crate) reads_back: bool,
    /// For reads and for writes.
    pub(crate) distributions: [Distribution; 2],
    pub(crate) random_map: bool,
    pub(crate) seed: u64,
    pub(crate) logs: LogOptions,
}

impl Job {
    pub(crate) fn from_command_line(mut options: Options) -> Result<Self, String> {
        let (rw, _) = options.rw.ok_or("give a job file, or --rw and --filename")?;
        options.engine.get_or_insert(IoEngine::Own(Engine::Barelog));
        options.name.get_or_insert_with(|| spelling(&rw));
        options.time_based.get_or_insert(options.runtime.is_some_and(|time| !time.is_zero()));
        options.group_reporting.get_or_insert(true);
        Self::new(options)
    }

    /// Takes fio's defaults, and says what is wrong before the target is touched.
    pub(crate) fn new(options: Options) -> Result<Self, String> {
        let on = |flag: Option<bool>| flag == Some(true);
        let name = options.name.unwrap_or_default();
        let (rw, skip) = options.rw.unwrap_or((Pattern::Read, 0));
        let fallback = if rw == Pattern::Append {
            IoEngine::Own(Engine::Barelog)
        } else {
            IoEngine::Synchronous
        };
        let io_engine = options.engine.unwrap_or(fallback);
        let engine = if let IoEngine::Own(engine) = io_engine { engine } else { Engine::Block };
        let rw = if rw == Pattern::Write && engine != Engine::Block { Pattern::Append } else { rw };
        let note = |text| output::note(format_args!("{name:?}: {text}"));

        let mut iodepth = options.iodepth;
        if io_engine == IoEngine::Synchronous && iodepth > 1 {
            note("the ioengine is synchronous, so as in fio the iodepth is 1");
            iodepth = 1;
        }
        let is_fios = matches!(io_engine, IoEngine::Synchronous | IoEngine::Queued);
        match (engine, options.direct.or(options.buffered.map(|buffered| !buffered))) {
            (Engine::Barelog | Engine::Block, direct) if !direct.unwrap_or(!is_fios) => {
                note("the block layer has no page cache, so this runs as with direct=1");
            }
            (Engine::Barelog | Engine::Block, _) | (_, None | Some(false)) => {}
            _ => {
                return Err(
                    "this --engine uses the page cache; leave --direct and --buffered out".into()
                );
            }
        }
        let filename = match (options.filename, options.directory) {
            _ if io_engine == IoEngine::Null => Filename::Null,
            (Some(Filename::Device(Locator::Path(path))), Some(folder)) => folder.join(path).into(),
            (filename, _) => filename.ok_or("give the target with --filename")?,
        };
        let appends = rw == Pattern::Append;
        let runtime = match options.runtime.filter(|time| !time.is_zero()) {
            None if on(options.time_based) => return Err("--time_based needs a --runtime".into()),
            None if appends && options.runtime.is_some() => {
                return Err("appends need a --runtime above zero".into());
            }
            None if appends => Some(DEFAULT_RUNTIME),
            runtime => runtime,
        };
        if appends && options.loops > 1 {
            return Err("appends make no passes; give --runtime in place of --loops".into());
        }
        let read_percent = match rw {
            Pattern::Read | Pattern::Randread => 100,
            Pattern::Append | Pattern::Write | Pattern::Randwrite => 0,
            Pattern::Rw | Pattern::Randrw => {
                options.rwmixwrite.map_or(options.rwmixread, |writes| 100 - writes)
            }
        };
        // A direction that the job lacks takes after the other, so that it constrains nothing.
        let directions = match read_percent {
            0 => [Direction::Write; 2],
            100 => [Direction::Read; 2],
            _ => Direction::TRANSFERS,
        };
        let sizes = directions.map(|direction| options.sizes.of(direction));
        let distributions = directions.map(|it| options.random_distribution[it as usize].clone());
        let mut rates = [Rate::default(); 2];
        for direction in directions {
            rates[direction as usize] =
                options.rates.of(direction, sizes[direction as usize].least)?;
        }
        let bs = sizes[0].least.min(sizes[1].least);
        let random_map = !on(options.norandommap)
            && distributions == [Distribution::Uniform, Distribution::Uniform]
            && sizes.iter().all(|sizes| sizes.least == bs && sizes.align == bs);
        let verify = match (options.verify, &options.verify_pattern) {
            (Some(Verify::Pattern), None) => {
                return Err("--verify=pattern needs a --verify_pattern".into());
            }
            (None, Some(_)) => Verify::Checksum,
            (verify, _) => verify.unwrap_or(Verify::Off),
        };
        let job = Self {
            name,
            description: options.description,
            number: 0,
            stage: 0,
            group: 0,
            group_reporting: on(options.group_reporting),
            engine,
            filename,
            io: options.io,
            polled: on(options.polled),
            rw,
            read_percent,
            skip,
            bs,
            sizes,
            numjobs: options.numjobs,
            iodepth,
            batch: options.batch,
            partitions: options.partitions,
            size: options.size,
            fill_device: on(options.fill_device),
            io_size: options.io_size.filter(|amount| amount.of(100) > 0),
            number_ios: options.number_ios.filter(|&ios| ios > 0),
            offset: options.offset,
            offset_increment: options.offset_increment,
            runtime,
            passes: (!appends && !on(options.time_based)).then_some(options.loops as u64),
            startdelay: options.startdelay,
            ramp_time: options.ramp_time,
            write_limit: options.write_limit,
            rates,
            sync: options.sync,
            writes_per_flush: [options.fsync, options.fdatasync]
                .into_iter()
                .filter(|&n| n > 0)
                .min(),
            end_fsync: on(options.end_fsync),
            verify: verify != Verify::Off,
            verify_pattern: options.verify_pattern.filter(|_| verify != Verify::Off),
            has_checksums: verify == Verify::Checksum,
            reads_back: verify != Verify::Off && options.do_verify != Some(false),
            distributions,
            random_map,
            logs: options.logs,
            seed: if options.randrepeat == Some(false) { fastrand::u64(..) } else { 0 },
        };
        job.check()?;
        Ok(job)
    }

    fn check(&self) -> Result<(), String> {
        if self.largest_block().saturating_mul(self.batch as u64) > MAX_PAYLOAD as u64 {
            let limit = MAX_PAYLOAD as u64 / MIB;
            return Err(format!("--bs times --batch is over the limit of {limit}m; lower one"));
        }
        if [self.size(), self.offset.of(0), self.offset_increment.of(0)]
            .iter()
            .any(|&n| n > LARGEST_SIZE)
        {
            return Err("--size and --offset may be at most 1p".into());
        }
        if self.rw == Pattern::Append && self.size() < self.least_size() {
            let least = self.least_size().div_ceil(MIB);
            return Err(format!("--size is too small for this load; give at least {least}m"));
        }
        if self.polled
            && (self.numjobs > 1 || self.engine != Engine::Barelog || self.rw != Pattern::Append)
        {
            return Err("--polled needs --engine barelog, --rw append and --numjobs 1".into());
        }
        if self.verify && self.filename.is_lossy() {
            return Err(
                "the null device keeps nothing, nor does a lossy model; leave --verify out".into(),
            );
        }
        if self.write_limit.is_some() && self.rw != Pattern::Append {
            return Err("--write_limit needs --rw append".into());
        }
        if self.rw == Pattern::Append && (self.io_size.is_some() || self.number_ios.is_some()) {
            return Err("appends make no passes; give --runtime or --write_limit in place of \
                        --io_size and --number_ios"
                .into());
        }
        Ok(())
    }

    pub(crate) fn largest_block(&self) -> u64 {
        self.sizes[0].most.max(self.sizes[1].most)
    }

    /// Whether all I/Os have the size `bs`, and lie at its multiples.
    pub(crate) fn has_one_size(&self) -> bool {
        self.sizes.iter().all(|sizes| sizes.is_plain() && sizes.least == self.bs)
            && self.skip.unsigned_abs().is_multiple_of(self.bs)
    }

    /// The pattern, if the job's blocks hold nothing else.
    pub(crate) fn bare_pattern(&self) -> Option<&VerifyPattern> {
        self.verify_pattern.as_ref().filter(|_| !self.has_checksums)
    }

    pub(crate) fn is_paced(&self) -> bool {
        self.rates.iter().any(|rate| rate.offered.is_some())
    }

    /// The bytes of an append, of a record that is read, or of the least block.
    pub(crate) fn operation_bytes(&self) -> u64 {
        if self.rw == Pattern::Append { self.append_bytes() as u64 } else { self.bs }
    }

    /// Each thread has random numbers of its own for each purpose.
    pub(crate) fn seed_for(&self, purpose: &str, thread: usize) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, self.number, thread, purpose).hash(&mut hasher);
        hasher.finish()
    }

    /// The bytes of the working set, unless they depend on the target's size.
    pub(crate) fn size(&self) -> u64 {
        match self.size {
            Some(Amount::Bytes(bytes)) => bytes,
            _ => DEFAULT_SIZE.max(self.least_size()),
        }
    }

    /// The payload of one append.
    pub(crate) fn append_bytes(&self) -> usize {
        self.bs as usize * self.batch
    }

    /// About what a record takes on the device.
    pub(crate) fn record_footprint(&self) -> u64 {
        self.bs + FRAMING
    }

    /// Each thread may be one append ahead of its trim, and admission reserves an append twice.
    /// The WAL and the records that are kept take about half of a small store.
    pub(crate) fn least_size(&self) -> u64 {
        let appends = self.numjobs as u64 + 2;
        SMALLEST_SIZE.max(3 * appends * self.batch as u64 * self.record_footprint())
    }

    /// The numbers of a thread's partitions. Threads share only if there are too few to go round.
    pub(crate) fn partitions_of(&self, thread: usize) -> impl Iterator<Item = usize> {
        (thread % self.partitions..self.partitions).step_by(self.numjobs)
    }
}
