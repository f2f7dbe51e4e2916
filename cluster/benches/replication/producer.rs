//! One ordered producer of small records, beside a local store on the same disk.
//!
//! The local store has 4,096 appends in flight. The producer has its default settings, and every record's
//! offset is checked. It runs on three nodes, and again with 10 ms of round trip between all hosts, through
//! relays that share the cores. Each run has a new store or cluster, and a second of warm-up.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use barelog::{Options, Store};
use barelog_client::{ConsumerOptions, Partition, ProducerOptions, Receipt};
use futures_util::FutureExt;

use crate::load::noise;
use crate::nodes::Plan;
use crate::process::cpu_seconds_of;
use crate::report::{Samples, Target, claim, figure};

const RECORD: usize = 256;
const IN_FLIGHT: usize = 4096;
const WARM_UP: Duration = Duration::from_secs(1);
const ROUND_TRIP: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Figures {
    produced: Samples,
    consumed: Samples,
    cpu: Samples,
}

pub(crate) async fn measure(dir: &Path, rounds: u16, time: Duration) -> Result<()> {
    println!("One ordered producer, {RECORD} B");
    let (mut local, mut near, mut far) =
        (Samples::default(), Figures::default(), Figures::default());
    for _ in 0..rounds {
        local.add(local_rate(dir, time)?);
        near.add(dir, Plan::USUAL, time).await?;
        far.add(dir, Plan { round_trip: Some(ROUND_TRIP), ..Plan::USUAL }, time).await?;
    }
    figure("a local store: records/s", &local);
    for (name, figures) in [("three nodes", &near), ("10 ms apart", &far)] {
        figure(&format!("{name}: records/s"), &figures.produced);
        figure(&format!("{name}: CPU of the nodes per record, µs"), &figures.cpu);
        figure(&format!("{name}: a consumer's records/s"), &figures.consumed);
    }
    claim(
        "three nodes, to the local store",
        near.produced.median() / local.median(),
        Target::AtLeast(0.25),
    );
    claim(
        "10 ms apart, to three nodes",
        far.produced.median() / near.produced.median(),
        Target::AtLeast(0.5),
    );
    Ok(())
}

fn local_rate(dir: &Path, time: Duration) -> Result<f64> {
    let folder = tempfile::tempdir_in(dir)?;
    let store = Store::create(folder.path().join("local"), Options::default())?;
    let (mut writer, record) = (store.partition("log")?.writer(), noise(RECORD));
    let mut run = |time| {
        let (started, mut count, mut tokens) =
            (Instant::now(), 0, VecDeque::<barelog::Token>::new());
        while count % IN_FLIGHT > 0 || started.elapsed() < time {
            if tokens.len() == IN_FLIGHT {
                tokens.pop_front().map(|token| token.wait()).transpose()?;
            }
            tokens.push_back(writer.append(&record)?);
            count += 1;
        }
        tokens.pop_back().map(|token| token.wait()).transpose()?;
        anyhow::Ok(count as f64 / started.elapsed().as_secs_f64())
    };
    let rate = run(WARM_UP).and_then(|_| run(time))?;
    store.close()?;
    Ok(rate)
}

impl Figures {
    async fn add(&mut self, dir: &Path, plan: Plan, time: Duration) -> Result<()> {
        let nodes = plan.start(dir).await?;
        let log = nodes.client()?.partition("log")?;
        let first = produce(&log, 0, WARM_UP).await?;
        let (started, cpu_before) = (Instant::now(), cpu_seconds_of(&nodes.processes)?);
        let end = produce(&log, first, time).await?;
        self.produced.add((end - first) as f64 / started.elapsed().as_secs_f64());
        self.cpu.add((cpu_seconds_of(&nodes.processes)? - cpu_before) * 1e6 / (end - first) as f64);

        let (started, mut consumer) =
            (Instant::now(), log.consumer(ConsumerOptions::default()).await?);
        while consumer.position() < end {
            let (offset, record) = (consumer.position(), consumer.next().await?);
            ensure!(record.data.starts_with(&offset.to_be_bytes()), "record {offset} is another");
        }
        self.consumed.add(end as f64 / started.elapsed().as_secs_f64());
        Ok(())
    }
}

/// Each record begins with the offset that it should get. Returns the offset after the last.
pub(crate) async fn produce(log: &Partition, first: u64, time: Duration) -> Result<u64> {
    let (mut producer, mut record) = (log.producer(ProducerOptions::default()), noise(RECORD));
    let (started, mut next, mut receipts) = (Instant::now(), first, VecDeque::<Receipt>::new());
    loop {
        let is_over = started.elapsed() >= time;
        if is_over {
            producer.flush().await?;
        }
        while let Some(stored) = receipts.front_mut().and_then(FutureExt::now_or_never) {
            ensure!(stored? == next - receipts.len() as u64, "a record is out of order");
            receipts.pop_front();
        }
        if is_over {
            return Ok(next);
        }
        for _ in 0..IN_FLIGHT {
            record[..8].copy_from_slice(&next.to_be_bytes());
            receipts.push_back(producer.send(&record).await?);
            next += 1;
        }
    }
}
