//! Reads entries, those in flight too.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};

use barelog::{Error, Record, Records};
use futures_util::{Stream, stream};
use openraft::type_config::alias::VoteOf;
use openraft::{LogIdOptionExt, OptionalSend, RaftLogReader, RaftTypeConfig};

use crate::{LogStore, codec};

/// No further entry joins a message to a follower that has this many bytes.
const MESSAGE: usize = 4 << 20;

/// A place in the log. What is purged before its first entry is passed over.
struct Cursor {
    records: Records,
    end: Bound<u64>,
    has_begun: bool,
}

impl<C: RaftTypeConfig> LogStore<C> {
    fn cursor(&self, indexes: &impl RangeBounds<u64>) -> Cursor {
        let view = self.view();
        let start = match indexes.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let (start, end) = (start.max(view.purged.next_index()), indexes.end_bound().cloned());
        let records = view.partition.read((Bound::Included(start), end)).in_flight();
        Cursor { records, end, has_begun: false }
    }

    async fn next(&self, cursor: &mut Cursor) -> Option<Result<Record, Error>> {
        loop {
            match cursor.records.next_async().await? {
                Err(Error::Trimmed { first, .. }) if !cursor.has_begun => {
                    *cursor = self.cursor(&(Bound::Included(first), cursor.end));
                }
                next => {
                    cursor.has_begun = true;
                    return Some(next);
                }
            }
        }
    }

    /// The entries as the log had them at one moment: it starts over if the log is cut under it.
    async fn collect(
        &self,
        indexes: (Bound<u64>, Bound<u64>),
        enough: usize,
    ) -> io::Result<Vec<C::Entry>> {
        'again: loop {
            let (mut cursor, mut entries, mut bytes) = (self.cursor(&indexes), Vec::new(), 0);
            while bytes < enough {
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
}

impl<C: RaftTypeConfig> RaftLogReader<C> for LogStore<C> {
    async fn try_get_log_entries<R>(&mut self, indexes: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        let indexes = (indexes.start_bound().cloned(), indexes.end_bound().cloned());
        self.collect(indexes, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<C::Entry>> {
        let entries = self.collect((Bound::Included(start), Bound::Excluded(end)), MESSAGE).await?;
        // A deposed leader's log may be purged under it, and openraft checks for no gap here.
        Ok(if self.view().purged.next_index() > start { Vec::new() } else { entries })
    }

    /// For committed entries, so a truncation can only lie behind them.
    async fn entries_stream<R>(
        &mut self,
        indexes: R,
    ) -> impl Stream<Item = io::Result<C::Entry>> + OptionalSend
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        let start = (self.cursor(&indexes), indexes.start_bound().cloned(), self.clone());
        stream::unfold(start, |(mut cursor, mut from, log)| async move {
            let entry = loop {
                match log.next(&mut cursor).await? {
                    Err(Error::Truncated) => cursor = log.cursor(&(from, cursor.end)),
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

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        Ok(self.view().vote)
    }
}
