use std::ops::Range;

use barelog_nvme::sim::Disk;
use barelog_nvme::{Address, Extent, Salt};
use barelog_segments::{
    Blob, Body, FRAME_HEADER, Frames, Generation, Offset, Pack, PartitionId, Placed, RecordBatch,
    Records, Run, Scanned, Span, Timestamp, encoded_length, put_record,
};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{BLOCK, FORMAT, bytes_at, disk, place, seeded, space};

fn records() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let length = prop_oneof![8 => 0..40_usize, 3 => 120..135_usize, 1 => 0..5000_usize];
    vec((1..=255_u8, length).prop_map(|(byte, length)| vec![byte; length]), 1..4)
}

fn encode(records: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = vec![0; records.iter().map(|record| encoded_length(record.len())).sum()];
    let end = records.iter().fold(0, |end, record| end + put_record(&mut bytes[end..], record));
    assert_eq!(end, bytes.len());
    bytes
}

type Batches = Vec<RecordBatch<Vec<u8>>>;

/// A span on a disk, with the batches that it must hold.
struct Written {
    partition: PartitionId,
    span: Span,
    batches: Batches,
}

impl Written {
    fn offsets(&self) -> Range<Offset> {
        self.span.first_offset..self.batches.last().unwrap().end()
    }

    fn steps(&self, bytes: &[u8], wanted: Range<Offset>) -> Vec<Scanned> {
        let mut frames = Frames::new(FORMAT.salt, self.partition, self.span.clone(), wanted);
        std::iter::from_fn(|| frames.next(bytes)).collect()
    }

    /// The intact batches among `wanted`.
    fn read(&self, disk: &Disk, wanted: Range<Offset>) -> Batches {
        let bytes = bytes_at(disk, &self.span.place);
        let intact = |step| match step {
            Scanned::Batch(batch) => Some(batch.with(bytes[batch.records.clone()].to_vec())),
            Scanned::Lost(_) => None,
        };
        self.steps(&bytes, wanted).into_iter().filter_map(intact).collect()
    }
}

/// Runs of batches, each run of one of three partitions, with the time since the batch before. Some
/// are gathered in a [`Run`] first.
type Runs = Vec<(usize, bool, Vec<(u64, Vec<Vec<u8>>)>)>;

fn runs() -> impl Strategy<Value = Runs> {
    let pause = prop_oneof![0..200_u64, 0..1_u64 << 50];
    vec((0..3_usize, any::<bool>(), vec((pause, records()), 1..30)), 1..4)
}

