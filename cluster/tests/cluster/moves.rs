//! Replicas that move from node to node.

use std::time::{Duration, Instant};

use barelog_client::{Move, Overview};

use crate::members::add;
use crate::placement::{check_partitions, make_partitions, placed, shares};
use crate::rig::{Cluster, MIB, NodeId, Plan, eventually, until};

/// It runs to its end, and gives the status that it prints.
async fn change(cluster: &Cluster, arguments: &str) -> Overview {
    let output = cluster.command(&format!("cluster {arguments} --json")).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

pub(crate) async fn fill_large(cluster: &Cluster, mibs: u8) {
    let large = cluster.client().partition("large").unwrap();
    for number in 0..mibs {
        large.append(vec![number; MIB]).await.unwrap();
    }
}

/// Fills the one partition with so many MiB, and returns the nodes that have it and one that has not.
pub(crate) async fn make_large(cluster: &Cluster, mibs: u8) -> (Vec<NodeId>, NodeId) {
    fill_large(cluster, mibs).await;
    let replicas = cluster.rests(|_| true).await.replicas.unwrap();
    let holders = cluster.has_replicas(replicas as usize).await.remove("large").unwrap();
    let outsider = cluster.initial_nodes().find(|id| !holders.contains(id)).unwrap();
    (holders, outsider)
}

pub(crate) async fn check_large(cluster: &Cluster, mibs: u8) {
    let large = cluster.client().partition("large").unwrap();
    for number in 0..mibs {
        assert!(large.get(number.into()).await.unwrap().unwrap() == vec![number; MIB]);
    }
}

pub(crate) async fn move_under_way(cluster: &Cluster) -> Move {
    let is_midway = |one: &Move| (1..90).contains(&one.percent);
    eventually("a move is midway", async || {
        cluster.client().overview().await.ok()?.moves.pop().filter(is_midway)
    })
    .await
}

#[tokio::test]
async fn the_command_adds_drains_and_removes_nodes() {
    let cluster = Plan { spares: 1, ..placed(3, &["--replicas=3"]) }.start().await;
    let names = make_partitions(&cluster, 4).await;
    let refused = async |arguments: &str, words: &str| {
        let output = cluster.command(arguments).output().await.unwrap();
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    };
    refused("cluster drain @ 1", "only 2 nodes would be left").await;
    refused("cluster remove @ 4", "not a member").await;
    refused("cluster drain @ 1 --wait 10s", "for a local store").await;

    refused("cluster status here.barelog", "http://").await;
    cluster.node(4).start().await;

    assert_eq!(
        shares(&change(&cluster, &format!("add @ 4 {}", cluster.node(4).address)).await),
        [3; 4]
    );
    let drained = change(&cluster, "drain @ 1").await;
    assert_eq!((shares(&drained), drained.nodes[0].duty.as_str()), (vec![0, 4, 4, 4], "drained"));
    until("node 1 has dropped its replicas", async || {
        cluster.view(1).await.unwrap().partitions.is_empty()
    })
    .await;
    // Each replica that it gets back has a new log.
    assert_eq!(shares(&change(&cluster, "add @ 1").await), [3; 4]);
    assert_eq!(shares(&change(&cluster, "remove @ 2").await), [4; 3]);
    cluster.settles_on(&[1, 3, 4]).await;

    change(&cluster, "replicas @ 4 --no-wait").await;
    until("the status warns", async || {
        cluster
            .client()
            .overview()
            .await
            .unwrap()
            .warnings
            .concat()
            .contains("only 3 nodes are active")
    })
    .await;
    change(&cluster, "replicas @ 3").await;

    cluster.node(2).kill();
    cluster.node(3).kill();
    check_partitions(&cluster, &names).await;
    assert_eq!(change(&cluster, "replicas @ 2 --no-wait").await.partitions, 4);
}

#[tokio::test]
async fn a_dead_nodes_replicas_are_made_again_after_their_time_and_it_gets_a_share_when_it_is_back()
{
    let cluster = placed(4, &["--replicas=3", "--replace-after=3"]).start().await;
    let names = make_partitions(&cluster, 8).await;
    let killed = Instant::now();

    cluster.node(2).kill();

    let replaced = cluster.rests(|now| now.nodes[1].replicas == 0).await;
    assert!(killed.elapsed() >= Duration::from_secs(3));
    assert_eq!(shares(&replaced), [8, 0, 8, 8]);
    cluster.node(2).start().await;
    cluster.rests(|now| shares(now) == [6; 4]).await;
    cluster.has_replicas(3).await;
    cluster.node(1).kill();
    check_partitions(&cluster, &names).await;
}

#[tokio::test]
async fn a_wiped_node_that_is_added_again_gets_new_replicas() {
    let cluster = placed(3, &["--replicas=3"]).start().await;
    let names = make_partitions(&cluster, 3).await;
    cluster.node(3).kill();
    cluster.node(3).wipe();
    cluster.node(3).start().await;

    until("it is added", async || add(&cluster, 1, 3, 3).await.is_ok()).await;

    cluster.settles_on(&[1, 2, 3]).await;
    cluster.node(1).kill();
    check_partitions(&cluster, &names).await;
}

#[tokio::test]
async fn a_move_is_throttled_adds_before_it_removes_and_goes_on_after_a_crash_of_all_nodes() {
    let cluster = placed(4, &["--replicas=3", "--move-rate=4MiB"]).start().await;
    let ((holders, outsider), began) = (make_large(&cluster, 24).await, Instant::now());
    cluster.client().set_draining(holders[0], true).await.unwrap();
    let midway = move_under_way(&cluster).await;
    assert_eq!((midway.from, midway.to), (vec![holders[0]], vec![outsider]));

    cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
    // The replica that is to go still has its vote, and the new one has none.
    for id in [holders[0], holders[1], outsider] {
        cluster.node(id).start().await;
    }
    cluster.node(outsider).pause();
    let large = cluster
        .client_of([holders[0], holders[1]].map(|id| cluster.node(id).address), cluster.options());
    assert_eq!(large.partition("large").unwrap().append(vec![24; MIB]).await.unwrap(), 24);
    cluster.node(outsider).resume();
    cluster.node(holders[2]).start().await;

    cluster.rests(|now| now.nodes[holders[0] as usize - 1].duty == "drained").await;
    // Each start of the new replica's node may let one message of 4 MiB pass at once.
    assert!(began.elapsed() >= Duration::from_secs((24 - 2 * 4 - 4) / 4));
    assert!(cluster.has_replicas(3).await["large"].contains(&outsider));
    cluster.node(holders[1]).kill();
    check_large(&cluster, 25).await;
}

#[tokio::test]
async fn the_only_replica_moves_while_it_is_written() {
    let cluster = placed(3, &["--replicas=1", "--move-rate=4MiB"]).start().await;
    let (holders, _) = make_large(&cluster, 12).await;
    let (large, mut next) = (cluster.client().partition("large").unwrap(), 12);
    cluster.client().set_draining(holders[0], true).await.unwrap();
    move_under_way(&cluster).await;

    until("it has moved", async || {
        assert_eq!(large.append(vec![0; MIB / 4]).await.unwrap(), next);
        next += 1;
        cluster.client().overview().await.unwrap().settled
    })
    .await;

    cluster.node(holders[0]).kill();
    check_large(&cluster, 12).await;
    assert_eq!(large.info().await.unwrap().next_offset, next);
}

#[tokio::test]
async fn no_replica_is_dropped_while_one_that_is_to_stay_is_behind() {
    let flags = &["--replicas=3", "--zone=a", "--election-timeout=1.5"];
    let cluster = Plan { flags, ..Plan::default() }.start().await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();
    let behind = cluster.others(cluster.primary("orders").await)[0];
    cluster.node(behind).kill();
    orders.append("<held>").await.unwrap();
    cluster.others(behind).iter().for_each(|&id| cluster.link(id, behind).hold_from("<held>"));
    // It is alone in its zone, so it is to stay.
    cluster.node(behind).set_flag("--zone", "b");
    cluster.node(behind).start().await;
    let asked = cluster
        .client_of(cluster.others(behind).map(|id| cluster.node(id).address), cluster.options());
    until("its zone is known", async || {
        asked.overview().await.unwrap().nodes[behind as usize - 1].zone.as_deref() == Some("b")
    })
    .await;

    asked.set_replicas(2).await.unwrap();

    let hasty = asked.with_deadline(Duration::from_secs(8)).partition("orders").unwrap();
    for _ in 0..20 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        hasty.append("meanwhile").await.unwrap();
    }
    assert_eq!(asked.overview().await.unwrap().moves.len(), 1);
    cluster.heal_network();
    assert!(cluster.has_replicas(2).await["orders"].contains(&behind));
}

#[tokio::test]
async fn a_replica_that_has_moved_is_mended_from_its_new_peers() {
    let cluster = placed(4, &["--replicas=2"]).start().await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("<rotten>").await.unwrap();
    let before = cluster.has_replicas(2).await.remove("orders").unwrap();
    for &id in &before {
        cluster.client().set_draining(id, true).await.unwrap();
    }
    cluster
        .rests(|now| before.iter().all(|&id| now.nodes[id as usize - 1].duty == "drained"))
        .await;
    let victim = cluster.has_replicas(2).await["orders"][0];
    cluster.settles_on(&[1, 2, 3, 4]).await;
    before.iter().for_each(|&id| cluster.node(id).kill());

    cluster.node(victim).stop().await;
    cluster.node(victim).rot("<rotten>");
    cluster.node(victim).start().await;

    assert_eq!(cluster.records("orders").await, ["<rotten>"]);
    cluster.scrub(victim).await;
    cluster.node(victim).logs("mended from a peer").await;
}
