//! An input is a part of a request to the server, or of its answer. Its first byte chooses among a
//! batch of frames, an import, a batch in JSON, a partition's id, a replica's id as peers send it,
//! and the two that the Rust client reads: a range of records, and a roster.

use std::time::UNIX_EPOCH;

use bytes::Bytes;

use crate::fetched::{self, Fetched};
use crate::ids::{Member, PartitionId, ReplicaId};
use crate::json_batch::{Batch, Framed};
use crate::records::Records;
use crate::roster::Roster;
use crate::time::Time;

/// One of each kind.
pub fn seeds() -> Vec<Vec<u8>> {
    let records =
        [(7, Bytes::from("one")), (9, Bytes::new())].map(|(time, data)| (Time(time), data));
    let replica = ReplicaId { member: Member { node: 3, store: 1 << 100 }, incarnation: 5 };
    let parts = [
        encode(records.clone(), false),
        encode(records.clone(), true),
        br#"{"records": ["b25l", ""]}"#.into(),
        b"00000000000000ff-7".into(),
        postcard::to_allocvec(&replica).expect("it is plain data"),
        encode_range(2, 5, records),
        b"https://db1.example:7401, HTTPS://10.0.0.2:7401/,[::1]:1".into(),
    ];
    (0..).zip(parts).map(|(kind, part)| [vec![kind], part].concat()).collect()
}

fn encode(records: impl IntoIterator<Item = (Time, Bytes)>, is_timed: bool) -> Vec<u8> {
    let mut body = Vec::new();
    for (time, data) in records {
        body.extend(time.0.to_be_bytes().into_iter().filter(|_| is_timed));
        body.extend((data.len() as u32).to_be_bytes());
        body.extend(data);
    }
    body
}

fn encode_range(next: u64, end: u64, records: impl IntoIterator<Item = (Time, Bytes)>) -> Vec<u8> {
    [[next, end].map(u64::to_be_bytes).as_flattened(), &encode(records, true)].concat()
}

/// Returns whether the input was accepted.
pub fn run(input: &[u8]) -> bool {
    let Some((kind, part)) = input.split_first() else { return false };
    match kind % 7 {
        0 => frames(part, false).map(drop),
        1 => frames(part, true).map(drop),
        2 => json(part),
        3 => partition_id(part),
        4 => replica_id(part),
        5 => range(part),
        _ => roster(part),
    }
    .is_some()
}

/// The records must be as many as are counted, and make up all of the body. Returns that count.
fn frames(body: &[u8], is_timed: bool) -> Option<u64> {
    let parse = if is_timed { Records::from_timed } else { Records::from_framed };
    let records = parse(Bytes::copy_from_slice(body))?;
    let each: Vec<_> = records.each(Time(0)).collect();
    assert_eq!(each.len() as u64, records.count());
    assert!(each.is_sorted_by_key(|(time, _)| *time));
    assert_eq!(encode(each, is_timed), body);
    Some(records.count())
}

fn json(body: &[u8]) -> Option<()> {
    let Batch { records: Framed { count, bytes } } = serde_json::from_slice(body).ok()?;
    assert_eq!(frames(&bytes, false), Some(count.min(Records::MAX_COUNT)));
    Some(())
}

fn partition_id(text: &[u8]) -> Option<()> {
    let id: PartitionId = str::from_utf8(text).ok()?.parse().ok()?;
    assert_eq!(id.to_string().parse(), Ok(id));
    Some(())
}

fn replica_id(bytes: &[u8]) -> Option<()> {
    let id: ReplicaId = postcard::from_bytes(bytes).ok()?;
    let again = postcard::to_allocvec(&id).expect("it is plain data");
    assert_eq!(postcard::from_bytes(&again), Ok(id));
    Some(())
}

/// The records must lead up to the next offset, and make up all of the body.
fn range(body: &[u8]) -> Option<()> {
    let Fetched { records, next_offset, end_offset } = fetched::decode(body.to_vec().into())?;
    let offsets = next_offset - records.len() as u64..next_offset;
    assert!(records.iter().map(|record| record.offset).eq(offsets));
    let records = records.into_iter().map(|record| {
        let time = record.time.duration_since(UNIX_EPOCH).expect("it has no sign");
        (Time(time.as_micros() as u64), record.data)
    });
    assert_eq!(encode_range(next_offset, end_offset, records), body);
    Some(())
}

/// Each address must have one spelling.
fn roster(text: &[u8]) -> Option<()> {
    let Roster { scheme, addresses } = Roster::parse(str::from_utf8(text).ok()?).ok()?;
    let each: Vec<_> = addresses.iter().map(|address| address.authority.as_str()).collect();
    let again = Roster::parse(&format!("{scheme}://{}", each.join(","))).expect("it was read once");
    assert!(again.addresses == addresses);
    Some(())
}
