//! Hands a cursor records that are not durable yet.

use std::collections::VecDeque;
use std::io::ErrorKind;

use barelog_segments::{Offset, RecordBatch};

use super::Cursor;
use super::windows::Windows;
use crate::Result;
use crate::error::system;
use crate::write::Pending;

/// No small batch is added to a copy that has this many bytes.
const LONGEST_COPY: usize = 256 << 10;

/// Bodies are shared, and small batches copied, since a group that is forming may move. Returns
/// false if none of the batches holds `offset`.
pub(super) fn deliver(
    mut batches: VecDeque<RecordBatch<Pending>>,
    offset: Offset,
    cursor: &mut Cursor,
    windows: &mut Windows,
) -> Result<bool> {
    let small = |batch: &RecordBatch<Pending<'_>>| match batch.records {
        Pending::Small(bytes) => bytes.len(),
        Pending::Packed(_) | Pending::Body(_) => 0,
    };
    let (mut length, mut next, mut expands) = (0, offset, false);
    let wanted = |batch: &&RecordBatch<Pending>| {
        let follows = (batch.first_offset..batch.end()).contains(&next)
            && next < cursor.end
            && length < LONGEST_COPY
            && !expands;
        if follows {
            (length, next) = (length + small(batch), batch.end());
            expands = matches!(&batch.records, Pending::Body(body) if body.is_compressed());
        }
        follows
    };
    batches.truncate(batches.iter().take_while(wanted).count());
    if batches.is_empty() {
        return Ok(false);
    }

    let (mut copy, mut filled) = (windows.buffer_at_once(length)?, 0);
    for batch in &batches {
        if let Pending::Small(bytes) = batch.records {
            copy[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        }
    }
    let (copy, mut start) = (copy.freeze(), 0);
    let frozen = batches.iter().map(|batch| {
        start += small(batch);
        Ok(batch.with(match &batch.records {
            Pending::Small(bytes) => copy.slice(start - bytes.len()..start).into(),
            Pending::Packed(records) => records.clone(),
            Pending::Body(body) => {
                body.get().ok_or_else(|| system(ErrorKind::OutOfMemory.into()))?
            }
        }))
    });
    cursor.take_batches(frozen.collect::<Result<Vec<_>>>()?.into_iter(), next);
    Ok(true)
}
