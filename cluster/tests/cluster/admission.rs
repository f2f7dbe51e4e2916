//! Who may answer, and how callers find that node.

use barelog_client::Fetch;

use crate::rig::{Cluster, NodeId, Plan, eventually, until};

const ORDERS: &str = "/v1/partitions/orders";

#[tokio::test]
async fn a_stale_follower_says_not_stored_before_it_looks_at_any_offset() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();
    let stale = cluster.others(cluster.primary("orders").await)[0];
    cluster.applies(stale, "orders", 0..1).await;
    cluster.others(stale).into_iter().for_each(|id| cluster.link(id, stale).hold_from("unseen"));
    orders.append_many(&["unseen"; 5]).await.unwrap();
    let session = cluster.http(1).post(format!("{ORDERS}/sessions"), "").served().await.ok();
    let (http, session) = (cluster.http(stale), session["session"].as_str().unwrap());

    // By its own state each of these would be a wrong offset, a lost session or a wrong success.
    let requests = [
        http.append("orders", "plain"),
        http.append("orders", "in a session").in_session(session, 1),
        http.post(format!("{ORDERS}/records?expected_offset=6"), "at the real end"),
        http.post(format!("{ORDERS}/records?expected_offset=1"), "at its own end"),
        http.put(format!("{ORDERS}/positions/kitchen"), r#"{"offset": 6}"#),
        http.put(format!("{ORDERS}/positions/kitchen"), r#"{"offset": 999}"#),
        http.post(format!("{ORDERS}/trim"), r#"{"before": 6}"#),
        http.get(format!("{ORDERS}/records/5")),
        http.get(format!("{ORDERS}/records?from=1")),
        http.get(ORDERS),
        http.delete(ORDERS),
    ];
    for request in requests {
        request.unforwarded().await.refused_saying("not_primary", "not stored: ask another node");
    }

    assert_eq!(cluster.replica(stale, "orders").await, Some(0..1));
    assert_eq!(orders.info().await.unwrap().next_offset, 6);
    assert_eq!(orders.position("kitchen").await.unwrap(), None);
    let forwarded = http.put(format!("{ORDERS}/positions/kitchen"), r#"{"offset": 6}"#);
    assert_eq!(forwarded.served().await.offset(), 6);
}

#[tokio::test]
async fn a_primary_that_was_deposed_while_paused_gives_no_stale_answer() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();
    let deposed = cluster.primary("orders").await;
    cluster.node(deposed).pause();
    cluster.links_of(deposed).for_each(|link| link.hold());
    assert_eq!(orders.append("second").await.unwrap(), 1);

    cluster.node(deposed).resume();

    let http = cluster.http(deposed);
    http.get(format!("{ORDERS}/records/1")).unforwarded().await.refused("not_primary");
    http.append("orders", "third").await.refused("not_primary");
    assert_eq!(http.get("/health").await.status, 503);
    cluster.heal_network();
    assert_eq!(http.get(format!("{ORDERS}/records/1")).served().await.bytes(), b"second");
    assert_eq!(cluster.records("orders").await, ["first", "second"]);
}

/// A partition that the metadata's primary does not lead, and the nodes: that primary, a
/// bystander, and the partition's own.
async fn led_apart(cluster: &Cluster) -> (&'static str, [NodeId; 3]) {
    for name in ["a", "b", "c", "d", "e", "f"] {
        cluster.http(1).put(format!("/v1/partitions/{name}"), "").served().await.ok();
        let own = cluster.primary(name).await;
        let metadata = cluster.view(own).await.unwrap().metadata_primary;
        if let Some(metadata) = metadata.filter(|&metadata| metadata != own) {
            let bystander = cluster.others(own).into_iter().find(|&id| id != metadata).unwrap();
            return (name, [metadata, bystander, own]);
        }
    }
    panic!("one node leads all groups");
}

/// How often each of the three turns a new client away, over three calls. An election can add to
/// that, so it is measured until it is as expected, which a wrong client never is.
async fn detours_are(cluster: &Cluster, expected: [f64; 3]) {
    until(&format!("the detours are {expected:?}"), async || {
        let (name, nodes) = led_apart(cluster).await;
        let refusals =
            async |id| cluster.metric(id, r#"barelog_requests_total{code="not_primary"}"#).await;
        let count = async || futures_util::future::join_all(nodes.map(refusals)).await;
        let client = cluster.client_of(nodes.map(|id| cluster.node(id).address), cluster.options());
        let (partition, before) = (client.partition(name).unwrap(), count().await);
        let offset = partition.append("found").await.unwrap();
        partition.set_position("kitchen", offset).await.unwrap();
        assert_eq!(partition.get(offset).await.unwrap().unwrap(), "found");
        count().await.iter().zip(before).map(|(after, before)| after - before).eq(expected)
    })
    .await;
}

#[tokio::test]
async fn the_client_goes_from_the_metadata_primary_to_the_partitions_and_remembers_it() {
    detours_are(&Plan { relayed: false, ..Plan::default() }.start().await, [1.0, 0.0, 0.0]).await;
}

#[tokio::test]
async fn the_client_tries_each_node_once_where_hints_name_no_address_that_it_knows() {
    detours_are(&Cluster::of(3).await, [1.0, 1.0, 0.0]).await;
}

#[tokio::test]
async fn any_node_forwards_for_a_plain_caller_and_names_the_primary_to_one_that_routes() {
    let cluster = Plan { relayed: false, ..Plan::default() }.start().await;
    for id in cluster.initial_nodes() {
        assert_eq!(cluster.http(id).append("orders", "one").served().await.offset(), id - 1);
    }

    let (primary, refusal) = eventually("a follower names the primary", async || {
        let primary = cluster.primary("orders").await;
        let answer = cluster.http(cluster.others(primary)[0]).get(ORDERS).unforwarded().await;
        (!answer.is_ok() && answer.json()["primary"] == primary).then_some((primary, answer))
    })
    .await;

    let address = cluster.node(primary).address.to_string();
    assert_eq!(refusal.refused("not_primary")["primary_address"], address);
    let follower = cluster.node(cluster.others(primary)[0]).address;
    let through_a_follower = cluster.client_of([follower], cluster.options());
    let fetched = through_a_follower.partition("orders").unwrap().fetch(Fetch::first()).await;
    assert_eq!(fetched.unwrap().records.len(), 3);
}
