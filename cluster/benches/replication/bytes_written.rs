//! What each node writes to its device for large records.
//!
//! Eight callers append 1 GiB in records of 1 MiB. The count ends when all nodes have fallen quiet,
//! and is taken twice: from the store's metrics and from the kernel.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::load::noise;
use crate::nodes::Nodes;
use crate::process::{metric, until};
use crate::report::{Target, claim, figure};

const CALLERS: usize = 8;
const RECORD: usize = 1 << 20;
const RECORDS: usize = 1024;
const USER_BYTES: f64 = (RECORD * RECORDS) as f64;

pub(crate) async fn measure(dir: &Path) -> Result<()> {
    println!("{CALLERS} callers, {RECORDS} records of 1 MiB");
    let nodes = Nodes::start(dir).await?;
    let (log, record) = (nodes.client()?.partition("log")?, noise(RECORD));
    log.create().await?;
    let (before, started) = (written(&nodes).await?, Instant::now());
    let appends = stream::iter(0..RECORDS).map(|_| log.append(&record)).buffer_unordered(CALLERS);
    appends.map_ok(drop).try_collect::<()>().await?;
    figure("MiB/s", RECORDS as f64 / started.elapsed().as_secs_f64());

    let at_rest = async || {
        let earlier = written(&nodes).await.ok()?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        (written(&nodes).await.ok()? == earlier).then_some(earlier)
    };
    let after = until("the nodes to fall quiet", at_rest).await?;
    for (counter, who) in ["the store", "the kernel"].into_iter().enumerate() {
        let mut most = 0.0;
        for (after, before) in after.iter().zip(&before) {
            let ratio = (after[counter] - before[counter]) / USER_BYTES;
            ensure!(ratio >= 1.0, "by the count of {who}, a node has not written all records");
            most = ratio.max(most);
        }
        claim(&format!("device bytes per user byte, as {who} counts"), most, Target::AtMost(1.2));
    }
    Ok(())
}

async fn written(nodes: &Nodes) -> Result<Vec<[f64; 2]>> {
    let mut counts = Vec::new();
    for (&address, process) in nodes.addresses.iter().zip(&nodes.processes) {
        let own = metric(address, "barelog_store_written_bytes_total").await?;
        counts.push([own, process.bytes_written()?]);
    }
    Ok(counts)
}
