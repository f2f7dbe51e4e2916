//! What is sent again, and what the caller is told, when an answer is lost.

use std::time::Duration;

use barelog_client::{Client, ErrorKind};

use crate::mock::{Act, Cluster};
use crate::{client, not_stored, partition, patient, unknown};

#[tokio::test]
async fn an_append_whose_reply_is_lost_gets_its_first_offset_under_the_same_session() {
    let cluster = Cluster::start(1).await;
    let options = patient().attempt_timeout(Duration::from_millis(500));
    let partition = Client::new(&cluster.roster(), options).unwrap().partition("p").unwrap();
    let losses = [Act::ServeAndHangUp, Act::ServeSilently, Act::ServeAndSay("no_answer")];
    for (offset, loss) in (0..).zip(losses) {
        cluster.next_appends([loss, Act::Refuse("busy"), Act::Reply(502, "Bad Gateway")]);
        assert_eq!(partition.append(offset.to_string()).await.unwrap(), offset);
    }
    assert_eq!(cluster.records("p"), ["0", "1", "2"]);
}

#[tokio::test]
async fn an_append_whose_reply_is_lost_and_whose_session_is_gone_is_unknown_and_stored_once() {
    let cluster = Cluster::start(1).await;
    let partition = partition(&cluster);
    let mut lost = false;
    cluster.script(move |model, seen| {
        if seen.is_append() && !std::mem::replace(&mut lost, true) {
            return Act::ServeAndHangUp;
        }
        model.sessions.remove("1");
        Act::Serve
    });
    assert_eq!(unknown(partition.append("a").await), ErrorKind::SessionGone);
    assert_eq!(cluster.records("p"), ["a"]);
    assert_eq!(cluster.state().model.opened, 1);
    assert_eq!(partition.append("b").await.unwrap(), 1);
}

#[tokio::test]
async fn after_a_doubtful_attempt_no_refusal_but_wrong_offset_is_certain() {
    let cluster = Cluster::start(1).await;
    let partition = partition(&cluster);
    let codes = ["no_partition", "full", "unauthorized", "a_later_code"];
    for code in codes {
        cluster.next_appends([Act::ServeAndSay("no_answer"), Act::Refuse(code)]);
        unknown(partition.append(code).await);
    }
    cluster.next_appends([Act::ServeAndHangUp]);
    let refused = not_stored(partition.append_at(0, &["late"]).await);
    assert_eq!(refused, ErrorKind::WrongOffset { next_offset: 4 });
    assert_eq!(cluster.records("p"), codes);
}

#[tokio::test]
async fn a_doubt_outlasts_later_refusals_up_to_the_deadline() {
    let cluster = Cluster::start(1).await;
    let client = client(&cluster);
    client.partition("p").unwrap().append("a").await.unwrap();
    let mut first = Some(Act::ServeAndSay("no_answer"));
    cluster.script(move |_, _| first.take().unwrap_or(Act::Refuse("not_primary")));
    let hasty = client.with_deadline(Duration::from_millis(500)).partition("p").unwrap();
    assert_eq!(unknown(hasty.append("b").await), ErrorKind::Unavailable);
}

#[tokio::test]
async fn an_append_that_is_certainly_not_stored_moves_to_a_new_session() {
    let cluster = Cluster::start(1).await;
    let partition = partition(&cluster);
    partition.append("a").await.unwrap();
    cluster.state().model.sessions.clear();
    assert_eq!(partition.append("b").await.unwrap(), 1);
    partition.delete().await.unwrap();
    assert_eq!(partition.append("c").await.unwrap(), 0);
}

#[tokio::test]
async fn a_lost_session_opening_casts_no_doubt_on_the_append() {
    let cluster = Cluster::start(1).await;
    let mut first = Some(Act::ServeAndHangUp);
    cluster.script(move |_, _| first.take().unwrap_or(Act::Refuse("full")));
    assert_eq!(not_stored(partition(&cluster).append("a").await), ErrorKind::Full);
}

#[tokio::test]
async fn a_cancelled_append_does_not_lend_its_answer_to_the_next() {
    let cluster = Cluster::start(1).await;
    let partition = partition(&cluster);
    cluster.next_appends([Act::ServeSilently]);
    tokio::select! {
        result = partition.append("a") => panic!("it was answered: {result:?}"),
        () = cluster.until(|state| state.seen.iter().any(|seen| seen.is_append())) => {}
    }
    assert_eq!(partition.append("b").await.unwrap(), 1);
    assert_eq!(cluster.state().model.opened, 1);
}

#[tokio::test]
async fn writes_outside_sessions_are_not_replayed_but_reads_are() {
    let cluster = Cluster::start(2).await;
    let client = client(&cluster);
    let partition = client.partition("p").unwrap();
    partition.append("a").await.unwrap();
    let lose_one = || {
        let mut first = Some(Act::ServeAndHangUp);
        cluster.script(move |_, _| first.take().unwrap_or(Act::Serve));
    };
    lose_one();
    assert_eq!(partition.get(0).await.unwrap().unwrap(), "a");
    for write in 0..7 {
        lose_one();
        let result = match write {
            0 => partition.create().await.map(drop),
            1 => partition.trim(1).await.map(drop),
            2 => partition.set_position("c", 1).await,
            3 => partition.remove_position("c").await,
            4 => partition.delete().await,
            5 => client.add_member(4, "d:1").await.map(drop),
            _ => client.remove_member(4).await.map(drop),
        };
        assert_eq!(unknown(result), ErrorKind::NoAnswer, "write {write}");
    }
}

#[tokio::test]
async fn answers_that_this_version_cannot_read_are_never_taken_for_certain() {
    let cluster = Cluster::start(1).await;
    let partition = partition(&cluster);
    cluster.next_appends([
        Act::Refuse("a_later_code"),
        Act::Reply(200, "<html>"),
        Act::Reply(404, "<html>"),
    ]);
    assert_eq!(not_stored(partition.append("a").await), ErrorKind::Other);
    assert_eq!(unknown(partition.append("a").await), ErrorKind::Protocol);
    assert_eq!(unknown(partition.append("a").await), ErrorKind::Protocol);
    cluster.script(|_, _| Act::Reply(409, r#"{"outcome": "a_later_outcome", "code": "full"}"#));
    unknown(partition.trim(0).await);
}
