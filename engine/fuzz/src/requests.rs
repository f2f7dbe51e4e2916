//! An input is a part of a request to the server. Its first byte chooses among a batch of frames, an import,
//! a batch in JSON, a partition's id, and a replica's id as peers send it.

use bytes::Bytes;

use crate::ids::{Member, PartitionId, ReplicaId};
use crate::json_batch::{Batch, Framed};
use crate::records::Records;
use crate::time::Time;

/// One of each kind.
pub fn seeds() -> Vec<Vec<u8>> {
    let records =
        [(7, Bytes::from("one")), (9, Bytes::new())].map(|(time, data)| (Time(time), data));
    let replica = ReplicaId { member: Member { node: 3, store: 1 << 100 }, incarnation: 5 };
    let parts = [
        encode(records.clone(), false),
        encode(records, true),
        br#"{"records": ["b25l", ""]}"#.into(),
        b"00000000000000ff-7".into(),
        postcard::to_allocvec(&replica).expect("it is plain data"),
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

/// Returns whether the input was accepted.
pub fn run(input: &[u8]) -> bool {
    let Some((kind, part)) = input.split_first() else { return false };
    match kind % 5 {
        0 => frames(part, false).map(drop),
        1 => frames(part, true).map(drop),
        2 => json(part),
        3 => partition_id(part),
        _ => replica_id(part),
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
