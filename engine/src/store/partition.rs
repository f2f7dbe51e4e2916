//! A handle to one partition, and the reading of it.

use std::ops::{Range, RangeBounds};

use super::{Store, Writer};
use crate::polled::{self, Cursor};
use crate::{Error, Record, Result};

/// A named, ordered run of records in a [`Store`].
#[derive(Clone, Debug)]
pub struct Partition {
    pub(super) store: Store,
    /// As of when the handle was made.
    pub(super) writer: polled::Writer,
}

impl Partition {
    fn handle(&self) -> polled::Partition {
        self.writer.partition
    }

    /// A new writer. A partition may have any number, on any threads.
    pub fn writer(&self) -> Writer {
        // If the partition or the store is gone, the writer's calls say so.
        let current = self.store.with_core(|core| core.writer(self.handle()));
        Writer::new(self.store.clone(), current.unwrap_or(self.writer), self.store.0.body_threshold)
    }

    /// The durable records with these offsets, in order. A range with no start begins at the
    /// first record that is kept; a start before that gives [`Error::Trimmed`].
    pub fn read(&self, offsets: impl RangeBounds<u64>) -> Records {
        Records { store: self.store.clone(), cursor: Some(Cursor::new(self.handle(), offsets)) }
    }

    /// One record, or `None` if no durable record has this offset yet.
    pub fn get(&self, offset: u64) -> Result<Option<Record>> {
        self.read(offset..=offset).next().transpose()
    }

    /// The offsets of the durable records.
    pub fn offsets(&self) -> Result<Range<u64>> {
        self.store.with_core(|core| core.offsets(self.handle()))
    }

    /// The durable value of a key of the metadata.
    pub fn metadata(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.store.with_core(|core| Ok(core.metadata(self.handle(), key)?.map(<[u8]>::to_vec)))
    }

    /// All durable metadata, in the order of its keys.
    pub fn all_metadata(&self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let owned = |(key, value): (&[u8], &[u8])| (key.to_vec(), value.to_vec());
        self.store.with_core(|core| Ok(core.all_metadata(self.handle())?.map(owned).collect()))
    }
}

/// The records of a [`Partition::read`].
///
/// It ends at the partition's durable end, and goes on from there if it is asked again later.
/// After [`Error::Damaged`] it goes on behind the damage; any other error is its last item.
#[derive(Debug)]
#[must_use = "nothing is read until it is iterated"]
pub struct Records {
    store: Store,
    cursor: Option<Cursor>,
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        let cursor = self.cursor.as_mut()?;
        loop {
            if let Some(record) = cursor.next_at_hand() {
                return Some(record);
            }
            match self.store.shared().read(|core| core.refill(cursor)) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => {
                    self.cursor.take_if(|_| !matches!(error, Error::Damaged(_)));
                    return Some(Err(error));
                }
            }
        }
    }
}
