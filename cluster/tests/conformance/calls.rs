//! Rules 6 to 9, deadlines and cancellation.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::proxy::{Act, Seen};
use crate::rig::{Plan, until};
use crate::stage::{Stage, encode, patient};

pub(crate) async fn a_pass_follows_hints_and_each_partition_remembers_its_primary(language: &str) {
    let stage = Stage::of_one(language, 4, patient(json!({}))).await;
    stage.cluster.http(1).put("/v1/partitions/q", "").await.ok();
    let hint =
        |node: usize| json!({ "primary_address": stage.proxies.link(node).address.to_string() });
    let lead = |primary: usize, hints: [serde_json::Value; 4]| {
        stage.proxies.script(move |seen| match seen.node == primary {
            true => Act::Pass,
            false => Act::refuse_with("not_primary", hints[seen.node].clone()),
        });
    };

    // Node 2 names one that was tried, so the roster's order goes on.
    lead(3, [hint(2), json!({}), hint(0), json!({})]);
    stage.ask("info").await.ok();
    stage.append("").await.ok();
    assert_eq!(stage.proxies.asked(), [0, 2, 1, 3, 3, 3]);
    assert!(stage.proxies.seen().iter().all(|seen| seen.header("barelog-forward") == Some("no")));

    lead(1, [(); 4].map(|()| json!({})));
    stage.call("info", json!({ "partition": "q" })).await.ok();
    stage.ask("info").await.ok();
    stage.ask("info").await.ok();
    assert_eq!(stage.proxies.asked(), [0, 1, 3, 0, 1, 1]);
}

pub(crate) async fn with_no_primary_it_backs_off_and_ends_as_not_stored_at_its_deadline(
    language: &str,
) {
    let stage = Stage::of_one(language, 3, patient(json!({}))).await;
    let codes = ["not_primary", "unavailable", "too_slow"];
    stage
        .proxies
        .script(move |seen| if seen.node == 2 { Act::Pass } else { Act::refuse(codes[seen.node]) });
    stage.ask("info").await.ok();
    stage.proxies.script(move |seen| Act::refuse(codes[seen.node]));
    let began = Instant::now();

    stage
        .call("trim", json!({ "before": "0", "deadline_ms": 2000 }))
        .await
        .not_stored("unavailable");

    let asked = stage.proxies.asked();
    assert!(began.elapsed() >= Duration::from_millis(1700));
    assert!(asked.chunks(3).all(|pass| [2, 0, 1].starts_with(pass)), "{asked:?}");
    assert!((3..=24).contains(&asked.chunks(3).len()), "{asked:?}");
    stage.proxies.script(|_| Act::refuse("busy"));
    stage.call("info", json!({ "deadline_ms": 1000 })).await.not_stored("busy");
}

pub(crate) async fn a_roster_that_lacks_the_primary_has_a_node_forward(language: &str) {
    let stage = Stage::start(
        language,
        Plan { flags: &["--election-timeout=1.5"], ..Plan::default() },
        &[1, 2, 3],
        patient(json!({})),
    )
    .await;
    let primary = stage.cluster.primary("p").await;
    stage.open(stage.cluster.others(primary).map(|id| id as usize - 1), patient(json!({}))).await;

    stage.append("forwarded").await.is(json!(0));
    stage.proxies.heal();
    stage.append("by the same way").await.is(json!(1));

    let forwards = Vec::from_iter(
        stage.proxies.seen().iter().map(|seen| seen.header("barelog-forward").is_none()),
    );
    assert_eq!((forwards, stage.proxies.link(primary as usize - 1).accepted()), (vec![true], 0));
}

