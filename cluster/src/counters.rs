//! What the process counts as it happens, for `/metrics`. The counts outlive a reopening of the store.

use std::sync::LazyLock;

use prometheus::{
    Histogram, IntCounter, exponential_buckets, register_histogram, register_int_counter,
};

pub(crate) static COUNTERS: LazyLock<Counters> =
    LazyLock::new(|| Counters::register().expect("the names are valid, and differ"));

pub(crate) struct Counters {
    pub(crate) campaigns: IntCounter,
    pub(crate) elections: IntCounter,
    pub(crate) transfers: IntCounter,
    pub(crate) wakes: IntCounter,
    pub(crate) scrubs: IntCounter,
    pub(crate) mended: IntCounter,
    pub(crate) unmended: IntCounter,
    pub(crate) lost: IntCounter,
    pub(crate) rebuilds: IntCounter,
    pub(crate) commit_time: Histogram,
    pub(crate) election_time: Histogram,
}

impl Counters {
    fn register() -> prometheus::Result<Self> {
        let counter =
            |name: &str, help: &str| register_int_counter!(format!("barelog_{name}_total"), help);
        let times = |name: &str, help: &str| {
            register_histogram!(
                format!("barelog_{name}_seconds"),
                help,
                exponential_buckets(0.000_25, 2.0, 17)?
            )
        };
        Ok(Self {
            campaigns: counter("campaigns", "How often this node has stood for election")?,
            elections: counter("elections", "The elections that it has won")?,
            transfers: counter("transfers", "Groups that it has given to a node that leads fewer")?,
            wakes: counter("wakes", "How often a parked group has been started")?,
            scrubs: counter("scrubs", "Scrubs that have ended")?,
            mended: counter("repairs", "Damaged ranges of a log that were mended from a peer")?,
            unmended: counter("repair_failures", "Attempts to mend one that have failed")?,
            lost: counter("lost_entries", "Entries of which no replica has a copy")?,
            rebuilds: counter("rebuilds", "How often the store was replaced by a blank one")?,
            commit_time: times("commit", "From the proposal of an entry until a quorum has it")?,
            election_time: times("election", "From a campaign to its victory")?,
        })
    }
}
