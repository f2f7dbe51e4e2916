//! What encryption, compression and a follower in another process cost a store's owner, each beside
//! a plain store under the same load.
//!
//! ```text
//! cargo bench -p barelog-bench --bench features [-- WORD]
//! ```
//!
//! WORD selects the lines that have it. The text is the lines of the file that `BARELOG_TEXT` names,
//! and otherwise the manual.

use std::collections::VecDeque;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use anyhow::{Result, ensure};
use barelog::{Compression, Error, Key, Options, Store, Token, Writer};
use barelog_nvme::DeviceOptions;
use barelog_nvme::null::{Model, open_modelled};

use self::Data::{Lines, Noise, Text};
use self::Feature::{Compressed, Encrypted, Followed};

const ROUNDS: usize = 7;
const WARM_UP: Duration = Duration::from_millis(200);
const MEASURED: Duration = Duration::from_millis(400);
/// The payload that the store keeps. A trim drops what is older.
const KEPT: usize = 128 << 20;
/// The records are taken from so many bytes, over and over. No codec looks back that far.
const SOURCE: usize = 8 << 20;
/// In bytes a second, as of a cheap volume in a cloud.
const SLOW_BANDWIDTH: u64 = 125_000_000;

#[derive(Clone, Copy, Debug)]
enum Data {
    /// Records of this length.
    Noise(usize),
    Text(usize),
    Lines,
}

#[derive(Clone, Copy, Debug)]
enum Feature {
    Encrypted,
    Compressed(Compression),
    /// Another process reads the first partition as it grows.
    Followed,
}

struct Load {
    title: &'static str,
    data: Data,
    threads: usize,
    partitions: usize,
    /// The records in a submission, and the submissions in flight, for each thread.
    batch: usize,
    depth: usize,
    features: &'static [Feature],
    /// Whether it runs on the modelled drive, with [`SLOW_BANDWIDTH`], and not on the disk.
    is_slow: bool,
}

const ON_NOISE: &[Feature] = &[Encrypted, Compressed(Compression::Lz4), Followed];
const ON_TEXT: &[Feature] = &[Compressed(Compression::Lz4), Compressed(Compression::Zstd)];
const LONE: Load = Load {
    title: "1 thread, 256 B",
    data: Noise(256),
    threads: 1,
    partitions: 1,
    batch: 1,
    depth: 1,
    features: ON_NOISE,
    is_slow: false,
};
const LOADS: [Load; 11] = [
    LONE,
    Load { title: "64 threads, 256 B", threads: 64, ..LONE },
    Load { title: "4,096 × 256 B in flight", depth: 4096, ..LONE },
    Load { title: "the same over 64 partitions", depth: 4096, partitions: 64, ..LONE },
    Load { title: "batches of 1,024 × 256 B", batch: 1024, ..LONE },
    Load { title: "16 threads, 4 KiB", data: Noise(4096), threads: 16, ..LONE },
    Load { title: "8 threads, 1 MiB", data: Noise(1 << 20), threads: 8, ..LONE },
    Load {
        title: "text, batches of 4,096 lines",
        data: Lines,
        batch: 4096,
        features: ON_TEXT,
        ..LONE
    },
    Load {
        title: "text, 4,096 lines in flight",
        data: Lines,
        depth: 4096,
        features: ON_TEXT,
        ..LONE
    },
    Load {
        title: "text, 8 threads, 128 KiB",
        data: Text(128 << 10),
        threads: 8,
        features: ON_TEXT,
        ..LONE
    },
    Load {
        title: "text, batches, 125 MB/s model",
        data: Lines,
        batch: 4096,
        depth: 2,
        features: ON_TEXT,
        is_slow: true,
        ..LONE
    },
];

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|word| word != "--bench"));
    if let [flag, path] = &arguments[..]
        && flag == "--follow"
    {
        return follow(path.as_ref());
    }
    let (noise, text) = (Vec::from_iter((0..SOURCE).map(|_| fastrand::u8(..))), text()?);
    println!(
        "The median of {ROUNDS} rounds\n{:30}{:18}{:>12}{:>8}{:>8}{:>8}{:>18}",
        "", "", "plain, MB/s", "ratio", "lowest", "highest", "stored / payload"
    );
    for load in LOADS {
        let records: Vec<&[u8]> = match load.data {
            Noise(length) => noise.chunks_exact(length).collect(),
            Text(length) => text.chunks_exact(length).collect(),
            Lines => text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).collect(),
        };
        for &feature in load.features {
            let title = format!("{:30}{:18}", load.title, format!("{feature:?}"));
            if arguments.iter().all(|word| title.contains(word)) {
                println!("{title}{}", compare(&load, feature, &records)?);
            }
        }
    }
    Ok(())
}

fn text() -> Result<Vec<u8>> {
    let manual = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").read_dir();
    let text = match env::var_os("BARELOG_TEXT") {
        Some(path) => fs::read(path)?,
        None => manual()?.flatten().flat_map(|page| fs::read(page.path())).flatten().collect(),
    };
    ensure!(text.len() >= 128 << 10, "the text must have 128 KiB, or a codec would see it repeat");
    Ok(text.into_iter().cycle().take(SOURCE).collect())
}

