//! What a group holds: entries, end to end, each one change of one partition.

use std::ops::Range;

use barelog_segments::{Offset, PartitionId, Span, Timestamp};
use serde::{Deserialize, Serialize};

/// The most that an [`Change::Append`] entry takes before its records.
pub(crate) const LONGEST_APPEND: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry<'a> {
    pub(crate) partition: PartitionId,
    #[serde(borrow)]
    pub(crate) change: Change<'a>,
}

/// The order of the variants is part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Change<'a> {
    /// A small share. `length` bytes of records follow the entry.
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
    Publish,
}

/// Bytes that pass their checksum and make no sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

/// The entries of a group, each with where in `bytes` the records that follow it lie.
pub(crate) fn entries(
    bytes: &[u8],
) -> impl Iterator<Item = Result<(Entry<'_>, Range<usize>), Malformed>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let rest = bytes.get(position..).filter(|rest| !rest.is_empty())?;
        position = usize::MAX;
        let Ok((entry, rest)) = postcard::take_from_bytes::<Entry>(rest) else {
            return Some(Err(Malformed));
        };
        let length = match entry.change {
            Change::Append { length, .. } if length as usize > rest.len() => {
                return Some(Err(Malformed));
            }
            Change::Append { length, .. } => length as usize,
            _ => 0,
        };
        let start = bytes.len() - rest.len();
        position = start + length;
        Some(Ok((entry, start..position)))
    })
}
