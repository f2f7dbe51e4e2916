use std::collections::BTreeMap;

use barelog_nvme::{Address, Extent};
use barelog_segments::{Generation, IndexEdit, Offset, PartitionId, Span, Timestamp, Usage};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;

use super::{bytes_of, place, seeded};
use crate::change::Change;
use crate::error::Malformed;
use crate::format::catalog::{Contents, PartitionEdit, Record};
use crate::format::entry::{Append, Entry, LONGEST_APPEND, entries};

fn span(first_offset: u64) -> Span {
    let (timestamp, generation) = (Timestamp(2), Generation(3));
    Span {
        first_offset: Offset(first_offset),
        timestamp,
        generation,
        place: place(4096, 1),
        saved: first_offset as u32 / 2,
    }
}

/// Each kind of change, with the records that follow it.
fn change(kind: usize, number: u64, text: &str) -> (Change<'_>, &[u8]) {
    let (offset, count, bytes) = (Offset(number), number as u32, text.as_bytes());
    let (timestamp, length) = (Timestamp(number), bytes.len() as u32);
    let change = match kind {
        0 => return (Change::Append { first_offset: offset, timestamp, count, length }, bytes),
        1 => Change::Body { span: span(number), count, checksum: count },
        2 => Change::Create { name: text },
        3 => Change::Trim { before: offset },
        4 => Change::Truncate { from: offset },
        5 => Change::Delete,
        6 => Change::SetMetadata { key: bytes, value: (number % 2 == 1).then_some(bytes) },
        7 => Change::Stage { name: text },
        _ => Change::Install,
    };
    (change, &[])
}

#[test]
fn entries_are_encoded_as_the_format_says() {
    let expected: [&[u8]; 9] = [
        b"\x09\0\x01\x01\0\0\0\0\0\0\0\x01\x01",
        b"\x09\x01\x01\x02\0\0\0\0\0\0\0\x03\0\0\0\x01\x80\x20\x80\x20\x01\x01\0\0\0",
        b"\x09\x02\x01x",
        b"\x09\x03\x01",
        b"\x09\x04\x01",
        b"\x09\x05",
        b"\x09\x06\x01x\x01\x01x",
        b"\x09\x07\x01x",
        b"\x09\x08",
    ];
    for (kind, expected) in expected.into_iter().enumerate() {
        let entry = Entry { partition: PartitionId(9), change: change(kind, 1, "x").0 };
        assert_eq!(bytes_of(&entry), expected, "{entry:?}");
    }
}

#[test]
fn no_append_is_longer_than_its_bound() {
    let (first_offset, timestamp) = (Offset::MAX, Timestamp(u64::MAX));
    let change = Change::Append { first_offset, timestamp, count: u32::MAX, length: u32::MAX };
    assert!(bytes_of(&Entry { partition: PartitionId(u64::MAX), change }).len() <= LONGEST_APPEND);
}

fn edit(name: Option<&str>, offsets: std::ops::Range<u64>) -> PartitionEdit {
    let newest = (!offsets.is_empty()).then(|| span(offsets.start)).into_iter().collect();
    let offsets = Offset(offsets.start)..Offset(offsets.end);
    let index = IndexEdit { offsets, newest, ..IndexEdit::default() };
    let (name, metadata) = (name.map(Into::into), BTreeMap::new());
    PartitionEdit { name, staged: false, timestamp: Timestamp(2), index, metadata }
}

fn decode(records: &[Record]) -> Result<Contents, Malformed> {
    Contents::decode(&records.iter().flat_map(bytes_of).collect::<Vec<_>>())
}

