//! Nodes that join, leave or are wiped.

use std::time::{Duration, Instant};

use crate::rig::{Answer, Cluster, MIB, NodeId, Plan, until};

/// Several times what an election takes.
const ELECTIONS: Duration = Duration::from_secs(3);

pub(crate) async fn add(
    cluster: &Cluster,
    through: NodeId,
    id: NodeId,
    listening: NodeId,
) -> Answer {
    let added = format!(r#"{{"address": "{}"}}"#, cluster.site.address(listening));
    cluster.http(through).put(format!("/v1/members/{id}"), added).served().await
}

#[tokio::test]
async fn a_node_that_was_wiped_has_no_vote_until_it_is_added_again() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("on all").await.unwrap();
    cluster.applies(3, "orders", 0..1).await;
    cluster.node(3).kill();
    orders.append("on nodes 1 and 2").await.unwrap();
    cluster.node(1).kill();
    cluster.node(2).kill();

    // With its vote node 3 would be elected, and the second record lost.
    cluster.node(2).wipe();
    cluster.node(2).start().await;
    cluster.node(3).start().await;

    cluster.node(3).logs(&format!("answers at {}", cluster.link(3, 2).address)).await;
    let started = Instant::now();
    while started.elapsed() < ELECTIONS {
        cluster.http(3).append("orders", "in its place").await.refused("not_primary");
    }
    cluster.node(2).logs("has no vote until it is added").await;
    assert!(!cluster.node(2).has_written("on all"));
    cluster.node(1).start().await;
    assert_eq!(cluster.http(2).append("orders", "forwarded").served().await.offset(), 2);
    cluster.http(2).get("/health").await.refused("unavailable");

    add(&cluster, 3, 2, 2).await.ok();
    cluster.settles_on(&[1, 2, 3]).await;
    cluster.node(1).kill();
    assert_eq!(orders.append("with its vote").await.unwrap(), 3);
    let expected = ["on all", "on nodes 1 and 2", "forwarded", "with its vote"];
    assert_eq!(cluster.records("orders").await, expected);
}

#[tokio::test]
async fn the_bootstrapping_node_begins_no_second_cluster_when_it_is_wiped() {
    let cluster = Cluster::of(3).await;
    cluster.client().partition("orders").unwrap().append("first").await.unwrap();
    cluster.applies(2, "orders", 0..1).await;
    cluster.applies(3, "orders", 0..1).await;
    cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
    cluster.node(1).wipe();

    cluster.node(1).start().await;

    cluster.http(1).get("/v1/members").await.refused_saying("unavailable", "waiting for node 2");
    cluster.node(2).start().await;
    cluster.node(3).start().await;
    cluster.node(1).logs("has no vote until it is added").await;
    assert_eq!(cluster.records("orders").await, ["first"]);
}

#[tokio::test]
async fn a_cluster_of_one_grows_behind_a_trimmed_log_and_outlives_its_first_node() {
    let cluster = Plan { nodes: 1, spares: 2, ..Plan::default() }.start().await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append(vec![b'x'; 5 * MIB]).await.unwrap();
    orders.append("kept").await.unwrap();
    orders.trim(1).await.unwrap();

    for members in [&[1, 2][..], &[1, 2, 3]] {
        let added = members.len() as NodeId;
        cluster.node(added).start().await;
        add(&cluster, 1, added, added).await.ok();
        cluster.settles_on(members).await;
    }
    cluster.node(1).kill();

    cluster.node(3).logs("installed a snapshot").await;
    cluster.primary("orders").await;
    assert_eq!(cluster.http(3).append("orders", "new").served().await.offset(), 2);
    assert_eq!(
        cluster.http(2).get("/v1/partitions/orders/records/1").served().await.bytes(),
        b"kept"
    );
    cluster.http(2).get("/v1/partitions/orders/records/0").served().await.refused("trimmed");
    assert_eq!(cluster.http(2).append("later", "new").served().await.offset(), 0);
}

#[tokio::test]
async fn a_primary_is_replaced_by_a_new_node_while_writes_go_on() {
    let cluster = Plan { spares: 1, ..Plan::default() }.start().await;
    let everyone = cluster.client_of((1..=4).map(|id| cluster.node(id).address), cluster.options());
    let orders = everyone.partition("orders").unwrap();
    orders.append("0").await.unwrap();
    let leaving = cluster.primary("orders").await;
    let [stays, fails] = cluster.others(leaving);
    let (replaced, mut count) = (std::cell::Cell::new(false), 1);

    let replace = async {
        cluster.node(4).start().await;
        add(&cluster, stays, 4, 4).await.ok();
        cluster.settles_on(&[1, 2, 3, 4]).await;
        cluster.http(stays).delete(format!("/v1/members/{leaving}")).served().await.ok();
        cluster.settles_on(&[stays, fails, 4]).await;
        replaced.set(true);
    };
    let write = until("it is replaced", async || {
        assert_eq!(orders.append(count.to_string()).await.unwrap(), count);
        count += 1;
        replaced.get()
    });
    tokio::join!(replace, write);

    until("the removed node is unwell", async || {
        !cluster.http(leaving).get("/health").await.is_ok()
    })
    .await;
    cluster.node(leaving).stop().await;
    cluster.node(fails).kill();
    assert_eq!(orders.append(count.to_string()).await.unwrap(), count);
    let expected: Vec<_> = (0..=count).map(|number| number.to_string()).collect();
    assert_eq!(cluster.records("orders").await, expected);
}

#[tokio::test]
async fn a_change_of_members_that_cannot_work_is_refused() {
    let cluster = Plan { spares: 1, ..Plan::default() }.start().await;
    let http = cluster.http(1);

    add(&cluster, 1, 4, 4).await.refused_saying("conflict", "is not added");
    cluster.node(4).start().await;
    add(&cluster, 1, 5, 4).await.refused_saying("conflict", "that is node 4");
    http.put("/v1/members/4", r#"{"address": "no port"}"#).await.refused("bad_request");
    http.delete("/v1/members/0").await.refused("bad_request");
    cluster.node(3).kill();
    let in_reach = async || cluster.metric(1, "barelog_members_in_reach").await == 2.0;
    until("node 3 is missed", in_reach).await;
    http.delete("/v1/members/2").served().await.refused_saying("conflict", "no live majority");

    let listed = http.get("/v1/members").served().await.ok();
    assert_eq!(
        (listed["members"].as_array().unwrap().len(), &listed["settled"]),
        (3, &false.into())
    );
    http.delete("/v1/members/3").served().await.ok();
    cluster.settles_on(&[1, 2]).await;
}

#[tokio::test]
async fn a_member_that_the_majority_needs_is_not_replaced() {
    let cluster = Plan { nodes: 2, spares: 1, ..Plan::default() }.start().await;
    cluster.node(3).set_flag("--node", "2");
    cluster.node(3).start().await;

    add(&cluster, 1, 2, 3).await.refused_saying("conflict", "no live majority");

    cluster.http(1).append("orders", "first").served().await.ok();
}

#[tokio::test]
async fn a_node_that_was_removed_while_it_was_down_learns_of_it() {
    let cluster = Cluster::of(3).await;
    cluster.node(3).kill();
    let remove = async || cluster.http(1).delete("/v1/members/3").await.is_ok();
    until("node 3 is removed", remove).await;
    cluster.settles_on(&[1, 2]).await;

    cluster.node(3).start().await;

    cluster.node(3).logs("the members are now nodes [1, 2]").await;
}
