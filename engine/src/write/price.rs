//! What a submission will hold until its checkpoint, and whether it is within the limits.

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Need;
use super::operation::partition_of;
use super::{Charge, Share, Step, Writes};
use crate::change::{CatalogGrowth, Change};
use crate::limits::MAX_METADATA;
use crate::metadata::{COMPRESSION, entry_size};
use crate::partition::{Partition, Partitions};
use crate::storage::Storage;
use crate::{Error, Resource, Result};

/// A share shorter than this takes less room in the WAL than a reference to it would.
const SHORTEST_BODY: usize = 128;

/// Checks the limits, and returns the length from which these shares become bodies. It is
/// lower than usual if the small ones would not fit the WAL together.
pub(super) fn threshold_for(steps: &[Step], writes: &Writes) -> Result<usize> {
    steps.iter().try_for_each(|step| step.operation.check())?;
    let shares = || steps.iter().filter_map(Step::share);
    let total = |part: fn(&Share) -> usize| shares().map(part).fold(0, usize::saturating_add);
    Share::check_totals(total(|share| share.count), total(|share| share.payload))?;
    let small =
        |threshold| shares().map(|share| share.encoded).filter(move |&length| length < threshold);
    let mut threshold = writes.body_threshold;
    while threshold > SHORTEST_BODY && small(threshold).sum::<usize>() > writes.largest_entries / 2
    {
        threshold /= 2;
    }
    Ok(threshold)
}

/// What the steps hold until their checkpoint, if the store has that now.
pub(super) fn price(
    steps: &[Step],
    threshold: usize,
    writes: &Writes,
    partitions: &mut Partitions,
    storage: &mut Storage,
) -> Result<Charge> {
    let Writes { log, budget, .. } = writes;
    let (mut charge, mut need, mut entry_bytes) = (Charge::default(), Need::Nothing, 0);
    // What the earlier steps have paid for: partitions, and the growth of keys and in all.
    let (mut paid, mut key_growth, mut metadata_growth) =
        (FxHashSet::default(), FxHashMap::default(), FxHashMap::default());
    for step in steps {
        let id = step.writer.partition.id;
        let partition = partition_of(partitions, &step.writer)?;
        let quiet = partition.order.is_quiet(log.proven().sequence);
        if quiet {
            partition.order.metadata_growth = 0;
        }
        if let Some(share) = step.share() {
            need = Need::Records;
            if is_large(share, threshold) {
                charge += Charge::body(share.body_length(&storage.format));
            } else {
                charge += Charge::small(share.encoded);
                entry_bytes += share.encoded;
            }
            let pays =
                if steps.len() == 1 { budget.is_first_append(partition) } else { paid.insert(id) };
            if pays {
                charge += Charge::first_append(partition, &storage.format, quiet);
            }
        }
        match step.change().map_or(CatalogGrowth::None, Change::catalog_growth) {
            CatalogGrowth::None => {}
            CatalogGrowth::Partition { name } => {
                need = Need::Records;
                charge += Charge::catalog(name.len());
            }
            CatalogGrowth::Metadata((COMPRESSION, Some(_))) if !storage.can_compress => {
                return Err(Error::Unsuitable(
                    "the store has the format of an earlier release, which has no compression; \
                     nothing is stored; run `barelog upgrade`, or open it with the option to upgrade"
                        .into(),
                ));
            }
            CatalogGrowth::Metadata((key, value)) => {
                let size = |value: Option<&[u8]>| value.map_or(0, |value| entry_size(key, value));
                let growth = size(value).saturating_sub(size(partition.metadata(key)));
                if growth > 0 {
                    let counted: &mut usize = key_growth.entry((id, key)).or_default();
                    let in_batch: &mut usize = metadata_growth.entry(id).or_default();
                    *in_batch += growth.saturating_sub(*counted);
                    *counted = growth.max(*counted);
                    check_metadata(partition, *in_batch, quiet)?;
                }
                // A value that does not grow takes the place of the old one in the next snapshot.
                if growth > 0 || (value.is_some() && !quiet) {
                    need = need.max(Need::Metadata);
                    charge += Charge::catalog(size(value));
                }
            }
        }
    }
    writes.check_bodies(charge.bodies as usize)?;
    writes.check_entries(entry_bytes)?;
    budget.check(storage, log, charge, entry_bytes, need)?;
    Ok(charge)
}

pub(super) fn is_large(share: &Share, threshold: usize) -> bool {
    share.encoded >= threshold
}

/// Checks that a partition's metadata stays within its limit, whatever is in flight.
fn check_metadata(partition: &Partition, growth: usize, quiet: bool) -> Result<()> {
    let durable: usize = partition.all_metadata().map(|(key, value)| entry_size(key, value)).sum();
    let size = durable + partition.order.metadata_growth as usize + growth;
    let checked = Error::check_size("the partition's metadata, in bytes,", size, MAX_METADATA);
    checked.map_err(|too_large| if quiet { too_large } else { Error::Busy(Resource::Partition) })
}
