//! What a move costs the writers of other partitions.
//!
//! Four nodes have three replicas of each partition. One holds 1 GiB, and 64 callers each wait for one
//! write of 256 B after another to eight others. A node that has the large one is drained, which has it
//! copied to the fourth. The writers' rate during that copy is set against their rate before and after.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use barelog_client::{Client, Partition};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::load::{self, noise};
use crate::nodes::{Nodes, Plan};
use crate::process::until;
use crate::report::{Samples, Target, claim, figure};

const CALLERS: usize = 64;
const OTHERS: usize = 8;
const MIBS: usize = 1024;
const SLICE: Duration = Duration::from_millis(500);

pub(crate) async fn measure(dir: &Path, rounds: u16, time: Duration) -> Result<()> {
    let plans: [(_, &[_]); 2] = [
        ("the default --move-rate", &["--replicas=3"]),
        ("no limit", &["--replicas=3", "--move-rate=1000GiB"]),
    ];
    for (name, flags) in plans {
        println!("A move of {MIBS} MiB beside {CALLERS} callers, with {name}");
        let (mut kept, mut speed) = (Samples::default(), Samples::default());
        let nodes = Plan { count: 4, flags, ..Plan::USUAL }.start(dir).await?;
        let (client, record) = (nodes.client()?, noise(1 << 20));
        let large = client.partition("large")?;
        stream::iter(0..MIBS)
            .map(|_| large.append(&record))
            .buffer_unordered(8)
            .map_ok(drop)
            .try_collect::<()>()
            .await?;
        for _ in 0..rounds.min(3) {
            let (share, took) = round(&nodes, &client, time).await?;
            kept.add(share);
            speed.add(MIBS as f64 / took.as_secs_f64());
        }
        figure("the move, MiB/s", &speed);
        figure("the writers' rate, to that with no move", &kept);
        claim("its median", kept.median(), Target::AtLeast(0.5));
    }
    Ok(())
}

/// Returns the share of their rate that the writers have kept, and how long the move took.
async fn round(nodes: &Nodes, client: &Client, time: Duration) -> Result<(f64, Duration)> {
    let logs = (0..OTHERS)
        .map(|number| client.partition(&format!("other-{number}")))
        .collect::<Result<Vec<Partition>, _>>()?;
    let record = &noise(256);
    let callers = logs.iter().cycle().take(CALLERS);
    let mut callers: Vec<_> =
        callers.map(|log| async || Ok(log.append(record).await.map(drop)?)).collect();
    let is_settled = async || client.overview().await.ok().filter(|now| now.settled);
    load::run(&mut callers, SLICE).await?;
    until("the shares to be even", is_settled).await?;
    let before = load::run(&mut callers, time).await?.rate();

    let leaving = client.partition("large")?.info().await?.primary.context("it has no primary")?;
    client.set_draining(leaving, true).await?;
    let (started, mut writes) = (Instant::now(), 0);
    while writes == 0 || client.overview().await?.moves.iter().any(|one| one.name == "large") {
        writes += load::run(&mut callers, SLICE).await?.writes();
    }
    let took = started.elapsed();

    until("the drain to end", is_settled).await?;
    let after = load::run(&mut callers, time).await?.rate();
    client.set_draining(leaving, false).await?;
    nodes.until_whole().await?;
    Ok((writes as f64 / took.as_secs_f64() / before.midpoint(after), took))
}
