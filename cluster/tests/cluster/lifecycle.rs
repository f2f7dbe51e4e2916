//! Starting and stopping.

use rustix::process::Signal;
use tokio::net::TcpStream;

use crate::rig::{Caller, Cluster, Plan, Process, Site, Wire, until};

#[tokio::test]
async fn a_node_that_is_told_to_stop_finishes_its_requests_and_ends_its_long_polls() {
    let cluster = Cluster::of(1).await;
    let (node, records) = (cluster.node(1), "/v1/partitions/orders/records");
    cluster.http(1).append("orders", "first").await.ok();
    let head =
        format!("POST {records} HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n");
    let mut poll =
        Wire::open(node.address, format!("GET {records}?from=9&wait_ms=30000 HTTP/1.1\r\n\r\n"))
            .await;
    let mut upload = Wire::open(node.address, head).await;
    assert_eq!(upload.answer().await.unwrap().status, 100);
    cluster.http(1).append("orders", "second").await.ok();

    tokio::join!(node.stop(), async {
        assert_eq!(poll.answer().await.unwrap().ok()["records"], serde_json::json!([]));
        upload.send("last").await;
        assert_eq!(upload.answer().await.unwrap().offset(), 2);
    });

    node.start().await;
    assert_eq!(cluster.records("orders").await, ["first", "second", "last"]);
}

#[tokio::test]
async fn a_node_that_stops_transfers_the_leadership_of_its_groups() {
    let cluster = Plan { flags: &["--election-timeout=2"], ..Plan::default() }.start().await;
    let orders = cluster.client().partition("orders").unwrap();

    // It waits only so long for its successor, so on a loaded machine this may take several tries.
    until("a node has a successor by the time that it has stopped", async || {
        // After this the followers would wait for seconds before they held an election.
        orders.append("a sign of life").await.unwrap();
        let leaving = cluster.primary("orders").await;
        cluster.node(leaving).stop().await;
        let mut has_successor = false;
        for id in cluster.others(leaving) {
            has_successor |= cluster.metric(id, "barelog_partitions_led").await == 1.0;
        }
        cluster.node(leaving).start().await;
        has_successor
    })
    .await;
}

#[tokio::test]
async fn a_start_that_would_do_harm_is_refused_and_changes_nothing() {
    let cluster = Cluster::of(1).await;
    let (site, store) = (&cluster.site, cluster.node(1).store.to_str().unwrap());
    cluster.http(1).append("orders", "first").await.ok();
    let refused = async |arguments: &[&str], port, words: &str| {
        let listen = format!("--listen={}", site.address(port));
        let (status, said) = Process::run(site, &[arguments, &[&listen]].concat()).await;
        assert!(status == Some(1) && said.contains(words), "{status:?}: {said}");
    };

    refused(&[store], 2, "is locked").await;
    refused(&[site.path("unmade").to_str().unwrap()], 1, "cannot listen").await;
    cluster.node(1).stop().await;
    refused(&[store, "--node=2"], 2, "belongs to node 1").await;

    assert!(!site.path("unmade").exists());
    cluster.node(1).start().await;
    assert_eq!(cluster.records("orders").await, ["first"]);
}

#[tokio::test]
async fn one_command_starts_and_stops_three_nodes_with_the_flags_that_it_is_given() {
    let site = Site::new();
    let (folder, listen) = (site.path("trial"), format!("--listen={}", site.address(1)));
    let arguments =
        ["--try", folder.to_str().unwrap(), &listen, "--wal-size=8MiB", "--max-body=1KiB"];
    let http = |id| Caller { address: site.address(id), token: None };

    for offset in 0..2 {
        let mut trial = Process::start(&arguments, &site.path("log"));
        for id in 1..=3 {
            until("it listens", async || TcpStream::connect(site.address(id)).await.is_ok()).await;
        }
        assert_eq!(http(1).append("orders", "one espresso").served().await.offset(), offset);
        let read = http(2).get("/v1/partitions/orders/records/0").served().await;
        assert_eq!(read.bytes(), b"one espresso");
        http(3).append("orders", vec![0; 1025]).await.refused("too_large");

        trial.signal(Signal::INT);
        assert!(trial.ended().await.success());
        for id in 1..=3 {
            assert!(TcpStream::connect(site.address(id)).await.is_err());
        }
    }
    let said = std::fs::read_to_string(site.path("log")).unwrap();
    assert!(said.contains(&format!("curl http://{}/v1/status", site.address(3))), "{said}");
}
