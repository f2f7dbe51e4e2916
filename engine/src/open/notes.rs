//! What an open tells its caller, beside what the queue says of the device.

use barelog_nvme::Extent;

use crate::Options;
use crate::format::superblock::Superblock;
use crate::partition::Partitions;
use crate::retention::lead_over_clock;
use crate::storage::Storage;

/// The sizes in the options that apply only to a new store, and differ from this one's.
pub(super) fn ignored_sizes(found: &Superblock, options: &Options) -> impl Iterator<Item = String> {
    let block = u64::from(found.block_size);
    let wal = options.wal_size.filter(|asked| asked / block * block != found.wal_limit()).map(|asked| {
        format!(
            "the wal_size of {asked} bytes is ignored, since the store was made with {}; only a \
             backup and a restore can change it",
            found.wal_limit()
        )
    });
    let cap = options.max_size.filter(|&asked| Some(asked) != found.max_size).map(|asked| {
        let has = found.max_size.map_or("no cap".into(), |cap| format!("a cap of {cap}"));
        format!(
            "the max_size of {asked} bytes is ignored, since the store has {has}; `barelog grow` \
             raises a cap, and a backup and a restore can lower it"
        )
    });
    wal.into_iter().chain(cap)
}

pub(super) fn unreadable_wal(extent: Extent) -> String {
    format!(
        "bytes {}..{} of the WAL cannot be read; they hold no record, but the device may be failing",
        extent.start.0,
        extent.end().0
    )
}

/// The partitions whose times are ahead of the clock, if there are any.
pub(super) fn times_ahead(partitions: &Partitions, storage: &Storage) -> Option<String> {
    let now = storage.now();
    let mut ahead = partitions
        .named()
        .filter_map(|(_, partition)| Some((&partition.name, lead_over_clock(partition, now)?)));
    let (name, lead) = ahead.next()?;
    let others = match ahead.count() {
        0 => String::new(),
        count => format!(", and so are those of {count} more"),
    };
    Some(format!(
        "the times of partition {name:?} are {} s ahead of the clock{others}; new records get those \
         times too, and retention goes by their true age; check the clock",
        lead.as_secs()
    ))
}
