//! Describes what lies where on a device.

use std::ops::{ControlFlow, Range};

use barelog_nvme::{Extent, Queue};
use barelog_segments::{Offset, Place, Spans};
use barelog_wal::Remains;

use super::damaged_store::{Catalog, DamagedStore};

use crate::format::entry::{Entry, entries};
use crate::format::superblock::{COPIES, Found, LENGTH, Superblock};
use crate::open::{Contents, survey};
use crate::{Device, Error, Options, Result};

/// How often it starts again because an owner has overwritten what it read.
const TRIES: usize = 16;

/// One thing that [`dump`] found. Its kinds and its text are for people, and may change in any
/// release.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Structure {
    /// Such as `superblock`, `catalog`, `partition`, `index`, `span`, `group`, `entry`, `damage` or `note`.
    pub kind: &'static str,
    /// Where on the device. It is empty for what is part of something else.
    pub bytes: Vec<Range<u64>>,
    /// What it says.
    pub text: String,
}

/// Shows `visit` the superblocks, the catalog, the extents of each partition and the groups in the
/// WAL, until it breaks off. It writes nothing, reads no frame, and works where an open is refused.
/// Beside a process that writes the store it shows no damage, since that could be reused space.
///
/// # Errors
/// If the device has no trace of a store.
pub fn dump(
    device: impl Into<Device>,
    options: Options,
    mut visit: impl FnMut(Structure) -> ControlFlow<()>,
) -> Result<()> {
    device.into().with(|device| match Dump(&mut visit).store(device, &options.read_only(true)) {
        Ok(()) | Err(Stop::Enough) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    })
}

enum Stop {
    Enough,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Dump<'a>(&'a mut dyn FnMut(Structure) -> ControlFlow<()>);

