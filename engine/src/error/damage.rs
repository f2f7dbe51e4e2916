//! Damage, with its place.

use std::fmt;
use std::ops::Range;

use barelog_nvme::Extent;
use barelog_segments::{Generation, Offset};

/// The part of a store that is damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// A copy of the superblock.
    Superblock,
    /// The checkpoint's list of partitions and used space.
    Catalog,
    /// A segment's index.
    Index,
    /// A group in the WAL that was acknowledged.
    Wal,
    /// Frames of records.
    Records,
    /// The account of used space: bytes that two things claim, or that nothing does.
    Space,
    /// Records that were discarded, or lost before a salvage made this store. Nothing on this device
    /// is damaged, so only a read reports them, and with no bytes.
    Lost,
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Superblock => "superblock",
            Self::Catalog => "catalog",
            Self::Index => "index",
            Self::Wal => "WAL",
            Self::Records => "records",
            Self::Space => "space accounting",
            Self::Lost => "lost records",
        })
    }
}

/// Bytes on the device that are not what was written.
#[derive(Clone, Debug, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// What they should hold.
    pub part: Part,
    /// Where on the device.
    pub bytes: Range<u64>,
    /// The partition and the offsets that they concern, if that is known.
    pub records: Option<(String, Range<u64>)>,
    /// Whether a second copy is intact, so that nothing is lost.
    pub redundant: bool,
    /// The name of the device, for an error's message.
    pub(super) device: String,
    /// Which write of those bytes is damaged, if that is known.
    generation: Option<Generation>,
    /// The records can be read, and only their times are wrong.
    is_misdated: bool,
}

/// Only the public fields count.
impl PartialEq for Damage {
    fn eq(&self, other: &Self) -> bool {
        (self.part, &self.bytes, &self.records, self.redundant)
            == (other.part, &other.bytes, &other.records, other.redundant)
    }
}

impl Damage {
    pub(crate) fn new(part: Part, extent: Extent) -> Self {
        let bytes = extent.start.0..extent.end().0;
        Self {
            part,
            bytes,
            records: None,
            redundant: false,
            device: String::new(),
            generation: None,
            is_misdated: false,
        }
    }

    /// Records whose times are out of order. Their checksums match, so no bytes are to blame.
    pub(crate) fn misdated(partition: &str, offset: Offset) -> Self {
        let damage = Self::new(Part::Records, Extent::default());
        Self { is_misdated: true, ..damage.of(partition, &(offset..offset + 1)) }
    }

    pub(crate) fn of(self, partition: &str, offsets: &Range<Offset>) -> Self {
        Self { records: Some((partition.into(), offsets.start.0..offsets.end.0)), ..self }
    }

    /// The offsets, if this is no damage of the device but a range that a salvage left.
    pub(crate) fn lost_offsets(&self) -> Option<Range<u64>> {
        self.records.as_ref().filter(|_| self.part == Part::Lost).map(|(_, lost)| lost.clone())
    }

    pub(crate) fn in_generation(self, generation: Generation) -> Self {
        Self { generation: Some(generation), ..self }
    }

    /// Whether both are about the same write, although they were found in two states of a store.
    /// That write was then in use from the first state to the second, so nothing had overwritten it.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let overlap = |((name, one), (of, other)): (&(_, Range<u64>), &(_, Range<u64>))| {
            name == of && one.start < other.end && other.start < one.end
        };
        (self.part, self.generation) == (other.part, other.generation)
            && self.records.as_ref().zip(other.records.as_ref()).is_none_or(overlap)
            && (self.generation.is_some() || self.bytes == other.bytes)
    }

    pub(crate) fn with_intact_copy(self) -> Self {
        Self { redundant: true, ..self }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { part, bytes, records, redundant, .. } = self;
        match part {
            _ if self.is_misdated => formatter.write_str("a record's time is out of order")?,
            Part::Lost => formatter.write_str("records are lost")?,
            _ => write!(formatter, "damage in the {part} at bytes {bytes:?}")?,
        }
        if let Some((partition, offsets)) = records {
            write!(formatter, " (partition {partition:?}, offsets {offsets:?})")?;
        }
        formatter.write_str(match part {
            _ if *redundant => ": another copy is intact, so nothing is lost",
            _ if self.is_misdated => {
                ": a read backwards or by time can miss records; copy the store with `barelog salvage`, \
                 which keeps them all"
            }
            Part::Records | Part::Index => {
                ": those records cannot be read, and the others can; restore a backup, or copy \
                 what is intact with `barelog salvage`"
            }
            Part::Lost => {
                ": they were discarded, or a salvage could not recover them; the others can be read"
            }
            Part::Space => {
                ": writing to the store could destroy records; copy them to a new one with \
                 `barelog salvage`"
            }
            Part::Superblock => {
                ": both copies are lost, so the store is left untouched; restore a backup, or copy \
                 what is intact with `barelog salvage`"
            }
            Part::Catalog | Part::Wal => {
                ": the store is left untouched, since opening it would drop acknowledged records; \
                 restore a backup, or copy what is intact with `barelog salvage`"
            }
        })
    }
}
