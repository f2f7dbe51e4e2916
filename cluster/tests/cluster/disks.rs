//! Disks that fail, stall, fill up or rot.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::pin::pin;
use std::time::Duration;

use barelog_client::ErrorKind;
use futures_util::{StreamExt, stream};

use crate::rig::{Cluster, Disk, MIB, Plan, eventually, until};

/// Node 2 leads `orders` when its disk goes wrong in this way.
async fn primary_steps_down_and_comes_back(go_wrong: fn(&Disk), logged: &str) {
    let cluster = Plan { faulty_disks: &[2], ..Plan::default() }.start().await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("before").await.unwrap();
    cluster.promote(2, "orders").await;

    go_wrong(cluster.node(2).disk());

    assert_eq!(orders.append("during").await.unwrap(), 1);
    cluster.primary_among(&[1, 3], "orders").await;
    cluster.node(2).logs(logged).await;
    cluster.http(2).append("orders", "refused").unforwarded().await.refused("unavailable");
    cluster.http(2).get("/health").await.refused("unavailable");

    cluster.node(2).disk().heal();
    cluster.healthy().await;
    cluster.promote(2, "orders").await;
    assert_eq!(orders.append("after").await.unwrap(), 2);
    assert_eq!(cluster.records("orders").await, ["before", "during", "after"]);
}

#[tokio::test]
#[ignore = "needs root, for a loop device"]
async fn a_primary_whose_disk_fails_steps_down() {
    primary_steps_down_and_comes_back(|disk| disk.fail("write lasting"), "is reopened").await;
}

#[tokio::test]
#[ignore = "needs root, for a loop device"]
async fn a_primary_whose_disk_stalls_steps_down() {
    primary_steps_down_and_comes_back(Disk::stall, "this node steps down").await;
}

#[tokio::test]
async fn a_full_member_stops_appends_until_a_trim_makes_room() {
    let cluster = Plan::default().prepare();
    cluster.node(3).set_flag("--size", "48MiB");
    cluster.launch().await;
    cluster.healthy().await;
    let orders = cluster.client().partition("orders").unwrap();

    let mut stored = 0;
    let full = loop {
        match orders.append(vec![b'x'; MIB]).await {
            Ok(offset) => stored = offset + 1,
            Err(error) => break error,
        }
        assert!(stored < 48, "appends go on beyond the member's size");
    };

    assert_eq!((full.kind(), full.is_unknown()), (ErrorKind::Full, false), "{full}");
    assert!(stored >= 16, "it is full after {stored} MiB");
    cluster.http(1).append("orders", vec![b'x'; 4 * MIB]).served().await.refused("full");
    cluster.applies(3, "orders", 0..stored).await;
    assert_eq!(orders.get(stored - 1).await.unwrap().unwrap().len(), MIB);
    orders.trim(stored).await.unwrap();
    until("appends resume", async || orders.append(vec![b'x'; MIB]).await.is_ok()).await;
    cluster.applies(3, "orders", stored..stored + 1).await;
    assert!(!cluster.node(3).log().contains("is reopened"));
}

#[tokio::test]
async fn a_member_that_has_no_room_for_what_it_has_missed_stays_behind_until_a_trim() {
    let cluster = Plan::default().prepare();
    cluster.node(3).set_flag("--size", "48MiB");
    cluster.launch().await;
    cluster.healthy().await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();
    cluster.node(3).kill();
    until("it has missed more than fits", async || {
        orders.append(vec![b'x'; MIB]).await.is_ok_and(|offset| offset >= 60)
    })
    .await;

    cluster.node(3).start().await;

    until("it has most of what fits", async || {
        cluster.replica(3, "orders").await.is_some_and(|kept| kept.end > 24)
    })
    .await;
    until("appends are refused", async || {
        orders.append("more").await.is_err_and(|error| error.kind() == ErrorKind::Full)
    })
    .await;
    // The rest would arrive meanwhile.
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(!cluster.node(3).log().contains("is reopened"));
    let end = orders.info().await.unwrap().next_offset;
    orders.trim(end).await.unwrap();
    until("appends resume", async || orders.append("last").await.is_ok()).await;
    cluster.applies(3, "orders", end..end + 1).await;
}

#[tokio::test]
async fn the_room_of_a_file_that_is_renamed_fits_a_signed_number() {
    let cluster = Cluster::of(1).await;
    let store = &cluster.node(1).store;

    std::fs::rename(store, store.with_extension("moved")).unwrap();

    let room = eventually("no file system limits it", async || {
        let overview = cluster.client().overview().await.ok()?;
        overview.nodes[0].room_bytes.filter(|&room| room > 1 << 60)
    });
    assert!(i64::try_from(room.await).is_ok());
}

#[tokio::test]
async fn what_a_file_is_growing_by_still_counts_as_room() {
    let cluster = Plan { nodes: 1, flags: &["--size=64MiB"], ..Plan::default() }.start().await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();

    // The file is longer than the store until a growth is durable.
    let file = File::options().write(true).open(&cluster.node(1).store).unwrap();
    file.set_len(64 * MIB as u64).unwrap();
    // The room is measured ten times a second.
    tokio::time::sleep(Duration::from_millis(500)).await;

    assert_eq!(orders.append(vec![b'x'; 8 * MIB]).await.unwrap(), 1);
}

#[tokio::test]
async fn positions_take_half_of_the_reserve_and_leave_the_rest_for_a_trim() {
    let cluster = Plan { nodes: 1, flags: &["--size=24MiB"], ..Plan::default() }.start().await;
    let orders = cluster.client().partition("orders").unwrap();
    while orders.append(vec![b'x'; MIB / 4]).await.is_ok() {}
    let stored = orders.info().await.unwrap().next_offset;
    let set = async |step: u64| {
        orders.set_position(&format!("{:255}", step % 64), step / 64 % stored).await
    };

    let outcomes = stream::iter(0..100_000).map(set).buffer_unordered(64).enumerate();
    let mut refusals = pin!(outcomes.filter_map(async |(step, set)| Some((step, set.err()?))));
    let (taken, full) = refusals.next().await.expect("positions go on beyond the reserve");

    assert_eq!((full.kind(), full.is_unknown()), (ErrorKind::Full, false), "{full}");
    assert!(taken > 1000, "only {taken} positions were taken once appends were refused");
    orders.trim(stored).await.unwrap();
    until("appends resume", async || orders.append("more").await.is_ok()).await;
    assert!(!cluster.node(1).log().contains("is reopened"));
}

#[tokio::test]
async fn a_damaged_record_is_reported_and_the_others_are_served() {
    let cluster = Cluster::of(1).await;
    let (node, orders) = (cluster.node(1), cluster.client().partition("orders").unwrap());
    let records = (b'a'..=b'h').map(|letter| vec![letter; MIB]);
    for record in records.clone() {
        orders.append(record).await.unwrap();
    }
    node.stop().await;
    let stored = std::fs::read(&node.store).unwrap();
    let block = stored.chunks(4096).position(|block| block == [b'c'; 4096]).unwrap();
    let file = std::fs::File::options().write(true).open(&node.store).unwrap();
    file.write_all_at(b"rot", 4096 * block as u64).unwrap();
    node.start().await;

    for (offset, record) in records.enumerate() {
        let read = cluster.http(1).get(format!("/v1/partitions/orders/records/{offset}"));
        match (offset, read.served().await) {
            (2, answer) => answer.refused_saying("damaged", "read on from 3"),
            (_, answer) => assert!(answer.bytes() == record, "record {offset} is wrong"),
        }
    }
    assert_eq!(orders.append("more").await.unwrap(), 8);
}
