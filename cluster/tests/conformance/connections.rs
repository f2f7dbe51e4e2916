//! Rules 1 to 5, tokens and TLS.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::adapter::{Adapter, number};
use crate::proxy::{Act, Proxies};
use crate::rig::{Plan, until};
use crate::stage::{Stage, encode, patient, start_cluster};

/// How long a client gets to do what it must not, or to notice that a connection is closed.
const MOMENT: Duration = Duration::from_millis(500);

pub(crate) async fn it_connects_only_to_its_roster(language: &str) {
    let cluster = start_cluster(Plan { nodes: 1, ..Plan::default() }).await;
    let proxies = Proxies::start(vec![cluster.node(1).address; 2], None).await;
    let decoy = proxies.link(1).address;
    let environment = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]
        .map(|name| (name, format!("http://{decoy}")));
    let stage = Stage { client: Adapter::start(language, &environment), proxies, cluster };
    stage.open([0], patient(json!({}))).await;
    assert_eq!(stage.proxies.link(0).accepted(), 0, "it connects before a call needs it");

    stage.proxies.script(move |_| Act::Redirect(decoy));
    assert_eq!(stage.trim().await.unknown(), "protocol");
    stage.ask("info").await.not_stored("protocol");
    assert_eq!(stage.proxies.asked(), [0, 0]);
    stage.proxies.next(
        |_| true,
        [
            Act::refuse_with("not_primary", json!({ "primary_address": decoy.to_string() })),
            Act::Pass,
        ],
    );
    stage.ask("info").await.ok();

    assert_eq!(stage.proxies.link(1).accepted(), 0);
    for roster in [
        "",
        "127.0.0.1:1",
        "http://",
        "http://host",
        "http://a:1,https://b:1",
        "http://user@host:1",
        "http://host:1/path",
    ] {
        stage.call("open", json!({ "roster": roster })).await.not_stored("invalid");
    }
}

pub(crate) async fn a_hundred_callers_share_one_reconnect_although_the_first_cancels(
    language: &str,
) {
    let stage = Stage::plain(language).await;
    let link = stage.proxies.link(0);
    stage.append("first").await.ok();
    link.set_frozen(true);
    link.hang_up();
    sleep(MOMENT).await;

    let first = stage.append("cancelled");
    until("it reconnects", async || link.accepted() > 1).await;
    let others = Vec::from_iter((1..100).map(|number| stage.append(&number.to_string())));
    sleep(MOMENT).await;
    assert!(stage.client.cancel(first).await.is_unknown().is_some());
    sleep(MOMENT).await;
    link.set_frozen(false);

    let offsets =
        Vec::from_iter(join_all(others).await.iter().map(|outcome| number(&outcome.ok())));
    let records = stage.records().await;
    assert!(
        offsets
            .iter()
            .zip(1..)
            .all(|(&offset, number)| records[offset as usize] == number.to_string())
    );
    assert_eq!((records.len(), link.accepted()), (100, 2));
}

pub(crate) async fn calls_beyond_the_streams_of_its_one_connection_wait(language: &str) {
    let (stage, (gate, opened)) = (Stage::plain(language).await, watch::channel(false));
    stage.proxies.script(move |_| Act::PassWhen(opened.clone()));

    let calls = Vec::from_iter((0..1060).map(|_| stage.ask("info")));
    until("the connection is full", async || stage.proxies.open().0 >= 1000).await;
    sleep(MOMENT).await;
    gate.send_replace(true);

    join_all(calls).await.iter().for_each(|outcome| drop(outcome.ok()));
    assert!(stage.proxies.open().1 <= 1024);
    assert_eq!(stage.proxies.link(0).accepted(), 1);
}

pub(crate) async fn no_write_is_risked_on_a_node_that_accepts_connections_and_says_nothing(
    language: &str,
) {
    let stage = Stage::of_one(language, 2, patient(json!({ "connect_timeout_ms": 1500 }))).await;
    stage.proxies.link(0).set_frozen(true);

    stage.trim().await.ok();
    stage.ask("info").await.ok();
    assert_eq!(stage.proxies.link(0).accepted(), 1, "the node that was silent comes last");
    stage.open([0], json!({ "connect_timeout_ms": 200, "deadline_ms": 1000 })).await;
    stage.trim().await.not_stored("unreachable");

    stage.proxies.link(0).set_frozen(false);
    sleep(MOMENT).await;
    assert_eq!(stage.proxies.asked(), [1, 1]);
}

