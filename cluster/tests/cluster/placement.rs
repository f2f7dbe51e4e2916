//! Partitions that are on some of the nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use barelog_client::{ErrorKind, Overview};
use futures_util::future::join_all;

use crate::members::add;
use crate::rig::{Cluster, MIB, Plan, Process, Site, until};

pub(crate) fn placed(nodes: u64, flags: &'static [&'static str]) -> Plan {
    Plan { nodes, flags, relayed: false, ..Plan::default() }
}

/// Each is named by its number, and has its name as its one record.
pub(crate) async fn make_partitions(cluster: &Cluster, count: usize) -> Vec<String> {
    let (client, names): (_, Vec<_>) =
        (cluster.client(), (0..count).map(|number| format!("p{number}")).collect());
    join_all(
        names.iter().map(async |name| client.partition(name).unwrap().append(name).await.unwrap()),
    )
    .await;
    names
}

pub(crate) async fn check_partitions(cluster: &Cluster, names: &[String]) {
    for name in names {
        assert_eq!(cluster.records(name).await, [name.as_str()]);
    }
}

pub(crate) fn shares(overview: &Overview) -> Vec<u64> {
    overview.nodes.iter().map(|node| node.replicas).collect()
}

#[tokio::test]
async fn partitions_are_spread_evenly_over_nodes_and_zones_and_any_node_serves_them() {
    let cluster = placed(6, &["--replicas=3"]).prepare();
    cluster
        .initial_nodes()
        .for_each(|id| cluster.node(id).set_flag("--zone", ["a", "b", "c"][id as usize % 3]));
    cluster.launch().await;
    assert_eq!(
        cluster.http(1).append("first", "before all are healthy").served().await.offset(),
        0
    );
    cluster.healthy().await;
    make_partitions(&cluster, 11).await;

    let overview = cluster
        .rests(|now| now.nodes.iter().filter(|node| node.votes_on_metadata).count() == 5)
        .await;
    assert_eq!((shares(&overview), overview.can_stop_one), (vec![6; 6], true));
    let holders = cluster.has_replicas(3).await;
    assert!(
        holders
            .values()
            .all(|nodes| nodes.iter().map(|id| id % 3).collect::<BTreeSet<_>>().len() == 3),
        "{holders:?}"
    );
    for id in cluster.initial_nodes() {
        let http = cluster.http(id);
        assert_eq!(http.append("first", "through any").await.offset(), id);
        assert_eq!(http.append(&format!("new-{id}"), "made through any").await.offset(), 0);
        http.delete(format!("/v1/partitions/new-{id}")).await.ok();
        until("it has the status of all", async || {
            http.get("/v1/status").await.ok()["partitions"].as_array().unwrap().len() == 12
        })
        .await;
    }

    // A roster with one node that has no replica will do, also through a failover.
    let outsider = cluster.initial_nodes().find(|id| !holders["first"].contains(id)).unwrap();
    let primary = cluster.primary("first").await;
    assert_eq!(
        cluster.http(outsider).append("first", "").unforwarded().await.refused("not_primary")["outcome"],
        "not_stored"
    );
    cluster.node(primary).kill();
    let first = cluster
        .client_of([cluster.node(outsider).address], cluster.options())
        .partition("first")
        .unwrap();
    assert_eq!(first.append("failed over").await.unwrap(), 7);
}

#[tokio::test]
async fn a_full_node_stops_only_its_own_partitions_and_gets_no_new_ones() {
    let cluster = placed(3, &["--replicas=2"]).prepare();
    cluster.node(3).set_flag("--size", "48MiB");
    cluster.launch().await;
    cluster.healthy().await;
    make_partitions(&cluster, 3).await;
    let (holders, client) = (cluster.has_replicas(2).await, cluster.client());
    let named = |has_it: bool| {
        client
            .partition(holders.iter().find(|(_, nodes)| nodes.contains(&3) == has_it).unwrap().0)
            .unwrap()
    };

    until("node 3 is full", async || {
        named(true).append(vec![0; MIB]).await.is_err_and(|error| error.kind() == ErrorKind::Full)
    })
    .await;

    for _ in 0..8 {
        named(false).append(vec![0; MIB]).await.unwrap();
    }
    for name in ["a", "b", "c"] {
        client.partition(name).unwrap().append(vec![0; MIB]).await.unwrap();
    }
    assert_eq!(shares(&cluster.rests(|now| now.partitions == 6).await), [5, 5, 2]);
}