fn pack(runs: Runs, fragmented: bool) -> (Disk, Vec<Written>) {
    let ((disk, mut queue), mut time) = (disk(), 0);
    let mut pack = Pack::new(FORMAT, queue.pool(0).take_past_limit(320 << 10).unwrap(), true);
    let mut sent: [Batches; 3] = Default::default();
    for (partition, gathered, batches) in runs {
        let (id, mut run) = (PartitionId(partition as u64), Run::default());
        for (pause, mut records) in batches {
            time += pause;
            records.truncate(if gathered { 1 } else { usize::MAX });
            let first_offset = sent[partition].last().map_or(Offset(5), RecordBatch::end);
            let (timestamp, count) = (Timestamp(time), records.len() as u32);
            let batch = RecordBatch { first_offset, timestamp, count, records: encode(&records) };
            let room = pack.room();
            if gathered {
                run.push(first_offset, timestamp, &records[0]);
            } else {
                pack.push(id, batch.with(&batch.records[..]));
            }
            assert!(room - pack.room() <= Pack::most_for(batch.records.len()));
            sent[partition].push(batch);
        }
        let room = pack.room();
        pack.push_run(id, &run);
        assert!(room - pack.room() <= Pack::most_for_run(&FORMAT, &run));
    }
    let (mut spans, mut ends) = (Vec::new(), Vec::new());
    let placed = |Placed { partition, span, count, last_time, .. }| {
        ends.push((span.first_offset + count, last_time));
        spans.push(Written { partition, span, batches: Vec::new() });
    };
    queue.run(pack.into_write(&mut space(fragmented), Generation(3), placed).unwrap().0).unwrap();
    for Written { partition, span, batches } in spans.iter_mut().rev() {
        let sent = &mut sent[partition.0 as usize];
        *batches = sent.split_off(sent.partition_point(|batch| batch.end() <= span.first_offset));
        assert_eq!(
            (span.first_offset, span.timestamp),
            (batches[0].first_offset, batches[0].timestamp)
        );
        assert_eq!(ends.pop(), batches.last().map(|last| (last.end(), last.timestamp)));
    }
    assert!(sent.iter().all(Vec::is_empty));
    (disk, spans)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn records_round_trip_and_end_where_their_bytes_are_cut(records in records(), cut in 0..300_usize) {
        let bytes = encode(&records);
        assert!(Records::at(&bytes, 0).map(|range| &bytes[range]).eq(&records));
        assert_eq!(Records::at(&bytes, 0).end_of(records.len() as u32), Some(bytes.len()));
        let whole = Records::at(&bytes, 0).take_while(|range| range.end <= cut);
        assert!(Records::at(&bytes[..cut.min(bytes.len())], 0).eq(whole));
    }

    #[test]
    fn a_pack_gives_back_the_batches_of_any_range(
        runs in runs(),
        fragmented: bool,
        (skip, length) in (0..20_u32, 1..60_u32),
    ) {
        let (disk, spans) = pack(runs, fragmented);
        for written in spans {
            assert_eq!(written.read(&disk, written.offsets()), written.batches);

            let start = written.offsets().start + skip;
            let end = (start + length).min(written.offsets().end);
            let mut expected = written.batches.clone();
            expected.retain(|batch| start < end && start < batch.end() && batch.first_offset < end);
            if let Some(last) = expected.last_mut() {
                last.count = (end.min(last.end()) - last.first_offset) as u32;
                last.records = last.with(&last.records[..]).without_surplus().records.to_vec();
            }
            assert_eq!(written.read(&disk, start..end), expected);
        }
    }

    #[test]
    fn a_lost_block_loses_only_the_batches_that_it_held(
        runs in runs(),
        fragmented: bool,
        (span, byte) in any::<(prop::sample::Index, prop::sample::Index)>(),
    ) {
        let (disk, spans) = pack(runs, fragmented);
        let place = &span.get(&spans).span.place;
        let byte = byte.index(place.length());
        let start = place.parts(byte..byte + 1).next().unwrap().start.0 / BLOCK * BLOCK;
        let block = Extent::new(Address(start), BLOCK);
        let before: Vec<_> = spans.iter().map(|it| bytes_at(&disk, &it.span.place)).collect();
        disk.poke(block.start, &[0; BLOCK as usize]);

        for (written, before) in spans.iter().zip(before) {
            let (found, mut from) = (written.read(&disk, written.offsets()), 0);
            assert!(found.iter().all(|batch| written.batches.contains(batch)));
            for (step, batch) in written.steps(&before, written.offsets()).iter().zip(&written.batches) {
                // A batch begins where the one before it ends, so this takes its header in.
                let Scanned::Batch(RecordBatch { records, .. }) = step else { panic!("{step:?}") };
                let mut parts = written.span.place.parts(from..records.end);
                assert!(found.contains(batch) || parts.any(|part| part.overlaps(block)));
                from = records.end;
            }
            let bytes = bytes_at(&disk, &written.span.place);
            let lost = written.steps(&bytes, written.offsets()).into_iter().map(|step| match step {
                Scanned::Batch(batch) => u64::from(batch.count),
                Scanned::Lost(lost) => lost.offsets.end - lost.offsets.start,
            });
            assert_eq!(lost.sum::<u64>(), written.offsets().end - written.offsets().start);
        }
    }

    #[test]
    fn a_body_is_intact_only_as_and_where_it_was_written(
        records in records(),
        fragmented: bool,
        bit: prop::sample::Index,
    ) {
        let ((disk, mut queue), encoded, count) = (disk(), encode(&records), records.len() as u32);
        let length = Body::length(&FORMAT, count, encoded.len());
        let buffer = queue.pool(0).take_past_limit(length).unwrap();
        let body = Body::fill(buffer, (count, encoded.len()), (&FORMAT, None), |target| {
            target.copy_from_slice(&encoded);
        });
        let (first_offset, timestamp, checksum) = (Offset(5), Timestamp(6), body.checksum());
        let here = space(fragmented).allocate(length).unwrap();
        let span = Span { first_offset, timestamp, generation: Generation(3), place: here, saved: 0 };
        let (batch, owner) = (RecordBatch { first_offset, timestamp, count, records: &span }, PartitionId(1));
        queue.run(body.into_write(&FORMAT, owner, batch).0).unwrap();
        let mut bytes = bytes_at(&disk, &span.place);
        assert!(Body::is_intact(&FORMAT, owner, batch, checksum, &bytes));

        let elsewhere = Span { place: place(&[(1 << 30, length as u64)]).unwrap(), ..span.clone() };
        let later = Span { generation: Generation(4), ..span.clone() };
        let other_store = barelog_segments::Format { salt: Salt(8), ..FORMAT };
        assert!(!Body::is_intact(&FORMAT, owner, batch.with(&elsewhere), checksum, &bytes));
        assert!(!Body::is_intact(&FORMAT, owner, batch.with(&later), checksum, &bytes));
        assert!(!Body::is_intact(&other_store, owner, batch, checksum, &bytes));
        assert!(!Body::is_intact(&FORMAT, PartitionId(2), batch, checksum, &bytes));
        assert!(!Body::is_intact(&FORMAT, owner, batch, !checksum, &bytes));
        let bit = bit.index(8 * (FRAME_HEADER + 2 + encoded.len()));
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(!Body::is_intact(&FORMAT, owner, batch, checksum, &bytes));
    }

    #[test]
    fn the_copies_of_a_blob_match_and_share_no_block(length in 1..20_000_usize, fragmented: bool) {
        let ((disk, mut queue), mut bytes) = (disk(), vec![7; length]);
        let buffer = queue.pool(0).take_past_limit(FORMAT.padded(length)).unwrap();
        let (blob, writes) =
            Blob::write(&FORMAT, &mut space(fragmented), Generation(3), &bytes, buffer).unwrap();
        writes.into_iter().for_each(|write| drop(queue.run(write).unwrap()));
        assert!(blob.copies.iter().all(|copy| blob.matches(&FORMAT, &bytes_at(&disk, copy))));
        let [first, second] = blob.copies.each_ref().map(|copy| copy.blocks(BLOCK).0);
        assert!(!first.iter().any(|one| second.iter().any(|other| one.overlaps(*other))));
        bytes[length / 2] ^= 1;
        assert!(!blob.matches(&FORMAT, &bytes));
    }
}