pub(crate) async fn pings_find_out_a_silent_connection_and_an_idle_one_may_be_closed(
    language: &str,
) {
    let stage = Stage::of_one(language, 1, json!({ "deadline_ms": 600_000 })).await;
    stage.ask("info").await.ok();
    stage.proxies.link(0).hang_up();
    sleep(MOMENT).await;
    stage.trim().await.ok();

    stage.proxies.link(0).set_frozen(true);

    assert_eq!(stage.trim().await.unknown(), "no_answer");
}

pub(crate) async fn every_valid_name_works(language: &str) {
    let stage = Stage::plain(language).await;
    let longest = "é".repeat(127) + "x";
    for name in [
        ".",
        "..",
        "...",
        "a/../b",
        "%2E",
        "%FF.",
        "?#&=+ ;\\\"'",
        "\0\n",
        "😀",
        "__proto__",
        &longest,
    ] {
        stage
            .call("append", json!({ "partition": name, "record": encode(name) }))
            .await
            .is(json!(0));
        stage
            .call("set_position", json!({ "partition": name, "consumer": name, "offset": "1" }))
            .await
            .ok();
        assert_eq!(stage.cluster.records(name).await, [name]);
        stage.call("positions", json!({ "partition": name })).await.is(json!({ name: 1 }));
    }
    let listed = stage.call("list", json!({ "after": "?#&=+ ;" })).await.ok();
    assert_eq!(listed["partitions"][0]["name"], "?#&=+ ;\\\"'");

    stage.proxies.heal();
    for name in [String::new(), longest + "x"] {
        stage.call("info", json!({ "partition": name })).await.not_stored("invalid");
        stage.call("position", json!({ "consumer": name })).await.not_stored("invalid");
    }
    assert!(stage.proxies.seen().is_empty());
}

pub(crate) async fn it_gives_its_token_and_trusts_only_its_own_roots(language: &str) {
    const TOKEN: &str = "a-token-for-the-tests";
    let client = Adapter::start(language, &[]);
    let cluster = start_cluster(Plan { nodes: 1, token: Some(TOKEN), ..Plan::default() }).await;
    let authority = |name: &str| {
        let mut parameters = rcgen::CertificateParams::default();
        parameters.distinguished_name.push(rcgen::DnType::CommonName, name);
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        rcgen::CertifiedIssuer::self_signed(parameters, rcgen::KeyPair::generate().unwrap())
            .unwrap()
    };
    let (ours, another, key) =
        (authority("ours"), authority("another"), rcgen::KeyPair::generate().unwrap());
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &ours)
        .unwrap();
    #[allow(deprecated, reason = "the server uses ring too")]
    let config =
        ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        )
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let proxies =
        Proxies::start(vec![cluster.node(1).address], Some(Arc::new(config).into())).await;
    let append = async |host: &str, ca: String, token: &str| {
        let roster = format!("https://{host}:{}", proxies.link(0).address.port());
        client
            .call(
                "open",
                patient(
                    json!({ "roster": roster, "ca": ca, "token": token, "deadline_ms": 600_000 }),
                ),
            )
            .await
            .ok();
        client.call("append", json!({ "record": "" })).await
    };

    append("127.0.0.1", another.pem(), TOKEN).await.not_stored("tls");
    append("localhost", ours.pem(), TOKEN).await.not_stored("tls");
    assert!(proxies.seen().is_empty());
    append("127.0.0.1", ours.pem(), "another-token-than-that").await.not_stored("unauthorized");
    append("127.0.0.1", another.pem() + &ours.pem(), TOKEN).await.is(json!(0));

    for wrong in [
        json!({ "roster": "https://a:1", "ca": "no certificate" }),
        json!({ "roster": "http://a:1", "ca": ours.pem() }),
        json!({ "roster": "http://a:1", "token": "two\nlines" }),
    ] {
        client.call("open", wrong).await.not_stored("invalid");
    }
}
