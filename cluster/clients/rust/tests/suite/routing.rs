//! Which nodes are asked, and in what order.

use std::time::Duration;

use barelog_client::{Client, ErrorKind};

use crate::mock::{Act, Cluster, dead_address};
use crate::{client, not_stored, partition, patient};

#[tokio::test]
async fn a_partitions_primary_is_found_and_remembered_apart_from_the_metadata_groups() {
    let cluster = Cluster::start(3).await;
    (cluster.state().metadata_primary, cluster.state().primary) = (1, 2);
    let client = client(&cluster);
    client.members().await.unwrap();
    assert_eq!(cluster.asked(), [0, 1]);

    assert_eq!(client.partition("p").unwrap().append("a").await.unwrap(), 0);
    assert_eq!(cluster.asked(), [0, 1, 2, 2], "one pass for the session, then the append");
    assert_eq!(client.partition("p").unwrap().append("b").await.unwrap(), 1);
    client.members().await.unwrap();
    assert_eq!(cluster.asked(), [2, 1]);

    cluster.state().primary = 0;
    for record in ["c", "d"] {
        client.partition("p").unwrap().append(record).await.unwrap();
    }
    assert_eq!(cluster.asked(), [2, 0, 0]);
}

#[tokio::test]
async fn hints_that_go_round_in_a_circle_still_ask_each_node_once_a_pass() {
    let cluster = Cluster::start(4).await;
    cluster.state().primary = 1;
    cluster.state().hints[0] = Some(cluster.addresses[3].clone());
    cluster.state().hints[3] = Some(cluster.addresses[0].clone());
    let mut refusals = 0..2;
    cluster.script(move |_, _| refusals.next().map_or(Act::Serve, |_| Act::Refuse("unavailable")));
    partition(&cluster).create().await.unwrap();
    assert_eq!(cluster.asked(), [0, 3, 1, 2, 0, 3, 1, 2, 0, 3, 1]);
}

#[tokio::test]
async fn a_primary_outside_the_roster_is_reached_only_through_a_node_within_it() {
    let cluster = Cluster::start(3).await;
    cluster.state().primary = 2;
    cluster.state().hints[1] = Some(cluster.addresses[2].clone());
    let client = Client::new(&format!("http://{}", cluster.addresses[..2].join(",")), patient());
    assert_eq!(client.unwrap().partition("p").unwrap().append("a").await.unwrap(), 0);
    let state = cluster.state();
    let asked: Vec<_> =
        state.seen.iter().map(|seen| (seen.node, seen.header("barelog-forward"))).collect();
    assert_eq!(asked, [(0, Some("no")), (1, Some("no")), (1, None), (1, None)]);
    assert_eq!(state.accepted, 2);
}

#[tokio::test]
async fn a_dead_node_is_passed_over_and_named_if_there_is_no_other() {
    let (cluster, (dead, _socket)) = (Cluster::start(1).await, dead_address());
    let client = Client::new(&format!("http://{dead},{}", cluster.addresses[0]), patient());
    client.unwrap().partition("p").unwrap().create().await.unwrap();

    let options = patient().deadline(Duration::from_millis(100));
    let alone = Client::new(&format!("http://{dead}"), options).unwrap().partition("p").unwrap();
    let result = alone.append("a").await;
    assert!(result.as_ref().unwrap_err().to_string().contains(&dead), "{result:?}");
    assert_eq!(not_stored(result), ErrorKind::Unreachable);
    assert_eq!(not_stored(alone.delete().await), ErrorKind::Unreachable);
}

#[tokio::test]
async fn a_node_that_is_paused_gets_no_write_and_is_then_asked_last() {
    let cluster = Cluster::start(2).await;
    (cluster.state().paused, cluster.state().primary) = (Some(0), 1);
    let options = patient().connect_timeout(Duration::from_secs(1));
    let client = Client::new(&cluster.roster(), options).unwrap();
    // A create that had gone to the paused node would be of unknown outcome.
    client.partition("p").unwrap().create().await.unwrap();
    let accepted = cluster.state().accepted;
    client.partition("q").unwrap().create().await.unwrap();
    assert_eq!(cluster.state().accepted, accepted);
}

#[tokio::test]
async fn the_memory_of_primaries_is_bounded_but_keeps_those_in_use() {
    let cluster = Cluster::start(2).await;
    cluster.state().primary = 1;
    let client = client(&cluster);
    let held = client.partition("held").unwrap();
    held.create().await.unwrap();
    client.partition("dropped").unwrap().create().await.unwrap();
    (0..20_000).for_each(|name| drop(client.partition(&name.to_string())));
    cluster.asked();
    for name in ["held", "dropped"] {
        client.partition(name).unwrap().info().await.unwrap();
    }
    assert_eq!(cluster.asked(), [1, 0, 1]);
}
