//! A change to a partition: which kinds there are, which are allowed, and what each one does.
//!
//! Admission applies a [`Change`] to a partition's head, and writes it to the WAL. Acknowledgement
//! and recovery apply the same change to the durable partition, and a salvage to its plan. All of
//! them call [`Bounds::apply`], and carry out the [`Effect`] that it returns.
//!
//! A new kind is a variant at the end of [`Change`], and an arm in each match of this file.
//! "Adding a kind of change" in `docs/architecture.md` lists what else it takes.

use std::fmt;
use std::ops::Range;

use barelog_segments::{Codec, Offset, RecordBatch, Span, Timestamp};
use serde::{Deserialize, Serialize};

use crate::error::Malformed;
use crate::limits::{MAX_METADATA_VALUE, MAX_NAME};
use crate::metadata::{COMPRESSION, Kind, codec_in};
use crate::{Error, Result};

/// One change of one partition.
///
/// The order of the variants, and of their fields, is part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Change<'a> {
    /// Records that travel in the WAL: `length` bytes of them follow the entry.
    Append {
        first_offset: Offset,
        timestamp: Timestamp,
        count: u32,
        length: u32,
    },
    /// The reference to a large share.
    Body {
        span: Span,
        count: u32,
        #[serde(with = "postcard::fixint::le")]
        checksum: u32,
    },
    Create {
        name: &'a str,
    },
    Trim {
        before: Offset,
    },
    Truncate {
        from: Offset,
    },
    Delete,
    SetMetadata {
        key: &'a [u8],
        value: Option<&'a [u8]>,
    },
    /// Makes a partition that does not hold its name yet, for an install.
    Stage {
        name: &'a str,
    },
    /// Gives a staged partition its name, which must be free.
    Install,
    /// The reference to small records that were written in a pack, and not to the WAL.
    Packed {
        span: Span,
        count: u32,
        last_time: Timestamp,
    },
}

/// A key of the metadata with its new value, or with `None` if it is removed.
pub(crate) type KeyEdit<'a> = (&'a [u8], Option<&'a [u8]>);

/// What a change may add to the catalog, beside records. Admission reserves space for it.
pub(crate) enum CatalogGrowth<'a> {
    None,
    Partition { name: &'a str },
    Metadata(KeyEdit<'a>),
}

impl<'a> Change<'a> {
    /// Checks a caller's change against the fixed limits.
    pub(crate) fn check(&self) -> Result<()> {
        let check_name = |what, name: &[u8]| match name.len() {
            0 => Err(Error::EmptyName),
            length => Error::check_size(what, length, MAX_NAME),
        };
        match *self {
            Self::Append { first_offset, count, .. }
            | Self::Body { span: Span { first_offset, .. }, count, .. }
            | Self::Packed { span: Span { first_offset, .. }, count, .. } => {
                check_offset(first_offset + count)
            }
            Self::Create { name } | Self::Stage { name } => {
                check_name("the partition's name, in bytes,", name.as_bytes())
            }
            Self::SetMetadata { key: COMPRESSION, .. } => Ok(()),
            Self::SetMetadata { key, .. } if Kind::Retention.name_in(key).is_some() => Ok(()),
            Self::SetMetadata { key, value } => {
                let user = Kind::User.name_in(key).is_some();
                let what = if user { "the metadata key, in bytes," } else { "the name, in bytes," };
                check_name(what, key.get(1..).unwrap_or_default())?;
                let length = value.map_or(0, <[u8]>::len);
                Error::check_size("the metadata value, in bytes,", length, MAX_METADATA_VALUE)
            }
            Self::Trim { before } => check_offset(before),
            Self::Truncate { .. } | Self::Delete | Self::Install => Ok(()),
        }
    }

    /// The records that it appends, if any, with their span if they are not in the WAL.
    pub(crate) fn added(&self) -> Option<RecordBatch<Option<&Span>>> {
        match *self {
            Self::Append { first_offset, timestamp, count, .. } => {
                Some(RecordBatch { first_offset, timestamp, count, records: None })
            }
            Self::Body { ref span, count, .. } | Self::Packed { ref span, count, .. } => {
                let Span { first_offset, timestamp, .. } = *span;
                Some(RecordBatch { first_offset, timestamp, count, records: Some(span) })
            }
            _ => None,
        }
    }

    /// The span that it refers to, if any.
    pub(crate) fn span(&self) -> Option<&Span> {
        self.added()?.records
    }

    pub(crate) fn catalog_growth(&self) -> CatalogGrowth<'a> {
        match *self {
            Self::Create { name } | Self::Stage { name } => CatalogGrowth::Partition { name },
            Self::SetMetadata { key, value } => CatalogGrowth::Metadata((key, value)),
            Self::Append { .. }
            | Self::Body { .. }
            | Self::Packed { .. }
            | Self::Trim { .. }
            | Self::Truncate { .. }
            | Self::Delete
            | Self::Install => CatalogGrowth::None,
        }
    }

    /// Whether it would make a partition that exists already, with another name or in another state.
    pub(crate) fn contradicts(&self, existing: &str, bounds: &Bounds) -> bool {
        match *self {
            Self::Create { name } => name != existing || bounds.staged,
            Self::Stage { name } => name != existing || !bounds.staged,
            _ => false,
        }
    }

    /// Whether it names a partition or drops records. A salvage that missed it would bring back
    /// what is gone, so a later WAL group repeats it.
    pub(crate) fn reshapes(&self) -> bool {
        match self {
            Self::Append { .. }
            | Self::Body { .. }
            | Self::Packed { .. }
            | Self::SetMetadata { .. } => false,
            Self::Create { .. }
            | Self::Stage { .. }
            | Self::Install
            | Self::Trim { .. }
            | Self::Truncate { .. }
            | Self::Delete => true,
        }
    }
}

