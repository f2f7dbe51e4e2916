//! Reads a whole store, to compare it with the model.

use std::ops::Range;
use std::task::Poll;
use std::time::Duration;

use barelog::polled::{self, Core, Cursor};
use barelog::{Error, Record, Result};

use crate::contents::{Entries, Partition, Time};
use crate::model::{Name, text_of};

pub struct Observed {
    offsets: Range<u64>,
    /// `None` for a record that was reported as damaged.
    records: Vec<Option<Record>>,
    entries: Entries,
}

/// The next record, waiting for the device if need be.
pub fn next_record(core: &mut Core, cursor: &mut Cursor) -> Option<Result<Record>> {
    for _ in 0..100_000 {
        match core.read(cursor) {
            Poll::Ready(next) => return next,
            Poll::Pending => core.wait(Duration::MAX),
        }
    }
    panic!("a read never ends");
}

/// The first offset that a partition keeps once all that is admitted is durable.
pub fn first_in_flight(core: &mut Core, partition: polled::Partition) -> u64 {
    match core.read(&mut Cursor::new(partition, 0..1).in_flight()) {
        Poll::Ready(Some(Err(Error::Trimmed { first, .. }))) => first,
        _ => 0,
    }
}

pub fn entries(core: &Core, partition: polled::Partition) -> Result<Entries> {
    let owned = |(key, value): (&[u8], &[u8])| (key.to_vec(), value.to_vec());
    Ok(Entries {
        metadata: core.all_metadata(partition)?.map(owned).collect(),
        positions: core.positions(partition)?.into_iter().collect(),
        holds: core.holds(partition)?.into_iter().collect(),
        retention: core.retention(partition)?,
        compression: core.compression(partition)?,
    })
}

impl Observed {
    pub fn read(core: &mut Core, name: Name) -> Result<Option<Self>> {
        let Ok(partition) = core.existing_partition(&text_of(name)) else { return Ok(None) };
        let (offsets, mut records) = (core.offsets(partition)?, Vec::new());
        let (mut cursor, mut last_time) = (Cursor::new(partition, ..), None);
        while let Some(next) = next_record(core, &mut cursor) {
            let expected = offsets.start + records.len() as u64;
            match next {
                Ok(record) => {
                    assert_eq!(record.offset(), expected, "a read skips or repeats");
                    assert!(last_time.replace(record.timestamp()) <= last_time, "time goes back");
                    records.push(Some(record));
                }
                Err(Error::Damaged(damage)) => {
                    let (named, lost) = damage.records.expect("damaged records are named");
                    assert_eq!((named, lost.start), (text_of(name), expected));
                    records.extend(lost.map(|_| None));
                }
                // Retention is at work meanwhile.
                Err(Error::Trimmed { first, .. }) if first > offsets.start => {
                    return Self::read(core, name);
                }
                Err(error) => return Err(error),
            }
        }
        assert_eq!(records.len() as u64, offsets.end - offsets.start, "a read ends early");
        Ok(Some(Self { offsets, records, entries: entries(core, partition)? }))
    }

    pub fn has_damage(&self) -> bool {
        self.records.iter().any(Option::is_none)
    }

    /// Whether a partition is as expected, less what retention may have dropped by now.
    pub fn shows(observed: Option<&Self>, expected: Option<&Partition>, now: Time) -> bool {
        match (observed, expected) {
            (Some(observed), Some(expected)) => observed.is(expected, now),
            _ => observed.is_none() && expected.is_none(),
        }
    }

    fn is(&self, expected: &Partition, now: Time) -> bool {
        let Range { start: first, end: next } = self.offsets;
        let mut pairs = self.records.iter().rev().zip(expected.records.iter().rev());
        next == expected.offsets().end
            && first >= expected.first
            && self.entries == expected.entries
            && expected.may_expire(first, now)
            && pairs.all(|(found, record)| found.as_ref().is_none_or(|found| record.is(found)))
    }
}

impl std::fmt::Debug for Observed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "offsets {:?}, {:?}", self.offsets, self.entries)
    }
}
