//! What a partition should hold, in the plainest terms, and how each change alters that.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, SystemTime};

use barelog::{Compression, Retention};

/// The most that the store adds to a small record, and to a body.
pub const FRAMING: u64 = 100;
pub const BODY_FRAMING: u64 = 4096 + FRAMING;
/// Retention by size keeps whole runs of small records, which are about this long.
const RUN: u64 = 32 << 10;

/// Microseconds since 1970.
pub type Time = u64;

pub fn time_of(time: SystemTime) -> Time {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_micros() as Time
}

pub fn system_time(time: Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(time)
}

/// A timestamp. It is exact, unless a crash has left open whether a later one was stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Between {
    pub earliest: Time,
    pub latest: Time,
}

/// Stands for the bytes of a record, which follow from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload {
    pub id: u64,
    pub length: usize,
}

impl Payload {
    /// Every eighth payload is zeros, and half of the others can be compressed.
    fn words(self) -> impl Iterator<Item = [u8; 8]> {
        let factor = match self.id % 8 {
            0 => 0,
            1..4 => self.id,
            _ => self.id.wrapping_mul(0x9e37_79b9_7f4a_7c15),
        };
        (1..).map(move |index: u64| index.wrapping_mul(factor).to_be_bytes())
    }

    pub fn bytes(self) -> Vec<u8> {
        let mut bytes =
            self.words().take(self.length.div_ceil(8)).collect::<Vec<_>>().into_flattened();
        bytes.truncate(self.length);
        bytes
    }

    pub fn matches(self, bytes: &[u8]) -> bool {
        let ((whole, rest), mut words) = (bytes.as_chunks::<8>(), self.words());
        bytes.len() == self.length
            && whole.iter().zip(&mut words).all(|(found, expected)| *found == expected)
            && words.next().is_some_and(|last| last.starts_with(rest))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub payload: Payload,
    pub time: Between,
    /// The most that it takes in the store.
    most_bytes: u64,
}

impl Record {
    pub fn is(&self, found: &barelog::Record) -> bool {
        let times = self.time.earliest..=self.time.latest;
        self.payload.matches(found) && times.contains(&time_of(found.timestamp()))
    }
}

#[derive(Clone, Debug)]
pub struct Append {
    pub payloads: Vec<Payload>,
    /// The offset that the store gave the first, where the caller learns that.
    pub given: Option<u64>,
    pub time: Time,
    /// Whether the caller chose that time.
    pub dated: bool,
    pub framing: u64,
}

#[derive(Clone, Debug)]
pub enum Change {
    Create(u64),
    Append(Append),
    Expect(u64),
    Trim(u64),
    Purge,
    /// The partition was seen to begin here. Only retention can have trimmed it so far.
    Expire(u64),
    Truncate(u64),
    Delete,
    Install(Box<Partition>),
    SetMetadata(Vec<u8>, Option<Vec<u8>>),
    SetPosition(String, Option<u64>),
    SetHold(String, Option<u64>),
    SetRetention(Retention),
    SetCompression(Compression),
}

/// All of a partition but its records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entries {
    pub metadata: BTreeMap<Vec<u8>, Vec<u8>>,
    pub positions: BTreeMap<String, u64>,
    pub holds: BTreeMap<String, u64>,
    pub retention: Retention,
    pub compression: Compression,
}

#[derive(Clone, Debug, Default)]
pub struct Partition {
    pub first: u64,
    pub records: VecDeque<Record>,
    pub entries: Entries,
    /// No later record is older.
    pub time: Between,
    /// The offsets and bytes of truncated records, which retention may have counted.
    truncated: Vec<(u64, u64)>,
    /// Whether records may take less than their length.
    has_compressed: bool,
}

impl Partition {
    pub fn offsets(&self) -> Range<u64> {
        self.first..self.first + self.records.len() as u64
    }

    pub fn get(&self, offset: u64) -> Option<&Record> {
        self.records.get(offset.checked_sub(self.first)? as usize)
    }

    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (u64, &Record)> {
        self.records.iter().enumerate().map(|(index, record)| (self.first + index as u64, record))
    }

    /// The offset that retention must not pass.
    pub fn floor(&self) -> u64 {
        self.entries.holds.values().copied().fold(self.offsets().end, u64::min)
    }

    /// Whether the policy lets all records before this offset go.
    pub fn may_expire(&self, before: u64, now: Time) -> bool {
        let Some(last) = before.checked_sub(1).and_then(|last| self.get(last)) else {
            return before <= self.first;
        };
        let Retention { max_age: age, max_bytes: size, .. } = self.entries.retention;
        let rest = self.numbered().map(|(offset, record)| (offset, record.most_bytes));
        let rest =
            rest.chain(self.truncated.iter().copied()).filter(|(offset, _)| *offset >= before);
        before <= self.floor()
            && (age.is_some_and(|age| last.time.earliest + (age.as_micros() as Time) < now)
                || size.is_some_and(|size| rest.map(|(_, bytes)| bytes).sum::<u64>() >= size))
    }

