//! A cluster of release 0.1, which is upgraded one node at a time while it serves.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use barelog_client::{Compression, ErrorKind, Policy};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::rig::{Cluster, NodeId, Plan, Process, SERVER, pending_during, until};

const PARTITIONS: usize = 6;

async fn switch(cluster: &Cluster, id: NodeId, program: impl Into<PathBuf>) {
    cluster.node(id).stop().await;
    cluster.node(id).set_program(program);
    cluster.node(id).start().await;
    cluster.healthy().await;
    sleep(Duration::from_secs(2)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs BARELOG_RELEASE, a folder with the programs of release 0.1"]
async fn soak_a_cluster_of_the_first_release_is_upgraded_under_load() {
    let release =
        PathBuf::from(std::env::var_os("BARELOG_RELEASE").expect("BARELOG_RELEASE is not set"));
    let (cluster, old) = (
        Plan { spares: 1, relayed: false, ..Plan::default() }.prepare(),
        release.join("barelog-server"),
    );
    (1..=4).for_each(|id| cluster.node(id).set_program(&old));
    cluster.launch().await;
    cluster.healthy().await;
    let (client, counts, longest) =
        (cluster.client(), [const { Cell::new(0) }; PARTITIONS], Cell::new(Duration::ZERO));
    let write = async |number: usize| loop {
        let (log, began) = (client.partition(&format!("log-{number}")).unwrap(), Instant::now());
        let offset = log.append(counts[number].get().to_string()).await.unwrap();
        longest.set(longest.get().max(began.elapsed()));
        assert_eq!(offset, counts[number].replace(offset + 1));
        // One falls idle in between, and so is parked.
        sleep(Duration::from_millis(if number == 0 { 7000 } else { 5 })).await;
    };
    let (orders, policy) =
        (client.partition("orders").unwrap(), Policy::default().compression(Compression::Lz4));
    let upgrade = async {
        sleep(Duration::from_secs(2)).await;
        for id in cluster.initial_nodes() {
            switch(&cluster, id, SERVER).await;
            for through in cluster.initial_nodes() {
                let (name, http) = (format!("made-{id}-{through}"), cluster.http(through));
                http.append(&name, "new").served().await.ok();
                assert_eq!(
                    http.get(format!("/v1/partitions/{name}")).served().await.ok()["next_offset"],
                    1
                );
                http.delete(format!("/v1/partitions/{name}")).served().await.ok();
            }
            if id < 3 {
                cluster
                    .http(id)
                    .put("/v1/partitions/orders/policy", "{}")
                    .await
                    .refused_saying("conflict", "upgrade");
            }
        }
        // Until the cluster adopts the version, a node can go back.
        switch(&cluster, 2, &old).await;
        switch(&cluster, 2, SERVER).await;
        assert_eq!(cluster.http(1).get("/v1/version").await.ok()["version"], 1);
        orders.set_policy(policy).await.unwrap();
        until("all have it", async || cluster.metric(3, "barelog_protocol_version").await == 2.0)
            .await;
        switch(&cluster, 3, SERVER).await;
    };

    pending_during(join_all((0..PARTITIONS).map(write)), upgrade).await;

    let counts = counts.map(Cell::into_inner);
    println!("{} appends; the longest took {:.2?}", counts.iter().sum::<u64>(), longest.get());
    for (number, count) in counts.into_iter().enumerate() {
        let records = cluster.records(&format!("log-{number}")).await;
        assert!(
            records.len() as u64 >= count
                && records.iter().enumerate().all(|(offset, record)| *record == offset.to_string())
        );
    }
    assert_eq!(orders.details().await.unwrap().policy, policy);

    let mut command = std::process::Command::new(release.join("barelog"));
    command.args([
        "append",
        &format!("http://{}", cluster.node(1).address),
        "old client",
        &cluster.site.file("lines", "a\nb\n"),
    ]);
    assert!(Process::of(&mut command, &cluster.site.path("client.log")).ended().await.success());
    assert_eq!(cluster.records("old client").await, ["a", "b"]);

    cluster.node(4).start().await;
    let address = cluster.node(4).address.to_string();
    assert_eq!(client.add_member(4, &address).await.unwrap_err().kind(), ErrorKind::Conflict);
    cluster.node(1).stop().await;
    cluster.node(1).set_program(&old);
    cluster.node(1).spawn();
    cluster.node(1).logs("upgrade barelog").await;
}
