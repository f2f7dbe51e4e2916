//! For a store that may not open: [`salvage`] copies what is intact, and [`dump`] shows what is there.
//!
//! Both read a [`damaged_store`]. A salvage makes a [`plan`] of each partition from the checkpoint, has the
//! WAL [`replay`]ed on it, and then makes its [`copy`]. If anything is missing, a [`search`] of the
//! remaining space looks for [`orphans`].

mod copy;
mod damaged_store;
mod dump;
mod find_catalog;
mod locate;
mod orphans;
mod plan;
mod reindex;
mod replay;
mod report;
mod search;

use barelog_segments::Offset;

use self::copy::Copier;
use self::damaged_store::DamagedStore;
pub use self::dump::{Structure, dump};
use self::orphans::Missing;
use self::plan::Plans;
pub use self::report::{Salvage, Unconfirmed};
use crate::backup::items::Visit;
use crate::format::superblock::{Superblock, default_wal};
use crate::open::survey;
use crate::restore::{Original, build};
use crate::{Device, Error, Options, Progress, Result};

/// Makes a closed store on `new` of all that is intact on `device`, to which it never writes.
///
/// Records keep their offsets and timestamps, and partitions their metadata, positions, holds and
/// retention. It works where an open is refused, also when the start of the device was overwritten.
/// `new` must be missing or blank, whatever [`Options::overwrite`] says; it is sized and published
/// as by [`restore`](crate::restore()). `progress` hears of the copy, and then, as *verifying*, of the
/// search for unconfirmed records, if anything is missing.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let [path, new] = ["log", "new"].map(|name| folder.path().join(name));
/// # barelog::Store::create(&path, barelog::Options::default().wal_size(1 << 20))?.close()?;
/// let salvage = barelog::salvage(&path, &new, Default::default(), |_progress| {})?;
/// for (partition, offsets) in &salvage.lost {
///     eprintln!("{partition:?} has lost {offsets:?}");
/// }
/// assert!(salvage.is_complete());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn salvage(
    device: impl Into<Device>,
    new: impl Into<Device>,
    options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<Salvage> {
    let mut source = device.into().with(|device| {
        let mut queue = device.open(&options.clone().read_only(true))?;
        let found = survey(&mut queue)?;
        DamagedStore::new(queue, found, &options)
    })?;
    let lap = source.lap()?;
    let (mut plans, unindexed) = Plans::of_checkpoint(&mut source)?;
    reindex::rebuild_indexes(&mut source, &mut plans, &unindexed)?;
    replay::replay(&mut source, &lap, &mut plans);
    plans.name_the_nameless();

    let Superblock { wal_size, max_size, ref growing_wal, .. } = source.superblock;
    let wal_size = if growing_wal.is_some() { default_wal(max_size) } else { wal_size };
    let original = Original { wal_size, max_size, least_space: 0 };
    let total = plans.listed.extents().map(|extent| extent.length).sum();
    let mut copier = Copier {
        source: &mut source,
        report: Salvage::default(),
        progress: Progress { verifying: false, done: 0, total },
        tell: &mut progress,
    };
    let mut fill = |put: &mut Visit| copy_all(&mut copier, &plans, put);
    let not_blank = |error| match error {
        Error::AlreadyAStore | Error::NotAStore | Error::IsABackup { .. } | Error::Damaged(_) => {
            Error::Unsuitable(
                "the place for the new store is not blank, and is untouched; name a new file or a \
             blank device"
                    .into(),
            )
        }
        other => other,
    };
    new.into()
        .with(|new| build(new, options.overwrite(false), original, &mut fill).map_err(not_blank))?;
    let Copier { report, .. } = copier;
    tracing::info!(
        report.partitions,
        report.records,
        lost = report.lost.len(),
        "a store is salvaged"
    );
    Ok(Salvage { damage: source.damage, may_hold_dropped: plans.may_hold_dropped, ..report })
}

fn copy_all(copier: &mut Copier, plans: &Plans, put: &mut Visit) -> Result<()> {
    let mut missing = Missing::new();
    let current =
        plans.partitions.iter().filter(|(_, plan)| !plan.bounds.deleted && !plan.bounds.staged);
    for (&id, plan) in current {
        let mut offsets = copier.partition((id, plan), put)?;
        if plan.holes_seen < plans.holes {
            copier.report.uncertain_ends.push(((*plan.name).into(), plan.bounds.next.0));
            offsets.push(plan.bounds.next..Offset::MAX);
        }
        missing.extend((!offsets.is_empty()).then_some((id, offsets)));
    }
    if missing.is_empty() && plans.is_whole && !plans.may_hold_dropped {
        return Ok(());
    }
    orphans::copy(copier, plans, &missing, put)
}
