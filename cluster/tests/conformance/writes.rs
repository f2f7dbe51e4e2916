//! Rules 10 to 13.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::watch;

use crate::proxy::{Act, Seen};
use crate::rig::until;
use crate::stage::{Stage, encode, patient};

pub(crate) async fn an_append_whose_answer_is_lost_is_sent_again_as_it_was_and_stored_once(
    language: &str,
) {
    let stage = Stage::of_one(language, 2, patient(json!({}))).await;
    stage.proxies.next(
        Seen::is_append,
        [Act::PassAndHangUp, Act::PassAndSay(504, "a proxy has timed out".into()), Act::Pass],
    );

    stage
        .call(
            "append_many",
            json!({ "records": [encode("a"), encode("b")], "expected_offset": "0" }),
        )
        .await
        .is(json!(0));

    let attempts = stage.proxies.appends();
    assert_eq!(attempts.len(), 3);
    assert!(
        attempts
            .iter()
            .all(|seen| (seen.id(), &seen.body) == (attempts[0].id(), &attempts[0].body))
    );
    assert_eq!(stage.records().await, ["a", "b"]);
}

pub(crate) async fn after_a_doubtful_attempt_only_a_wrong_offset_is_certain(language: &str) {
    let stage = Stage::plain(language).await;
    for code in ["full", "session_gone", "no_partition", "not_primary"] {
        stage.append("opens a session").await.ok();
        stage.proxies.next(Seen::is_append, [Act::PassAndHangUp, Act::refuse(code)]);
        let deadline = if code == "not_primary" { 1500 } else { 60_000 };
        stage
            .call("append", json!({ "record": encode(code), "deadline_ms": deadline }))
            .await
            .unknown();
        assert_eq!(
            BTreeSet::from_iter(stage.proxies.appends().iter().map(Seen::id)).len(),
            1,
            "{code}"
        );
        assert_eq!(stage.records().await.iter().filter(|record| *record == code).count(), 1);
        stage.proxies.heal();
    }

    stage.proxies.next(Seen::is_append, [Act::PassAndHangUp, Act::Pass]);
    let refused =
        stage.call("append_many", json!({ "records": [""], "expected_offset": "0" })).await;
    assert_eq!(refused.not_stored("wrong_offset")["next_offset"], "8");
    // The opening of a session puts no append in doubt.
    stage.proxies.next(|_| true, [Act::PassAndHangUp, Act::refuse("full")]);
    stage.call("append", json!({ "partition": "q", "record": "" })).await.not_stored("full");
}

pub(crate) async fn sessions_are_pooled_have_one_append_in_flight_and_are_ended(language: &str) {
    let (stage, (gate, opened)) = (Stage::plain(language).await, watch::channel(false));
    stage.proxies.next(Seen::is_append, [Act::Ignore]);
    let cancelled = stage.append("cancelled");
    until("it is sent", async || stage.proxies.appends().len() == 1).await;
    let (session, number) = stage.proxies.appends()[0].id();
    stage.client.cancel(cancelled).await.unknown();
    stage.proxies.heal();
    stage.append("takes its session").await.ok();
    assert_eq!(stage.proxies.appends()[0].id(), (session, number + 1));

    stage.proxies.next(Seen::is_append, [Act::PassWhen(opened)]);
    let appends = Vec::from_iter((0..300).map(|number| stage.append(&number.to_string())));
    until("the pool is in use", async || stage.proxies.appends().len() >= 256).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    let sessions = || BTreeSet::from_iter(stage.proxies.appends().iter().map(|seen| seen.id().0));
    assert_eq!((stage.proxies.appends().len(), sessions().len()), (256, 256));
    gate.send_replace(true);
    join_all(appends).await.iter().for_each(|outcome| drop(outcome.ok()));
    assert_eq!((sessions().len(), stage.next_offset().await), (256, 301));

    stage.open([0], patient(json!({}))).await;
    stage.append("opens a session").await.ok();
    let (session, _) = stage.proxies.appends().pop().unwrap().id();
    stage.ask("close").await.ok();
    stage.cluster.http(1).append("p", "").in_session(&session, 9).await.refused("session_gone");
}

pub(crate) async fn an_append_that_is_not_in_doubt_outlives_its_session(language: &str) {
    let stage = Stage::plain(language).await;
    stage.append("first").await.ok();
    let (session, _) = stage.proxies.appends()[0].id();
    stage.cluster.http(1).delete(format!("/v1/partitions/p/sessions/{session}")).await.ok();
    stage.append("in a new session").await.is(json!(1));

    let (gate, opened) = watch::channel(false);
    stage.proxies.heal();
    stage.proxies.next(Seen::is_append, [Act::PassWhen(opened)]);
    let appends = Vec::from_iter((0..8).map(|_| stage.append("fills the pool")));
    until("all are sent", async || stage.proxies.appends().len() == 8).await;
    gate.send_replace(true);
    join_all(appends).await.iter().for_each(|outcome| drop(outcome.ok()));
    stage.proxies.heal();

    stage.cluster.http(1).delete("/v1/partitions/p").await.ok();

    stage.append("in a new partition").await.is(json!(0));
    assert_eq!(stage.proxies.appends().len(), 2, "it has tried the pool's other sessions");

    assert_eq!(stage.records().await, ["in a new partition"]);
}

pub(crate) async fn no_other_write_is_sent_again_once_it_is_in_doubt(language: &str) {
    let stage = Stage::of_one(language, 2, patient(json!({}))).await;
    let writes = [
        ("create", json!({})),
        ("import", json!({ "offset": "0", "records": [] })),
        ("trim", json!({ "before": "0" })),
        ("set_policy", json!({ "max_bytes": "1000" })),
        ("set_position", json!({ "consumer": "c", "offset": "0" })),
        ("set_position", json!({ "consumer": "c", "offset": "0", "expected": "0" })),
        ("remove_position", json!({ "consumer": "c" })),
        ("delete", json!({})),
        ("add_member", json!({ "node": 1, "address": stage.cluster.node(1).address.to_string() })),
        ("remove_member", json!({ "node": 9 })),
        ("set_draining", json!({ "node": 1, "drains": false })),
        ("set_replicas", json!({ "replicas": 1 })),
        ("adopt_version", json!({ "version": 2 })),
    ];
    for (operation, arguments) in writes {
        stage.proxies.next(|_| true, [Act::PassAndHangUp, Act::Pass]);
        assert_eq!(stage.call(operation, arguments).await.unknown(), "no_answer", "{operation}");
        assert_eq!(stage.proxies.seen().len(), 1, "{operation}");
    }
    stage.proxies.next(|_| true, [Act::PassAndHangUp, Act::Pass]);
    stage.ask("members").await.ok();

    // With nowhere else to go, it waits for longer than an attempt takes.
    let (gate, opened) = watch::channel(false);
    stage.open([0, 1], patient(json!({ "attempt_timeout_ms": 200 }))).await;
    stage.proxies.script(move |_| Act::PassWhen(opened.clone()));
    let create = stage.ask("create");
    until("it is sent", async || stage.proxies.seen().len() == 1).await;
    tokio::time::sleep(Duration::from_millis(700)).await;
    gate.send_replace(true);
    create.await.ok();
    assert_eq!(stage.proxies.seen().len(), 1);
}