pub(crate) async fn each_attempt_is_judged_by_the_table(language: &str) {
    let stage = Stage::of_one(language, 2, patient(json!({}))).await;
    stage.append("opens a session").await.ok();
    let later = |outcome: &str| {
        Act::Say(
            418,
            json!({ "outcome": outcome, "code": "a_later_code", "message": "later" }).to_string(),
        )
    };
    // The attempts and the end of a write that is not sent again, and the attempts of an append.
    let table = [
        (Act::RefuseStream, 2, Ok(()), 2),
        (Act::refuse("not_primary"), 2, Ok(()), 2),
        (Act::refuse("unavailable"), 2, Ok(()), 2),
        (Act::refuse("busy"), 2, Ok(()), 2),
        (Act::refuse("too_slow"), 2, Ok(()), 2),
        (Act::refuse("full"), 1, Err(("full", false)), 1),
        (later("not_stored"), 1, Err(("other", false)), 1),
        (later("a later outcome"), 1, Err(("other", true)), 2),
        (Act::refuse("no_answer"), 1, Err(("no_answer", true)), 2),
        (Act::Say(502, "<h1>Bad gateway</h1>".into()), 1, Err(("protocol", true)), 2),
        (Act::Say(429, "{}".into()), 1, Err(("protocol", true)), 2),
        (Act::Say(404, "no such page".into()), 1, Err(("protocol", true)), 1),
        (Act::Say(200, "no JSON".into()), 1, Err(("protocol", true)), 1),
        (Act::Say(200, "{}".into()), 1, Err(("protocol", true)), 1),
    ];
    for (row, (act, attempts, end, attempts_of_append)) in table.into_iter().enumerate() {
        println!("row {row}");
        stage.proxies.next(|_| true, [act.clone(), Act::Pass]);
        let trimmed = stage.trim().await;
        match end {
            Ok(()) => drop(trimmed.ok()),
            Err((kind, false)) => drop(trimmed.not_stored(kind)),
            Err((kind, true)) => assert_eq!(trimmed.unknown(), kind),
        }
        let asked = stage.proxies.asked();
        assert!(asked.len() == attempts && (attempts == 1 || asked[0] != asked[1]), "{asked:?}");

        stage.proxies.next(Seen::is_append, [act, Act::Pass]);
        let appended = stage.append("").await.is_unknown();
        assert_eq!(stage.proxies.appends().len(), attempts_of_append);
        assert_eq!(
            appended,
            end.err().filter(|_| attempts_of_append == 1).map(|(_, is_unknown)| is_unknown)
        );
    }
}

pub(crate) async fn a_request_after_the_last_stream_of_a_goaway_is_not_in_doubt(language: &str) {
    let stage = Stage::plain(language).await;
    stage.ask("info").await.ok();
    stage.proxies.heal();

    stage.proxies.link(0).go_away_at_next_request();

    stage.trim().await.ok();
    assert_eq!((stage.proxies.asked().len(), stage.proxies.link(0).accepted()), (1, 2));
}

pub(crate) async fn an_attempt_times_out_but_not_while_it_polls(language: &str) {
    let stage = Stage::of_one(language, 2, patient(json!({ "attempt_timeout_ms": 1000 }))).await;
    stage.append("opens a session").await.ok();
    stage.proxies.script(|seen| if seen.node == 0 { Act::Ignore } else { Act::Pass });

    stage.append("elsewhere").await.is(json!(1));
    stage.call("append", json!({ "partition": "q", "record": "" })).await.is(json!(0));
    assert_eq!(
        stage.proxies.asked().iter().filter(|&&node| node == 0).count(),
        1,
        "the node that was silent comes last"
    );

    stage.proxies.heal();
    let (began, poll) =
        (Instant::now(), json!({ "from": "2", "wait_ms": 2000, "deadline_ms": 1500 }));
    stage.call("fetch", poll).await.is(json!({ "records": [], "next_offset": 2, "end_offset": 2 }));
    assert!(began.elapsed() >= Duration::from_secs(2) && stage.proxies.seen().len() == 1);
}

pub(crate) async fn a_call_ends_when_it_is_cancelled_or_at_its_deadline(language: &str) {
    let stage = Stage::of_one(language, 1, patient(json!({ "deadline_ms": 600_000 }))).await;
    stage.append("opens a session").await.ok();
    stage.proxies.script(|_| Act::Ignore);

    let (append, read) = (stage.append("cancelled"), stage.ask("info"));
    until("both are sent", async || stage.proxies.open().0 == 2).await;
    assert_eq!(stage.client.cancel(append).await.unknown(), "cancelled");
    stage.client.cancel(read).await.not_stored("cancelled");
    stage.call("append", json!({ "record": encode("late"), "deadline_ms": 500 })).await.unknown();
    assert_eq!(stage.call("info", json!({ "deadline_ms": 500 })).await.is_unknown(), Some(false));

    until("their streams are reset", async || stage.proxies.open().0 == 0).await;
    assert_eq!(stage.proxies.link(0).accepted(), 1);
}
