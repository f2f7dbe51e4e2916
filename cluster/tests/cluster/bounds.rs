//! Connections, slow callers, bodies in flight, sessions and positions are bounded.

use std::time::Duration;

use barelog_client::ErrorKind;
use futures_util::future::{join_all, select_all};
use futures_util::{StreamExt, stream};

use crate::rig::{Cluster, MIB, Plan, Wire, eventually, until};

const STATUS: &str = "GET /v1/status?local=true HTTP/1.1\r\n\r\n";
const APPEND: &str =
    "POST /v1/partitions/orders/records HTTP/1.1\r\ncontent-length: 100000\r\n\r\n";

#[tokio::test]
async fn a_connection_too_many_is_told_busy_while_peers_and_health_checks_get_in() {
    let flags = &["--max-connections=4", "--caller-timeout=60"];
    let cluster = Plan { nodes: 2, flags, ..Plan::default() }.start().await;
    let (http, mut wires) = (cluster.http(1), Vec::new());
    until("all places are taken", async || {
        let mut wire = Wire::open(http.address, STATUS).await;
        wires.extend(wire.answer().await.filter(|answer| answer.is_ok()).map(|_| wire));
        wires.len() == 4
    })
    .await;

    let refused = eventually("it answers", async || http.append("orders", "no").send().await.ok());
    refused.await.refused_saying("busy", "connections");
    cluster.node(2).restart().await;
    cluster.healthy().await;
    assert_eq!(cluster.http(2).append("orders", "with both nodes").served().await.offset(), 0);

    wires.pop();
    until("the place is free", async || {
        http.get("/v1/status").send().await.is_ok_and(|it| it.is_ok())
    })
    .await;
}

#[tokio::test]
async fn a_caller_that_is_silent_idle_or_slow_is_sent_away() {
    let cluster =
        Plan { nodes: 1, flags: &["--caller-timeout=0.5"], ..Plan::default() }.start().await;
    let open = async |first| Wire::open(cluster.node(1).address, first).await;
    let ends = async |first| assert!(open(first).await.answer().await.is_none(), "{first}");
    let ends_after_an_answer = async |first| {
        let mut wire = open(first).await;
        wire.answer().await.unwrap().ok();
        assert!(wire.answer().await.is_none());
    };
    let stalls = async { open(APPEND).await.answer().await.unwrap().refused("too_slow") };
    let drips = async {
        let mut wire = open(APPEND).await;
        until("it is cut off", async || {
            tokio::time::sleep(Duration::from_millis(50)).await;
            !wire.send("x").await
        })
        .await;
    };
    let stuck_in_its_second_head = "GET /health HTTP/1.1\r\n\r\nGET /hea";

    tokio::join!(
        join_all(["", "GET /v1/sta", "PRI * HT"].map(ends)),
        join_all([STATUS, stuck_in_its_second_head].map(ends_after_an_answer)),
        stalls,
        drips,
    );

    assert_eq!(cluster.client().partition("orders").unwrap().append("first").await.unwrap(), 0);
}

#[tokio::test]
async fn a_body_beyond_the_bytes_in_flight_is_told_busy_until_others_end() {
    let flags = &["--max-body=32MiB", "--caller-timeout=60"];
    let cluster = Plan { nodes: 1, flags, ..Plan::default() }.start().await;
    let (http, head) = (cluster.http(1), APPEND.replace("100000", &(32 * MIB).to_string()));
    let mut unfinished = Vec::new();
    for _ in 0..9 {
        let mut wire = Wire::open(http.address, &head).await;
        wire.send(vec![0; 31 * MIB]).await;
        unfinished.push(wire);
    }

    let first = select_all(unfinished.iter_mut().map(|wire| Box::pin(wire.answer()))).await.0;

    first.unwrap().refused_saying("busy", "bytes are in flight");
    unfinished.clear();
    until("there is room", async || http.append("orders", vec![0; 9 * MIB]).await.is_ok()).await;
}

#[tokio::test]
async fn a_long_poll_outlasts_the_timeouts_for_slow_and_idle_callers() {
    let cluster =
        Plan { nodes: 1, flags: &["--caller-timeout=0.25"], ..Plan::default() }.start().await;
    cluster.client().partition("orders").unwrap().append("first").await.unwrap();

    let poll = cluster.http(1).get("/v1/partitions/orders/records?from=1&wait_ms=2000").await;

    assert_eq!(poll.ok()["next_offset"], 1);
}

#[tokio::test]
async fn a_session_too_many_is_refused_or_displaces_the_oldest() {
    let cluster = Cluster::of(1).await;
    let (http, sessions) = (cluster.http(1), "/v1/partitions/orders/sessions");
    let open = async || http.post(sessions, "").await;
    let oldest = open().await.ok()["session"].as_str().unwrap().to_owned();
    let opened = stream::iter(1..1024).map(|_| open()).buffer_unordered(64);
    assert!(opened.all(async |answer| answer.is_ok()).await);
    let use_oldest = http.append("orders", "mine").in_session(&oldest, 1);

    // Only on a very slow machine has the oldest been idle for 10 s by now.
    let one_more = open().await;
    if one_more.is_ok() {
        use_oldest.await.refused("session_gone");
        return;
    }
    one_more.refused_saying("busy", "sessions");
    assert_eq!(use_oldest.await.offset(), 0);
    http.delete(format!("{sessions}/{oldest}")).await.ok();
    open().await.ok();
}

#[tokio::test]
async fn a_position_too_many_is_refused() {
    let cluster = Cluster::of(1).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();
    let set = async |consumer: u32| orders.set_position(&consumer.to_string(), 0).await;

    assert!(join_all((0..1024).map(set)).await.iter().all(Result::is_ok));

    assert_eq!(set(1024).await.unwrap_err().kind(), ErrorKind::Conflict);
    orders.set_position("7", 1).await.unwrap();
    orders.remove_position("7").await.unwrap();
    set(1024).await.unwrap();
}
