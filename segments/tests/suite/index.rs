use std::ops::Range;

use barelog_segments::{Generation, Index, IndexEdit, Offset, Segment, Span, Spans, Timestamp};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use crate::{BLOCK, place, seeded};

fn span(first_offset: u64) -> Span {
    let (generation, place) = (Generation(3), place(&[(first_offset * BLOCK, 10)]).unwrap());
    Span {
        first_offset: Offset(first_offset),
        timestamp: Timestamp(6),
        generation,
        place,
        saved: 0,
    }
}

fn segment(offsets: Range<Offset>) -> Segment {
    let blob = (Generation(3), [0_u8; 4], [span(1).place, span(2).place]);
    let spans = postcard::from_bytes(&postcard::to_allocvec(&blob).unwrap()).unwrap();
    Segment { offsets, timestamp: Timestamp(6), size: span(1).size(), spans }
}

fn offsets(range: Range<Offset>) -> Range<u64> {
    range.start.0..range.end.0
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_list_of_spans_round_trips_only_in_order(firsts in btree_set(0..1_u64 << 40, 2..40)) {
        let mut list: Vec<_> = firsts.into_iter().map(span).collect();
        let bytes = Segment::encode(&list);
        assert_eq!(Segment::decode(&bytes).as_ref(), Some(&list));
        assert_eq!(Segment::decode(&bytes[..bytes.len() - 1]), None);
        list.swap(0, 1);
        assert_eq!(Segment::decode(&Segment::encode(&list)), None);
    }

    #[test]
    fn each_kept_offset_is_in_the_last_span_that_begins_no_later(
        firsts in btree_set(1..60_u64, 0..10),
        [start, end, from, keep_start, keep_end] in prop::array::uniform5(0..70_u64),
    ) {
        let list: Vec<_> = [0].into_iter().chain(firsts).map(span).collect();
        let spans = Spans { list: &list, offsets: Offset(start)..Offset(end) };
        let holder = |offset| list.iter().rfind(|span| span.first_offset.0 <= offset).unwrap();
        let each = |(span, held)| offsets(held).map(move |offset| (offset, span));
        let expected = (start.max(from)..end).map(|offset| (offset, holder(offset)));
        assert!(spans.from(Offset(from)).flat_map(each).eq(expected));

        let kept: Vec<_> = (start.max(keep_start)..end.min(keep_end)).map(holder).collect();
        let mut expected: Vec<_> = (start..end).map(holder).map(|it| (it, kept.contains(&it))).collect();
        expected.dedup();
        assert!(spans.sift(Offset(keep_start)..Offset(keep_end)).eq(expected));
    }

    /// Each round trims, truncates, and adds segments and at most one newest span.
    #[test]
    fn edits_keep_an_index_whole_and_add_up_to_its_snapshot(
        rounds in vec((0..12_u64, 0..12_u64, vec(1..9_u32, 0..4), 0..5_u32), 1..12),
    ) {
        let (mut index, mut model) = (Index::default(), Vec::<Range<Offset>>::new());
        for (trim, truncate, lengths, newest) in rounds {
            let first = Offset(index.offsets().start.0 + trim);
            let stored = model.last().map_or(0, |last| last.end.0);
            let keep = first..Offset(stored.saturating_sub(truncate)).max(first);
            let narrow = |old: &Range<Offset>| old.start.max(keep.start)..old.end.min(keep.end);
            let mut next: Vec<_> = model.iter().map(narrow).filter(|kept| !kept.is_empty()).collect();
            let end = lengths.into_iter().fold(keep.end, |start, length| {
                next.push(start..start + length);
                start + length
            });
            let stays = |it: &&Range<Offset>| model.contains(it) && it.end <= keep.end;
            let segments = next.iter().filter(|it| !stays(it)).cloned().map(segment).collect();
            let spans = (newest > 0).then(|| span(end.0)).into_iter().collect();
            let edit = IndexEdit { offsets: first..end + newest, keep, segments, newest: spans };
            index.apply(postcard::from_bytes(&postcard::to_allocvec(&edit).unwrap()).unwrap());
            model = next;

            assert!(index.is_whole());
            assert!(index.segments().iter().map(|segment| &segment.offsets).eq(&model));
            for offset in offsets(index.offsets()).map(Offset) {
                let found = index.segment_of(offset).map(|segment| &segment.offsets);
                assert_eq!(found, model.iter().find(|held| held.contains(&offset)));
            }
            let (mut snapshot, mut copy) = (index.to_edit(), Index::default());
            copy.apply(snapshot.clone());
            assert_eq!(copy, index);
            if snapshot.segments.pop().is_some() {
                copy.apply(snapshot);
                assert!(!copy.is_whole(), "a segment is missing");
            }
        }
    }
}
