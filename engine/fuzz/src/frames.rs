//! The first part of an input is the offsets that are wanted, and the others are the frames of one
//! span. Each frame's length and checksums are mended.

use std::cell::RefCell;

use barelog_nvme::sim::{Config, Disk};
use barelog_nvme::{Address, Pool, Salt};
use barelog_segments::{
    Body, FRAME_HEADER, Format, Frames, Generation, LOST, Offset, PartitionId, Records, Scanned,
    Segment, Span, Spans, Timestamp,
};

use crate::format::catalog::Contents;
use crate::format::encode;
use crate::specimen::SPECIMEN;
use crate::{SEPARATOR, mend, parts};

const FORMAT: Format = Format { block_size: 4096, salt: Salt(1) };
const START: Address = Address(1 << 20);
const FIRST_OFFSET: usize = 16;
const COUNT: usize = 32;
const PAYLOAD_LENGTH: usize = 36;
/// The bits of that field that name the codec.
const CODEC: u32 = 3 << 30;

thread_local! {
    static POOL: RefCell<Pool> =
        RefCell::new(Disk::new(Config::default()).open().expect("it is new").pool(1 << 20));
}

fn field<const N: usize>(frame: &[u8], at: usize) -> [u8; N] {
    *frame[at..].first_chunk().expect("it lies in the header")
}

/// Runs of frames from the real store: a tail, small batches and bodies.
pub fn seeds() -> Vec<Vec<u8>> {
    let contents = Contents::decode(&SPECIMEN.pages().concat()).expect("a real catalog");
    let mut seeds = Vec::new();
    for (_, stored) in contents.partitions.values() {
        let mut spans = Vec::new();
        let mut keep =
            |kept: Spans| spans.extend(kept.from(Offset(0)).map(|(span, _)| span.clone()));
        for Segment { spans: blob, offsets, .. } in stored.index.segments() {
            let list = Segment::decode(&SPECIMEN.bytes(&blob.copies[0])).expect("a real index");
            keep(Spans { list: &list, offsets: offsets.clone() });
        }
        keep(stored.index.newest().spans());
        for run in spans.chunks(3) {
            let mut frames: Vec<_> = run.iter().map(|span| SPECIMEN.bytes(&span.place)).collect();
            let (start, mut end) = (run[0].first_offset.0, 0);
            for frame in &mut frames {
                let count = u32::from_le_bytes(field(frame, COUNT));
                end = u64::from_le_bytes(field(frame, FIRST_OFFSET)) + u64::from(count);
                let length_and_codec = u32::from_le_bytes(field(frame, PAYLOAD_LENGTH));
                frame.truncate(FRAME_HEADER + (length_and_codec & !CODEC) as usize);
                frame[..FIRST_OFFSET].fill(0);
                frame[PAYLOAD_LENGTH..FRAME_HEADER].fill(0);
                mend(&mut frame[PAYLOAD_LENGTH..], &(length_and_codec & CODEC).to_le_bytes());
            }
            frames.insert(0, Vec::new());
            encode(&mut frames[0], &(start, end));
            seeds.push(frames.join(SEPARATOR));
        }
    }
    seeds
}

/// Every wanted offset must be in one step, in order. Returns whether none was lost.
pub fn run(input: &[u8]) -> bool {
    let mut parts = parts(input);
    let Some(Ok((start, end))) = parts.next().map(postcard::from_bytes::<(Offset, Offset)>) else {
        return false;
    };
    let mut bytes = Vec::new();
    for part in parts {
        let (address, mut frame) = (START + bytes.len() as u64, part.to_vec());
        if let Some((header, payload)) = frame.split_at_mut_checked(FRAME_HEADER) {
            let right = [payload.len() as u32, crc32c::crc32c(payload)].map(u32::to_le_bytes);
            mend(&mut header[PAYLOAD_LENGTH..], right.as_flattened());
            let checksum = FORMAT.salt.checksum(address, 0, &header[4..]);
            mend(header, &checksum.to_le_bytes());
        }
        bytes.extend(frame);
    }
    let mut place = Vec::new();
    encode(&mut place, &vec![(START.0, bytes.len() as u64)]);
    let Ok(place) = postcard::from_bytes(&place) else { return false };
    let span = Span {
        first_offset: start,
        timestamp: Timestamp(0),
        generation: Generation(0),
        place,
        saved: 0,
    };

    let (partition, end) = (PartitionId(0), end.min(Offset::MAX));
    let mut frames = Frames::new(FORMAT.salt, partition, span.clone(), start..end);
    let (mut next, mut whole) = (start, true);
    let mut buffer =
        POOL.with_borrow_mut(|pool| pool.take_past_limit(bytes.len())).expect("memory");
    buffer[..bytes.len()].copy_from_slice(&bytes);
    let frozen = buffer.freeze();
    while let Some(step) = frames.next(&bytes) {
        let offsets = match step {
            Scanned::Batch(batch) => {
                let records = frames.records(&frozen, batch.records.clone());
                assert!(
                    *records == *LOST || Records::at(&records, 0).count() == batch.count as usize
                );
                Body::is_intact(&FORMAT, partition, batch.with(&span), 0, &bytes);
                batch.first_offset..batch.end()
            }
            Scanned::Lost(lost) => {
                assert!(lost.extent.overlaps(span.place.extents()[0]));
                whole = false;
                lost.offsets
            }
        };
        assert!(offsets.contains(&next) && offsets.end <= end, "{offsets:?} after {next:?}");
        next = offsets.end;
    }
    assert!(next >= end, "the steps end at {next:?}");
    whole
}
