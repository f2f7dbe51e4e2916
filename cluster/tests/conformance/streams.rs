//! Rules 14 to 18.

use std::collections::BTreeSet;
use std::time::Duration;

use barelog_client::ConsumerOptions;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::adapter::{Call, number, with_strings};
use crate::proxy::{Act, Seen};
use crate::rig::{Plan, until};
use crate::stage::{Stage, decode, encode, patient};

/// Five such records make a batch.
const LARGE: usize = 50_000;

impl Stage {
    /// The producer takes so many more records, each of which begins with its number.
    pub(crate) fn produce(&self, count: usize, size: usize) -> Call {
        self.call("produce", json!({ "count": count, "size": size }))
    }

    /// The number of each record that a producer has stored in `p`.
    pub(crate) async fn produced(&self) -> Vec<u32> {
        let (end, mut numbers) = (self.next_offset().await, Vec::new());
        let mut consumer = self
            .cluster
            .client()
            .partition("p")
            .unwrap()
            .consumer(ConsumerOptions::default())
            .await
            .unwrap();
        while consumer.position() < end {
            numbers.push(u32::from_be_bytes(
                consumer.next().await.unwrap().data[..4].try_into().unwrap(),
            ));
        }
        numbers
    }

    /// A producer with these options, which has stored one record.
    async fn start_producer(&self, options: Value) {
        self.proxies.heal();
        self.call("producer", options).await.ok();
        self.produce(1, 4).await.ok();
        self.ask("flush").await.ok();
    }

    async fn consume(&self, count: usize) -> Vec<String> {
        let records = self.call("consume", json!({ "count": count })).await.ok();
        records
            .as_array()
            .unwrap()
            .iter()
            .map(|record| String::from_utf8(decode(&record["data"])).unwrap())
            .collect()
    }
}

/// The count, the kind and the doubt of each run of records that have failed.
fn failures(runs: &Value) -> Vec<(u64, &str, bool)> {
    let failed = runs.as_array().unwrap().iter().filter(|run| run["offset"].is_null());
    failed
        .map(|run| (number(&run["count"]), run["kind"].as_str().unwrap(), run["unknown"] == true))
        .collect()
}

pub(crate) async fn a_producer_fills_its_window_with_numbered_batches_and_no_more(language: &str) {
    let stage = Stage::plain(language).await;
    stage.start_producer(json!({})).await;
    stage.produce(20_000, 100).await.is(json!(20_000));
    stage.ask("outcomes").await.is(json!([{ "count": 20_001, "offset": 0 }]));
    let batches = stage.proxies.appends();
    assert!(batches.len() < 2000 && batches.iter().all(|seen| seen.body.len() <= 256 << 10));
    assert!(
        BTreeSet::from_iter(batches.iter().map(|seen| seen.id().1))
            .into_iter()
            .eq(1..=batches.len() as u64)
    );
    assert!(
        batches[0].path.ends_with("/records")
            && stage.proxies.seen()[0].path.contains("ordered=true")
    );

    stage.proxies.next(Seen::is_append, [Act::PassSilently]);
    let sent = stage.produce(90, 6 * LARGE);
    until("many batches are in flight", async || stage.proxies.appends().len() >= 48).await;
    sent.await.ok();
    sleep(Duration::from_millis(500)).await;
    let batches = stage.proxies.appends();
    assert!(
        batches.len() <= 64
            && batches.iter().map(|seen| seen.body.len()).sum::<usize>() <= 17 << 20
    );

    // All their answers are lost.
    stage.proxies.heal();
    stage.proxies.link(0).hang_up();
    stage.ask("outcomes").await.is(json!([{ "count": 20_091, "offset": 0 }]));
    assert_eq!(
        stage.proxies.appends()[0].id().1,
        batches.iter().map(|seen| seen.id().1).min().unwrap()
    );
    assert!(stage.produced().await.into_iter().eq(0..20_091));
    stage.ask("close_producer").await.ok();
    stage
        .cluster
        .http(1)
        .append("p", "")
        .in_session(&batches[0].id().0, 1)
        .await
        .refused("session_gone");
}

