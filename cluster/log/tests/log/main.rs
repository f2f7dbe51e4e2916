//! The log store, on a simulated disk.

mod conformance;
mod durability;
mod installs;
mod refusals;
mod released;
mod released_0_2;

use barelog::{Options, Store};
use barelog_nvme::sim::{Config, Disk};
use barelog_raft_log::LogStore;
use openraft::entry::RaftEntry;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{RaftLogReader, Vote};

openraft::declare_raft_types!(Types);

type Log = LogStore<Types>;
type Entry = EntryOf<Types>;

fn id(term: u64, index: u64) -> LogIdOf<Types> {
    openraft::testing::log_id::<Types>(term, 1, index)
}

fn entries(term: u64, indexes: std::ops::Range<u64>) -> Vec<Entry> {
    indexes.map(|index| Entry::new_normal(id(term, index), format!("{term}-{index}"))).collect()
}

fn vote(term: u64) -> VoteOf<Types> {
    Vote::new(term, 1)
}

/// A disk with a volatile cache, and the store that is open on it.
struct Rig {
    disk: Disk,
    store: Store,
}

impl Rig {
    fn new(seed: u64) -> Self {
        let mut config = Config::default();
        (config.seed, config.volatile_cache) = (seed, true);
        let disk = Disk::new(config);
        let store = Store::create(disk.open().unwrap(), Self::options()).unwrap();
        Self { disk, store }
    }

    fn options() -> Options {
        Options::default().wal_size(1 << 20)
    }

    async fn log(&self) -> Log {
        Log::open(&self.store, "log").await.unwrap()
    }

    async fn log_with(&self, entries: Vec<Entry>) -> Log {
        let mut log = self.log().await;
        log.blocking_append(entries).await.unwrap();
        log
    }

    fn after_a_power_cut(self) -> Self {
        let Self { disk, store } = self;
        disk.cut_power();
        drop(store.close());
        disk.heal();
        Self { store: Store::open(disk.open().unwrap(), Self::options()).unwrap(), disk }
    }
}

/// All that Raft can see of a log.
#[derive(Debug, PartialEq)]
struct Seen {
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    entries: Vec<Entry>,
}

async fn look_at(log: &mut Log) -> Seen {
    let (state, entries) = (log.get_log_state().await.unwrap(), log.try_get_log_entries(..).await);
    let (purged, entries) = (state.last_purged_log_id, entries.unwrap());
    assert_eq!(state.last_log_id, entries.last().map(Entry::log_id).or(purged));
    Seen { vote: log.read_vote().await.unwrap(), purged, entries }
}
