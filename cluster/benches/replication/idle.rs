//! What partitions cost while nobody uses them, and how soon many of them fail over.
//!
//! Each partition gets a record, which is read back. Each figure is that of the costliest node.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use barelog_client::Client;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use crate::nodes::Nodes;
use crate::process::Process;
use crate::report::figure;

const CALLERS: usize = 64;
/// Two periods of an idle primary's heartbeats.
const WATCH: Duration = Duration::from_secs(20);

pub(crate) async fn measure(dir: &Path) -> Result<()> {
    for partitions in [1, 1000] {
        println!("Partitions: {partitions}");
        let mut nodes = Nodes::start(dir).await?;
        let (client, started) = (nodes.client()?, Instant::now());
        write_to_each(&client, partitions, 0).await?;
        figure("to make, write and read them all, s", started.elapsed().as_secs_f64());

        sleep(Duration::from_secs(3)).await;
        let of_each = |look: fn(&Process) -> Result<f64>| -> Result<Vec<f64>> {
            nodes.processes.iter().map(look).collect()
        };
        let before = of_each(Process::cpu_seconds)?;
        sleep(WATCH).await;
        let used = of_each(Process::cpu_seconds)?.into_iter().zip(before).map(|(a, b)| a - b);
        figure("idle, percent of a core", 100.0 * used.fold(0.0, f64::max) / WATCH.as_secs_f64());
        figure("resident, MiB", of_each(Process::resident_mib)?.into_iter().fold(0.0, f64::max));

        let killed = Instant::now();
        nodes.processes[1].kill();
        write_to_each(&client, partitions, 1).await?;
        figure("to write and read them all after a node's kill, s", killed.elapsed().as_secs_f64());
    }
    Ok(())
}

async fn write_to_each(client: &Client, partitions: usize, offset: u64) -> Result<()> {
    let write = async |number| {
        let (name, log) = (format!("log-{number}"), client.partition(&format!("log-{number}"))?);
        log.append_at(offset, &[&name]).await?;
        ensure!(log.get(offset).await?.is_some_and(|record| record == name), "{name} differs");
        Ok(())
    };
    stream::iter(0..partitions).map(write).buffer_unordered(CALLERS).try_collect().await
}
