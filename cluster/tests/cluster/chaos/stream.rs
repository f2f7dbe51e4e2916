//! An ordered producer and a consumer on one partition, which check each other.

use std::time::Duration;

use barelog_client::{Client, Consumer, ConsumerOptions, Partition, ProducerOptions, Receipt};
use futures_util::FutureExt;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::rig::until;

const PACE: Duration = Duration::from_millis(20);

/// Each producer lasts until it fails, which its short deadline sees to. It leaves no partition behind.
pub(super) async fn keep_streaming(client: Client, ended: CancellationToken) {
    let stream = client.partition("stream").unwrap();
    until("it is made", async || stream.create().await.is_ok()).await;
    let mut consumer = stream.consumer(ConsumerOptions::default()).await.unwrap();
    let (hasty, mut lives) =
        (client.with_deadline(Duration::from_secs(2)).partition("stream").unwrap(), Vec::new());
    while !ended.is_cancelled() {
        lives.push(produce(&hasty, lives.len(), &ended).await);
    }
    let records = check(&mut consumer, stream.info().await.unwrap().next_offset, lives).await;
    println!("{records} records were streamed in order");
    until("it is deleted", async || stream.delete().await.is_ok() || stream.info().await.is_err())
        .await;
}

/// Returns the receipt of each record, which holds its producer's number and its own.
async fn produce(partition: &Partition, life: usize, ended: &CancellationToken) -> Vec<Receipt> {
    let (mut producer, mut receipts) = (partition.producer(ProducerOptions::default()), Vec::new());
    while !ended.is_cancelled()
        && let Ok(receipt) = producer.send(format!("{life} {}", receipts.len())).await
    {
        receipts.push(receipt);
        // The pauses are shorter than a commit, so that several batches are in flight.
        sleep(if receipts.len() % 4 == 0 { 4 * PACE } else { PACE / 6 }).await;
    }
    drop(producer.close().await);
    receipts
}

/// The partition must have the first records of each producer in order, with all that were acknowledged
/// and none that was not stored.
async fn check(consumer: &mut Consumer, end: u64, lives: Vec<Vec<Receipt>>) -> u64 {
    let mut offsets = vec![Vec::new(); lives.len()];
    while consumer.position() < end {
        let (offset, record) = (consumer.position(), consumer.next().await.unwrap());
        let (life, number) = str::from_utf8(&record.data).unwrap().split_once(' ').unwrap();
        let stored = &mut offsets[life.parse::<usize>().unwrap()];
        assert_eq!(
            (record.offset, number.parse()),
            (offset, Ok(stored.len())),
            "producer {life} is out of order"
        );
        stored.push(offset);
    }
    for (receipts, offsets) in lives.into_iter().zip(offsets) {
        for (number, receipt) in receipts.into_iter().enumerate() {
            match receipt.now_or_never().unwrap() {
                Ok(offset) => assert_eq!(offsets.get(number), Some(&offset)),
                Err(error) => assert!(error.is_unknown() || number >= offsets.len(), "{error}"),
            }
        }
    }
    end
}
