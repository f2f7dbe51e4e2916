//! The most memory that any node takes under loads that could exhaust it, by the kernel's high-water mark.

use std::cell::Cell;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::load::{self, noise};
use crate::nodes::Nodes;
use crate::process::{Process, metric};
use crate::report::{Target, claim, figure};

const MIB: usize = 1 << 20;
const PARTITIONS: usize = 128;
/// In records of 1 MiB.
const BEHIND: usize = 2048;
const CALLERS: usize = 64;
const READERS: usize = 1000;
const RUNTIME: Duration = Duration::from_secs(8);

pub(crate) async fn measure(dir: &Path) -> Result<()> {
    catch_up(dir).await?;
    let empty = format!(r#"{{"records": [{}""]}}"#, r#""","#.repeat(5_500_000));
    let full = format!(
        r#"{{"records": ["{}"]}}"#,
        vec![BASE64_STANDARD.encode(noise(192)); 64_000].join(r#"",""#)
    );
    for (title, body) in [("millions of empty records", empty), ("records that are stored", full)] {
        println!("{CALLERS} callers send 16 MiB of JSON with {title}");
        large_bodies(dir, &body).await?;
    }
    slow_readers(dir).await
}

fn claim_peak(nodes: &Nodes) -> Result<()> {
    let peaks: Result<Vec<_>> = nodes.processes.iter().map(Process::peak_mib).collect();
    claim(
        "the most that was resident, MiB",
        peaks?.into_iter().fold(0.0, f64::max),
        Target::AtMost(700.0),
    );
    Ok(())
}

async fn catch_up(dir: &Path) -> Result<()> {
    println!(
        "A node comes back {BEHIND} MiB behind on {PARTITIONS} partitions, while {CALLERS} callers write"
    );
    let mut nodes = Nodes::start(dir).await?;
    let (client, large, small) = (nodes.client()?, noise(MIB), noise(256));
    let caller = |number: usize| {
        let (client, small) = (&client, &small);
        async move || {
            Ok(client.partition(&format!("busy-{}", number % 8))?.append(small).await.map(drop)?)
        }
    };
    let mut callers: Vec<_> = (0..CALLERS).map(caller).collect();
    load::run(&mut callers, Duration::from_secs(1)).await?;
    let before = load::run(&mut callers, RUNTIME).await?.rate();

    nodes.processes[2].kill();
    let fill = async |number| {
        anyhow::Ok(
            client
                .partition(&format!("log-{}", number % PARTITIONS))?
                .append(&large)
                .await
                .map(drop)?,
        )
    };
    stream::iter(0..BEHIND).map(fill).buffer_unordered(16).try_collect::<()>().await?;
    let (started, mut writes) = (Instant::now(), 0);
    nodes.restart(2)?;
    // Those that are being written always lack their last entry.
    let is_behind = async |&address| {
        metric(address, r#"barelog_replicas_behind{peer="3"}"#).await.map(|groups| groups > 8.0)
    };
    while try_join_all(nodes.addresses[..2].iter().map(is_behind)).await?.contains(&true) {
        writes += load::run(&mut callers, Duration::from_secs(1)).await?.writes();
    }
    let took = started.elapsed().as_secs_f64();
    figure("until it has caught up, s", took);
    claim(
        "writes meanwhile, over those before the kill",
        writes as f64 / took / before,
        Target::AtLeast(0.5),
    );
    claim_peak(&nodes)
}

async fn large_bodies(dir: &Path, body: &str) -> Result<()> {
    let (nodes, started, answered) = (Nodes::start(dir).await?, Instant::now(), Cell::new(0));
    let call = async |number: usize| {
        let head = format!(
            "POST /v1/partitions/log-{}/batches HTTP/1.0\r\ncontent-length: {}\r\n\r\n",
            number % 4,
            body.len()
        );
        while started.elapsed() < RUNTIME {
            match status_of(nodes.addresses[number % 3], &head, body).await.as_deref() {
                Ok("200" | "413") => answered.update(|count| count + 1),
                _ => sleep(Duration::from_millis(fastrand::u64(..1000))).await,
            }
        }
    };
    join_all((0..CALLERS).map(call)).await;
    ensure!(answered.get() > 0, "every request was told busy");
    figure("requests that were not told busy", answered.get());
    claim_peak(&nodes)
}

async fn status_of(address: SocketAddr, head: &str, body: &str) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(head.as_bytes()).await?;
    stream.write_all(body.as_bytes()).await?;
    stream.read_to_string(&mut answer).await?;
    Ok(answer.split(' ').nth(1).unwrap_or_default().into())
}

async fn slow_readers(dir: &Path) -> Result<()> {
    println!("{READERS} readers on each node ask for 8 MiB, and take none of it");
    let nodes = Nodes::start(dir).await?;
    let (log, record) = (nodes.client()?.partition("log")?, noise(MIB));
    for _ in 0..32 {
        log.append(&record).await?;
    }
    let mut readers = Vec::new();
    for number in 0..3 * READERS {
        let mut stream = TcpStream::connect(nodes.addresses[number % 3]).await?;
        let request = format!(
            "GET /v1/partitions/log/records?from={}&max_bytes={} HTTP/1.1\r\n\r\n",
            number % 24,
            8 * MIB
        );
        stream.write_all(request.as_bytes()).await?;
        readers.push(stream);
    }
    sleep(2 * RUNTIME).await;
    log.append("they hold up no write").await?;
    claim_peak(&nodes)
}
