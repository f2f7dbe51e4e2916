//! Saves a store whose WAL is damaged, when the other members cannot do without it.
//!
//! The copy stays the same member. Each of its logs is marked, and is fenced until it has made good
//! from all other members whatever it may have forgotten.

use std::path::Path;

use anyhow::ensure;
use barelog::{Salvage, Store};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;

use super::persistent::PersistentState;
use crate::group::GroupLog;

use crate::settings::Settings;
use crate::values::Values;

const AT_ONCE: usize = 32;

/// Makes the store `new` from the damaged `file`, whose id is `old`.
pub(super) async fn salvage(
    settings: &Settings,
    file: &Path,
    old: u128,
    new: &Path,
) -> anyhow::Result<()> {
    let (from, to, options) = (file.to_owned(), new.to_owned(), settings.options.clone());
    let report = spawn_blocking(move || barelog::salvage(&from, &to, options, |_| ())).await??;
    let store = Store::open_async(new, settings.options.clone()).await?;
    let marked = mark(&store, &report, settings, old).await;
    store.close_async().await?;
    marked
}

async fn mark(
    store: &Store,
    report: &Salvage,
    settings: &Settings,
    old: u128,
) -> anyhow::Result<()> {
    ensure!(!report.may_hold_dropped, "the WAL may have lost a truncation");
    for orphans in &report.unconfirmed {
        store.existing_partition(&orphans.copy)?.writer().delete()?.await?;
    }
    let (info, ids) = (store.info()?, GroupLog::list(store)?);
    let persistent = PersistentState::new(Values::open(store, &info).await?);
    persistent.hand_over(settings.node, old, info.store_id).await?;
    // A log that this does not count would be deleted.
    let mut made = persistent.made()?;
    ids.iter().for_each(|&(group, incarnation)| made.add(group, incarnation));
    persistent.set_made(made).await?;
    let mark = async |(group, incarnation)| {
        let holes = report
            .lost
            .iter()
            .filter(|(log, _)| GroupLog::id_of(log) == Some((group, incarnation)));
        let holes: Vec<_> = holes.map(|(_, lost)| lost.clone()).collect();
        GroupLog::open_salvaged(store, group, incarnation).await?.mark_salvaged(holes).await
    };
    let marks: Vec<_> = ids.into_iter().map(mark).collect();
    Ok(stream::iter(marks).buffer_unordered(AT_ONCE).try_collect::<()>().await?)
}
