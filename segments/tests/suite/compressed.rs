//! The spans of a pack that compresses.

use barelog_nvme::{Frozen, Queue};
use barelog_segments::{
    Codec, Frames, Generation, LOST, MOST_LOST, Offset, Pack, PartitionId, Placed, RecordBatch,
    Timestamp,
};

use crate::{FORMAT, disk, space};

const OWNER: PartitionId = PartitionId(1);
/// One record, with its length.
const RECORD: &[u8] = b"\x20a record that is always the same";

fn pack(queue: &mut Queue) -> Pack {
    let mut pack = Pack::new(FORMAT, queue.pool(0).take_past_limit(1 << 20).unwrap(), true);
    pack.compress_with(Some(Codec::Lz4));
    pack
}

fn push(pack: &mut Pack, first_offset: u64, count: u32, records: &[u8]) {
    let (first_offset, timestamp) = (Offset(first_offset), Timestamp(1));
    pack.push(OWNER, RecordBatch { first_offset, timestamp, count, records });
}

fn spans_of(pack: Pack) -> (Vec<Placed>, Frozen) {
    let mut spans = Vec::new();
    let written = pack.into_write(&mut space(false), Generation(3), |placed| spans.push(placed));
    (spans, written.unwrap().1)
}

/// After a truncation at 50, another span has 50..100. A compaction may leave that one where it is.
#[test]
fn records_do_not_join_a_frame_that_was_truncated_even_if_they_follow_its_old_end() {
    for (kept_end, expected) in [(100, &[0][..]), (50, &[0, 100])] {
        let (_disk, mut queue) = disk();
        let mut old = pack(&mut queue);
        (0..100).for_each(|offset| push(&mut old, offset, 1, RECORD));
        let (spans, bytes) = spans_of(old);
        let span = spans[0].span.clone();
        assert!(span.saved > 0);
        let pieces =
            Frames::new(FORMAT.salt, OWNER, span, Offset(0)..Offset(kept_end)).into_pieces(&bytes);

        let mut new = pack(&mut queue);
        pieces.unwrap().iter().for_each(|piece| new.push_piece(OWNER, piece));
        push(&mut new, 100, 1, RECORD);
        let starts = spans_of(new).0.into_iter().map(|placed| placed.span.first_offset.0);
        assert_eq!(Vec::from_iter(starts), expected);
    }
}

#[test]
fn more_lost_records_than_a_span_can_count_take_several_spans() {
    let ((_disk, mut queue), batches) = (disk(), 20_000);
    let mut pack = pack(&mut queue);
    (0..batches).for_each(|index| push(&mut pack, index * u64::from(MOST_LOST), MOST_LOST, LOST));
    let end = spans_of(pack).0.iter().fold(0, |next, placed| {
        assert_eq!(placed.span.first_offset.0, next);
        next + u64::from(placed.count)
    });
    assert_eq!(end, batches * u64::from(MOST_LOST));
}
