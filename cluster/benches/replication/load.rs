//! Callers that each make one write after another, and the bytes that they write.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;

pub(crate) struct Outcome {
    /// Of each write that was acknowledged, in order of length.
    latencies: Vec<Duration>,
    elapsed: Duration,
}

impl Outcome {
    pub(crate) fn writes(&self) -> u64 {
        self.latencies.len() as u64
    }

    pub(crate) fn rate(&self) -> f64 {
        self.writes() as f64 / self.elapsed.as_secs_f64()
    }

    pub(crate) fn p99(&self) -> Duration {
        self.latencies[self.latencies.len() * 99 / 100]
    }
}

/// Each caller writes once, and goes on until `time` has passed. Any error ends all.
pub(crate) async fn run(
    callers: &mut [impl AsyncFnMut() -> Result<()>],
    time: Duration,
) -> Result<Outcome> {
    let started = Instant::now();
    let callers = callers.iter_mut().map(async |write| {
        let mut latencies = Vec::new();
        while latencies.is_empty() || started.elapsed() < time {
            let asked = Instant::now();
            write().await?;
            latencies.push(asked.elapsed());
        }
        anyhow::Ok(latencies)
    });
    let mut latencies = callers.collect::<FuturesUnordered<_>>().try_concat().await?;
    let elapsed = started.elapsed();
    latencies.sort_unstable();
    Ok(Outcome { latencies, elapsed })
}

/// Bytes that do not compress.
pub(crate) fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}
