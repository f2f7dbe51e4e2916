//! Connections, slow callers, bodies in flight, sessions and positions are bounded.

use std::time::Duration;

use barelog_client::ErrorKind;
use futures_util::future::{join_all, select_all};
use futures_util::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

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
async fn connections_without_the_token_lock_no_caller_out() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let (token, flags) = (Some("a-token-of-this-test"), &["--caller-timeout=60"]);
    let cluster = Plan { nodes: 1, token, flags, ..Plan::default() }.start().await;
    let (orders, mut wires) = (cluster.client().partition("orders").unwrap(), Vec::new());
    orders.append("before").await.unwrap();

    for first in ["", STATUS, "GET /health HTTP/1.1\r\n\r\n"].into_iter().cycle().take(1500) {
        wires.push(Wire::open(cluster.node(1).address, first).await);
    }

    assert_eq!(cluster.http(1).append("orders", "on a new connection").await.offset(), 1);
    assert_eq!(orders.append("on the old one").await.unwrap(), 2);
    assert!(wires[0].answer().await.is_none());
}

#[tokio::test]
async fn a_connection_goes_on_after_its_caller_cancels_a_thousand_requests_at_once() {
    const HEADERS: u8 = 1;
    const RESET: u8 = 3;
    const SETTINGS: u8 = 4;
    const GO_AWAY: u8 = 7;
    let frame = |kind: u8, flags: u8, stream: u32, body: &[u8]| {
        [&(body.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), body]
            .concat()
    };
    // GET http /health, as the whole of a request.
    let request = |stream| frame(HEADERS, 5, stream, b"\x82\x86\x04\x07/health");
    let mut sent = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(SETTINGS, 0, 0, b"")].concat();
    for stream in (1..2000).step_by(2) {
        sent.extend([request(stream), frame(RESET, 0, stream, &8u32.to_be_bytes())].concat());
    }
    sent.extend(request(2001));
    let cluster = Cluster::of(1).await;

    let mut connection = TcpStream::connect(cluster.node(1).address).await.unwrap();
    connection.write_all(&sent).await.unwrap();

    loop {
        let (length_and_kind, _flags) =
            (connection.read_u32().await.unwrap(), connection.read_u8().await.unwrap());
        let (kind, stream) = (length_and_kind as u8, connection.read_u32().await.unwrap());
        connection.read_exact(&mut vec![0; length_and_kind as usize >> 8]).await.unwrap();
        assert_ne!(kind, GO_AWAY);
        if (kind, stream) == (HEADERS, 2001) {
            break;
        }
    }
}

#[tokio::test]
async fn a_batch_of_millions_of_empty_records_is_refused() {
    let cluster = Cluster::of(1).await;
    let batch = |count: usize| format!(r#"{{"records": [{}"AA=="]}}"#, r#""","#.repeat(count - 1));
    let send = |count| cluster.http(1).post("/v1/partitions/orders/batches", batch(count));

    send(5_000_000).await.refused_saying("too_large", "5000000 records");
    send(65_537).await.refused("too_large");

    assert_eq!(send(65_536).await.ok()["count"], 65_536);
    assert_eq!(cluster.http(1).get("/v1/partitions/orders/records/65535").await.bytes(), [0]);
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