#[test]
fn a_catalog_that_makes_no_sense_is_refused() {
    let (id, mut gap) = (PartitionId(1), edit(Some("log"), 0..5));
    gap.index.newest.clear();
    let made = || Record::Partition(id, edit(Some("log"), 0..5));
    decode(&[made()]).unwrap();
    for records in [
        &[made(), made()][..],
        &[Record::Partition(id, edit(None, 0..5))],
        &[Record::Partition(id, gap)],
        &[Record::Delete(id)],
        &[Record::Use { start: 1, length: 0 }],
        &[Record::Release { start: 1, length: u64::MAX }],
    ] {
        assert!(decode(records).is_err(), "{records:?}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_append_has_the_same_bytes_either_way(numbers: [u64; 5], shifts in [0..64_u32, 0..64, 0..64, 0..64, 0..64]) {
        let [partition, offset, time, count, length] = std::array::from_fn(|n| numbers[n] >> shifts[n]);
        let append = Append {
            partition: PartitionId(partition),
            first_offset: Offset(offset),
            timestamp: Timestamp(time),
            count: count as u32,
            length: length as u32,
        };
        let mut bytes = vec![0; append.size()];
        assert!(append.put(&mut bytes).is_empty());
        assert_eq!(bytes, bytes_of(&Entry::from(append)));
    }

    #[test]
    fn entries_round_trip_and_one_that_is_cut_short_is_malformed(
        wanted in vec((0..9_usize, any::<u64>(), ".{0,50}"), 1..10),
        cut: prop::sample::Index,
    ) {
        let (mut bytes, mut sent, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for (kind, number, text) in &wanted {
            let (change, records) = change(*kind, *number, text);
            let entry = Entry { partition: PartitionId(*number), change };
            bytes.extend([&bytes_of(&entry), records].concat());
            sent.push(Ok((entry, bytes.len() - records.len()..bytes.len())));
            ends.push(bytes.len());
        }
        assert_eq!(entries(&bytes).collect::<Vec<_>>(), sent);

        let cut = 1 + cut.index(bytes.len());
        sent.truncate(ends.partition_point(|&end| end <= cut));
        sent.extend((!ends.contains(&cut)).then_some(Err(Malformed)));
        assert_eq!(entries(&bytes[..cut]).collect::<Vec<_>>(), sent);
    }

    #[test]
    fn a_catalogs_changes_add_up_to_a_model_and_to_its_snapshot(
        changes in vec(
            (
                (0..4_u64, 0..5_u8, 0..90_u64, 1..10_u64),
                btree_map(vec(0..3_u8, 1..3), option::of(vec(any::<u8>(), 0..4)), 0..4),
            ),
            0..30,
        ),
    ) {
        let (mut records, mut model, mut usage) = (Vec::new(), BTreeMap::new(), Usage::default());
        for ((id, kind, start, length), metadata) in changes {
            let (id, extent) = (PartitionId(id), Extent::new(Address(start), length));
            if kind == 0 && model.remove(&id).is_some() {
                usage.remove(extent);
                records.extend([Record::Delete(id), Record::Release { start, length }]);
                continue;
            }
            let name = (!model.contains_key(&id)).then(|| id.0.to_string());
            let mut edit = edit(name.as_deref(), start..start + length - 1);
            let (offsets, values): &mut (_, BTreeMap<Box<[u8]>, _>) = model.entry(id).or_default();
            *offsets = edit.index.offsets.clone();
            for (key, value) in metadata {
                values.remove(&key[..]);
                values.extend(value.clone().map(|value| (key.clone().into(), value.into_boxed_slice())));
                edit.metadata.insert(key.into(), value.map(Into::into));
            }
            usage.add(extent);
            records.extend([Record::Partition(id, edit), Record::Use { start, length }]);
        }
        let found = decode(&records).unwrap();
        assert_eq!(found.usage, usage);
        let partitions = found.partitions.iter();
        let summary = partitions.map(|(&id, (_, it))| (id, (it.index.offsets(), it.metadata.iter().cloned().collect())));
        assert!(summary.eq(model));

        let partitions = found.partitions.clone().into_iter();
        let snapshot = partitions.map(|(id, (name, it))| Record::Partition(id, it.into_edit(&name)));
        assert_eq!(decode(&snapshot.collect::<Vec<_>>()).unwrap().partitions, found.partitions);
    }
}
