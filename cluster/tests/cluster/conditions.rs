//! Writes that are made only if something holds, the ids of partitions, and their list.

use barelog_client::ErrorKind;
use futures_util::future::join_all;
use serde_json::json;

use crate::rig::Cluster;

const ORDERS: &str = "/v1/partitions/orders";

#[tokio::test]
async fn an_expected_offset_holds_on_a_trim_and_a_deletion_and_is_refused_elsewhere() {
    let cluster = Cluster::of(3).await;
    let (http, orders) = (cluster.http(2), cluster.client().partition("orders").unwrap());
    orders.append_many(&["one", "two"]).await.unwrap();
    let trim = |query: &str| http.post(format!("{ORDERS}/trim?{query}"), r#"{"before": 1}"#);

    assert_eq!(trim("expected_offset=1").await.refused("wrong_offset")["next_offset"], 2);
    http.delete(format!("{ORDERS}?expected_offset=1")).await.refused("wrong_offset");
    trim("expected_offset=two").await.refused("bad_request");
    trim("expected_position=1").await.refused("bad_request");
    http.put(format!("{ORDERS}?expected_position=1"), "").await.refused("bad_request");
    for (method, path, body) in [
        ("PUT", "/positions/a", r#"{"offset": 1}"#),
        ("DELETE", "/positions/a", ""),
        ("POST", "/sessions", ""),
        ("PUT", "/policy", "{}"),
        ("PUT", "", ""),
    ] {
        let refused = http.request(method, format!("{ORDERS}{path}?expected_offset=2")).body(body);
        refused.await.refused_saying("bad_request", "expected_offset");
    }
    assert_eq!(cluster.records("orders").await, ["one", "two"]);
    assert_eq!(orders.positions().await.unwrap(), [].into());

    assert_eq!(trim("expected_offset=2&harmless=yes").await.ok()["first_offset"], 1);
    http.delete(format!("{ORDERS}?expected_offset=2")).await.ok();
    http.get(ORDERS).await.refused("no_partition");
}

#[tokio::test]
async fn of_positions_that_expect_one_value_exactly_one_is_stored() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append_many(&["record"; 20]).await.unwrap();

    let outcomes = join_all((1..20).map(|offset| orders.set_position_if("a", None, offset))).await;

    let position = orders.position("a").await.unwrap();
    for (offset, outcome) in (1..).zip(outcomes) {
        let expected = (Some(offset) != position).then_some(ErrorKind::WrongPosition { position });
        assert_eq!(outcome.err().map(|error| error.kind()), expected);
    }
    orders.set_position_if("a", position, 20).await.unwrap();
    let remove = |expected| {
        cluster.http(1).delete(format!("{ORDERS}/positions/a?expected_position={expected}"))
    };
    assert_eq!(remove(19).await.refused("wrong_position")["position"], 20);
    remove(20).await.ok();
    assert_eq!(orders.position("a").await.unwrap(), None);
}

#[tokio::test]
async fn a_caller_with_an_id_notices_that_its_partition_was_made_again() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.create().await.unwrap();
    let id = orders.details().await.unwrap().id;
    let first = orders.with_id(&id);
    first.append("first").await.unwrap();

    orders.delete().await.unwrap();
    assert_eq!(first.append("makes none").await.unwrap_err().kind(), ErrorKind::WrongPartition);
    assert_eq!(orders.info().await.unwrap_err().kind(), ErrorKind::NoPartition);
    orders.append("second").await.unwrap();

    assert_ne!(orders.details().await.unwrap().id, id);
    for http in cluster.initial_nodes().map(|node| cluster.http(node)) {
        for (method, path) in
            [("GET", "/records"), ("GET", "/records/0"), ("POST", "/records"), ("DELETE", "")]
        {
            http.request(method, format!("{ORDERS}{path}?partition_id={id}"))
                .await
                .refused("wrong_partition");
        }
    }
    cluster.http(1).get(format!("{ORDERS}?partition_id=7")).await.refused("bad_request");
    assert_eq!(cluster.records("orders").await, ["second"]);
}

#[tokio::test]
async fn an_append_to_a_name_that_was_just_deleted_makes_a_new_partition() {
    let cluster = Cluster::patient().await;
    let churn = async |name: u32| {
        for round in 0..27 {
            assert_eq!(
                cluster.http(1 + round % 3).append(&name.to_string(), "new").await.offset(),
                0
            );
            cluster
                .http(1 + round / 3 % 3)
                .delete(format!("/v1/partitions/{name}"))
                .served()
                .await
                .ok();
        }
    };
    join_all((0..8).map(churn)).await;
}

#[tokio::test]
async fn partitions_are_listed_a_page_at_a_time() {
    let cluster = Cluster::of(3).await;
    let (client, mut ids) = (cluster.client(), Vec::new());
    for name in ["a", "b&c=d", "gone", "z"] {
        let partition = client.partition(name).unwrap();
        partition.create().await.unwrap();
        ids.push(partition.details().await.unwrap().id);
    }
    client.partition("gone").unwrap().delete().await.unwrap();

    let first = cluster.http(3).get("/v1/partitions?limit=2").await.ok();
    let rest = client.list(first["next"].as_str()).await.unwrap();

    let partitions = json!([{"name": "a", "id": ids[0]}, {"name": "b&c=d", "id": ids[1]}]);
    assert_eq!(first, json!({"partitions": partitions, "next": "b&c=d"}));
    assert_eq!((rest.partitions.len(), &*rest.partitions[0].name, rest.next), (1, "z", None));
    cluster.http(1).get("/v1/partitions?limit=0").await.refused("bad_request");
}
