//! Stores from elsewhere: from a backup, from an earlier release, from a later one.

use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use barelog::{Options, Store};
use barelog_client::{Compression, Policy};
use miniz_oxide::{deflate, inflate};

use crate::members::add;
use crate::rig::{Cluster, MIB, Node, Plan, Process};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/format-1.zlib");
const SESSIONS: &str = "/v1/partitions/orders/sessions";

async fn back_up(node: &Node) {
    node.stop().await;
    let store = Store::open(&node.store, Options::default()).unwrap();
    store.backup(node.store.with_extension("backup"), |_| ()).unwrap();
    store.close().unwrap();
    node.start().await;
}

async fn restore(node: &Node) {
    node.kill();
    node.wipe();
    let backup = node.store.with_extension("backup");
    barelog::restore(backup, &node.store, Options::default(), |_| ()).unwrap();
    node.start().await;
}

async fn grow_to_two(cluster: &Cluster) {
    cluster.node(2).start().await;
    add(cluster, 1, 2, 2).await.ok();
    cluster.settles_on(&[1, 2]).await;
}

#[tokio::test]
async fn a_cluster_of_one_goes_on_from_a_backup_and_can_grow() {
    let cluster = Plan { nodes: 1, spares: 1, ..Plan::default() }.start().await;
    cluster.http(1).append("orders", "backed up").await.ok();
    back_up(cluster.node(1)).await;

    restore(cluster.node(1)).await;

    cluster.healthy().await;
    grow_to_two(&cluster).await;
    cluster.node(1).restart().await;
    cluster.client().partition("orders").unwrap().append("with both votes").await.unwrap();
    assert_eq!(cluster.records("orders").await, ["backed up", "with both votes"]);
}

#[tokio::test]
async fn a_backup_from_before_a_cluster_grew_does_not_pass_for_its_member() {
    let cluster = Plan { nodes: 1, spares: 1, ..Plan::default() }.start().await;
    cluster.http(1).append("orders", "backed up").await.ok();
    back_up(cluster.node(1)).await;
    cluster.healthy().await;
    grow_to_two(&cluster).await;

    restore(cluster.node(1)).await;

    cluster.node(2).logs("belongs to another cluster").await;
    cluster.http(2).append("orders", "refused").await.refused("not_primary");
}

#[tokio::test]
async fn a_member_that_is_restored_has_no_vote_until_it_is_added_again() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("backed up").await.unwrap();
    back_up(cluster.node(3)).await;
    orders.append("later").await.unwrap();

    restore(cluster.node(3)).await;

    assert_eq!(cluster.http(3).append("orders", "forwarded").served().await.offset(), 2);
    cluster.http(3).get("/health").await.refused("unavailable");
    add(&cluster, 1, 3, 3).await.ok();
    cluster.settles_on(&[1, 2, 3]).await;
    cluster.node(1).kill();
    orders.append("with its vote").await.unwrap();
    assert_eq!(
        cluster.records("orders").await,
        ["backed up", "later", "forwarded", "with its vote"]
    );
}

#[tokio::test]
async fn a_store_of_a_later_server_is_refused() {
    let cluster = Cluster::of(1).await;
    let node = cluster.node(1);
    node.stop().await;
    node.edit("node", "format", |_| vec![3]);

    let listen = format!("--listen={}", node.address);
    let (status, said) =
        Process::run(&cluster.site, &[node.store.to_str().unwrap(), &listen]).await;

    assert!(status == Some(1) && said.contains("format 3") && said.contains("upgrade"), "{said}");
}

#[tokio::test]
async fn a_node_with_a_key_encrypts_its_store_and_none_starts_on_that_without_the_key() {
    let cluster = Cluster::of(1).await;
    let (node, key) = (cluster.node(1), cluster.node(1).store.with_extension("key"));
    node.stop().await;
    node.wipe();
    fs::write(&key, "5".repeat(64)).unwrap();
    node.set_flag("--key-file", key.to_str().unwrap());
    node.start().await;
    cluster.healthy().await;
    cluster.http(1).append("orders", "confidential").await.ok();
    node.restart().await;
    assert_eq!(cluster.records("orders").await, ["confidential"]);
    node.stop().await;
    assert!(!fs::read(&node.store).unwrap().windows(12).any(|bytes| bytes == b"confidential"));

    let listen = format!("--listen={}", node.address);
    let (status, said) =
        Process::run(&cluster.site, &[node.store.to_str().unwrap(), &listen]).await;
    assert!(status == Some(1) && said.contains("key is missing"), "{said}");
}

/// Each kind of change is in a snapshot, and in the log after it.
async fn tell_the_story(cluster: &Cluster) {
    let (client, http) = (cluster.client(), cluster.http(1));
    let (orders, gone) = (client.partition("orders").unwrap(), client.partition("gone").unwrap());
    for (number, era) in [(1, "old"), (2, "new")] {
        let session = http.post(SESSIONS, "").await.ok();
        let session = session["session"].as_str().unwrap();
        http.append("orders", session.to_owned()).in_session(session, number).await.ok();
        orders.append_many(&[era, ""]).await.unwrap();
        orders.append_at(0, &["refused"]).await.unwrap_err();
        orders.set_position(era, number).await.unwrap();
        gone.append("deleted").await.unwrap();
        gone.delete().await.unwrap();
        if era == "old" {
            orders.set_position("first session", 0).await.unwrap();
            orders.append(vec![b'x'; 4 * MIB]).await.unwrap();
        }
    }
    orders.remove_position("first session").await.unwrap();
    orders.trim(4).await.unwrap();
}

