//! Many appends in flight: ordered sessions, the producer and the consumer.

use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use barelog_client::{ConsumerOptions, ErrorKind, ProducerOptions, Receipt, Start};
use futures_util::future::{join, join_all};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::sleep;

use crate::rig::{Cluster, Plan, Relay, pending_during, until};

const ORDERS: &str = "/v1/partitions/orders";

/// So large that a few make a batch.
fn record(number: usize) -> String {
    format!("<{number}>{:1$}", "", 50_000)
}

async fn open_ordered(cluster: &Cluster) -> String {
    until("the cluster has adopted version 2", async || {
        cluster.http(1).get("/v1/version").await.ok()["version"] == 2
    })
    .await;
    let opened =
        cluster.http(1).post(format!("{ORDERS}/sessions?ordered=true"), "").served().await.ok();
    assert_eq!(opened["window"], 64);
    opened["session"].as_str().unwrap().into()
}

#[tokio::test]
async fn an_ordered_session_holds_an_append_until_the_one_before_it_has_come() {
    let cluster = Cluster::patient().await;
    let session = open_ordered(&cluster).await;
    let append = |number: u64| {
        cluster
            .http(1 + number % 3)
            .append("orders", number.to_string())
            .in_session(&session, number)
    };
    let mut later = pin!(join_all((2..=5).rev().map(|number| append(number).into_future())));

    pending_during(&mut later, sleep(Duration::from_millis(300))).await;
    assert_eq!(append(1).await.offset(), 0);

    assert_eq!(Vec::from_iter(later.await.iter().map(|answer| answer.offset())), [4, 3, 2, 1]);
    cluster.node(cluster.primary("orders").await).restart().await;
    assert_eq!(append(2).served().await.offset(), 1);
    assert_eq!(cluster.records("orders").await, ["1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn a_primary_sends_further_entries_before_any_is_confirmed() {
    let cluster = Plan { flags: &["--election-timeout=1.5"], ..Plan::default() }.start().await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();
    let primary = cluster.primary("orders").await;
    for id in cluster.initial_nodes() {
        cluster.applies(id, "orders", 0..1).await;
    }
    let links = cluster.others(primary).map(|id| cluster.link(primary, id));
    links.iter().for_each(|link| link.hold_from("<one>"));

    let append = async |(place, text): (usize, &'static str)| {
        let earlier = ["<one>", "<two>"].get(place.wrapping_sub(1));
        until("the one before is on its way", async || {
            earlier.is_none_or(|text| links[0].holds(text))
        })
        .await;
        cluster.http(primary).append("orders", text).await.offset()
    };
    let mut appends =
        pin!(join_all(["<one>", "<two>", "<three>"].into_iter().enumerate().map(append)));
    pending_during(&mut appends, until("all are on their way", async || links[0].holds("<three>")))
        .await;

    cluster.heal_network();
    assert_eq!(appends.await, [1, 2, 3]);
}

#[tokio::test]
async fn a_producer_and_a_consumer_keep_the_order_through_failovers() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.create().await.unwrap();
    let (mut producer, mut receipts) = (orders.producer(ProducerOptions::default()), Vec::new());
    let mut consumer = orders.consumer(ConsumerOptions::default()).await.unwrap();

    for _ in 0..3 {
        let primary = cluster.primary("orders").await;
        let sent = receipts.len();
        for number in sent..sent + 150 {
            receipts.push(producer.send(record(number)).await.unwrap());
        }
        receipts[sent + 10].clone().await.unwrap();
        cluster.node(primary).restart().await;
    }

    for (number, receipt) in receipts.into_iter().enumerate() {
        assert_eq!(receipt.await.unwrap(), number as u64);
        assert!(
            consumer.next().await.unwrap().data == record(number),
            "record {number} is another"
        );
    }
    producer.close().await.unwrap();
    assert_eq!(orders.info().await.unwrap().next_offset, 450);
}

/// A node, and a relay in front of it.
async fn relayed() -> (Cluster, Relay) {
    let cluster = Cluster::of(1).await;
    open_ordered(&cluster).await;
    let relay = Relay::to(cluster.node(1).address);
    (cluster, relay)
}

#[tokio::test]
async fn a_producer_has_many_batches_in_flight_and_stores_none_twice_when_their_answers_are_lost() {
    let (cluster, relay) = relayed().await;
    let orders = cluster.client_of([relay.address], cluster.options()).partition("orders").unwrap();
    let mut producer = orders.producer(ProducerOptions::default());
    producer.send("first").await.unwrap().await.unwrap();

    relay.hold_replies();
    let mut receipts = Vec::new();
    for number in 0..30 {
        receipts.push(producer.send(record(number)).await.unwrap());
    }
    cluster.applies(1, "orders", 0..31).await;
    relay.hang_up();
    relay.release();

    assert!(join_all(receipts).await.into_iter().map(Result::unwrap).eq(1..31));
    assert_eq!(orders.info().await.unwrap().next_offset, 31);
}

#[tokio::test]
async fn a_producer_that_fails_tells_each_record_whether_it_may_be_stored_and_its_memory_is_bounded()
 {
    let (cluster, relay) = relayed().await;
    let client = cluster.client_of([relay.address], cluster.options());
    let orders = client.with_deadline(Duration::from_secs(2)).partition("orders").unwrap();
    let mut producer = orders.producer(ProducerOptions::default().buffer_bytes(21 * 50_000));
    producer.send("first").await.unwrap().await.unwrap();
    relay.hold_replies();
    let mut receipts: Vec<Receipt> = Vec::new();
    for number in 0..10 {
        receipts.push(producer.send(record(number)).await.unwrap());
    }
    cluster.applies(1, "orders", 0..11).await;

    relay.cut();
    sleep(Duration::from_millis(200)).await;
    let refused = loop {
        match producer.send(record(receipts.len())).await {
            Ok(receipt) => receipts.push(receipt),
            Err(error) => break error,
        }
    };

    let is_unknown: Vec<_> = join_all(receipts)
        .await
        .into_iter()
        .map(|outcome| outcome.unwrap_err().is_unknown())
        .collect();
    assert_eq!(is_unknown, [[true; 10], [false; 10]].concat());
    assert!(!refused.is_unknown() && producer.close().await.unwrap_err().is_unknown());
}

#[tokio::test]
async fn a_producer_splits_batches_for_a_small_server_and_stores_nothing_after_a_record_that_is_refused()
 {
    let cluster = Plan { nodes: 1, flags: &["--max-body=1KiB"], ..Plan::default() }.start().await;
    open_ordered(&cluster).await;
    let mut producer =
        cluster.client().partition("orders").unwrap().producer(ProducerOptions::default());
    let records: Vec<_> = (0..200)
        .map(|number| format!("{number:<0$}", if number == 150 { 1025 } else { 100 }))
        .collect();
    let mut receipts = Vec::new();
    for record in &records {
        receipts.extend(producer.send(record).await.ok());
    }

    let outcomes = join_all(receipts).await;

    assert!(outcomes[..150].iter().map(|outcome| outcome.clone().unwrap()).eq(0..150));
    assert!(outcomes[150..].iter().all(|it| {
        it.as_ref().is_err_and(|error| error.kind() == ErrorKind::TooLarge && !error.is_unknown())
    }));
    assert_eq!(cluster.records("orders").await, records[..150]);
}

#[tokio::test]
async fn a_consumer_goes_on_from_its_stored_position_and_notices_a_rival_a_trim_and_a_deletion() {
    let (cluster, relay) = relayed().await;
    let orders = cluster.client_of([relay.address], cluster.options()).partition("orders").unwrap();
    orders.append_many(&["a", "b", "c"]).await.unwrap();
    let start = async |options: ConsumerOptions| orders.consumer(options).await.unwrap();
    let named = || ConsumerOptions::default().name("kitchen").start(Start::Offset(1));
    let (mut first, mut rival) = (start(named()).await, start(named()).await);
    assert_eq!(first.next().await.unwrap().data, "b");

    // The answer to its commit is lost.
    relay.hold_replies();
    let lose = async {
        until("it is stored", async || {
            cluster.http(1).get(format!("{ORDERS}/positions/kitchen")).await.is_ok()
        })
        .await;
        relay.hang_up();
        relay.release();
    };
    join(first.commit(), lose).await.0.unwrap();

    assert_eq!(rival.next_batch().await.unwrap().len(), 2);
    assert_eq!(
        rival.commit().await.unwrap_err().kind(),
        ErrorKind::WrongPosition { position: Some(2) }
    );
    assert_eq!(start(named()).await.next().await.unwrap().data, "c");
    let mut at_end = start(ConsumerOptions::default().start(Start::End)).await;
    assert_eq!(
        (at_end.position(), at_end.commit().await.unwrap_err().kind()),
        (3, ErrorKind::Invalid)
    );
    orders.trim(3).await.unwrap();
    assert_eq!(
        start(named()).await.next().await.unwrap_err().kind(),
        ErrorKind::Trimmed { first_offset: 3 }
    );

    relay.cut();
    cluster.http(1).delete(ORDERS).await.ok();
    cluster
        .client()
        .partition("orders")
        .unwrap()
        .append_many(&["of another partition"; 9])
        .await
        .unwrap();
    relay.release();
    assert_eq!(at_end.next().await.unwrap_err().kind(), ErrorKind::WrongPartition);
}

#[tokio::test]
async fn the_commands_append_and_follow_through_a_failover() {
    let cluster = Cluster::of(3).await;
    cluster.http(1).put(ORDERS, "").served().await.ok();
    let mut append = cluster.command("append @ orders").stdin(Stdio::piped()).spawn().unwrap();
    let mut follow =
        cluster.command("read @ orders --follow").stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (append.stdin.take().unwrap(), BufReader::new(follow.stdout.take().unwrap()).lines());

    let write = async {
        for number in 0..200 {
            input.write_all((record(number) + "\n").as_bytes()).await.unwrap();
        }
        drop(input);
    };
    let read = async {
        for number in 0..200 {
            assert!(
                output.next_line().await.unwrap() == Some(record(number)),
                "line {number} is another"
            );
            if number == 0 {
                cluster.node(cluster.primary("orders").await).kill();
            }
        }
    };
    join(write, read).await;

    assert!(append.wait().await.unwrap().success());
    assert_eq!(
        cluster.client().partition("orders").unwrap().info().await.unwrap().next_offset,
        200
    );
}
