//! Server processes on loopback, and the means to kill them, part them and fail their disks.

mod cluster;
mod disk;
mod http;
mod node;
mod observe;
mod process;
mod relay;
mod rot;
mod site;
mod wire;

use std::time::{Duration, Instant};

pub(crate) use self::cluster::{Cluster, Plan};
pub(crate) use self::disk::Disk;
pub(crate) use self::http::{Answer, Caller, Request};
pub(crate) use self::node::{Node, NodeId};
pub(crate) use self::process::{Process, SERVER};
pub(crate) use self::relay::Relay;
pub(crate) use self::site::Site;
pub(crate) use self::wire::Wire;

pub(crate) const MIB: usize = 1 << 20;
/// For whatever must happen. Only a failing test waits so long.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

/// Looks again and again until there is something to see.
pub(crate) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(seen) = look().await {
            return seen;
        }
        assert!(started.elapsed() < TIMEOUT, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// Drives `call`, which must not end, until `meanwhile` has.
pub(crate) async fn pending_during<T>(call: impl Future, meanwhile: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        _ = call => panic!("the call has ended too soon"),
        outcome = meanwhile => outcome,
    }
}

fn contains(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}
