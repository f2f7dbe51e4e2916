//! The backup of a running cluster, and its restore into another, with the `barelog` command.

use std::time::{Duration, SystemTime};

use barelog_client::{Compression, Fetch, Partition, Policy, Record};

use crate::rig::{Cluster, MIB, Plan, pending_during};

/// It runs in the folder of `home`. Returns its status and its messages.
async fn barelog(home: &Cluster, cluster: &Cluster, arguments: &str) -> (Option<i32>, String) {
    let output = cluster.command(arguments).current_dir(home.site.path("")).output().await.unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

async fn all_of(partition: &Partition) -> Vec<Record> {
    let (mut records, mut fetch) = (Vec::new(), Fetch::first());
    loop {
        let page = partition.fetch(fetch).await.unwrap();
        records.extend(page.records);
        if page.next_offset == page.end_offset {
            return records;
        }
        fetch = Fetch::from(page.next_offset);
    }
}

#[tokio::test]
async fn a_cluster_under_load_is_restored_into_one_of_another_size() {
    let (old, new) = (Cluster::of(3).await, Cluster::of(1).await);
    let (client, policy) =
        (old.client(), Policy::default().max_bytes(1 << 30).compression(Compression::Lz4));
    let [orders, busy, empty] =
        ["orders", "busy", "empty / odd"].map(|name| client.partition(name).unwrap());
    orders.append_many(&["trimmed", "", "kept"]).await.unwrap();
    orders.append(vec![7; 16 * MIB]).await.unwrap();
    orders.append("last").await.unwrap();
    orders.trim(1).await.unwrap();
    orders.set_position("reader", 2).await.unwrap();
    orders.set_policy(policy).await.unwrap();
    empty.append("trimmed").await.unwrap();
    empty.trim(1).await.unwrap();
    let write = async || {
        let offset = busy.append("under load").await.unwrap();
        busy.set_position("follows", offset + 1).await.unwrap();
    };
    write().await;
    old.site.file("key", "5".repeat(64));

    let load = async {
        loop {
            write().await
        }
    };
    let made =
        pending_during(load, barelog(&old, &old, "backup @ all.backup --key-file key")).await;
    let restored = barelog(&old, &new, "restore all.backup @ --key-file key").await;

    assert_eq!([made, restored], [(Some(0), String::new()), (Some(0), String::new())]);
    let copy = |of: &Partition| new.client().partition(of.name()).unwrap();
    for original in [&orders, &empty] {
        let (ours, theirs) =
            (copy(original).details().await.unwrap(), original.details().await.unwrap());
        assert_eq!(
            (ours.first_offset, ours.next_offset),
            (theirs.first_offset, theirs.next_offset)
        );
        assert_eq!((ours.policy, ours.positions), (theirs.policy, theirs.positions));
        assert_ne!(ours.id, theirs.id);
        assert!(all_of(&copy(original)).await == all_of(original).await);
    }
    let (records, position) =
        (all_of(&copy(&busy)).await, copy(&busy).position("follows").await.unwrap().unwrap());
    assert!(all_of(&busy).await.starts_with(&records));
    assert!(
        (0..=1).contains(&(records.len() as i64 - position as i64)),
        "{position} of {}",
        records.len()
    );

    assert_eq!(copy(&orders).append("new").await.unwrap(), 5);
    let (status, said) = barelog(&old, &new, "restore all.backup @ --key-file key").await;
    assert!(status == Some(1) && said.contains("--force"), "{said}");
    assert_eq!(barelog(&old, &new, "restore all.backup @ --key-file key --force").await.0, Some(0));
    assert_eq!(copy(&orders).info().await.unwrap().next_offset, 5);
    let mut left = std::fs::read_dir(old.site.path("")).unwrap();
    assert!(!left.any(|entry| entry.unwrap().file_name().to_string_lossy().contains("scratch")));
}

#[tokio::test]
async fn a_backup_says_which_records_are_lost_and_a_restore_keeps_the_offsets_of_the_others() {
    let (old, new) = (Cluster::of(1).await, Cluster::of(3).await);
    let orders = old.client().partition("orders").unwrap();
    for record in ["before", "<rotten>", "after"] {
        orders.append(record).await.unwrap();
    }
    let after = orders.fetch(Fetch::from(2)).await.unwrap();
    old.node(1).stop().await;
    old.node(1).rot("<rotten>");
    old.node(1).start().await;

    let (status, said) = barelog(&old, &old, "backup @ all.backup").await;
    assert!(status != Some(0) && said.contains("1..2 are lost"), "{said}");
    assert_eq!(barelog(&old, &new, "restore all.backup @").await, (Some(0), String::new()));

    let copy = new.client().partition("orders").unwrap();
    assert_eq!(copy.get(0).await.unwrap().unwrap(), "before");
    assert_eq!(copy.get(1).await.unwrap_err().lost_until(), Some(2));
    assert_eq!(copy.fetch(Fetch::from(2)).await.unwrap(), after);
}

#[tokio::test]
async fn a_local_stores_backup_is_restored_into_a_cluster_that_takes_small_bodies() {
    let cluster = Plan { nodes: 1, flags: &["--max-body=1KiB"], ..Plan::default() }.start().await;
    let store = barelog::Store::create(cluster.site.path("local"), Default::default()).unwrap();
    let (mut writer, records) = (
        store.partition("orders").unwrap().writer(),
        (0..500).map(|number| number.to_string()).collect::<Vec<_>>(),
    );
    writer.append_many(&records).unwrap().wait().unwrap();
    store.backup(cluster.site.path("good.backup"), |_| ()).unwrap();
    let mut batch = barelog::Batch::new();
    batch.timestamp(SystemTime::now() + Duration::from_secs(3600)).append(&writer, b"too early");
    store.submit(&mut batch).unwrap().wait().unwrap();
    store.backup(cluster.site.path("bad.backup"), |_| ()).unwrap();

    assert_eq!(
        barelog(&cluster, &cluster, "restore good.backup @").await,
        (Some(0), String::new())
    );
    let (status, said) = barelog(&cluster, &cluster, "restore bad.backup @ --force").await;

    assert!(status == Some(1) && said.contains("is untouched"), "{said}");
    assert_eq!(cluster.records("orders").await, records);
    cluster.site.file("notes", "precious");
    assert!(barelog(&cluster, &cluster, "backup @ notes").await.1.contains("other than a backup"));
    assert!(barelog(&cluster, &cluster, "backup @ /dev/null").await.1.contains("--scratch"));
    assert_eq!(barelog(&cluster, &cluster, "backup @ good.backup").await.0, Some(0));
    cluster
        .http(1)
        .post("/v1/partitions/orders/imports?offset=99999999", "")
        .await
        .refused("conflict");
}
