//! Changes to several partitions that are stored together or not at all.

use std::ops::Range;
use std::time::SystemTime;

use barelog_segments::{Offset, Timestamp, encoded_length, put_record};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::change::Change;
use crate::format::encode;
use crate::handle::{Partition, Writer};
use crate::metadata::{Kind, offset_value};
use crate::write::{Condition, Operation, Share, Source, Step};
use crate::{Compression, Retention};

/// Changes to any partitions of one store. They take effect in order, all or none.
///
/// Nothing happens until it is submitted, and then it can be cleared and used again. It holds
/// its writers as they were, so after one is [resumed](crate::Writer::resume), fill it anew.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// let (log, state) = (store.partition("log")?.writer(), store.partition("state")?.writer());
/// let mut batch = barelog::Batch::new();
/// batch.append(&log, b"entry").set_metadata(&state, b"term", b"7");
/// store.submit(&mut batch)?.wait()?;
/// assert_eq!(batch.offsets(&log), Some(0..1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Batch {
    changes: Vec<(Writer, OwnedOperation)>,
    /// Each partition's last change.
    last: FxHashMap<Partition, usize>,
    timestamp: Option<Timestamp>,
}

#[derive(Clone, Debug)]
enum OwnedOperation {
    Append {
        records: Vec<u8>,
        count: usize,
        payload: usize,
        timestamp: Option<Timestamp>,
        offsets: Option<Range<u64>>,
    },
    Require(Condition),
    Purge,
    /// A [`Change`], encoded as in the WAL.
    Change(SmallVec<[u8; 32]>),
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a record.
    pub fn append(&mut self, writer: impl AsRef<Writer>, record: &[u8]) -> &mut Self {
        let writer = writer.as_ref();
        let last = self.last.get(&writer.partition).and_then(|&index| self.changes.get_mut(index));
        match last {
            Some((same, OwnedOperation::Append { records, count, payload, timestamp, .. }))
                if same == writer && *timestamp == self.timestamp =>
            {
                let start = records.len();
                records.resize(start + encoded_length(record.len()), 0);
                put_record(&mut records[start..], record);
                (*count, *payload) = (*count + 1, *payload + record.len());
                self
            }
            _ => {
                let empty = OwnedOperation::Append {
                    records: Vec::new(),
                    count: 0,
                    payload: 0,
                    timestamp: self.timestamp,
                    offsets: None,
                };
                self.push(writer, empty).append(writer, record)
            }
        }
    }

    /// Gives the records that are appended from here on this time, in place of that of their
    /// submission: for a replica, or a copy. A partition's times still never decrease.
    pub fn timestamp(&mut self, time: SystemTime) -> &mut Self {
        self.timestamp = Some(time.into());
        self
    }

    /// Makes the batch fail with [`Error::WrongOffset`](crate::Error::WrongOffset) unless, at this
    /// point of it, the partition's next offset is `next`.
    pub fn expect(&mut self, writer: impl AsRef<Writer>, next: u64) -> &mut Self {
        self.push(writer.as_ref(), OwnedOperation::Require(Condition::EndsAt(Offset(next))))
    }

    /// Drops all records, as [`Writer::purge`](crate::Writer::purge) does.
    pub fn purge(&mut self, writer: impl AsRef<Writer>) -> &mut Self {
        self.push(writer.as_ref(), OwnedOperation::Purge)
    }

    /// Drops the records before `offset`, as [`Writer::trim`](crate::Writer::trim) does.
    pub fn trim(&mut self, writer: impl AsRef<Writer>, offset: u64) -> &mut Self {
        self.change(writer.as_ref(), &Change::Trim { before: Offset(offset) })
    }

    /// Drops the records from `offset` on, as [`Writer::truncate`](crate::Writer::truncate) does.
    pub fn truncate(&mut self, writer: impl AsRef<Writer>, offset: u64) -> &mut Self {
        self.change(writer.as_ref(), &Change::Truncate { from: Offset(offset) })
    }

    /// Drops the partition. Nothing may follow for it in this batch.
    pub fn delete(&mut self, writer: impl AsRef<Writer>) -> &mut Self {
        self.change(writer.as_ref(), &Change::Delete)
    }

    /// Sets a key of the partition's metadata.
    pub fn set_metadata(
        &mut self,
        writer: impl AsRef<Writer>,
        key: &[u8],
        value: &[u8],
    ) -> &mut Self {
        self.set(writer.as_ref(), Kind::User, key, Some(value))
    }

    /// Removes a key of the partition's metadata.
    pub fn remove_metadata(&mut self, writer: impl AsRef<Writer>, key: &[u8]) -> &mut Self {
        self.set(writer.as_ref(), Kind::User, key, None)
    }

