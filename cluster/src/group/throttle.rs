//! Bounds the rate at which moves copy to a node.
//!
//! The node that receives keeps the count, since any number of primaries may be sending to it. It
//! answers each message of a move with a pause, which the sender then observes.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::ids::NodeId;
use crate::sync::lock;

pub(super) struct Throttle {
    /// In bytes a second.
    rate: u64,
    /// When all that this node has received will have been paid for.
    paid_at: Mutex<Instant>,
    /// Until when each other node wants nothing.
    pauses: Mutex<HashMap<NodeId, Instant>>,
}

impl Throttle {
    pub(super) fn new(rate: u64) -> Self {
        Self { rate, paid_at: Mutex::new(Instant::now()), pauses: Mutex::default() }
    }

    /// Counts bytes that have come, and returns the pause that they call for.
    pub(super) fn receive(&self, bytes: u64) -> Duration {
        let (mut paid_at, now) = (lock(&self.paid_at), Instant::now());
        *paid_at = now.max(*paid_at) + Duration::from_secs_f64(bytes as f64 / self.rate as f64);
        *paid_at - now
    }

    pub(super) fn pause(&self, node: NodeId, pause: Duration) {
        lock(&self.pauses).insert(node, Instant::now() + pause);
    }

    pub(super) fn paused_until(&self, node: NodeId) -> Option<Instant> {
        lock(&self.pauses).get(&node).copied().filter(|&until| until > Instant::now())
    }
}
