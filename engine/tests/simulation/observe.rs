//! Reads a whole store, to compare it with the model.

use std::collections::BTreeMap;
use std::ops::Range;
use std::task::Poll;
use std::time::Duration;

use barelog::polled::{Core, Cursor};
use barelog::{Error, Record, Result};

use crate::model::{Name, Partition, text_of};

pub struct Observed {
    offsets: Range<u64>,
    /// `None` for a record that was reported as damaged.
    records: Vec<Option<Record>>,
    metadata: BTreeMap<Vec<u8>, Vec<u8>>,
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
                Err(error) => return Err(error),
            }
        }
        assert_eq!(records.len() as u64, offsets.end - offsets.start, "a read ends early");
        let metadata = core
            .all_metadata(partition)?
            .map(|(key, value)| (key.to_vec(), value.to_vec()))
            .collect();
        Ok(Some(Self { offsets, records, metadata }))
    }

    pub fn has_damage(&self) -> bool {
        self.records.iter().any(Option::is_none)
    }

    pub fn is(&self, expected: &Partition) -> bool {
        let mut pairs = self.records.iter().zip(&expected.records);
        self.offsets == expected.offsets()
            && self.metadata == expected.metadata
            && pairs.all(|(record, payload)| {
                record.as_ref().is_none_or(|record| payload.matches(record))
            })
    }
}

impl std::fmt::Debug for Observed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "offsets {:?}, {} keys", self.offsets, self.metadata.len())
    }
}
