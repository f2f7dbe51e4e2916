//! Prometheus metrics. No label holds a caller's text, so they stay few whatever is stored.

use std::time::Duration;

use axum::response::Response;
use prometheus::{
    Counter, Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts, Registry,
    TextEncoder,
};

use super::error::Code;
use crate::ids::GroupId;
use crate::node::Node;

/// What is counted as it happens.
pub(super) struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    succeeded: IntCounter,
    latency: Histogram,
    records: IntCounter,
    bytes: IntCounter,
}

impl Metrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        let requests =
            Opts::new("barelog_requests_total", "HTTP requests, by the code of their error");
        let requests = IntCounterVec::new(requests, &["code"])?;
        let latency = HistogramOpts::new(
            "barelog_request_seconds",
            "From a request's head to its answer, long polls included",
        );
        let metrics = Self {
            registry: Registry::new(),
            succeeded: requests.with_label_values(&["ok"]),
            requests,
            latency: Histogram::with_opts(
                latency.buckets(prometheus::exponential_buckets(0.000_25, 2.0, 17)?),
            )?,
            records: IntCounter::new(
                "barelog_appended_records_total",
                "Records that were acknowledged to this node's callers",
            )?,
            bytes: IntCounter::new(
                "barelog_appended_bytes_total",
                "Their bytes, with the lengths in a batch",
            )?,
        };
        metrics.registry.register(Box::new(metrics.requests.clone()))?;
        metrics.registry.register(Box::new(metrics.latency.clone()))?;
        metrics.registry.register(Box::new(metrics.records.clone()))?;
        metrics.registry.register(Box::new(metrics.bytes.clone()))?;
        Ok(metrics)
    }

    pub(super) fn count(&self, response: &Response, took: Duration) {
        match response.extensions().get() {
            Some(Code(code)) => self.requests.with_label_values(&[code]).inc(),
            None => self.succeeded.inc(),
        }
        self.latency.observe(took.as_secs_f64());
    }

    pub(super) fn count_appended(&self, records: u64, bytes: usize) {
        self.records.inc_by(records);
        self.bytes.inc_by(bytes as u64);
    }

    /// The counters, and the readings of the node if one is running, as Prometheus text.
    pub(super) fn scrape(&self, node: Option<&Node>) -> prometheus::Result<String> {
        let now = Registry::new();
        let is_ready = node.is_some_and(|node| node.health().is_ready());
        let ready = ("ready", "1 if the health check passes", f64::from(u8::from(is_ready)));
        for (name, help, value) in node.map(readings).into_iter().flatten().chain([ready]) {
            let options = Opts::new(name, help).namespace("barelog");
            if name.ends_with("_total") {
                let counter = Counter::with_opts(options)?;
                counter.inc_by(value);
                now.register(Box::new(counter))?;
            } else {
                let gauge = Gauge::with_opts(options)?;
                gauge.set(value);
                now.register(Box::new(gauge))?;
            }
        }
        TextEncoder.encode_to_string(&[self.registry.gather(), now.gather()].concat())
    }
}

/// What is looked up at each scrape.
fn readings(node: &Node) -> Vec<(&'static str, &'static str, f64)> {
    let report = node.reporter().local_now();
    let partitions =
        || report.groups.iter().filter(|(id, _)| **id != GroupId::METADATA).map(|(_, group)| group);
    let led_by = |primary| partitions().filter(|group| group.primary == primary).count() as f64;
    let (members, in_reach) = node.reporter().count_members();
    let mut readings = vec![
        ("members", "Nodes in the roster", members as f64),
        ("members_in_reach", "Those of them that answer and have a working disk", in_reach as f64),
        ("partitions", "Partitions that this node has a replica of", partitions().count() as f64),
        ("partitions_led", "Those that it is the primary of", led_by(Some(node.id()))),
        ("partitions_without_primary", "Those that it knows no primary of", led_by(None)),
    ];
    if let Ok(store) = node.store_metrics() {
        readings.extend([
            (
                "store_barriers_total",
                "Durable writes and flushes since the store was opened",
                store.barriers as f64,
            ),
            ("store_checkpoints_total", "Checkpoints since then", store.checkpoints as f64),
            (
                "store_read_bytes_total",
                "Bytes read from the device since then",
                store.device_bytes_read as f64,
            ),
            (
                "store_written_bytes_total",
                "Bytes written to it since then",
                store.device_bytes_written as f64,
            ),
            (
                "store_commit_p99_seconds",
                "The 99th percentile of the time to durability since then",
                store.commit_latency.p99.as_secs_f64(),
            ),
            (
                "store_oldest_io_seconds",
                "The age of the oldest unfinished transfer",
                store.oldest_pending_io.unwrap_or_default().as_secs_f64(),
            ),
            (
                "store_used_bytes",
                "Space that holds records and their indexes",
                store.space.records as f64,
            ),
            (
                "store_room_bytes",
                "What the store can take before appends are refused",
                node.headroom() as f64,
            ),
        ]);
    }
    readings
}
