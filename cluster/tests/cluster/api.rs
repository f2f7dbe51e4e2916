//! The routes of docs/http.md.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{join, join_all};
use serde_json::{Value, json};

use crate::rig::{Cluster, pending_during};

const ORDERS: &str = "/v1/partitions/orders";
const FRAMED: &str = "application/vnd.barelog.records";

fn offsets(range: &Value) -> Vec<u64> {
    let records = range["records"].as_array().unwrap();
    records.iter().map(|record| record["offset"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn records_and_batches_are_read_back_singly_and_in_ranges() {
    let cluster = Cluster::of(1).await;
    let (http, batches) = (cluster.http(1), format!("{ORDERS}/batches"));
    assert_eq!(http.append("orders", &b"\0\xff"[..]).await.ok(), json!({"offset": 0}));
    let batch = http.post(&batches, r#"{"records": ["YQ==", "", "Y2Nj"]}"#).await;
    assert_eq!(batch.ok(), json!({"offset": 1, "count": 3}));
    let framed =
        http.post(&batches, &b"\0\0\0\x01d\0\0\0\x02ee"[..]).header("content-type", FRAMED);
    assert_eq!(framed.await.ok(), json!({"offset": 4, "count": 2}));

    for (offset, record) in [&b"\0\xff"[..], b"a", b"", b"ccc", b"d", b"ee"].iter().enumerate() {
        assert_eq!(&http.get(format!("{ORDERS}/records/{offset}")).await.bytes(), record);
    }
    http.get(format!("{ORDERS}/records/6")).await.refused("no_record");
    let range = async |query: &str| http.get(format!("{ORDERS}/records?{query}")).await.ok();
    let (all, last) = (range("").await, range("from=5").await);
    let time = last["records"][0]["time"].as_u64().unwrap();
    let record = json!({"offset": 5, "time": time, "data": "ZWU="});
    assert_eq!(last, json!({"records": [record], "next_offset": 6, "end_offset": 6}));
    assert_eq!(offsets(&all), [0, 1, 2, 3, 4, 5]);
    assert_eq!(offsets(&range("from=2&count=3").await), [2, 3, 4]);
    assert_eq!(offsets(&range("from=3&max_bytes=4").await), [3, 4]);
    assert_eq!(offsets(&range("from=3&max_bytes=0").await), [3]);
    assert_eq!(offsets(&range(&format!("since={time}")).await), [4, 5]);
    assert_eq!(offsets(&range(&format!("since={}", time + 1)).await), [0; 0]);
    assert_eq!(offsets(&range(&format!("from={}", u64::MAX)).await), [0; 0]);
    let framed = http.get(format!("{ORDERS}/records?from=5")).header("accept", FRAMED).await;
    let numbers = [6, 6, time].map(u64::to_be_bytes).concat();
    assert_eq!(framed.bytes(), [&numbers[..], b"\0\0\0\x02ee"].concat());
    assert_eq!(cluster.metric(1, "barelog_appended_records_total").await, 6.0);
}

#[tokio::test]
async fn of_appends_that_expect_one_offset_exactly_one_is_stored() {
    let cluster = Cluster::of(1).await;
    let append = cluster.http(1).post(format!("{ORDERS}/records?expected_offset=0"), "mine");

    let answers = join_all((0..20).map(|_| append.clone().served())).await;

    let (stored, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.is_ok());
    assert_eq!(stored.len(), 1);
    assert!(refused.iter().all(|answer| answer.refused("wrong_offset")["next_offset"] == 1));
    assert_eq!(cluster.records("orders").await, ["mine"]);
}

#[tokio::test]
async fn a_partition_is_made_trimmed_and_deleted() {
    let cluster = Cluster::of(1).await;
    let http = cluster.http(1);
    let described = |first: u64, next: u64| json!({"name": "orders", "primary": 1, "first_offset": first, "next_offset": next});
    let trim =
        |before: u64| http.post(format!("{ORDERS}/trim"), json!({"before": before}).to_string());
    for absent in
        [http.get(ORDERS), http.delete(ORDERS), trim(0), http.get(format!("{ORDERS}/records"))]
    {
        absent.await.refused("no_partition");
    }

    assert_eq!(http.put(ORDERS, "").await.ok(), described(0, 0));
    cluster.client().partition("orders").unwrap().append_many(&["a", "b", "c"]).await.unwrap();
    assert_eq!(http.put(ORDERS, "").await.ok(), described(0, 3));
    assert_eq!(trim(4).await.refused("out_of_range")["next_offset"], 3);
    assert_eq!(trim(2).await.ok(), described(2, 3));
    assert_eq!(trim(1).await.ok(), described(2, 3));
    cluster.node(1).restart().await;

    assert_eq!(http.get(ORDERS).served().await.ok(), described(2, 3));
    assert_eq!(http.get("/v1/status").await.ok()["partitions"], json!([described(2, 3)]));
    assert_eq!(http.get(format!("{ORDERS}/records/1")).await.refused("trimmed")["first_offset"], 2);
    assert_eq!(offsets(&http.get(format!("{ORDERS}/records?since=0")).await.ok()), [2]);
    assert_eq!(http.delete(ORDERS).await.ok(), json!({}));
    http.get(ORDERS).await.refused("no_partition");
    assert_eq!(http.append("orders", "anew").await.offset(), 0);
}

#[tokio::test]
async fn positions_are_stored_listed_and_removed() {
    let cluster = Cluster::of(1).await;
    let (http, kitchen) = (cluster.http(1), format!("{ORDERS}/positions/kitchen"));
    http.append("orders", "one").await.ok();
    http.get(&kitchen).await.refused("no_position");

    assert_eq!(
        http.put(&kitchen, r#"{"offset": 2}"#).await.refused("out_of_range")["next_offset"],
        1
    );
    assert_eq!(http.put(&kitchen, r#"{"offset": 1}"#).await.offset(), 1);
    http.put(format!("{ORDERS}/positions/bar"), r#"{"offset": 0}"#).await.ok();

    assert_eq!(http.get(&kitchen).await.offset(), 1);
    let listed = async || http.get(format!("{ORDERS}/positions")).await.ok();
    assert_eq!(listed().await, json!({"positions": {"bar": 0, "kitchen": 1}}));
    assert_eq!(http.delete(&kitchen).await.ok(), json!({}));
    assert_eq!(listed().await, json!({"positions": {"bar": 0}}));
}

#[tokio::test]
async fn a_session_repeats_its_last_answer_and_shuts_out_lower_numbers() {
    let cluster = Cluster::of(1).await;
    let http = cluster.http(1);
    let opened = http.post(format!("{ORDERS}/sessions"), "").await.ok();
    let session = opened["session"].as_str().unwrap();
    let append = |number| http.append("orders", "mine").in_session(session, number);
    let at_two =
        http.post(format!("{ORDERS}/records?expected_offset=2"), "never").in_session(session, 5);

    assert_eq!(append(1).await.offset(), 0);
    cluster.node(1).restart().await;
    assert_eq!(append(1).served().await.offset(), 0);
    assert_eq!(at_two.clone().await.refused("wrong_offset")["next_offset"], 1);
    http.append("orders", "another's").await.ok();
    assert_eq!(at_two.await.refused("wrong_offset")["next_offset"], 1);
    append(4).await.refused("session_gone");
    http.delete(format!("{ORDERS}/sessions/{session}")).await.ok();
    append(6).await.refused("session_gone");
    assert_eq!(cluster.records("orders").await, ["mine", "another's"]);

    http.delete(ORDERS).await.ok();
    http.post(format!("{ORDERS}/sessions"), "").await.ok();
    append(7).await.refused("session_gone");
}

#[tokio::test]
async fn a_long_poll_ends_with_the_next_record_its_time_or_the_partition() {
    let cluster = Cluster::of(3).await;
    cluster.http(1).append("orders", "first").served().await.ok();
    let poll = |id, from: u64, wait_ms: u64| {
        let path = format!("{ORDERS}/records?from={from}&wait_ms={wait_ms}");
        cluster.http(id).get(path).served()
    };
    let (started, mut for_more) = (Instant::now(), pin!(poll(1, 2, 30_000)));

    let for_next = join_all([1, 2, 3].map(|id| poll(id, 1, 30_000)));
    let meanwhile = async {
        let empty = poll(2, 1, 300).await.ok();
        assert!(started.elapsed() >= Duration::from_millis(300));
        assert_eq!(empty, json!({"records": [], "next_offset": 1, "end_offset": 1}));
        cluster.http(1).append("orders", "second").served().await.ok();
    };
    let (answers, ()) = pending_during(&mut for_more, join(for_next, meanwhile)).await;

    assert!(answers.iter().all(|answer| offsets(&answer.ok()) == [1]));
    cluster.http(1).delete(ORDERS).served().await.ok();
    for_more.await.refused("no_partition");
}

#[tokio::test]
async fn an_escape_lets_the_names_of_dots_through_any_url_library() {
    let cluster = Cluster::of(1).await;
    let http = cluster.http(1);
    http.append("%FF..", "up").await.ok();
    http.put("/v1/partitions/%FF%2E%2E/positions/%FF.?expected_position=none", r#"{"offset": 1}"#)
        .await
        .ok();

    assert_eq!(cluster.records("..").await, ["up"]);
    assert_eq!(cluster.client().partition("..").unwrap().position(".").await.unwrap(), Some(1));
    http.get("/v1/partitions/a%FF").await.refused("bad_request");
}

/// The routes in the manual's tables, such as `GET /health`.
fn documented_routes() -> BTreeSet<String> {
    let manual = include_str!("../../../docs/http.md");
    let cells = manual.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let routes = cells.map(|cell| cell.split_once(' ').unwrap_or((cell, "")));
    let whole = |path: &str| ["/v1", "/health", "/metrics"].iter().any(|top| path.starts_with(top));
    (routes.filter(|(method, _)| ["GET", "POST", "PUT", "DELETE"].contains(method)))
        .map(|(method, path)| match whole(path) {
            true => format!("{method} {path}"),
            false => format!("{method} /v1/partitions/{{name}}{path}"),
        })
        .collect()
}

#[tokio::test]
async fn the_openapi_description_has_the_routes_of_the_manual_and_all_its_schemas() {
    let cluster = Cluster::of(1).await;
    let description = cluster.http(1).get("/openapi.json").await.ok();

    let mut described = BTreeSet::new();
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let in_path = parameters.filter(|parameter| parameter["in"] == "path").count();
            assert_eq!(in_path, path.matches('{').count(), "{method} {path}");
            described.insert(format!("{} {path}", method.to_uppercase()));
        }
    }

    let unlisted = ["GET /openapi.json".into()];
    assert_eq!(described, documented_routes().into_iter().chain(unlisted).collect());
    for reference in description.to_string().split(r##""$ref":"#"##).skip(1) {
        let target = reference.split('"').next().unwrap();
        assert!(description.pointer(target).is_some(), "there is no {target}");
    }
}
