//! How soon writes resume after a partition's primary fails.
//!
//! Eight callers of one client write all the while. The clock runs from the signal until the same
//! client has an append acknowledged that it began after it. No append may fail, and at the end the
//! partition must hold exactly what was acknowledged.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use barelog_client::Partition;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::load::noise;
use crate::nodes::Nodes;
use crate::report::{Samples, Target, claim, figure};

const CALLERS: usize = 8;
const RECORD: usize = 256;
const PACE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
enum Failure {
    Kill,
    Rejoin,
    RejoinAfterFollower,
    Hang,
}

const FAILURES: [(Failure, &str); 4] = [
    (Failure::Kill, "The primary is killed, and stays away"),
    (Failure::Rejoin, "The primary is killed, and starts again at once"),
    (Failure::RejoinAfterFollower, "A follower restarts, and then the primary"),
    (Failure::Hang, "The primary hangs, with its connections open"),
];

pub(crate) async fn measure(dir: &Path, trials: usize) -> Result<()> {
    for (failure, title) in FAILURES {
        println!("{title}; {trials} trials");
        let (mut nodes, mut seconds) = (Nodes::start(dir).await?, Samples::default());
        let (log, record) = (nodes.client()?.partition("log")?, noise(RECORD));
        let (writes, is_over) = (Cell::new(0), Cell::new(false));
        let append = async || log.append(&record).await.map(|_| writes.update(|count| count + 1));
        append().await?;
        let callers = try_join_all((0..CALLERS).map(async |_| {
            while !is_over.get() {
                append().await?;
                sleep(PACE).await;
            }
            anyhow::Ok(())
        }));
        let all_trials = async {
            for _ in 0..trials {
                // So that the failure meets the timers in any phase.
                sleep(Duration::from_millis(fastrand::u64(500..1000))).await;
                let (primary, failed) = fail(&mut nodes, &log, failure).await?;
                append().await?;
                seconds.add(failed.elapsed().as_secs_f64());
                if matches!(failure, Failure::Kill | Failure::Hang) {
                    nodes.restart(primary)?;
                }
                nodes.until_whole().await?;
            }
            is_over.set(true);
            Ok(())
        };
        tokio::try_join!(callers, all_trials)?;
        let (writes, stored) = (writes.get(), log.info().await?.next_offset);
        ensure!(stored == writes, "{writes} writes were acknowledged, and there are {stored}");
        figure("until writes resume, s", &seconds);
        if !matches!(failure, Failure::Hang) {
            claim("at the median", seconds.median(), Target::AtMost(2.0));
            claim("at worst", seconds.highest(), Target::AtMost(3.0));
        }
    }
    Ok(())
}

/// Returns which node was the primary, and when it failed.
async fn fail(nodes: &mut Nodes, log: &Partition, failure: Failure) -> Result<(usize, Instant)> {
    let primary = log.info().await?.primary.context("the partition has no primary")? as usize - 1;
    if let Failure::RejoinAfterFollower = failure {
        nodes.restart((primary + 1) % 3)?;
        sleep(Duration::from_millis(fastrand::u64(..300))).await;
    }
    let failed = Instant::now();
    match failure {
        Failure::Kill => nodes.processes[primary].kill(),
        Failure::Rejoin | Failure::RejoinAfterFollower => nodes.restart(primary)?,
        Failure::Hang => nodes.processes[primary].freeze()?,
    }
    Ok((primary, failed))
}
