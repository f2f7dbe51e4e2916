//! A host whose tasks run on tokio, and never block on the store.

use std::time::Duration;

use barelog::{Error, Options, Records, Store};
use futures_util::StreamExt;
use futures_util::future::join;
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

/// On one thread, an open that blocked would never let the close run that it waits for.
#[test]
fn an_open_that_waits_for_the_lock_does_not_block_the_executor() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("store.barelog");
    Builder::new_current_thread().build().unwrap().block_on(async {
        let first = Store::create_async(&path, Options::default()).await.unwrap();
        let patient = Options::default().lock_timeout(Duration::from_secs(60));
        let (second, closed) =
            join(Store::open_async(&path, patient), async { first.close_async().await }).await;
        closed.unwrap();
        second.unwrap().close_async().await.unwrap();
    });
}

#[test]
fn a_stream_follows_appends_that_wait_for_room_and_an_install_is_awaited() {
    let cramped = Options::default().wal_size(1 << 20).retained_capacity(100_000);
    let (store, runtime) =
        (Store::in_memory_with(cramped).unwrap(), Builder::new_current_thread().build().unwrap());
    let log = runtime.block_on(store.partition_async("log")).unwrap();
    let stream = log.read(..60).follow().into_stream().map(|found| found.unwrap().to_vec());
    let (found, durable) =
        (runtime.spawn(stream.collect::<Vec<_>>()), runtime.spawn(log.durable(59)));
    runtime
        .block_on(runtime.spawn(async move {
            let mut writer = log.writer();
            for number in 0..60 {
                drop(writer.append_async(&record(number)).await.unwrap());
            }
            durable.await.unwrap().unwrap();
            assert_eq!(log.offsets().unwrap(), 0..60);
            assert!(found.await.unwrap() == Vec::from_iter((0..60).map(record)));
            assert!(store.metrics().unwrap().busy > 0);

            let mut install = writer.install_async(100).await.unwrap();
            drop(install.writer().append_async(b"snapshot").await.unwrap());
            let (log, token) = install.commit_async().await.unwrap();
            token.clone().await.unwrap();
            assert!(matches!(token.outcome(), Some(Ok(()))));
            assert_eq!(*log.get_async(100).await.unwrap().unwrap(), *b"snapshot");
        }))
        .unwrap();
}

#[test]
fn a_chain_of_backups_is_made_from_a_task() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [path, full, later, restored] =
        ["store", "full", "later", "restored"].map(|name| folder.path().join(name));
    Builder::new_current_thread().build().unwrap().block_on(async {
        let store = Store::create_async(&path, Options::default()).await.unwrap();
        let mut writer = store.partition_async("log").await.unwrap().writer();
        writer.append_async(&record(0)).await.unwrap().await.unwrap();
        store.backup_async(&full, |_| {}).await.unwrap();
        writer.append_async(&record(1)).await.unwrap().await.unwrap();
        store.backup_since_async(&full, &later, |_| {}).await.unwrap();
    });
    barelog::restore_chain([&full, &later], &restored, Options::default(), |_| {}).unwrap();
    let log = Store::open(&restored, Options::default()).unwrap().partition("log").unwrap();
    assert!(log.read(0..).map(|found| found.unwrap().to_vec()).eq([0, 1].map(record)));
}
