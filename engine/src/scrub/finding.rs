//! Checks a partition's records, one at a time.

use std::ops::Range;
use std::task::{Poll, ready};

use barelog_segments::{Offset, Timestamp};

use crate::read::{Cursor, Reader};
use crate::{Damage, Error, Part, Result};

/// What comes next in a partition that is being checked.
pub(crate) enum Finding {
    Intact {
        offset: Offset,
        time: Timestamp,
        length: u64,
    },
    /// The cursor is past it.
    Damage(Damage),
    /// What a salvage left in the place of records.
    Lost(Range<u64>),
    End,
}

/// Checks a cursor's next record. Records that the device cannot read count as damage.
pub(crate) fn check_next(reader: &mut Reader, cursor: &mut Cursor) -> Poll<Result<Finding>> {
    Poll::Ready(Ok(match ready!(reader.read(cursor)) {
        None => Finding::End,
        Some(Ok(record)) => Finding::Intact {
            offset: Offset(record.offset()),
            time: record.timestamp().into(),
            length: record.len() as u64,
        },
        Some(Err(Error::Damaged(damage))) => {
            damage.lost_offsets().map_or(Finding::Damage(*damage), Finding::Lost)
        }
        Some(Err(Error::Unreadable { offsets, cause })) if !cause.status.is_device_wide() => {
            cursor.skip_to(offsets.end);
            let name = &reader.partitions[cursor.partition.id].name;
            let offsets = Offset(offsets.start)..Offset(offsets.end);
            Finding::Damage(Damage::new(Part::Records, cause.extent).of(name, &offsets))
        }
        Some(Err(error)) => return Poll::Ready(Err(error)),
    }))
}