    /// Sets a consumer's position, as [`Writer::set_position`](crate::Writer::set_position) does.
    pub fn set_position(
        &mut self,
        writer: impl AsRef<Writer>,
        name: &str,
        offset: u64,
    ) -> &mut Self {
        let (writer, offset) = (writer.as_ref(), Offset(offset));
        self.push(writer, OwnedOperation::Require(Condition::DurableTo(offset)));
        self.set(writer, Kind::Position, name.as_bytes(), Some(&offset_value(offset)))
    }

    /// Forgets a consumer's position.
    pub fn remove_position(&mut self, writer: impl AsRef<Writer>, name: &str) -> &mut Self {
        self.set(writer.as_ref(), Kind::Position, name.as_bytes(), None)
    }

    /// Sets or moves a hold, as [`Writer::set_hold`](crate::Writer::set_hold) does.
    pub fn set_hold(&mut self, writer: impl AsRef<Writer>, name: &str, offset: u64) -> &mut Self {
        let (writer, offset) = (writer.as_ref(), Offset(offset));
        self.push(writer, OwnedOperation::Require(Condition::Keeps(offset)));
        self.set(writer, Kind::Hold, name.as_bytes(), Some(&offset_value(offset)))
    }

    /// Lets go of a hold.
    pub fn remove_hold(&mut self, writer: impl AsRef<Writer>, name: &str) -> &mut Self {
        self.set(writer.as_ref(), Kind::Hold, name.as_bytes(), None)
    }

    /// Sets the partition's [`Retention`].
    pub fn set_retention(&mut self, writer: impl AsRef<Writer>, retention: Retention) -> &mut Self {
        self.set(writer.as_ref(), Kind::Retention, b"", retention.encode().as_deref())
    }

    /// Sets the partition's [`Compression`], for later submissions.
    pub fn set_compression(
        &mut self,
        writer: impl AsRef<Writer>,
        compression: Compression,
    ) -> &mut Self {
        self.set(writer.as_ref(), Kind::Compression, b"", compression.encode())
    }

    /// After a submission, the offsets of the last run of records for the writer's partition.
    pub fn offsets(&self, writer: impl AsRef<Writer>) -> Option<Range<u64>> {
        let partition = writer.as_ref().partition;
        let changes = self.changes[..=*self.last.get(&partition)?].iter().rev();
        changes.filter(|(other, _)| other.partition == partition).find_map(|(_, change)| {
            match change {
                OwnedOperation::Append { offsets, .. } => offsets.clone(),
                _ => None,
            }
        })
    }

    /// Whether it holds no change.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Forgets all changes, and the timestamp.
    pub fn clear(&mut self) {
        self.changes.clear();
        self.last.clear();
        self.timestamp = None;
    }

    fn set(&mut self, writer: &Writer, kind: Kind, name: &[u8], value: Option<&[u8]>) -> &mut Self {
        self.change(writer, &Change::SetMetadata { key: &kind.key(name), value })
    }

    pub(crate) fn change(&mut self, writer: &Writer, change: &Change) -> &mut Self {
        let mut bytes = SmallVec::new();
        encode(&mut bytes, change);
        self.push(writer, OwnedOperation::Change(bytes))
    }

    fn push(&mut self, writer: &Writer, change: OwnedOperation) -> &mut Self {
        self.last.insert(writer.partition, self.changes.len());
        self.changes.push((*writer, change));
        self
    }

    /// Has `submit` admit the changes, and notes the offsets that it gave them.
    pub(crate) fn submit_with<T, E>(
        &mut self,
        submit: impl FnOnce(&mut [Step]) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut steps: Vec<_> = self
            .changes
            .iter()
            .map(|(writer, change)| Step::new(*writer, change.borrowed()))
            .collect();
        let admitted = submit(&mut steps)?;
        let given: Vec<_> = steps.into_iter().map(|step| step.offsets).collect();
        for ((_, change), given) in self.changes.iter_mut().zip(given) {
            if let OwnedOperation::Append { offsets, .. } = change {
                *offsets = Some(given.start.0..given.end.0);
            }
        }
        Ok(admitted)
    }
}

impl OwnedOperation {
    fn borrowed(&self) -> Operation<'_> {
        match *self {
            Self::Append { ref records, count, payload, timestamp, .. } => {
                let share = Share::new(count, payload, records.len(), Source::Encoded(records));
                Operation::Append(Share { timestamp, ..share })
            }
            Self::Require(condition) => Operation::Require(condition),
            Self::Purge => Operation::Purge,
            Self::Change(ref bytes) => {
                Operation::Change(postcard::from_bytes(bytes).expect("the batch encoded it"))
            }
        }
    }
}
