//! Changes to several partitions that are stored together or not at all.

use std::ops::Range;

use barelog_segments::{Offset, encoded_length, put_record};
use rustc_hash::FxHashMap;

use crate::polled::{Partition, Writer};
use crate::write::{Operation, Share, Source, Step};

/// Changes to any partitions of one store. They take effect in order, all or none.
///
/// Nothing happens until it is submitted, and then it can be cleared and used again.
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
    changes: Vec<(Writer, Change)>,
    /// Each partition's last change.
    last: FxHashMap<Partition, usize>,
}

#[derive(Clone, Debug)]
enum Change {
    Append { records: Vec<u8>, count: usize, payload: usize, offsets: Option<Range<u64>> },
    Trim(Offset),
    Truncate(Offset),
    Delete,
    SetMetadata(Box<[u8]>, Option<Box<[u8]>>),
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
            Some((same, Change::Append { records, count, payload, .. })) if same == writer => {
                let start = records.len();
                records.resize(start + encoded_length(record.len()), 0);
                put_record(&mut records[start..], record);
                (*count, *payload) = (*count + 1, *payload + record.len());
                self
            }
            _ => {
                let empty =
                    Change::Append { records: Vec::new(), count: 0, payload: 0, offsets: None };
                self.push(writer, empty).append(writer, record)
            }
        }
    }

    /// Drops the records before `offset`, as [`Writer::trim`](crate::Writer::trim) does.
    pub fn trim(&mut self, writer: impl AsRef<Writer>, offset: u64) -> &mut Self {
        self.push(writer.as_ref(), Change::Trim(Offset(offset)))
    }

    /// Drops the records from `offset` on, as [`Writer::truncate`](crate::Writer::truncate) does.
    pub fn truncate(&mut self, writer: impl AsRef<Writer>, offset: u64) -> &mut Self {
        self.push(writer.as_ref(), Change::Truncate(Offset(offset)))
    }

    /// Drops the partition. Nothing may follow for it in this batch.
    pub fn delete(&mut self, writer: impl AsRef<Writer>) -> &mut Self {
        self.push(writer.as_ref(), Change::Delete)
    }

    /// Sets a key of the partition's metadata.
    pub fn set_metadata(
        &mut self,
        writer: impl AsRef<Writer>,
        key: &[u8],
        value: &[u8],
    ) -> &mut Self {
        self.push(writer.as_ref(), Change::SetMetadata(key.into(), Some(value.into())))
    }

    /// Removes a key of the partition's metadata.
    pub fn remove_metadata(&mut self, writer: impl AsRef<Writer>, key: &[u8]) -> &mut Self {
        self.push(writer.as_ref(), Change::SetMetadata(key.into(), None))
    }

    /// After a submission, the offsets of the last run of records for the writer's partition.
    pub fn offsets(&self, writer: impl AsRef<Writer>) -> Option<Range<u64>> {
        let partition = writer.as_ref().partition;
        let changes = self.changes[..=*self.last.get(&partition)?].iter().rev();
        changes.filter(|(other, _)| other.partition == partition).find_map(|(_, change)| {
            match change {
                Change::Append { offsets, .. } => offsets.clone(),
                _ => None,
            }
        })
    }

    /// Whether it holds no change.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Forgets all changes.
    pub fn clear(&mut self) {
        self.changes.clear();
        self.last.clear();
    }

    fn push(&mut self, writer: &Writer, change: Change) -> &mut Self {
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
            .map(|(writer, change)| Step::new(*writer, change.operation()))
            .collect();
        let admitted = submit(&mut steps)?;
        let given: Vec<_> = steps.into_iter().map(|step| step.offsets).collect();
        for ((_, change), given) in self.changes.iter_mut().zip(given) {
            if let Change::Append { offsets, .. } = change {
                *offsets = Some(given.start.0..given.end.0);
            }
        }
        Ok(admitted)
    }
}

impl Change {
    fn operation(&self) -> Operation<'_> {
        match *self {
            Self::Append { ref records, count, payload, .. } => {
                let (encoded, source) = (records.len(), Source::Encoded(records));
                Operation::Append(Share { count, payload, encoded, source, body: None })
            }
            Self::Trim(before) => Operation::Trim(before),
            Self::Truncate(from) => Operation::Truncate(from),
            Self::Delete => Operation::Delete,
            Self::SetMetadata(ref key, ref value) => Operation::SetMetadata(key, value.as_deref()),
        }
    }
}
