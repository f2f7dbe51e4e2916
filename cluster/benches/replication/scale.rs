//! What the most nodes cost.
//!
//! All nodes share this machine, so each has the least memory, and there are only as many partitions as two
//! cores can carry. Each gets a record. Then a node is killed for good, and its replicas are made again.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use barelog_client::Overview;

use crate::idle::{idle_cost, write_to_each};
use crate::nodes::Plan;
use crate::process::until;
use crate::report::figure;

const NODES: usize = 64;
const PARTITIONS: usize = 1000;
const FLAGS: &[&str] = &[
    "--replicas=3",
    "--replace-after=20",
    "--memory=128MiB",
    "--max-body=1MiB",
    "--threads=1",
    "--election-timeout=2",
    "--stall-timeout=30",
];

pub(crate) async fn measure(dir: &Path) -> Result<()> {
    println!("Nodes: {NODES}");
    let mut nodes = Plan { count: NODES, flags: FLAGS, ..Plan::USUAL }.start(dir).await?;
    let client = nodes.client()?;
    idle_cost(&nodes, &client, 1).await?;
    idle_cost(&nodes, &client, PARTITIONS).await?;
    let rests = async |is_done: fn(&Overview) -> bool| {
        let look = async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            client.overview().await.ok().filter(|now| {
                now.settled
                    && now.unavailable.is_empty()
                    && now.under_replicated.is_empty()
                    && is_done(now)
            })
        };
        until("the moves to end", look).await
    };
    print_spread(&rests(|_| true).await?);

    println!("A node is killed for good");
    let killed = Instant::now();
    nodes.processes[0].kill();
    let whole = rests(|now| now.nodes[0].replicas == 0).await?;
    figure("until all are whole, with 20 s of waiting, s", killed.elapsed().as_secs_f64());
    print_spread(&whole);
    ensure!(
        whole.nodes.iter().map(|node| node.replicas).sum::<u64>() == 3 * PARTITIONS as u64,
        "replicas are missing"
    );
    write_to_each(&client, PARTITIONS).await.map(drop)
}

fn print_spread(overview: &Overview) {
    let counts =
        || overview.nodes.iter().filter(|node| node.state == "up").map(|node| node.replicas);
    figure("the fewest replicas of a node", counts().min().unwrap_or(0));
    figure("the most", counts().max().unwrap_or(0));
}