pub(crate) fn check_offset(offset: Offset) -> Result<()> {
    if offset > Offset::MAX {
        return Err(Error::TooLarge { what: "the offset", size: offset.0, limit: Offset::MAX.0 });
    }
    Ok(())
}

/// As a dump shows it.
impl fmt::Display for Change<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offsets = |first: Offset, count: u32| first.0..(first + count).0;
        match *self {
            Self::Append { first_offset, count, length, .. } => {
                write!(formatter, "append {:?}, {length} bytes", offsets(first_offset, count))
            }
            Self::Body { ref span, count, .. } => {
                write!(formatter, "append {:?} as a body", offsets(span.first_offset, count))
            }
            Self::Packed { ref span, count, .. } => {
                write!(formatter, "append {:?} in a pack", offsets(span.first_offset, count))
            }
            Self::Create { name } => write!(formatter, "create {name:?}"),
            Self::Stage { name } => write!(formatter, "stage {name:?}"),
            Self::Install => formatter.write_str("publish"),
            Self::Trim { before } => write!(formatter, "trim before {}", before.0),
            Self::Truncate { from } => write!(formatter, "truncate from {}", from.0),
            Self::Delete => formatter.write_str("delete"),
            Self::SetMetadata { key, value } => {
                let verb = if value.is_some() { "set" } else { "remove" };
                write!(formatter, "{verb} \"{}\"", key.escape_ascii())
            }
        }
    }
}

/// Where a partition begins and ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub(crate) first: Offset,
    pub(crate) next: Offset,
    /// No later record is older than this.
    pub(crate) timestamp: Timestamp,
    pub(crate) deleted: bool,
    /// It is being installed, and does not hold its name.
    pub(crate) staged: bool,
    /// Its deletion is in flight together with the install of its successor.
    pub(crate) replaced: bool,
    /// What its metadata says of compression.
    pub(crate) codec: Option<Codec>,
}

/// What a change does to a partition beyond moving its bounds. Whoever keeps the partition's
/// records, name or metadata carries it out.
#[derive(Default)]
pub(crate) struct Effect<'a> {
    /// Records that join the end, with their span if they are not in the WAL.
    pub(crate) added: Option<RecordBatch<Option<&'a Span>>>,
    /// The records outside the new bounds are gone.
    pub(crate) drops: bool,
    /// The offsets from the new end on will be other records. Whatever points past it moves back.
    pub(crate) rewinds: bool,
    /// The partition now holds its name, unless it is staged or deleted.
    pub(crate) renames: bool,
    pub(crate) metadata: Option<KeyEdit<'a>>,
}

impl Bounds {
    pub(crate) fn offsets(&self) -> Range<Offset> {
        self.first..self.next
    }

    /// Moves the bounds, unless the change cannot follow what came before it.
    pub(crate) fn apply<'a>(&mut self, change: &'a Change) -> Result<Effect<'a>, Malformed> {
        let mut effect = Effect { added: change.added(), ..Effect::default() };
        match *change {
            Change::Append { first_offset, timestamp, count, .. } => {
                self.append(first_offset, count, timestamp)?;
            }
            Change::Body { span: Span { first_offset, timestamp, .. }, count, .. }
            | Change::Packed { span: Span { first_offset, .. }, count, last_time: timestamp } => {
                Malformed::unless(count > 0)?;
                self.append(first_offset, count, timestamp)?;
            }
            Change::Create { .. } => (self.staged, effect.renames) = (false, true),
            Change::Stage { .. } => self.staged = true,
            Change::Install => {
                Malformed::unless(self.staged)?;
                (self.staged, effect.renames) = (false, true);
            }
            // A trim past the end moves the end too.
            Change::Trim { before } => {
                Malformed::unless(before <= Offset::MAX)?;
                (self.first, self.next) = (self.first.max(before), self.next.max(before));
                effect.drops = true;
            }
            // The offsets that were trimmed are never given out again.
            Change::Truncate { from } => {
                let end = from.clamp(self.first, self.next);
                (effect.drops, effect.rewinds) = (true, end < self.next);
                self.next = end;
            }
            Change::Delete => {
                (self.first, self.deleted) = (self.next, true);
                (effect.drops, effect.renames) = (true, true);
            }
            Change::SetMetadata { key, value } => {
                if key == COMPRESSION {
                    self.codec = codec_in(value);
                }
                effect.metadata = Some((key, value));
            }
        }
        Ok(effect)
    }

    /// The part of [`apply`](Self::apply) that a small append needs. Nearly every change is one,
    /// so admission and acknowledgement call this without building a [`Change`].
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        first_offset: Offset,
        count: u32,
        timestamp: Timestamp,
    ) -> Result<(), Malformed> {
        let end = first_offset + count;
        Malformed::unless(first_offset == self.next && end <= Offset::MAX)?;
        (self.next, self.timestamp) = (end, timestamp);
        Ok(())
    }

    /// The time that records get which are appended at `now`. Times never decrease.
    #[inline]
    pub(crate) fn time_for(&self, now: Timestamp) -> Timestamp {
        now.max(self.timestamp)
    }
}
