//! Checks every checksum of a store, and its account of used space.

use std::mem;
use std::ops::Range;
use std::task::Poll;

use barelog_segments::{Offset, PartitionId, Place, Segment, Spans, Timestamp, Usage};

use crate::beside::{Examined, examine};
use crate::open::{Opened, open_locked};
use crate::read::Cursor;
use crate::scrub::{Finding, check_next};
use crate::storage::read_both;
use crate::{Damage, Device, Error, Options, Part, Progress, Recovery, Result};

/// What [`verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// How many partitions there are.
    pub partitions: u64,
    /// How many records are intact.
    pub records: u64,
    /// Their payload bytes.
    pub bytes: u64,
    /// All damage, that with an intact copy included. A torn tail is not damage.
    pub damage: Vec<Damage>,
    /// The partitions and offsets that were discarded, or that a salvage could not recover when it
    /// made this store. They are not damage.
    pub lost: Vec<(String, Range<u64>)>,
    /// What the open found.
    pub recovery: Recovery,
    /// What to know of how the device was opened.
    pub notes: Vec<String>,
}

/// Checks every checksum, all space accounting and the order of the records' times, through a
/// read-only open. Another process may be writing the store meanwhile.
///
/// `progress` hears how many payload bytes are checked, and about how many there are.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// # barelog::Store::create(&path, Default::default())?.close()?;
/// let found = barelog::verify(&path, Default::default(), |_progress| {})?;
/// assert_eq!(found.damage, []);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the store cannot be opened, which includes damage to its WAL or to both copies of its
/// superblock or catalog. Other damage is in the result. [`Error::Overtaken`] if the other process
/// keeps needing the space that is being checked.
pub fn verify(
    device: impl Into<Device>,
    options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<Verification> {
    let options = options.read_only(true);
    device.into().with(|device| match device.open_beside_owner(&options)? {
        queue if queue.is_beside_writer() => {
            examine(queue, &options, |store| check(store, &mut progress))
        }
        queue => check(open_locked(queue, &options)?, &mut progress),
    })
}

impl Examined for Verification {
    fn damage(&self) -> &[Damage] {
        &self.damage
    }
}

fn check(mut store: Opened, progress: &mut impl FnMut(Progress)) -> Result<Verification> {
    let (recovery, notes) = (store.recovery.clone(), store.notes.clone());
    let mut found = Verification {
        damage: recovery.damaged_copies.clone(),
        recovery,
        notes,
        ..Verification::default()
    };
    let mut lost_indexes = check_space(&mut store, &mut found.damage)?;
    let total = store.storage.space.used();
    let ids: Vec<_> = store.partitions.named().map(|(id, _)| id).collect();
    for id in ids {
        check_records(&mut store, id, &mut found, &mut |done| {
            progress(Progress { verifying: true, done, total })
        })?;
        found.partitions += 1;
    }
    // No read meets the index of an unfinished install, or of records that the WAL drops.
    lost_indexes.retain(|lost| {
        found.damage.iter().all(|known| known.redundant || known.bytes != lost.bytes)
    });
    found.damage.extend(lost_indexes);
    Ok(found)
}

/// Reads both copies of each index, and compares what they list with what the catalog says is used.
/// Returns the indexes that have no intact copy, for which a read can also name the records.
fn check_space(store: &mut Opened, damage: &mut Vec<Damage>) -> Result<Vec<Damage>> {
    let (mut listed, mut twice, mut lost) = (Usage::default(), Vec::new(), Vec::new());
    let mut list = |place: &Place| {
        for &extent in place.extents() {
            twice.extend(listed.overlaps(extent).then_some(extent));
            listed.add(extent);
        }
    };
    for id in store.partitions.ids() {
        let partition = &store.partitions[id];
        let Some(index) = partition.stored.as_ref().map(|stored| &stored.index) else { continue };
        index.newest().spans().from(Offset(0)).for_each(|(span, _)| list(&span.place));
        for segment in index.segments() {
            segment.spans.copies.iter().for_each(&mut list);
            let mut copies = Vec::new();
            match read_both(&mut store.storage, &segment.spans, Part::Index, &mut copies)
                .map(|bytes| Segment::decode(&bytes))
            {
                Ok(Some(spans)) => {
                    let spans = Spans { list: &spans, offsets: segment.offsets.clone() };
                    spans.from(Offset(0)).for_each(|(span, _)| list(&span.place));
                }
                Err(Error::Io(cause)) if cause.status.is_device_wide() => {
                    return Err(Error::Io(cause));
                }
                Ok(None) | Err(Error::Damaged(_) | Error::Io(_)) => {
                    lost.push(Damage::new(Part::Index, segment.spans.copies[0].extents()[0]));
                }
                Err(error) => return Err(error),
            }
            damage
                .extend(copies.into_iter().map(|copy| copy.of(&partition.name, &segment.offsets)));
        }
    }
    let used = &store.checkpoints.current().usage;
    let leaked = used.beyond(&listed).filter(|_| lost.is_empty());
    damage.extend(
        twice
            .into_iter()
            .chain(listed.beyond(used))
            .chain(leaked)
            .map(|extent| Damage::new(Part::Space, extent)),
    );
    Ok(lost)
}

fn check_records(
    store: &mut Opened,
    id: PartitionId,
    found: &mut Verification,
    progress: &mut impl FnMut(u64),
) -> Result<()> {
    let mut cursor = Cursor::new(store.reader().handle(id), ..);
    // Times never decrease, and the next append gets at least the partition's.
    let mut in_order = Timestamp(0)..=store.partitions[id].durable.timestamp;
    let mut is_misdated = false;
    loop {
        match check_next(&mut store.reader(), &mut cursor)? {
            Poll::Pending => {
                progress(found.bytes);
                store.storage.wait_for_loads();
            }
            Poll::Ready(Finding::End) => return Ok(()),
            Poll::Ready(Finding::Intact { offset, time, length }) => {
                if !in_order.contains(&time) && !mem::replace(&mut is_misdated, true) {
                    found.damage.push(Damage::misdated(&store.partitions[id].name, offset));
                }
                in_order = time..=*in_order.end();
                found.records += 1;
                found.bytes += length;
            }
            Poll::Ready(Finding::Damage(damage)) => found.damage.push(damage),
            Poll::Ready(Finding::Lost(offsets)) => {
                let name = &*store.partitions[id].name;
                match found.lost.last_mut() {
                    Some((of, last)) if of == name && last.end == offsets.start => {
                        last.end = offsets.end
                    }
                    _ => found.lost.push((name.into(), offsets)),
                }
            }
        }
    }
}
