//! Durable writes a second, beside etcd.
//!
//! 64 callers each wait for one write of 256 B after another: to one partition, since etcd is one
//! Raft group, and to keys that are all different. Each run has a new cluster and a second of
//! warm-up, and the two systems take turns. Afterwards each must hold exactly what it acknowledged.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::etcd::Etcd;
use crate::load::{self, noise};
use crate::nodes::Nodes;
use crate::process::{Process, cpu_seconds_of};
use crate::report::{Samples, Target, claim, figure};

const CALLERS: usize = 64;
const RECORD: usize = 256;
const WARM_UP: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Figures {
    rate: Samples,
    p99: Samples,
    cpu: Samples,
}

pub(crate) async fn measure(dir: &Path, rounds: u16, time: Duration) -> Result<()> {
    for connections in [CALLERS, 1] {
        println!(
            "{CALLERS} callers, {RECORD} B; clients, each with its own connection: {connections}"
        );
        let (mut ours, mut theirs) = (Figures::default(), Figures::default());
        for _ in 0..rounds {
            ours.of_barelog(dir, connections, time).await?;
            theirs.of_etcd(dir, connections, time).await?;
        }
        for (name, figures) in [("barelog", &ours), ("etcd", &theirs)] {
            figure(&format!("{name}: writes/s"), &figures.rate);
            figure(&format!("{name}: p99, ms"), &figures.p99);
            figure(&format!("{name}: CPU of the three nodes per write, µs"), &figures.cpu);
        }
        claim(
            "writes/s, to etcd's",
            ours.rate.median() / theirs.rate.median(),
            Target::AtLeast(4.0),
        );
    }
    Ok(())
}

impl Figures {
    async fn of_barelog(&mut self, dir: &Path, connections: usize, time: Duration) -> Result<()> {
        let (nodes, record) = (Nodes::start(dir).await?, &noise(RECORD));
        let connect = |_| Ok(nodes.client()?.partition("log")?);
        let logs = (0..connections).map(connect).collect::<Result<Vec<_>>>()?;
        let callers = logs.iter().cycle().take(CALLERS);
        let callers = callers.map(|log| async || Ok(log.append(record).await.map(drop)?));
        let writes = self.add(&nodes.processes, callers.collect(), time).await?;
        let stored = logs[0].info().await?.next_offset;
        ensure!(stored == writes, "barelog acknowledged {writes} writes, and has {stored}");
        Ok(())
    }

    async fn of_etcd(&mut self, dir: &Path, connections: usize, time: Duration) -> Result<()> {
        let (etcd, value) = (Etcd::start(dir).await?, &noise(RECORD));
        let mut channels = Vec::new();
        for _ in 0..connections {
            channels.push(etcd.connect().await?);
        }
        let (next_key, callers) = (&std::cell::Cell::new(0_u64), channels.into_iter().cycle());
        let callers = callers.take(CALLERS).map(|mut channel| {
            async move || {
                channel.put(&next_key.replace(next_key.get() + 1).to_be_bytes(), value).await
            }
        });
        let writes = self.add(&etcd.processes, callers.collect(), time).await?;
        let stored = etcd.puts().await?;
        ensure!(stored == writes, "etcd acknowledged {writes} writes, and has {stored}");
        Ok(())
    }

    /// Returns how many writes were acknowledged, those of the warm-up too.
    async fn add(
        &mut self,
        nodes: &[Process],
        mut callers: Vec<impl AsyncFnMut() -> Result<()>>,
        time: Duration,
    ) -> Result<u64> {
        let warm_up = load::run(&mut callers, WARM_UP).await?;
        let cpu_before = cpu_seconds_of(nodes)?;
        let outcome = load::run(&mut callers, time).await?;
        self.cpu.add((cpu_seconds_of(nodes)? - cpu_before) * 1e6 / outcome.writes() as f64);
        self.rate.add(outcome.rate());
        self.p99.add(outcome.p99().as_secs_f64() * 1e3);
        Ok(warm_up.writes() + outcome.writes())
    }
}
