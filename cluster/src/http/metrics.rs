//! Prometheus metrics. No label holds a caller's text, so they stay few whatever is stored.

use std::sync::LazyLock;
use std::time::Duration;

use axum::response::Response;
use prometheus::{
    Counter, Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGaugeVec, Opts,
    Registry, TextEncoder,
};

use super::error::Code;
use crate::counters::COUNTERS;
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
        let is_ready = node.is_some_and(|node| node.health().check_ready().is_ok());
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
        let by_peer = |name: &str, help: &str| {
            IntGaugeVec::new(Opts::new(name, help).namespace("barelog"), &["peer"])
        };
        let groups = by_peer(
            "replicas_behind",
            "Groups that this node leads, in which the peer lacks entries",
        )?;
        let entries = by_peer("replica_lag_entries", "How many entries it lacks in them")?;
        for (peer, lag) in node.map(|node| node.reporter().lag()).unwrap_or_default() {
            groups.with_label_values(&[peer.to_string()]).set(lag.0 as i64);
            entries.with_label_values(&[peer.to_string()]).set(lag.1 as i64);
        }
        now.register(Box::new(groups))?;
        now.register(Box::new(entries))?;
        LazyLock::force(&COUNTERS);
        TextEncoder.encode_to_string(
            &[self.registry.gather(), prometheus::gather(), now.gather()].concat(),
        )
    }
}

/// What is looked up at each scrape.
fn readings(node: &Node) -> Vec<(&'static str, &'static str, f64)> {
    let (report, context) = (node.reporter().local_now(), node.context());
    let partitions =
        || report.groups.iter().filter(|(id, _)| **id != GroupId::METADATA).map(|(_, group)| group);
    let led_by = |primary| partitions().filter(|group| group.primary == primary).count() as f64;
    let (members, in_reach) = node.reporter().count_members();
    let mut readings = vec![
        ("members", "Nodes in the roster", members as f64),
        ("members_in_reach", "Those of them that answer and have a working disk", in_reach as f64),
        ("partitions", "Partitions that this node has a replica of", partitions().count() as f64),
        ("partitions_led", "Those that it is the primary of", led_by(Some(node.id()))),
        (
            "partitions_moving",
            "Those that it leads, and whose replicas are being moved",
            node.reporter().count_moving() as f64,
        ),
        (
            "partitions_without_primary",
            "Those of its partitions that it knows no primary of",
            led_by(None),
        ),
        (
            "replicas_fenced",
            "Those whose replica here is damaged and out of service",
            node.health().census().fenced as f64,
        ),
        (
            "groups_running",
            "Groups that are not parked",
            (context.budget.groups - context.running.available_permits()) as f64,
        ),
        ("groups_running_limit", "How many the memory budget allows", context.budget.groups as f64),
        (
            "in_flight_bytes",
            "Memory that requests, answers and replication hold",
            context.budget.in_flight() as f64,
        ),
        (
            "unmended_damage",
            "Places that the last scrub could not mend",
            node.scrubber().unmended() as f64,
        ),
        (
            "peer_round_trip_seconds",
            "The longest round trip to a peer",
            context.peers.round_trip().as_secs_f64(),
        ),
        (
            "protocol_version",
            "The version that the cluster has adopted",
            node.router().versions().adopted().0.into(),
        ),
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
                "Space that holds records and their indexes, in the WAL too",
                (store.space.records + store.space.wal) as f64,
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
