//! Faults of real nodes under load. The log is then checked against each outcome that the client has reported.

use std::cell::Cell;
use std::collections::BTreeMap;

use futures_util::future::{join, join_all};
use serde_json::json;

use crate::adapter::{Outcome, number};
use crate::rig::{Plan, until};
use crate::stage::{Stage, decode, encode};

const CALLERS: usize = 8;
const CHUNK: usize = 200;

/// Callers append to `q`, and a producer and a consumer work on `p`, until the fault is over.
async fn survive(stage: &Stage, fault: impl Future<Output = ()>) {
    let (is_over, acknowledged) = (Cell::new(false), Cell::new(0));
    stage.ask("producer").await.ok();
    stage.ask("consumer").await.ok();
    let append = async |caller: usize| {
        let mut outcomes = Vec::new();
        while !is_over.get() {
            // One caller gives up before a failover can be over.
            let (record, deadline) =
                (format!("{caller} {}", outcomes.len()), if caller == 0 { 300 } else { 60_000 });
            let outcome = stage
                .call(
                    "append",
                    json!({ "partition": "q", "record": encode(&record), "deadline_ms": deadline }),
                )
                .await;
            assert!(caller == 0 || outcome.is_unknown().is_none(), "{outcome:?}");
            acknowledged.set(acknowledged.get() + 1);
            outcomes.push((record, outcome));
        }
        outcomes
    };
    let stream = async {
        let mut count = 0;
        while !is_over.get() {
            stage.produce(CHUNK, 1000).await.ok();
            for record in
                stage.call("consume", json!({ "count": CHUNK })).await.ok().as_array().unwrap()
            {
                assert_eq!(
                    (number(&record["offset"]), &decode(&record["data"])[..4]),
                    (u64::from(count), &u32::to_be_bytes(count)[..])
                );
                count += 1;
            }
        }
        count
    };
    let goes_on = async || {
        let before = acknowledged.get();
        until("appends are acknowledged", async || acknowledged.get() > before + 5 * CALLERS).await;
    };
    let strike = async {
        goes_on().await;
        fault.await;
        goes_on().await;
        is_over.set(true);
    };

    let ((outcomes, count), ()) =
        join(join(join_all((0..CALLERS).map(append)), stream), strike).await;

    stage.ask("outcomes").await.is(json!([{ "count": count, "offset": 0 }]));
    assert!(stage.produced().await.into_iter().eq(0..count));
    check(&stage.cluster.records("q").await, outcomes.concat());
}

fn check(log: &[String], outcomes: Vec<(String, Outcome)>) {
    let offsets: BTreeMap<_, _> = log.iter().zip(0..).collect();
    assert_eq!(offsets.len(), log.len(), "a record is stored twice");
    for (record, outcome) in outcomes {
        match outcome.is_unknown() {
            None => assert_eq!(offsets.get(&record), Some(&number(&outcome.ok())), "{record}"),
            Some(is_unknown) => assert!(
                is_unknown || !offsets.contains_key(&record),
                "{record} is stored: {outcome:?}"
            ),
        }
    }
}

pub(crate) async fn the_primary_is_killed_under_load(language: &str) {
    let stage = Stage::start(language, Plan::default(), &[1, 2, 3], json!({})).await;
    let cluster = &stage.cluster;
    let kill_each = async {
        let first = cluster.primary("q").await;
        cluster.node(first).kill();
        cluster.primary("q").await;
        cluster.node(first).start().await;
        cluster.healthy().await;
        cluster.node(cluster.primary("p").await).kill();
    };
    survive(&stage, kill_each).await;
}

pub(crate) async fn the_primary_restarts_at_once_and_then_all_nodes_do(language: &str) {
    let stage = Stage::start(language, Plan::default(), &[1, 2, 3], json!({})).await;
    let cluster = &stage.cluster;
    let restart = async {
        cluster.node(cluster.primary("q").await).restart().await;
        cluster.primary("q").await;
        cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
        cluster.launch().await;
    };
    survive(&stage, restart).await;
}

pub(crate) async fn a_partition_moves_to_a_node_that_the_roster_lacks(language: &str) {
    let stage = Stage::start(
        language,
        Plan { flags: &["--replicas=1"], ..Plan::default() },
        &[1, 2],
        json!({}),
    )
    .await;
    let drain = async {
        for id in [1, 2] {
            stage.call("set_draining", json!({ "node": id, "drains": true })).await.ok();
        }
        stage.cluster.rests(|now| now.nodes[..2].iter().all(|node| node.duty == "drained")).await;
    };
    survive(&stage, drain).await;
}