pub(crate) async fn a_producer_keeps_its_order_through_refusals_and_a_window_of_one(
    language: &str,
) {
    let stage = Stage::of_one(language, 2, patient(json!({}))).await;
    stage.start_producer(json!({})).await;
    let mut count = 0;
    stage.proxies.script(move |seen| {
        count += 1;
        match count {
            _ if !seen.is_append() => Act::Pass,
            3 | 20 => Act::refuse("busy"),
            9 => Act::RefuseStream,
            14 => Act::PassAndSay(502, String::new()),
            _ => Act::Pass,
        }
    });
    stage.produce(99, LARGE).await.ok();
    stage.ask("outcomes").await.is(json!([{ "count": 100, "offset": 0 }]));
    assert!(stage.produced().await.into_iter().eq(0..100));

    // A server that gives no window has opened a session that is not ordered.
    stage.cluster.http(1).delete("/v1/partitions/p").await.ok();
    let plain = stage.cluster.http(1).post("/v1/partitions/p/sessions", "").await.ok();
    stage.proxies.next(|seen| seen.path.contains("/sessions?"), [Act::Say(200, plain.to_string())]);
    stage.produce(1, 4).await.ok();
    stage.ask("flush").await.ok();
    stage.proxies.next(Seen::is_append, [Act::Ignore]);
    stage.produce(30, LARGE).await.ok();
    until("one is sent", async || !stage.proxies.appends().is_empty()).await;
    sleep(Duration::from_millis(500)).await;
    assert_eq!(stage.proxies.appends().len(), 1);
    stage.proxies.heal();
    (0..2).for_each(|node| stage.proxies.link(node).hang_up());
    stage.ask("close_producer").await.ok();
    assert!(stage.produced().await.into_iter().eq(100..131));
}

pub(crate) async fn a_producer_splits_what_is_too_large_and_stores_nothing_after_a_refused_record(
    language: &str,
) {
    let plan = Plan { nodes: 1, flags: &["--max-body=4KiB"], ..Plan::default() };
    let stage = Stage::start(language, plan, &[1], patient(json!({}))).await;
    let (gate, opened) = tokio::sync::watch::channel(false);
    stage.proxies.script(move |_| Act::PassWhen(opened.clone()));
    stage.ask("producer").await.ok();
    for (count, size) in [(200, 100), (1, 4096), (1, 4097), (50, 100)] {
        stage.produce(count, size).await.ok();
    }

    gate.send_replace(true);

    let runs = stage.ask("outcomes").await.ok();
    assert_eq!(
        (&runs[0], failures(&runs)),
        (&with_strings(json!({ "count": 201, "offset": 0 })), vec![(51, "too_large", false)])
    );
    assert!(stage.produced().await.into_iter().eq(0..201));
    stage.produce(1, 4).await.not_stored("too_large");
    stage.ask("close_producer").await.not_stored("too_large");
}

pub(crate) async fn a_producer_is_bounded_while_the_cluster_is_down_and_tells_what_may_be_stored(
    language: &str,
) {
    let stage = Stage::plain(language).await;
    stage.start_producer(json!({ "buffer_bytes": 21 * LARGE, "deadline_ms": 4000 })).await;
    stage.proxies.next(Seen::is_append, [Act::PassSilently]);
    stage.produce(10, LARGE).await.ok();
    until("they are stored", async || stage.next_offset().await == 11).await;
    stage.proxies.script(|_| Act::refuse("unavailable"));
    stage.proxies.link(0).hang_up();
    until("the oldest is sent again", async || !stage.proxies.appends().is_empty()).await;

    stage.produce(1000, LARGE).await.not_stored("unavailable");

    assert_eq!(
        failures(&stage.ask("outcomes").await.ok()),
        [(10, "unavailable", true), (10, "unavailable", false)]
    );
    assert_eq!(BTreeSet::from_iter(stage.proxies.appends().iter().map(Seen::id)).len(), 1);
    stage.ask("flush").await.unknown();
}

