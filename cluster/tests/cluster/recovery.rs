//! Restarts and repairs.

use crate::rig::Cluster;

#[tokio::test]
async fn the_same_client_writes_on_after_a_follower_and_then_the_primary_restart() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    let written: Vec<_> = (0..21).map(|number| format!("order {number}")).collect();
    for (offset, record) in (0..20).zip(&written) {
        assert_eq!(orders.append(record.clone()).await.unwrap(), offset);
    }
    let primary = cluster.primary("orders").await;

    cluster.node(cluster.others(primary)[0]).restart().await;
    cluster.node(primary).restart().await;

    assert_eq!(orders.append(written[20].clone()).await.unwrap(), 20);
    for (offset, record) in (0..).zip(&written) {
        assert_eq!(orders.get(offset).await.unwrap().unwrap(), record);
    }
}
