//! A caller who makes, fills and deletes one partition over and over, and checks each of its lives.

use std::collections::BTreeSet;
use std::time::Duration;

use barelog_client::{Client, ErrorKind, Fetch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::rig::{eventually, until};

pub(super) const NAME: &str = "fleeting";

/// It leaves no partition behind.
pub(super) async fn keep_deleting(client: Client, ended: CancellationToken) {
    let (client, mut ids) = (client.with_deadline(Duration::from_secs(2)), BTreeSet::new());
    while !ended.is_cancelled() {
        // A late copy of the request could make the partition again, and would go with the next life.
        let name = client.partition(NAME).unwrap();
        let made =
            eventually("it is made", async || name.create().await.and(name.details().await).ok())
                .await;
        let id = made.id;
        assert!(ids.insert(id.clone()), "the partition {id} is back after its deletion");
        assert_eq!(made.next_offset, 0, "the new partition {id} has records");

        let life = name.with_id(&id);
        let stored = life.append(&id).await;
        sleep(Duration::from_millis(300)).await;
        let read = eventually("it is read", async || match life.fetch(Fetch::first()).await {
            Err(error) if error.kind() == ErrorKind::WrongPartition => panic!("{id} has vanished"),
            read => read.ok(),
        });
        let records = read.await.records;
        assert!(records.iter().all(|record| record.data == id), "{id} has {records:?}");
        match stored {
            Ok(offset) => assert_eq!((offset, records.len()), (0, 1), "{id} has lost its record"),
            Err(error) => {
                assert!(records.len() <= usize::from(error.is_unknown()), "{id}: {error}")
            }
        }

        let is_gone = |outcome: barelog_client::Result<()>| {
            outcome.is_err_and(|error| error.kind() == ErrorKind::WrongPartition)
        };
        until("it is deleted", async || is_gone(life.delete().await)).await;
        assert!(life.info().await.is_err(), "{id} is there after its deletion");
    }
    println!("{} partitions were made and deleted", ids.len());
}