#[tokio::test]
async fn the_number_of_replicas_follows_an_operator_and_flags_that_all_nodes_agree_on() {
    let cluster = placed(4, &[]).start().await;
    let (names, client) = (make_partitions(&cluster, 4).await, cluster.client());
    let comes_to = async |count: u64| {
        assert_eq!(shares(&cluster.rests(|now| now.replicas == Some(count)).await), [count; 4]);
        cluster.has_replicas(count as usize).await;
        check_partitions(&cluster, &names).await;
    };
    cluster
        .http(1)
        .put("/v1/members/1/drain", "")
        .await
        .refused_saying("conflict", "every node has every partition");
    for id in cluster.initial_nodes() {
        if id == 4 {
            let now = cluster.rests(|now| !now.warnings.is_empty()).await;
            assert!(now.replicas.is_none() && now.warnings[0].contains("--replicas"), "{now:?}");
        }
        cluster.node(id).set_flag("--replicas", "1");
        cluster.node(id).restart().await;
        cluster.healthy().await;
    }
    comes_to(1).await;

    client.set_replicas(3).await.unwrap();
    comes_to(3).await;

    // The flags have not changed, so they do not undo that.
    cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
    cluster.launch().await;
    cluster.healthy().await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    comes_to(3).await;
    cluster.http(1).put("/v1/cluster/replicas", r#"{"replicas": 10}"#).await.refused("bad_request");
}

#[tokio::test]
async fn the_status_says_what_is_under_replicated_and_which_nodes_may_be_stopped() {
    let cluster = placed(5, &["--replicas=3"]).start().await;
    let odd = cluster.client().partition("\x1b[2J").unwrap();
    odd.append("first").await.unwrap();
    let holders = cluster.has_replicas(3).await.into_values().next().unwrap();
    let status = async || {
        String::from_utf8(cluster.command("cluster status @").output().await.unwrap().stdout)
            .unwrap()
    };
    cluster.rests(|now| now.can_stop_one).await;
    assert!(status().await.contains(
        "under-replicated  none\nmoving            none\nmay be stopped    any one node\n"
    ));

    cluster.node(holders[0]).kill();
    odd.append("without it").await.unwrap();

    let outsiders: Vec<_> = cluster.initial_nodes().filter(|id| !holders.contains(id)).collect();
    let expected = [
        format!("may be stopped    only one of nodes {}, {}\n", outsiders[0], outsiders[1]),
        format!("2 of 3 in sync, on nodes {}, {}: \\u{{1b}}[2J\n", holders[1], holders[2]),
    ];
    until("the status tells of it", async || {
        let text = status().await;
        expected.iter().all(|line| text.contains(line))
    })
    .await;
    cluster.node(holders[1]).kill();
    let is_unavailable = async || {
        cluster
            .client()
            .overview()
            .await
            .is_ok_and(|now| now.unavailable == ["\x1b[2J"] && !now.can_stop_one)
    };
    until("it is unavailable", is_unavailable).await;
}

#[tokio::test]
async fn a_node_with_no_vote_on_the_metadata_learns_after_a_crash_what_is_committed() {
    let cluster = placed(2, &["--replicas=1"]).start().await;
    make_partitions(&cluster, 2).await;
    cluster.client().set_draining(2, true).await.unwrap();
    cluster.rests(|now| now.nodes[1].duty == "drained").await;
    cluster.settles_on(&[1, 2]).await;

    cluster.node(2).restart().await;

    until("it has the catalog", async || {
        cluster.http(2).get("/v1/cluster").await.json()["partitions"] == 2
    })
    .await;
}

#[tokio::test]
async fn a_partition_that_has_lost_its_quorum_is_given_up_only_by_force() {
    let cluster = placed(3, &["--replicas=1"]).start().await;
    make_partitions(&cluster, 3).await;
    let (holders, client) = (cluster.has_replicas(1).await, cluster.client());
    let lost =
        client.partition(holders.iter().find(|(_, nodes)| **nodes == [3]).unwrap().0).unwrap();
    cluster
        .http(1)
        .delete("/v1/members/3?force=true")
        .served()
        .await
        .refused_saying("conflict", "it is running");
    cluster.node(3).kill();
    until("node 3 is missed", async || cluster.metric(1, "barelog_members_in_reach").await == 2.0)
        .await;
    cluster
        .http(1)
        .delete("/v1/members/3")
        .served()
        .await
        .refused_saying("conflict", "1 partitions have no quorum without it");
    assert_eq!(client.status().await.unwrap().partitions.len(), 3);

    client.remove_member_by_force(3).await.unwrap();

    until("the status tells of it", async || {
        client.overview().await.unwrap().warnings.iter().any(|it| it.contains("lost their quorum"))
    })
    .await;
    lost.delete().await.unwrap();
    assert_eq!(lost.append("anew").await.unwrap(), 0);
}

#[tokio::test]
async fn more_than_nine_nodes_need_a_number_of_replicas() {
    let roster: Vec<_> = (1..=10).map(|node| format!("{node}=127.0.0.1:{node}")).collect();
    let arguments = ["unused", "--node=1", "--bootstrap", "--roster", &roster.join(",")];
    let (status, said) = Process::run(&Site::new(), &arguments).await;
    assert!(status == Some(2) && said.contains("--replicas"), "{said}");

    let cluster = Plan {
        spares: 1,
        ..placed(10, &["--replicas=3", "--memory=256MiB", "--election-timeout=1"])
    }
    .start()
    .await;
    let names = make_partitions(&cluster, 11).await;
    cluster.node(11).start().await;
    add(&cluster, 1, 11, 11).await.ok();

    let overview = cluster.rests(|now| now.nodes.len() == 11 && now.nodes[10].state == "up").await;
    assert_eq!(
        (shares(&overview), overview.nodes.iter().filter(|node| node.votes_on_metadata).count()),
        (vec![3; 11], 5)
    );
    check_partitions(&cluster, &names).await;
    // With four of its five voters, the metadata does without any majority of the nodes.
    let (voters, others): (Vec<_>, Vec<_>) =
        overview.nodes.iter().partition(|node| node.votes_on_metadata);
    cluster.settles_on(&Vec::from_iter(1..=11)).await;
    others.iter().chain([&voters[0]]).for_each(|node| cluster.node(node.node).kill());
    let listed = cluster.http(voters[1].node).get("/v1/partitions");
    until("the metadata answers", async || listed.clone().await.is_ok()).await;
}
