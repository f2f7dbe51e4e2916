//! Every call, with nothing going wrong but what the cluster refuses.

use serde_json::json;

use crate::adapter::with_strings;
use crate::proxy::Act;
use crate::rig::{Plan, until};
use crate::stage::{Stage, encode, patient};

/// Over 2^53, and odd, so that a double cannot hold it.
const FAR: u64 = (1 << 62) - 1001;

pub(crate) async fn records_positions_and_policies_keep_all_bits_of_their_numbers(language: &str) {
    let stage = Stage::plain(language).await;
    let (at, binary) = (|offset: u64| (FAR + offset).to_string(), encode([0, 255, 10]));
    stage.call("import", json!({ "offset": at(0), "records": [] })).await.ok();
    stage
        .call(
            "import",
            json!({ "offset": at(0), "records": [{ "time": "1700000000123457", "data": binary }] }),
        )
        .await
        .ok();
    stage.append("").await.is(json!(at(1)));
    stage
        .call(
            "append_many",
            json!({ "records": [encode("a"), "", encode("c")], "expected_offset": at(2) }),
        )
        .await
        .is(json!(at(2)));
    let late =
        stage.call("append_many", json!({ "records": [""], "expected_offset": at(4) })).await;
    assert_eq!(late.not_stored("wrong_offset")["next_offset"], at(5));
    stage.call("append_many", json!({ "records": [] })).await.not_stored("invalid");

    stage.call("get", json!({ "offset": at(0) })).await.is(json!(binary));
    stage.call("get", json!({ "offset": at(1) })).await.is(json!(""));
    stage.call("get", json!({ "offset": at(5) })).await.is(json!(null));
    let first = json!({ "offset": at(0), "time": "1700000000123457", "data": binary });
    for fetch in [json!({ "count": 1 }), json!({ "since": "1700000000123457", "max_bytes": 3 })] {
        stage
            .call("fetch", fetch)
            .await
            .is(json!({ "records": [first], "next_offset": at(1), "end_offset": at(5) }));
    }
    for fetch in [json!({ "from": at(1) }), json!({ "since": "1700000000123458" })] {
        let records = stage.call("fetch", fetch).await.ok()["records"].clone();
        assert_eq!(
            (&records[0]["offset"], &records[3]["data"]),
            (&json!(at(1)), &json!(encode("c")))
        );
    }

    let set = |expected: &str, offset: u64| {
        stage.call(
            "set_position",
            json!({ "consumer": "c", "offset": at(offset), "expected": expected }),
        )
    };
    stage.call("position", json!({ "consumer": "c" })).await.is(json!(null));
    assert!(set("0", 1).await.not_stored("wrong_position")["position"].is_null());
    set("none", 1).await.ok();
    assert_eq!(set("none", 2).await.not_stored("wrong_position")["position"], at(1));
    assert_eq!(set(&at(1), 6).await.not_stored("out_of_range")["next_offset"], at(5));
    set(&at(1), 2).await.ok();
    stage.call("position", json!({ "consumer": "c" })).await.is(json!(at(2)));

    let (policy, info) = (
        json!({ "max_age_ms": 86_400_000, "max_bytes": at(0), "compression": "zstd" }),
        json!({ "name": "p", "primary": 1, "first_offset": at(2), "next_offset": at(5) }),
    );
    stage.call("trim", json!({ "before": at(2) })).await.is(info.clone());
    stage.ask("info").await.is(info.clone());
    stage.ask("create").await.is(info);
    assert_eq!(
        stage.call("get", json!({ "offset": at(0) })).await.not_stored("trimmed")["first_offset"],
        at(2)
    );
    stage.call("set_policy", with_strings(policy.clone())).await.ok();
    let details = stage.cluster.http(1).get("/v1/partitions/p?details=true").await.ok();
    assert_eq!(with_strings(details["policy"].clone()), with_strings(policy.clone()));
    stage.ask("details").await.is(json!({ "id": details["id"], "first_offset": at(2), "next_offset": at(5), "policy": policy, "positions": { "c": at(2) } }));
    stage.call("remove_position", json!({ "consumer": "c" })).await.ok();
    stage.ask("positions").await.is(json!({}));
    stage.ask("producer").await.ok();
    stage.produce(3, 4).await.ok();
    stage.ask("outcomes").await.is(json!([{ "count": 3, "offset": at(5) }]));

    stage.call("info", json!({ "partition_id": details["id"] })).await.ok();
    stage.ask("delete").await.ok();
    stage.ask("info").await.not_stored("no_partition");
    stage
        .call("append", json!({ "partition_id": details["id"], "record": "" }))
        .await
        .not_stored("wrong_partition");
    stage.proxies.script(move |_| Act::refuse_with("damaged", json!({ "next_offset": FAR })));
    assert_eq!(stage.ask("fetch").await.not_stored("damaged")["lost_until"], at(0));
}

pub(crate) async fn the_cluster_is_looked_at_and_changed(language: &str) {
    let stage = Stage::start(
        language,
        Plan { nodes: 2, spares: 1, ..Plan::default() },
        &[1, 2],
        patient(json!({})),
    )
    .await;
    let direct = async |path: &str| stage.cluster.http(1).get(path).served().await.ok();
    stage.ask("ping").await.ok();
    stage.call("adopt_version", json!({ "version": 2 })).await.ok();
    stage.ask("list").await.is(direct("/v1/partitions").await);
    stage.cluster.node(3).start().await;
    let added = stage
        .call(
            "add_member",
            json!({ "node": 3, "address": stage.cluster.node(3).address.to_string() }),
        )
        .await
        .ok();
    assert_eq!(added["members"].as_array().unwrap().len(), 3);
    stage.cluster.settles_on(&[1, 2, 3]).await;
    stage.ask("members").await.is(direct("/v1/members").await);
    until("the status is the server's", async || {
        stage.ask("status").await.ok() == with_strings(direct("/v1/status").await)
    })
    .await;
    stage.call("set_draining", json!({ "node": 3, "drains": true })).await.not_stored("conflict");
    stage.call("set_replicas", json!({ "replicas": 2 })).await.ok();
    stage.call("set_draining", json!({ "node": 3, "drains": true })).await.ok();
    stage.cluster.rests(|now| now.nodes[2].duty == "drained").await;

    // A status with something in each of its lists.
    let mut overview = direct("/v1/cluster").await;
    (overview["unavailable"], overview["warnings"], overview["nodes"][0]["zone"]) =
        (json!(["a"]), json!(["beware"]), json!("z"));
    overview["under_replicated"] = json!([{ "name": "b", "in_sync": [1], "wanted": 2 }]);
    overview["moves"] = json!([{ "name": "c", "from": [3], "to": [FAR], "percent": 40 }]);
    overview["nodes"][1]["used_bytes"] = json!(null);
    stage.proxies.next(|_| true, [Act::Say(200, overview.to_string()), Act::Pass]);
    stage.ask("overview").await.is(overview);

    stage.call("remove_member", json!({ "node": 3, "force": true })).await.not_stored("conflict");
    stage.call("remove_member", json!({ "node": 3 })).await.ok();
    stage.cluster.settles_on(&[1, 2]).await;
}