impl Dump<'_> {
    fn show(&mut self, kind: &'static str, extents: &[Extent], text: String) -> Result<(), Stop> {
        let bytes = extents.iter().map(|extent| extent.start.0..extent.end().0).collect();
        self.0(Structure { kind, bytes, text }).continue_value().ok_or(Stop::Enough)
    }

    fn store(&mut self, device: Device, options: &Options) -> Result<(), Stop> {
        let queue = device.open_beside_owner(options)?;
        let pin = queue.pin();
        let (mut source, found, catalog, lap) = self.start(queue, options)?;
        let mut groups = source.groups(&lap);
        let end = groups
            .iter()
            .map(|group| group.sequence.next())
            .fold(source.superblock.wal.sequence, Ord::max);
        pin.iter().for_each(|pin| pin.narrow(end.0));
        self.superblocks(&found, options)?;
        self.checkpoint(&mut source, &catalog)?;
        let is_changing = source.has_owner() || source.has_changed_from(&found);
        groups.retain(|group| !is_changing || group.is_whole());
        groups.iter().try_for_each(|group| self.group(&source.superblock, group))?;
        if is_changing {
            let text =
                "another process is writing the store; to look for damage, use `barelog verify`";
            return self.show("note", &[], text.into());
        }
        for extent in source.unreadable.extents() {
            self.show("damage", &[extent], "it cannot be read".into())?;
        }
        source.damage.iter().try_for_each(|damage| self.show("damage", &[], damage.to_string()))
    }

    /// Reads the superblocks, the catalog and the WAL, again if an owner has overwritten a part.
    fn start(
        &mut self,
        mut queue: Queue,
        options: &Options,
    ) -> Result<(DamagedStore, Contents, Catalog, Vec<u8>), Stop> {
        for _ in 0..TRIES {
            let spare = queue
                .is_beside_writer()
                .then(|| queue.add_queue())
                .transpose()
                .map_err(Error::from)?;
            let found = survey(&mut queue)?;
            queue.measure();
            let mut source = match DamagedStore::new(queue, found.clone(), options) {
                Ok(source) => source,
                Err(error) => return self.superblocks(&found, options).and(Err(error.into())),
            };
            let (catalog, lap) = (source.catalog()?, source.lap()?);
            match spare.filter(|_| !source.damage.is_empty() && source.has_changed_from(&found)) {
                Some(spare) => queue = spare,
                None => return Ok((source, found, catalog, lap)),
            }
        }
        Err(Error::Overtaken.into())
    }

    fn superblocks(&mut self, found: &Contents, options: &Options) -> Result<(), Stop> {
        if let Contents::Store(copies) = found {
            for (copy, address) in copies.iter().zip(COPIES) {
                let unlocked = copy.clone().unlock(options.key.as_ref());
                let text = superblock(unlocked.as_ref().unwrap_or(copy));
                self.show("superblock", &[Extent::new(address, LENGTH as u64)], text)?;
            }
        }
        Ok(())
    }

    fn checkpoint(&mut self, source: &mut DamagedStore, catalog: &Catalog) -> Result<(), Stop> {
        for (number, page) in catalog.pages.iter().rev().enumerate() {
            self.copies("catalog", &page.copies, format!("page {number}"))?;
        }
        for (id, (name, stored)) in &catalog.contents.partitions {
            let (offsets, keys) = (numbers(&stored.index.offsets()), stored.metadata.len());
            let staged = if stored.staged { ", staged" } else { "" };
            let text = format!("{} {name:?}: offsets {offsets:?}, {keys} keys{staged}", id.0);
            self.show("partition", &[], text)?;
            for segment in stored.index.segments() {
                let text = format!("offsets {:?}", numbers(&segment.offsets));
                self.copies("index", &segment.spans.copies, text)?;
                let (list, damage) = source.index(segment)?;
                source.damage.extend(damage.map(|damage| damage.of(name, &segment.offsets)));
                self.spans(Spans {
                    list: &list.unwrap_or_default(),
                    offsets: segment.offsets.clone(),
                })?;
            }
            self.spans(stored.index.newest().spans())?;
        }
        catalog
            .contents
            .usage
            .extents()
            .try_for_each(|run| self.show("used", &[run], String::new()))
    }

    fn copies(&mut self, kind: &'static str, copies: &[Place], text: String) -> Result<(), Stop> {
        (1..).zip(copies).try_for_each(|(number, copy)| {
            self.show(kind, copy.extents(), format!("{text}, copy {number}"))
        })
    }

    fn spans(&mut self, spans: Spans) -> Result<(), Stop> {
        spans.from(Offset(0)).try_for_each(|(span, offsets)| {
            let (offsets, time, generation) =
                (numbers(&offsets), span.timestamp.0, span.generation.0);
            let text = format!("offsets {offsets:?}, time {time}, generation {generation:08x}");
            let saved =
                (span.saved > 0).then(|| format!(", {} bytes saved by compression", span.saved));
            self.show("span", span.place.extents(), text + &saved.unwrap_or_default())
        })
    }

    fn group(&mut self, superblock: &Superblock, group: &Remains) -> Result<(), Stop> {
        let Remains { sequence, positions, watermark, entries: bytes, intact, echoes, .. } = group;
        let state = match group.is_whole() {
            true if bytes.is_empty() => "a seal".into(),
            true => format!("{} bytes of entries", bytes.len()),
            false => format!("damaged; of {} bytes of entries, {intact:?} are intact", bytes.len()),
        };
        let echoes = echoes.as_ref().map_or("damaged".into(), |echoes| echoes.len().to_string());
        let text = format!(
            "{}: position {}, watermark {}, {echoes} echoes, {state}",
            sequence.0, positions.start, watermark.0
        );
        let extents = superblock.ring().extents(positions.start, positions.end - positions.start);
        self.show("group", &extents, text)?;
        let mut found = intact.iter().flat_map(|run| entries(&bytes[run.clone()]).flatten());
        found.try_for_each(|(entry, _)| self.entry(entry))
    }

    fn entry(&mut self, Entry { partition, change }: Entry) -> Result<(), Stop> {
        let extents = change.span().map_or(&[][..], |span| span.place.extents());
        self.show("entry", extents, format!("partition {}: {change}", partition.0))
    }
}

fn numbers(offsets: &Range<Offset>) -> Range<u64> {
    offsets.start.0..offsets.end.0
}

/// The salt is left out: whoever knows it can write a record that passes for a frame.
fn superblock(copy: &Found) -> String {
    let found = match copy {
        Found::Valid(found) => found,
        Found::Locked(..) => return "encrypted, and its key was not given".into(),
        Found::Newer { version, features } => {
            return format!("version {version}, features {features:#x}");
        }
        Found::Damaged { .. } | Found::UnfinishedRestore | Found::Foreign => {
            return "damaged".into();
        }
    };
    let Superblock { sequence, store_id, block_size, size, max_size, .. } = **found;
    let wal_size = found.ring().length();
    let cap = max_size.map_or(String::new(), |most| format!(" of at most {most}"));
    let state = if found.closed { "closed" } else { "open" };
    let handover = found.handover.as_ref().map(|it| format!(", a handover skips {:?}", it.skipped));
    format!(
        "sequence {sequence}, store {store_id:032x}, block {block_size}, WAL {wal_size}, size \
         {size}{cap}, {state}, replay from group {} at position {}, next partition {}{}",
        found.wal.sequence.0,
        found.wal.position,
        found.next_partition.0,
        handover.unwrap_or_default()
    )
}
