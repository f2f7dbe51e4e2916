//! The engine's own cost on its hot paths, with no real device: `cargo bench -p barelog-bench`.
//!
//! Those on a simulated disk include its copy of each byte that it stores or returns.

use std::hint::black_box;
use std::task::Poll;

use barelog::polled::{Core, Cursor, Partition, Token, Writer};
use barelog::{Batch, Error, Options, Store};
use barelog_nvme::{DeviceOptions, Queue, null, sim};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};

const MIB: usize = 1 << 20;
/// Record sizes: two that travel in the WAL, and a body.
const SIZES: [usize; 3] = [256, 4096, MIB];

/// A disk that answers at once and in order.
fn disk() -> Queue {
    let mut config = sim::Config::default();
    (config.size, config.volatile_cache, config.reorders) = (512 << 20, false, false);
    sim::Disk::new(config).open().unwrap()
}

struct Log {
    core: Core,
    partition: Partition,
    writer: Writer,
    record: Vec<u8>,
}

impl Log {
    fn new(record_bytes: usize, options: Options) -> Self {
        let mut core = Core::create(disk(), options).unwrap();
        let partition = core.partition("bench").unwrap();
        let writer = core.writer(partition).unwrap();
        let mut record = vec![0; record_bytes];
        fastrand::Rng::with_seed(1).fill(&mut record);
        Self { core, partition, writer, record }
    }

    fn admit(&mut self, submit: impl Fn(&mut Self) -> barelog::Result<Token>) -> Token {
        loop {
            match submit(self) {
                Err(Error::Busy(_)) => self.core.poll(),
                admitted => return admitted.unwrap(),
            }
        }
    }

    /// Appends records one by one, and returns the offset after them once they are durable.
    fn append(&mut self, count: usize) -> u64 {
        let appends =
            (0..count).map(|_| self.admit(|log| log.core.append(&log.writer, &log.record)));
        let last = appends.reduce(|_, later| later).unwrap();
        self.core.wait_for(&last).unwrap();
        last.offsets().end
    }

    /// Reads to the cursor's end, and returns how many bytes that was.
    fn read(&mut self, mut cursor: Cursor) -> usize {
        let mut bytes = 0;
        loop {
            match self.core.read(&mut cursor) {
                Poll::Ready(Some(record)) => bytes += record.unwrap().len(),
                Poll::Ready(None) => return bytes,
                Poll::Pending => self.core.poll(),
            }
        }
    }
}

/// Groups of 1 MiB, with the checkpoints and trims of a steady state.
fn append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    for size in SIZES {
        let (count, kept) = (MIB / size, (64 * MIB / size) as u64);
        let mut log = None;
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            let log = log.get_or_insert_with(|| Log::new(size, Options::default()));
            bencher.iter(|| {
                let end = log.append(count);
                if end.is_multiple_of(kept) {
                    let _token = log.admit(|log| log.core.trim(&log.writer, end - kept));
                }
            });
        });
    }
}

/// The thread-safe API on the null device: what its lock, its thread and its waits add.
fn store(criterion: &mut Criterion) {
    const RECORDS: u64 = 1024;
    let device = null::open(1 << 30, &DeviceOptions::default()).unwrap();
    let store = Store::create(device, Options::default()).unwrap();
    let writer = |number| store.partition(&format!("bench-{number}")).unwrap().writer();
    let mut writers: Vec<_> = (0..16).map(writer).collect();
    let record = [7; 256];

    let mut group = criterion.benchmark_group("store");
    group.throughput(Throughput::Elements(RECORDS));
    let mut measure = |name: &str, load: &mut dyn FnMut(&mut [barelog::Writer])| {
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                load(&mut writers);
                let purges = writers.iter_mut().map(|writer| writer.purge().unwrap());
                purges.reduce(|_, later| later).unwrap().wait().unwrap();
            });
        });
    };
    measure("each_awaited", &mut |writers| {
        (0..RECORDS).for_each(|_| writers[0].append(&record).unwrap().wait().unwrap());
    });
    measure("pipelined", &mut |writers| {
        (0..RECORDS).for_each(|_| drop(writers[0].append(&record).unwrap()));
    });
    measure("append_many", &mut |writers| {
        drop(writers[0].append_many(&[&record; RECORDS as usize]).unwrap());
    });
    let mut batch = Batch::new();
    measure("batch_across_partitions", &mut |writers| {
        batch.clear();
        for writer in writers.iter().cycle().take(RECORDS as usize) {
            batch.append(writer, &record);
        }
        drop(store.submit(&mut batch).unwrap());
    });
}

fn take_buffer(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("take_buffer");
    let mut pool = disk().pool(64 * MIB);
    for size in [4096, MIB] {
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter(|| pool.take(black_box(size)).unwrap().unwrap());
        });
    }
}

/// Records that a checkpoint has moved to their segment, and that outgrow the cache.
fn read(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("read");
    for size in SIZES {
        let count = 32 * MIB / size;
        let filled = || {
            let mut log = Log::new(size, Options::default().memory_budget(32 << 20));
            log.append(count);
            let checkpoint = log.core.checkpoint().unwrap();
            log.core.wait_for(&checkpoint).unwrap();
            log
        };
        let mut log = None;
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(BenchmarkId::new("sequential", size), |bencher| {
            let log = log.get_or_insert_with(filled);
            bencher.iter(|| assert_eq!(log.read(Cursor::new(log.partition, ..)), count * size));
        });
        let mut random = fastrand::Rng::with_seed(1);
        group.throughput(Throughput::Elements(1));
        group.bench_function(BenchmarkId::new("random", size), |bencher| {
            let log = log.get_or_insert_with(filled);
            bencher.iter(|| {
                let offset = random.u64(..count as u64);
                assert_eq!(log.read(Cursor::new(log.partition, offset..=offset)), size);
            });
        });
    }
}

criterion_group!(benches, append, store, take_buffer, read);
criterion_main!(benches);