fn compare(load: &Load, feature: Feature, records: &[&[u8]]) -> Result<String> {
    let (mut plain, mut ratios, mut stored) = (Vec::new(), Vec::new(), 0.0);
    for round in 0..ROUNDS {
        let mut rates = [0.0; 2];
        // Each comes first in turn.
        for which in [round % 2, 1 - round % 2] {
            let (rate, share) = measure(load, (which == 1).then_some(feature), records)?;
            (rates[which], stored) = (rate, if which == 1 { share } else { stored });
        }
        plain.push(rates[0] / 1e6);
        ratios.push(rates[1] / rates[0]);
    }
    [&mut plain, &mut ratios].into_iter().for_each(|all| all.sort_by(f64::total_cmp));
    let (plain, [median, lowest, highest]) =
        (plain[ROUNDS / 2], [ROUNDS / 2, 0, ROUNDS - 1].map(|at| ratios[at]));
    Ok(format!("{plain:12.1}{median:8.2}{lowest:8.2}{highest:8.2}{stored:18.2}"))
}

/// The durable payload in bytes a second, and what the store holds for each byte of it.
fn measure(load: &Load, feature: Option<Feature>, records: &[&[u8]]) -> Result<(f64, f64)> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("features.barelog");
    let key = matches!(feature, Some(Encrypted)).then(|| Key::new(&[7; 32]));
    // A WAL that grew would do so during the measurement.
    let options = Options::default().overwrite(true).wal_size(64 << 20);
    let options = key.into_iter().fold(options, Options::key);
    let store = if load.is_slow {
        let mut model = Model::default();
        model.bandwidth = SLOW_BANDWIDTH;
        Store::create(open_modelled(1 << 30, &model, &DeviceOptions::default())?, options)?
    } else {
        Store::create(&path, options)?
    };
    let writer = |number: usize| -> Result<Writer> {
        let mut writer = store.partition(&number.to_string())?.writer();
        let compression =
            if let Some(Compressed(codec)) = feature { codec } else { Compression::None };
        writer.set_compression(compression)?.wait()?;
        Ok(writer)
    };
    let mut writers =
        (0..load.threads * load.partitions).map(writer).collect::<Result<Vec<_>>>()?;
    let follower = matches!(feature, Some(Followed)).then(|| start_follower(&path)).transpose()?;

    let (bytes, is_over) = (&AtomicU64::new(0), &AtomicBool::new(false));
    let rate = thread::scope(|scope| {
        let start = |writers| scope.spawn(move || append(load, writers, records, bytes, is_over));
        let threads = Vec::from_iter(writers.chunks_mut(load.partitions).map(start));
        thread::sleep(WARM_UP);
        let (before, began) = (bytes.load(Relaxed), Instant::now());
        thread::sleep(MEASURED);
        let rate = (bytes.load(Relaxed) - before) as f64 / began.elapsed().as_secs_f64();
        is_over.store(true, Relaxed);
        threads.into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))?;
        anyhow::Ok(rate)
    })?;
    if let Some(mut follower) = follower {
        ensure!(follower.try_wait()?.is_none(), "the follower has ended early");
        follower.kill()?;
        follower.wait()?;
    }
    store.checkpoint()?.wait()?;
    let first = &store.info()?.partitions[0];
    let kept = store.existing_partition(&first.name)?.read(..);
    let payload = kept.map(|record| Ok(record?.len())).sum::<Result<usize>>()?;
    store.close()?;
    if !load.is_slow {
        fs::remove_file(path)?;
    }
    Ok((rate, first.bytes as f64 / payload as f64))
}

/// Appends to each writer in turn, and adds what becomes durable to `bytes`.
fn append(
    load: &Load,
    writers: &mut [Writer],
    records: &[&[u8]],
    bytes: &AtomicU64,
    is_over: &AtomicBool,
) -> Result<()> {
    let kept = (records.len() * (KEPT / SOURCE) / (load.threads * load.partitions)) as u64;
    let (mut in_flight, mut trimmed) = (VecDeque::<(Token, usize)>::new(), vec![0; writers.len()]);
    for (batch, which) in records.chunks_exact(load.batch).cycle().zip((0..writers.len()).cycle()) {
        let token = match batch {
            [record] => writers[which].append(record)?,
            _ => writers[which].append_many(batch)?,
        };
        if token.offset() > trimmed[which] + kept + kept / 4 {
            trimmed[which] = token.offset() - kept;
            drop(writers[which].trim(trimmed[which])?);
        }
        in_flight.push_back((token, batch.iter().map(|record| record.len()).sum()));
        if in_flight.len() == load.depth {
            let (token, length) = in_flight.pop_front().expect("the depth is at least 1");
            token.wait()?;
            bytes.fetch_add(length as u64, Relaxed);
        }
        if is_over.load(Relaxed) {
            break;
        }
    }
    Ok(())
}

/// Returns once it has opened the store.
fn start_follower(path: &Path) -> Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    let mut child = command.arg("--follow").arg(path).stdout(Stdio::piped()).spawn()?;
    io::Read::read_exact(child.stdout.as_mut().expect("it is piped"), &mut [0])?;
    Ok(child)
}

fn follow(path: &Path) -> Result<()> {
    let partition =
        Store::open(path, Options::default().read_only(true))?.existing_partition("0")?;
    println!();
    loop {
        match partition.read(..).follow().try_for_each(|record| record.map(drop)) {
            Err(Error::Trimmed { .. }) => {}
            ended => return Ok(ended?),
        }
    }
}
