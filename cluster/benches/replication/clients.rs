//! The ordered producer of each client, beside Rust's.
//!
//! Each runs in its adapter of the conformance suite, which must be built, and checks every record's offset.
//! It has a new cluster of three nodes, and a warm-up. Afterwards the nodes are killed, and the producer is
//! given more records than memory could hold.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::time::timeout;

use crate::adapter::Adapter;
use crate::nodes::Nodes;
use crate::process::{Process, resident_mib_of};
use crate::report::{Samples, Target, claim, figure};

const LANGUAGES: [&str; 5] = ["rust", "node", "go", "java", "csharp"];
const RECORD: usize = 256;
const WARM_UP: u32 = 1_000_000;
const RECORDS: u32 = 2_000_000;
/// How long the producer is given to fill its buffer, and then to grow beyond that.
const OUTAGE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Figures {
    rate: Samples,
    resident: Samples,
    growth: Samples,
}

pub(crate) async fn measure(dir: &Path, rounds: u16) -> Result<()> {
    println!("The producer of each client, {RECORD} B");
    let mut all = LANGUAGES.map(|language| (language, Figures::default()));
    for _ in 0..rounds {
        for (language, figures) in &mut all {
            figures.add(dir, language).await?;
        }
    }
    for (language, figures) in &all {
        figure(&format!("{language}: records/s"), &figures.rate);
        figure("resident while the cluster is down, MiB", &figures.resident);
        claim(
            "its growth once the buffer is full, MiB",
            figures.growth.highest(),
            Target::AtMost(8.0),
        );
        claim(
            "records/s, to Rust's",
            figures.rate.median() / all[0].1.rate.median(),
            Target::AtLeast(0.5),
        );
    }
    Ok(())
}

impl Figures {
    async fn add(&mut self, dir: &Path, language: &str) -> Result<()> {
        let (mut nodes, client) = (Nodes::start(dir).await?, Adapter::start(language, &[]));
        client.call("open", json!({ "roster": nodes.url() })).await.ok();
        client.call("producer", json!({})).await.ok();
        let produce =
            |count: u32| client.call("produce", json!({ "count": count, "size": RECORD }));
        produce(WARM_UP).await.ok();
        client.call("flush", json!({})).await.ok();

        let started = Instant::now();
        produce(RECORDS).await.ok();
        client
            .call("outcomes", json!({}))
            .await
            .is(json!([{ "count": WARM_UP + RECORDS, "offset": 0 }]));
        self.rate.add(f64::from(RECORDS) / started.elapsed().as_secs_f64());

        nodes.processes.iter_mut().for_each(Process::kill);
        let (mut endless, process) =
            (produce(1 << 30), client.process.id().context("the adapter has ended")?);
        let mut resident = [0.0; 2];
        for mib in &mut resident {
            ensure!(timeout(OUTAGE, &mut endless).await.is_err(), "the producer does not wait");
            *mib = resident_mib_of(process)?;
        }
        self.resident.add(resident[1]);
        self.growth.add(resident[1] - resident[0]);
        Ok(())
    }
}