pub(crate) async fn a_consumer_reads_ahead_and_outlasts_its_deadline_while_the_cluster_is_away(
    language: &str,
) {
    let stage = Stage::plain(language).await;
    let log = stage.cluster.client().partition("p").unwrap();
    log.append_many(&["a", "b"]).await.unwrap();
    stage.call("consumer", json!({ "deadline_ms": 2000 })).await.ok();
    assert_eq!(stage.consume(1).await, ["a"]);
    let polls_on = |seen: &Seen| {
        ["from=2", "partition_id=", "wait_ms="].iter().all(|part| seen.path.contains(part))
    };
    until("it asks for what follows", async || stage.proxies.seen().iter().any(polls_on)).await;
    assert_eq!(stage.consume(1).await, ["b"]);
    let cancelled = stage.call("consume", json!({ "count": 1 }));
    stage.client.cancel(cancelled).await.not_stored("cancelled");

    stage.proxies.script(|_| Act::refuse("unavailable"));
    stage.proxies.link(0).hang_up();
    sleep(Duration::from_millis(2500)).await;
    for _ in 0..8 {
        log.append(vec![b'c'; 3 << 20]).await.unwrap();
    }
    stage.proxies.heal();

    until("it reads on", async || !stage.proxies.seen().is_empty()).await;
    sleep(Duration::from_millis(1000)).await;
    assert!(stage.proxies.seen().len() <= 4, "it reads ahead without bound");
    assert_eq!(stage.consume(1).await[0].len(), 3 << 20);
    stage.ask("consumer_position").await.is(json!(3));
    stage.ask("close_consumer").await.ok();
}

pub(crate) async fn a_consumer_begins_where_it_is_told_and_notices_a_trim_and_a_deletion(
    language: &str,
) {
    let stage = Stage::plain(language).await;
    let log = stage.cluster.client().partition("p").unwrap();
    for record in ["a", "b", "c"] {
        log.append(record).await.unwrap();
    }
    log.trim(1).await.unwrap();
    let time = stage.call("fetch", json!({ "from": "2" })).await.ok()["records"][0]["time"].clone();
    for (start, first) in
        [(json!({}), "b"), (json!({ "from": "2" }), "c"), (json!({ "since": time }), "c")]
    {
        stage.call("consumer", start).await.ok();
        assert_eq!(stage.consume(1).await, [first]);
    }
    stage.call("consumer", json!({ "from": "0" })).await.ok();
    assert_eq!(
        stage.call("consume", json!({ "count": 1 })).await.not_stored("trimmed")["first_offset"],
        "1"
    );
    stage.call("consumer", json!({ "partition": "none" })).await.not_stored("no_partition");
    stage.call("consumer", json!({ "end": true })).await.ok();
    stage.call("append", json!({ "record": encode("d") })).await.ok();
    assert_eq!(stage.consume(1).await, ["d"]);

    stage.proxies.script(|_| Act::refuse("unavailable"));
    stage.proxies.link(0).hang_up();
    log.delete().await.unwrap();
    log.append_many(&["of another partition"; 9]).await.unwrap();
    stage.proxies.heal();

    stage.call("consume", json!({ "count": 1 })).await.not_stored("wrong_partition");
}

pub(crate) async fn a_consumer_stores_its_position_through_lost_answers_and_notices_a_rival(
    language: &str,
) {
    let stage = Stage::plain(language).await;
    let log = stage.cluster.client().partition("p").unwrap();
    log.append_many(&["a", "b", "c", "d", "e", "f"]).await.unwrap();
    let (is_commit, named): (fn(&Seen) -> bool, _) =
        (|seen| seen.method == "PUT", json!({ "name": "..", "from": "1" }));
    stage.ask("consumer").await.ok();
    stage.ask("commit").await.not_stored("invalid");
    stage.call("consumer", named.clone()).await.ok();
    assert_eq!(stage.consume(1).await, ["b"]);

    stage.proxies.next(is_commit, [Act::PassAndHangUp, Act::Pass]);
    stage.ask("commit").await.ok();
    assert_eq!(log.position("..").await.unwrap(), Some(2));
    // One commit is stored and ends in doubt, so the next finds a position that it does not expect.
    stage.consume(1).await;
    stage.proxies.next(is_commit, [Act::PassAndHangUp, Act::refuse("full"), Act::Pass]);
    stage.ask("commit").await.unknown();
    stage.consume(1).await;
    stage.ask("commit").await.ok();
    assert!(
        stage
            .proxies
            .seen()
            .iter()
            .filter(|seen| is_commit(seen))
            .all(|seen| seen.path.contains("expected_position="))
    );

    stage.call("consumer", named).await.ok();
    assert_eq!(stage.consume(1).await, ["e"]);
    log.set_position("..", 6).await.unwrap();
    assert_eq!(stage.ask("commit").await.not_stored("wrong_position")["position"], "6");
}