async fn check_the_story(cluster: &Cluster) {
    let (orders, http) = (cluster.client().partition("orders").unwrap(), cluster.http(1));
    let records = cluster.records("orders").await;
    assert_eq!(records[1..], ["new", ""]);
    assert_eq!(orders.positions().await.unwrap(), [("old".into(), 1), ("new".into(), 2)].into());
    assert_eq!(http.append("orders", "a retry").in_session(&records[0], 2).await.offset(), 4);
    http.get("/v1/partitions/orders/records/3").await.refused("trimmed");
    http.get("/v1/partitions/gone").served().await.refused("no_partition");
    assert_eq!(orders.append("later").await.unwrap(), 7);
}

async fn start_on(format: &str) -> Cluster {
    let cluster = Plan { nodes: 1, ..Plan::default() }.prepare();
    let golden = fs::read(GOLDEN.replace("format-1", format)).unwrap();
    fs::write(&cluster.node(1).store, inflate::decompress_to_vec_zlib(&golden).unwrap()).unwrap();
    cluster.launch().await;
    cluster
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    check_the_story(&start_on("format-1").await).await;
}

#[tokio::test]
async fn a_store_of_format_1_keeps_its_format_until_the_cluster_adopts_the_next() {
    let cluster = start_on("format-1").await;
    let (node, http) = (cluster.node(1), cluster.http(1));
    let format = async || {
        node.stop().await;
        let store = node.read_only();
        let found = (
            store.partition("node").unwrap().metadata(b"format").unwrap().unwrap()[0],
            store.info().unwrap().can_upgrade,
        );
        store.close().unwrap();
        node.start().await;
        found
    };
    http.append("others", "as in the first release").served().await.ok();
    assert_eq!(format().await, (1, true));
    http.put("/v1/version", r#"{"version": 3}"#).await.refused("bad_request");

    http.put("/v1/version", r#"{"version": 2}"#).served().await.ok();

    assert_eq!(format().await, (2, true));
    assert_eq!(http.get("/v1/version").await.ok()["version"], 2);
    assert_eq!(format().await, (2, false));
    check_the_story(&cluster).await;
}

#[tokio::test]
async fn a_store_of_format_2_opens_whole() {
    let cluster = start_on("format-2").await;
    check_the_story(&cluster).await;
    check_the_sequel(&cluster).await;
}

fn sequel_policy() -> Policy {
    Policy::default().max_bytes(4 * MIB as u64).compression(Compression::Lz4)
}

/// What format 2 adds, in a snapshot and after it.
async fn tell_the_sequel(cluster: &Cluster) {
    let sequel = cluster.client().partition("sequel").unwrap();
    sequel.import(5, &[(UNIX_EPOCH, ""); 0]).await.unwrap();
    sequel.import(5, &[(UNIX_EPOCH, "dropped")]).await.unwrap();
    sequel.append(vec![b'x'; 3 * MIB]).await.unwrap();
    sequel.set_policy(sequel_policy().compression(Compression::Zstd)).await.unwrap();
    sequel.append(vec![b'y'; MIB]).await.unwrap();
    cluster.applies(1, "sequel", 5..8).await;
    sequel.set_policy(sequel_policy()).await.unwrap();
    sequel.import(8, &[(SystemTime::now(), "imported")]).await.unwrap();
    sequel.import(10, &[(UNIX_EPOCH, ""); 0]).await.unwrap();

    let (client, http) = (cluster.client(), cluster.http(1));
    // So many entries make the metadata write a snapshot, once it is idle.
    for change in 0..140 {
        client.set_replicas(2 - change % 2).await.unwrap();
    }
    let placed = client.partition("placed").unwrap();
    let session = http.post("/v1/partitions/placed/sessions?ordered=true", "").await.ok();
    let session = session["session"].as_str().unwrap();
    for (number, record) in
        (1..).zip([session.into(), vec![b'x'; 4 * MIB], "after the snapshot".into()])
    {
        http.append("placed", record).in_session(session, number).await.ok();
    }
    cluster.rests(|_| true).await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    client.set_replicas(3).await.unwrap();
    assert_eq!(placed.info().await.unwrap().next_offset, 3);
}

async fn check_the_sequel(cluster: &Cluster) {
    let sequel = cluster.client().partition("sequel").unwrap();
    assert_eq!(sequel.details().await.unwrap().policy, sequel_policy());
    assert_eq!(sequel.get(8).await.unwrap().unwrap(), "imported");
    assert_eq!(sequel.append(vec![b'z'; 3 * MIB]).await.unwrap(), 10);
    cluster.applies(1, "sequel", 7..11).await;

    let session = cluster.records("placed").await.remove(0);
    for number in 1..=4 {
        assert_eq!(
            cluster.http(1).append("placed", "a retry").in_session(&session, number).await.offset(),
            number - 1
        );
    }
    let overview = cluster.client().overview().await.unwrap();
    assert_eq!((overview.replicas, overview.nodes[0].replicas), (Some(3), 3));
}

/// With `BARELOG_KEEP_GOLDEN=format-3`, what it writes becomes the golden file of that name.
#[tokio::test]
async fn a_store_of_today_holds_the_same() {
    let flags = &["--wal-size=1MiB", "--size=56MiB"];
    let cluster = Plan { nodes: 1, flags, ..Plan::default() }.start().await;
    tell_the_story(&cluster).await;
    tell_the_sequel(&cluster).await;
    cluster.node(1).kill();
    if let Ok(format) = std::env::var("BARELOG_KEEP_GOLDEN") {
        let place = GOLDEN.replace("format-1", &format);
        fs::File::create_new(&place).expect("golden files are never replaced");
        let store = fs::read(&cluster.node(1).store).unwrap();
        fs::write(place, deflate::compress_to_vec_zlib(&store, 9)).unwrap();
    }
    cluster.node(1).start().await;
    check_the_story(&cluster).await;
    check_the_sequel(&cluster).await;
}