    /// Whether a sweep at `then` must have dropped the first record, if no batch is over `longest`.
    pub fn is_overdue(&self, then: Time, longest: u64) -> bool {
        let Retention { max_age: age, max_bytes: size, .. } = self.entries.retention;
        let bytes: u64 = self.records.iter().map(|record| record.payload.length as u64).sum();
        let size = size.filter(|_| !self.has_compressed);
        let too_old =
            |age: Duration| self.records[0].time.latest + (age.as_micros() as Time) < then;
        self.first < self.floor()
            && (age.is_some_and(too_old) || size.is_some_and(|size| bytes > size + RUN + longest))
    }

    pub fn trim(&mut self, before: u64) {
        self.records.drain(..(before.clamp(self.first, self.offsets().end) - self.first) as usize);
        self.first = self.first.max(before);
    }

    fn truncate(&mut self, from: u64) {
        let Range { start, end } = self.offsets();
        let from = from.clamp(start, end);
        let cut = self.records.drain((from - start) as usize..);
        self.truncated.extend((from..).zip(cut.map(|record| record.most_bytes)));
        let marks = self.entries.positions.values_mut().chain(self.entries.holds.values_mut());
        marks.filter(|_| from < end).for_each(|mark| *mark = from.min(*mark));
    }

    fn append(&mut self, append: &Append) {
        let next = self.offsets().end;
        assert_eq!(append.given.unwrap_or(next), next, "a record is not where it was said to be");
        let Between { earliest, latest } = self.time;
        self.time =
            Between { earliest: earliest.max(append.time), latest: latest.max(append.time) };
        self.records.extend(append.payloads.iter().map(|&payload| Record {
            payload,
            time: self.time,
            most_bytes: payload.length as u64 + append.framing,
        }));
    }
}

fn set<K: Ord + Clone, V: Clone>(map: &mut BTreeMap<K, V>, key: &K, value: &Option<V>) {
    match value {
        Some(value) => map.insert(key.clone(), value.clone()),
        None => map.remove(key),
    };
}

impl Change {
    /// Also checks that the store was right to admit it.
    pub fn apply(&self, slot: &mut Option<Partition>, now: Time) {
        if let &Self::Create(first) = self {
            let made = Partition { first, ..Partition::default() };
            return assert!(slot.replace(made).is_none(), "created twice");
        }
        let partition =
            slot.as_mut().expect("a change was stored in a partition that is not there");
        let Range { start: first, end: next } = partition.offsets();
        match self {
            Self::Append(append) => partition.append(append),
            &Self::Expect(expected) => assert_eq!(expected, next, "a false condition is stored"),
            &Self::Trim(before) => partition.trim(before),
            Self::Purge => partition.trim(next),
            &Self::Expire(before) => {
                assert!(
                    partition.may_expire(before, now),
                    "retention trims {first}..{next} to {before} at {now}: {:?}",
                    partition.entries
                );
                partition.trim(before);
            }
            &Self::Truncate(from) => partition.truncate(from),
            Self::SetMetadata(key, value) => set(&mut partition.entries.metadata, key, value),
            Self::SetPosition(name, offset) => {
                assert!(*offset <= Some(next), "a position lies beyond the end");
                set(&mut partition.entries.positions, name, offset);
            }
            Self::SetHold(name, offset) => {
                assert!(offset.unwrap_or(first) >= first, "a hold is taken on what is gone");
                set(&mut partition.entries.holds, name, offset);
            }
            &Self::SetRetention(retention) => partition.entries.retention = retention,
            &Self::SetCompression(compression) => {
                (partition.entries.compression, partition.has_compressed) = (compression, true);
            }
            Self::Install(contents) => *partition = (**contents).clone(),
            Self::Delete | Self::Create(_) => *slot = None,
        }
    }

    /// Whether the partition's handles go stale.
    pub fn ends_partition(&self) -> bool {
        matches!(self, Self::Delete | Self::Install(_))
    }

    /// Whether a full store may refuse it.
    pub fn takes_space(&self) -> bool {
        match self {
            Self::Create(_) | Self::Append(_) => true,
            Self::SetMetadata(_, value) => value.is_some(),
            Self::SetPosition(_, offset) | Self::SetHold(_, offset) => offset.is_some(),
            Self::SetRetention(retention) => *retention != Retention::default(),
            Self::SetCompression(compression) => *compression != Compression::None,
            _ => false,
        }
    }
}
