//! Requests that are malformed, oversized or oddly named get a clear error and harm nothing.

use serde_json::json;

use crate::rig::{Cluster, MIB, Plan, TIMEOUT, Wire};

const ORDERS: &str = "/v1/partitions/orders";
const FRAMED: &str = "application/vnd.barelog.records";

async fn with_one_record(flags: &'static [&'static str]) -> Cluster {
    let cluster = Plan { nodes: 1, flags, ..Plan::default() }.start().await;
    cluster.http(1).append("orders", "first").await.ok();
    cluster
}

async fn assert_unharmed(cluster: &Cluster) {
    assert_eq!(cluster.http(1).append("orders", "last").await.offset(), 1);
    assert_eq!(cluster.records("orders").await, ["first", "last"]);
    assert_eq!(cluster.view(1).await.unwrap().partitions.len(), 1);
}

#[tokio::test]
async fn a_malformed_request_is_told_what_is_wrong() {
    let cluster = with_one_record(&[]).await;
    let (http, batches) = (cluster.http(1), "/v1/partitions/unmade/batches");
    let (append, at) = (|| http.append("orders", "no"), |rest: &str| format!("{ORDERS}{rest}"));
    let framed = |body: &'static [u8]| http.post(batches, body).header("content-type", FRAMED);

    for (request, words) in [
        (http.post(batches, "not JSON"), "must be JSON like"),
        (http.post(batches, "[".repeat(100_000)), "must be JSON like"),
        (http.post(batches, r#"{"records": ["YQ=="], "extra": 1}"#), "extra"),
        (http.post(batches, r#"{"records": ["YQ==", "?"]}"#), "not base64"),
        (http.post(batches, r#"{"records": []}"#), "no record"),
        (framed(b"\0\0\0\x01a\0\0"), "cut short"),
        (framed(b"\xff\xff\xff\xffa"), "cut short"),
        (http.post(at("/records?expected_offset=-1"), "no"), "expected_offset"),
        (http.post(at("/records?expected_ofset=7"), "no"), "expected_ofset"),
        (append().header("barelog-session", "1-0"), "go together"),
        (append().in_session("mine", 1), "barelog-session must be"),
        (append().in_session("1-0", 1).header("barelog-request", "one"), "barelog-request must be"),
        (append().header("barelog-forward", "maybe"), "yes or no"),
        (http.get(at("/records/first")), "first"),
        (http.get(at("/records/18446744073709551616")), "18446744073709551616"),
        (http.get(at("/records?from=0&since=0")), "not both"),
        (http.post(at("/trim"), r#"{"before": -1}"#), r#"{"before": 100}"#),
        (http.put(at("/positions/kitchen"), ""), r#"{"offset": 100}"#),
        (http.delete(at("/sessions/mine")), "no session's id"),
        (http.delete(at("/records/0")), "other methods"),
        (http.get("/v1/peer"), "for nodes"),
    ] {
        request.await.refused_saying("bad_request", words);
    }
    http.get("/v2/status").await.refused_saying("no_route", "/openapi.json");

    assert_unharmed(&cluster).await;
}

#[tokio::test]
async fn what_is_not_http_or_ends_early_stores_nothing() {
    let cluster = with_one_record(&[]).await;
    let (node, post) = (cluster.node(1).address, format!("POST {ORDERS}/records HTTP/1.1\r\n"));
    let answer_to = async |bytes: &[u8]| {
        let mut wire = Wire::open(node, bytes).await;
        wire.finish().await;
        wire.answer().await.unwrap()
    };

    assert_eq!(answer_to(b"\xff\0 nonsense\r\n\r\n").await.status, 400);
    let two_lengths = format!("{post}content-length: 1\r\ncontent-length: 2\r\n\r\nno");
    assert_eq!(answer_to(two_lengths.as_bytes()).await.status, 400);
    for rest in
        ["content-length: 9\r\n\r\nhalf", "transfer-encoding: chunked\r\n\r\n2\r\nno\r\nzz\r\n"]
    {
        let answer = answer_to(format!("{post}{rest}").as_bytes()).await;
        answer.refused_saying("bad_request", "cut short");
    }
    let mut endless = Wire::open(node, format!("{post}padding: {}", "x".repeat(MIB))).await;
    assert!(endless.answer().await.is_none_or(|answer| answer.status == 431));
    for frame in [&b"\xff\xff\xff\xff"[..], b"\0\0\0\x03\x01\x7f\x7f"] {
        let upgrade =
            "GET /v1/peer HTTP/1.1\r\nconnection: upgrade\r\nupgrade: barelog-peer/1\r\n\r\n";
        let mut peer = Wire::open(node, upgrade).await;
        assert_eq!(peer.answer().await.unwrap().status, 101);
        peer.send(frame).await;
        assert!(peer.answer().await.is_none());
    }

    assert_unharmed(&cluster).await;
}

#[tokio::test]
async fn an_oversized_request_is_refused_whether_or_not_it_says_its_size() {
    let cluster = with_one_record(&["--max-body=1MiB"]).await;
    let (http, post) = (cluster.http(1), format!("POST {ORDERS}/records HTTP/1.1\r\n"));

    http.append("orders", vec![0; MIB + 1]).await.refused_saying("too_large", "--max-body");
    let promised = format!("{post}content-length: 1000000000000\r\n\r\n");
    let chunks = format!("10000\r\n{}\r\n", "x".repeat(0x10000)).repeat(17);
    for request in [promised, format!("{post}transfer-encoding: chunked\r\n\r\n{chunks}")] {
        Wire::open(http.address, request).await.answer().await.unwrap().refused("too_large");
    }
    let empties = http.post(format!("{ORDERS}/batches"), vec![0; 4 * 65_537]);
    empties.header("content-type", FRAMED).await.refused_saying("too_large", "65537 records");
    let routed = cluster.client().partition("orders").unwrap().append(vec![0; 8 * MIB]).await;
    let error = routed.unwrap_err();
    assert_eq!((error.kind(), error.is_unknown()), (barelog_client::ErrorKind::TooLarge, false));

    assert_unharmed(&cluster).await;
}

#[tokio::test]
async fn the_largest_body_is_forwarded_and_replicated() {
    let flags = &["--max-body=32MiB", "--stall-timeout=60"];
    let cluster = Plan { relayed: false, flags, ..Plan::default() }.start().await;
    let patient = cluster.options().attempt_timeout(TIMEOUT).deadline(5 * TIMEOUT);
    let client =
        cluster.client_of(cluster.initial_nodes().map(|id| cluster.node(id).address), patient);
    let orders = client.partition("orders").unwrap();
    let record: Vec<u8> =
        (0..=250).collect::<Vec<_>>().repeat(32 * MIB / 251 + 1)[..32 * MIB].into();

    assert_eq!(orders.append(&record).await.unwrap(), 0);

    let follower = cluster.others(cluster.primary("orders").await)[0];
    cluster.applies(follower, "orders", 0..1).await;
    assert!(
        cluster.http(follower).get(format!("{ORDERS}/records/0")).served().await.bytes() == record
    );
}

#[tokio::test]
async fn odd_names_stay_text_and_apart() {
    let cluster = Plan { nodes: 1, flags: &["-vv"], ..Plan::default() }.start().await;
    let (client, longest) = (cluster.client(), "é".repeat(127) + "!");
    let mut names = [
        ".",
        "..",
        "../up",
        "a/b",
        "a%2Fb",
        "a?b#c",
        " ",
        "\0",
        "\"}\\",
        "<script>",
        "Orders",
        "orders",
        "node",
        "group-1",
        "\nforged 1\n",
        "\x1b[31m",
        "\u{202e}",
        &longest,
    ];
    names.sort_unstable();

    for name in names {
        let partition = client.partition(name).unwrap();
        assert_eq!(partition.append(name).await.unwrap(), 0, "{name:?}");
        partition.set_position(name, 1).await.unwrap();
    }
    cluster.node(1).restart().await;

    for name in names {
        let partition = client.partition(name).unwrap();
        assert_eq!(partition.get(0).await.unwrap().unwrap(), name);
        assert_eq!(partition.positions().await.unwrap(), [(name.into(), 1)].into());
    }
    let listed = client.status().await.unwrap().partitions;
    assert_eq!(listed.iter().map(|partition| &partition.name).collect::<Vec<_>>(), names);
    let absent = cluster.http(1).get("/v1/partitions/%0Aforged%1B%22").await;
    absent.refused_saying("no_partition", r#""\nforged\u{1b}\"""#);
    assert_eq!(cluster.http(1).get("/v1/partitions/a%2Fb").await.ok()["name"], json!("a/b"));
    let metrics = String::from_utf8(cluster.http(1).get("/metrics").await.bytes().into()).unwrap();
    assert!(metrics.lines().all(|line| line.starts_with("# ") || line.starts_with("barelog_")));
    let log = cluster.node(1).log();
    assert!(!log.contains(['\0', '\x1b']) && !log.contains("\nforged"));
}

#[tokio::test]
async fn a_name_that_is_empty_too_long_or_not_utf8_is_refused() {
    let cluster = with_one_record(&[]).await;
    let http = cluster.http(1);

    for (name, words) in [("x".repeat(256), "1 to 255 bytes"), ("%FF%FE".into(), "UTF-8")] {
        http.append(&name, "no").await.refused_saying("bad_request", words);
        let position = http.put(format!("{ORDERS}/positions/{name}"), r#"{"offset": 0}"#);
        position.await.refused_saying("bad_request", words);
    }
    http.append("", "no").await.refused_saying("bad_request", "1 to 255 bytes");
    http.append("a/b", "no").await.refused("no_route");

    assert_unharmed(&cluster).await;
}
