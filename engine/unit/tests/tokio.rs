//! A host whose tasks run on tokio, and never block on the store.

use barelog::{Error, Options, Records, Store};
use tokio::runtime::Builder;

/// A record that no other number gives. Every tenth is large.
fn record(number: u64) -> Vec<u8> {
    let mut bytes = vec![0; if number % 10 == 7 { 80_000 } else { 3000 }];
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    bytes
}

async fn produce(store: Store, name: &str) {
    let (mut writer, mut tokens) = (store.partition(name).unwrap().writer(), Vec::new());
    for number in 0..60 {
        tokens.push(loop {
            match writer.try_append(&record(number)) {
                Err(Error::Busy(_)) => store.room().await,
                admitted => break admitted.unwrap(),
            }
        });
    }
    for token in tokens {
        token.await.unwrap();
    }
}

async fn consume(mut records: Records) {
    for number in 0..60 {
        let found = records.next_async().await.unwrap().unwrap();
        assert!(*found == *record(number));
    }
    assert!(records.next_async().await.is_none());
}

#[test]
fn tokens_room_and_followers_work_under_tokio() {
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        // The temporary folder may be tmpfs.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let cramped = Options::default().wal_size(1 << 20).retained_capacity(100_000);
        let store = Store::create(folder.path().join("store.barelog"), cramped).unwrap();
        let (runtime, mut tasks) = (builder.build().unwrap(), Vec::new());
        for name in ["one", "two", "three"] {
            let partition = store.partition(name).unwrap();
            tasks.push(runtime.spawn(consume(partition.read(..60).follow())));
            tasks.push(runtime.spawn(consume(partition.read(..60).follow().in_flight())));
            tasks.push(runtime.spawn(produce(store.clone(), name)));
        }
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
        assert!(store.metrics().unwrap().busy > 0);
    }
}
