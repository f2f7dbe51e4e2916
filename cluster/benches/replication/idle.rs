//! What partitions cost while nobody uses them, and how soon the most that a cluster holds fail over.
//!
//! Each partition gets a record, which is read back. Each cost is that of the costliest node. A node is
//! killed twice: once while a single caller waits, and once while callers write to all partitions.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use barelog_client::Client;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use crate::nodes::Nodes;
use crate::process::{Process, metric, until};
use crate::report::{Target, claim, figure};

const PARTITIONS: usize = 10_000;
const CALLERS: usize = 64;
/// Groups are parked by then.
const SETTLE: Duration = Duration::from_secs(8);
const WATCH: Duration = Duration::from_secs(10);
const VICTIM: usize = 1;

pub(crate) async fn measure(dir: &Path) -> Result<()> {
    let mut nodes = Nodes::start(dir).await?;
    let client = nodes.client()?;
    let one = idle_cost(&nodes, &client, 1).await?;
    client.partition("log-0")?.delete().await?;
    let many = idle_cost(&nodes, &client, PARTITIONS).await?;
    claim(
        "for each idle partition, KiB",
        1024.0 * (many - one) / PARTITIONS as f64,
        Target::AtMost(64.0),
    );

    println!("A node is killed, and one caller writes to partitions that it led");
    let mut led = client.status().await?.partitions;
    led.retain(|partition| partition.primary == Some(VICTIM as u64 + 1));
    let killed = Instant::now();
    nodes.processes[VICTIM].kill();
    let mut longest = Duration::ZERO;
    // The last in the queue of elections, and others while that queue is being worked off.
    for partition in led.iter().rev().step_by(led.len() / 10) {
        let asked = Instant::now();
        client.partition(&partition.name)?.append("waits").await?;
        longest = longest.max(asked.elapsed());
    }
    claim("the longest wait of a write, s", longest.as_secs_f64(), Target::AtMost(3.0));
    until_led(&nodes, &[0, 2], |led| led.iter().sum::<f64>() == PARTITIONS as f64).await?;
    claim("until all have a primary, s", killed.elapsed().as_secs_f64(), Target::AtMost(30.0));

    println!("It is started again");
    let started = Instant::now();
    nodes.restart(VICTIM)?;
    nodes.until_whole().await?;
    figure("until it follows all, s", started.elapsed().as_secs_f64());
    until_led(&nodes, &[VICTIM], |led| led[0] > 0.33 * PARTITIONS as f64).await?;
    figure("until it leads a third, s", started.elapsed().as_secs_f64());

    println!("It is killed again, and {CALLERS} callers write to all partitions");
    let killed = Instant::now();
    nodes.processes[VICTIM].kill();
    let longest = write_to_each(&client, PARTITIONS).await?;
    claim("the longest wait of a write, s", longest.as_secs_f64(), Target::AtMost(3.0));
    claim(
        "until all are written and read, s",
        killed.elapsed().as_secs_f64(),
        Target::AtMost(30.0),
    );
    figure(
        "the most that was ever resident, MiB",
        nodes.processes[0].peak_mib()?.max(nodes.processes[2].peak_mib()?),
    );
    Ok(())
}

/// Returns what is resident, in MiB.
pub(crate) async fn idle_cost(nodes: &Nodes, client: &Client, partitions: usize) -> Result<f64> {
    println!("Partitions: {partitions}");
    let started = Instant::now();
    write_to_each(client, partitions).await?;
    figure("to make, write and read them all, s", started.elapsed().as_secs_f64());
    sleep(SETTLE).await;
    let of_each = |look: fn(&Process) -> Result<f64>| -> Result<Vec<f64>> {
        nodes.processes.iter().map(look).collect()
    };
    let before = of_each(Process::cpu_seconds)?;
    sleep(WATCH).await;
    let used = of_each(Process::cpu_seconds)?.into_iter().zip(before).map(|(a, b)| a - b);
    figure("idle, percent of a core", 100.0 * used.fold(0.0, f64::max) / WATCH.as_secs_f64());
    let resident = of_each(Process::resident_mib)?.into_iter().fold(0.0, f64::max);
    figure("resident, MiB", resident);
    Ok(resident)
}

async fn until_led(
    nodes: &Nodes,
    indexes: &[usize],
    is_enough: impl Fn(&[f64]) -> bool,
) -> Result<()> {
    let look = async || {
        // A scrape visits every group, so it must not crowd the elections out.
        sleep(Duration::from_millis(250)).await;
        let led = stream::iter(indexes)
            .then(|&index| metric(nodes.addresses[index], "barelog_partitions_led"));
        is_enough(&led.try_collect::<Vec<_>>().await.ok()?).then_some(())
    };
    until("the primaries", look).await
}

/// Returns how long the slowest append took.
pub(crate) async fn write_to_each(client: &Client, partitions: usize) -> Result<Duration> {
    let write = async |number| {
        let (name, asked) = (format!("log-{number}"), Instant::now());
        let log = client.partition(&name)?;
        let offset = log.append(&name).await.with_context(|| name.clone())?;
        let took = asked.elapsed();
        ensure!(log.get(offset).await?.is_some_and(|record| record == name), "{name} differs");
        Ok(took)
    };
    let times = stream::iter(0..partitions).map(write).buffer_unordered(CALLERS);
    times.try_fold(Duration::ZERO, async |longest, took| Ok(longest.max(took))).await
}
