//! Reads a log's entries, those in flight too.

use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, PoisonError, RwLock};

use barelog::{Error, Partition, Record, Records};
use futures_util::{Stream, stream};
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, RaftTypeConfig};

use crate::codec;

pub(crate) type Indexes = (Bound<u64>, Bound<u64>);

/// What a reader needs to know of a log, apart from its entries.
#[derive(Clone)]
pub(crate) struct View<C: RaftTypeConfig> {
    /// An install replaces the partition.
    pub(crate) partition: Partition,
    pub(crate) vote: Option<VoteOf<C>>,
    pub(crate) purged: Option<LogIdOf<C>>,
}

/// The reading side of a log. It never waits for the writer.
#[derive(Clone)]
pub(crate) struct LogReader<C: RaftTypeConfig>(Arc<RwLock<View<C>>>);

/// A position in the log. It skips whatever is purged before it has returned its first entry.
struct Cursor {
    records: Records,
    end: Bound<u64>,
    has_begun: bool,
}

pub(crate) fn bounds(indexes: &impl RangeBounds<u64>) -> Indexes {
    (indexes.start_bound().cloned(), indexes.end_bound().cloned())
}

impl<C: RaftTypeConfig> LogReader<C> {
    pub(crate) fn new(view: View<C>) -> Self {
        Self(Arc::new(RwLock::new(view)))
    }

    pub(crate) fn view(&self) -> View<C> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Shows a change to all readers. Only the log's writer calls this.
    pub(crate) fn publish(&self, change: impl FnOnce(&mut View<C>)) {
        change(&mut self.0.write().unwrap_or_else(PoisonError::into_inner));
    }

    /// The entry with this index, if the log has it or it is the last one that was purged.
    pub(crate) async fn entry(&self, index: u64) -> io::Result<Option<C::Entry>> {
        let mut records = self.view().partition.read(index..=index).in_flight();
        match records.next_async().await {
            None | Some(Err(Error::Trimmed { .. })) => Ok(None),
            Some(record) => codec::decode(&record.map_err(io::Error::other)?).map(Some),
        }
    }

    /// The entries as the log had them at one moment, until they hold `max_bytes`. The read starts
    /// over if the log is truncated or purged under it.
    pub(crate) async fn collect(
        &self,
        indexes: Indexes,
        max_bytes: usize,
    ) -> io::Result<Vec<C::Entry>> {
        'again: loop {
            let (mut cursor, mut entries, mut bytes) = (self.cursor(indexes), Vec::new(), 0);
            while bytes < max_bytes {
                let record = match self.next(&mut cursor).await {
                    None => break,
                    Some(Err(Error::Truncated | Error::Trimmed { .. })) => continue 'again,
                    Some(record) => record.map_err(io::Error::other)?,
                };
                entries.push(codec::decode(&record)?);
                bytes += record.len();
            }
            return Ok(entries);
        }
    }

    /// Streams committed entries. A truncation can only lie after them, so the stream resumes.
    pub(crate) fn stream(
        &self,
        indexes: Indexes,
    ) -> impl Stream<Item = io::Result<C::Entry>> + use<C> {
        let start = (self.cursor(indexes), indexes.0, self.clone());
        stream::unfold(start, |(mut cursor, mut from, log)| async move {
            let entry = loop {
                match log.next(&mut cursor).await? {
                    Err(Error::Truncated) => cursor = log.cursor((from, cursor.end)),
                    Err(error) => break Err(io::Error::other(error)),
                    Ok(record) => {
                        from = Bound::Excluded(record.offset());
                        break codec::decode(&record);
                    }
                }
            };
            Some((entry, (cursor, from, log)))
        })
    }

    fn cursor(&self, (start, end): Indexes) -> Cursor {
        let view = self.view();
        let start = match start {
            Bound::Included(start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let start = Bound::Included(start.max(view.purged.next_index()));
        Cursor { records: view.partition.read((start, end)).in_flight(), end, has_begun: false }
    }

    async fn next(&self, cursor: &mut Cursor) -> Option<Result<Record, Error>> {
        loop {
            match cursor.records.next_async().await? {
                Err(Error::Trimmed { first, .. }) if !cursor.has_begun => {
                    *cursor = self.cursor((Bound::Included(first), cursor.end));
                }
                next => {
                    cursor.has_begun = true;
                    return Some(next);
                }
            }
        }
    }
}
