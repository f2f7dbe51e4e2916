//! Finds frames without an index, by their headers.

use barelog_nvme::Extent;
use barelog_segments::{FRAME_HEADER, PartitionId, RecordBatch, Span, find_frames};

use super::damaged_store::DamagedStore;
use crate::Result;

/// One frame, as a span of its own. Its payload is not checked yet.
pub(super) type Frame = RecordBatch<Span>;

/// The frames whose headers begin in `chunk`, which is part of `run`.
pub(super) fn frames_in(
    source: &mut DamagedStore,
    chunk: Extent,
    run: Extent,
) -> Result<Vec<(PartitionId, Frame)>> {
    let with_last_header = run.end().min(chunk.end() + (FRAME_HEADER as u64 - 1));
    let bytes = source.read(&Extent::between(chunk.start, with_last_header).into())?;
    Ok(find_frames(source.format.salt, chunk.start, &bytes).collect())
}
