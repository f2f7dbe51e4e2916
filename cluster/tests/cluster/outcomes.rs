//! Lost connections and lost replies, and what a caller is told of its write.

use std::pin::pin;
use std::time::Duration;

use barelog_client::{ErrorKind, Partition};
use futures_util::future::join_all;

use crate::rig::{Cluster, Relay, TIMEOUT, eventually, pending_during, until};

/// `orders`, through a relay to each node. Only the test ends a connection, and no timeout does.
fn relayed(cluster: &Cluster) -> (Vec<Relay>, Partition) {
    let relays: Vec<_> =
        cluster.initial_nodes().map(|id| Relay::to(cluster.node(id).address)).collect();
    let options = cluster.options().attempt_timeout(TIMEOUT).connect_timeout(TIMEOUT);
    let client = cluster.client_of(relays.iter().map(|relay| relay.address), options);
    (relays, client.partition("orders").unwrap())
}

#[tokio::test]
async fn a_hundred_requests_share_one_reconnect_that_outlives_the_one_who_began_it() {
    let cluster = Cluster::of(1).await;
    let (relays, orders) = relayed(&cluster);
    let append = async |number: u64| orders.append(number.to_string()).await.unwrap();
    join_all((0..100).map(append)).await;
    let relay = &relays[0];
    relay.hold_replies();
    let (mut first, mut others) = (Box::pin(append(100)), pin!(join_all((101..200).map(append))));
    let all = async { tokio::join!(&mut first, &mut others) };
    pending_during(all, cluster.applies(1, "orders", 0..200)).await;
    assert_eq!(relay.accepted(), 1);

    relay.hang_up();
    // The others are not polled, so it is the first that reconnects.
    pending_during(&mut first, until("it reconnects", async || relay.holds("ready"))).await;
    pending_during(&mut others, tokio::time::sleep(Duration::from_millis(300))).await;
    drop(first);
    relay.release();

    let (offsets, records) = (others.await, cluster.records("orders").await);
    assert_eq!((relay.accepted(), records.len()), (2, 200));
    for (number, offset) in (101..).zip(offsets) {
        assert_eq!(records[offset as usize], format!("{number}"));
    }
}

#[tokio::test]
async fn a_write_whose_reply_and_session_are_lost_is_unknown_and_stored_once() {
    let cluster = Cluster::of(3).await;
    let (relays, orders) = relayed(&cluster);
    orders.append("first").await.unwrap();
    let mut append = pin!(orders.append("once"));
    relays.iter().for_each(|relay| relay.hold_replies_from("once"));
    let is_lost = async || relays.iter().any(|relay| relay.holds(r#"{"offset":1}"#));
    pending_during(&mut append, until("its reply is held", is_lost)).await;

    // Sessions are numbered in turn, so the client's are those before this one.
    let (http, sessions) = (cluster.http(1), "/v1/partitions/orders/sessions");
    let later = http.post(sessions, "").served().await.ok();
    let (group, serial) = later["session"].as_str().unwrap().split_once('-').unwrap();
    for serial in 0..serial.parse().unwrap() {
        http.delete(format!("{sessions}/{group}-{serial}")).served().await.ok();
    }
    relays.iter().for_each(Relay::cut);
    relays.iter().for_each(Relay::release);

    let error = append.await.unwrap_err();
    assert_eq!((error.kind(), error.is_unknown()), (ErrorKind::SessionGone, true), "{error}");
    assert_eq!(orders.append("last").await.unwrap(), 2);
    assert_eq!(cluster.records("orders").await, ["first", "once", "last"]);
}

#[tokio::test]
async fn a_retry_in_its_session_gets_the_first_offset_from_the_next_primary() {
    let cluster = Cluster::of(3).await;
    let (relays, orders) = relayed(&cluster);
    orders.append("first").await.unwrap();
    let mut append = pin!(orders.append("once"));
    relays.iter().for_each(|relay| relay.hold_replies_from("once"));
    let holder =
        async || cluster.initial_nodes().zip(&relays).find(|it| it.1.holds(r#"{"offset":1}"#));
    let (primary, _) = pending_during(&mut append, eventually("its reply is held", holder)).await;

    cluster.node(primary).kill();
    assert_eq!(cluster.client().partition("orders").unwrap().append("between").await.unwrap(), 2);
    relays.iter().for_each(Relay::cut);
    relays.iter().for_each(Relay::release);

    assert_eq!(append.await.unwrap(), 1);
    assert_eq!(cluster.records("orders").await, ["first", "once", "between"]);
}

#[tokio::test]
async fn a_node_that_forwards_a_write_and_hears_nothing_says_unknown_and_asks_no_other() {
    let cluster = Cluster::of(3).await;
    cluster.client().partition("orders").unwrap().append("first").await.unwrap();
    let primary = cluster.primary("orders").await;
    let follower = cluster.others(primary)[0];
    let link = cluster.link(follower, primary);
    link.hold_replies_from("once");
    let mut append = pin!(cluster.http(follower).append("orders", "once").served());
    pending_during(&mut append, cluster.applies(primary, "orders", 0..2)).await;

    cluster.node(primary).kill();
    cluster.primary("orders").await;
    link.cut();

    append.await.refused("no_answer");
    assert_eq!(cluster.records("orders").await, ["first", "once"]);
}
