//! The ordered producer of each client, beside Rust's.
//!
//! Each runs in its adapter of the conformance suite, which must be built, and checks every record's offset.
//! They take turns on one cluster of three nodes. A first round is not counted: it warms up the runtimes, and
//! grows the stores, since a virtual disk may be much slower on blocks that were never written. Afterwards
//! the nodes are killed, and each producer is given more records than memory could hold.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::adapter::Adapter;
use crate::nodes::Nodes;
use crate::process::{Process, resident_mib_of};
use crate::report::{Samples, Target, claim, figure};

const LANGUAGES: [&str; 5] = ["rust", "node", "go", "java", "csharp"];
const RECORD: usize = 256;
const RECORDS: u32 = 2_000_000;
/// How long the nodes are given to free the space of a deleted partition.
const SETTLE: Duration = Duration::from_secs(1);
/// How long the producer is given to fill its buffer, and then to grow beyond that.
const OUTAGE: Duration = Duration::from_secs(2);

pub(crate) async fn measure(dir: &Path, rounds: u16) -> Result<()> {
    println!("The producer of each client, {RECORD} B");
    let mut nodes = Nodes::start(dir).await?;
    let mut all = LANGUAGES.map(|language| (Adapter::start(language, &[]), Samples::default()));
    for (client, _) in &all {
        client.call("open", json!({ "roster": nodes.url() })).await.ok();
        rate_of(client).await;
    }
    for _ in 0..rounds {
        for (client, rates) in &mut all {
            rates.add(rate_of(client).await);
        }
    }

    nodes.processes.iter_mut().for_each(Process::kill);
    for (language, (client, rates)) in LANGUAGES.iter().zip(&all) {
        figure(&format!("{language}: records/s"), rates);
        claim("records/s, to Rust's", rates.median() / all[0].1.median(), Target::AtLeast(0.5));
        let [full, later] = resident_in_outage(client).await?;
        figure("resident while the cluster is down, MiB", later);
        claim("its growth once the buffer is full, MiB", later - full, Target::AtMost(8.0));
    }
    Ok(())
}

async fn rate_of(client: &Adapter) -> f64 {
    client.call("producer", json!({})).await.ok();
    let started = Instant::now();
    client.call("produce", json!({ "count": RECORDS, "size": RECORD })).await.ok();
    client.call("outcomes", json!({})).await.is(json!([{ "count": RECORDS, "offset": 0 }]));
    let took = started.elapsed();
    client.call("close_producer", json!({})).await.ok();
    client.call("delete", json!({})).await.ok();
    sleep(SETTLE).await;
    f64::from(RECORDS) / took.as_secs_f64()
}

async fn resident_in_outage(client: &Adapter) -> Result<[f64; 2]> {
    client.call("producer", json!({})).await.ok();
    let mut endless = client.call("produce", json!({ "count": 1 << 30, "size": RECORD }));
    let (process, mut resident) = (client.process.id().context("the adapter has ended")?, [0.0; 2]);
    for mib in &mut resident {
        ensure!(timeout(OUTAGE, &mut endless).await.is_err(), "the producer does not wait");
        *mib = resident_mib_of(process)?;
    }
    Ok(resident)
}
