//! Changes one partition.

use std::sync::atomic::Ordering::Relaxed;

use super::wait::Backpressure;
use super::{Store, Token};
use crate::Result;
use crate::polled::{self, Core};
use crate::write::{Operation, Share, Step};

/// Changes one partition. Each call returns a [`Token`] as soon as the change is admitted.
///
/// While the store is busy, a call waits for admission; the `try_` calls return
/// [`Error::Busy`](crate::Error::Busy) instead.
///
/// After a write to the partition has failed, its writers refuse everything until they are
/// [resumed](Self::resume), so that a caller with appends in flight cannot leave a hole unawares.
#[derive(Debug)]
pub struct Writer {
    store: Store,
    writer: polled::Writer,
    /// The number of its last submission in the partition's lane.
    last: u64,
    /// The length from which records become a body.
    body_threshold: usize,
}

impl Writer {
    pub(super) fn new(store: Store, writer: polled::Writer, body_threshold: usize) -> Self {
        Self { store, writer, last: 0, body_threshold }
    }

    /// Appends a record.
    pub fn append(&mut self, record: &[u8]) -> Result<Token> {
        self.append_with(record, Backpressure::Wait)
    }

    /// Appends a record, unless the store is busy.
    pub fn try_append(&mut self, record: &[u8]) -> Result<Token> {
        self.append_with(record, Backpressure::Refuse)
    }

    /// Appends records that are stored together or not at all.
    pub fn append_many(&mut self, records: &[impl AsRef<[u8]>]) -> Result<Token> {
        self.append_share(Share::of(&records), Backpressure::Wait)
    }

    /// Appends records that are stored together or not at all, unless the store is busy.
    pub fn try_append_many(&mut self, records: &[impl AsRef<[u8]>]) -> Result<Token> {
        self.append_share(Share::of(&records), Backpressure::Refuse)
    }

    /// Drops the records before `offset`, which becomes the first that is kept. If it lies past
    /// the end, it is also the next to be given out.
    pub fn trim(&mut self, offset: u64) -> Result<Token> {
        self.submit(Backpressure::WaitOutOfLine, |core, writer| core.trim(writer, offset))
    }

    /// Drops the records from `offset` on. Their offsets are given out again.
    pub fn truncate(&mut self, offset: u64) -> Result<Token> {
        self.submit(Backpressure::WaitOutOfLine, |core, writer| core.truncate(writer, offset))
    }

    /// Drops the partition. A new one of its name starts at 0, and its old handles are refused.
    pub fn delete(&mut self) -> Result<Token> {
        self.submit(Backpressure::WaitOutOfLine, Core::delete)
    }

    /// Sets a key of the partition's metadata, in order with its records.
    pub fn set_metadata(&mut self, key: &[u8], value: &[u8]) -> Result<Token> {
        self.submit(Backpressure::Wait, |core, writer| core.set_metadata(writer, key, value))
    }

    /// Removes a key of the partition's metadata, in order with its records.
    pub fn remove_metadata(&mut self, key: &[u8]) -> Result<Token> {
        self.submit(Backpressure::WaitOutOfLine, |core, writer| core.remove_metadata(writer, key))
    }

    /// Accepts that earlier submissions were not stored, and returns the offset that the next
    /// record will get.
    pub fn resume(&mut self) -> Result<u64> {
        let mut state = self.store.shared().lock();
        let core = state.core()?;
        self.writer = core.writer(self.writer.partition)?;
        core.next_offset(self.writer.partition)
    }

    fn append_with(&mut self, record: &[u8], backpressure: Backpressure) -> Result<Token> {
        if record.len() >= self.body_threshold {
            return self.append_share(Share::of(&&[record][..]), backpressure);
        }
        self.submit(backpressure, |core, writer| core.append(writer, record))
    }

    /// A body is copied and checksummed outside the lock.
    fn append_share(&mut self, share: Share, mut backpressure: Backpressure) -> Result<Token> {
        let large = share.encoded >= self.body_threshold;
        let mut steps = [Step::new(self.writer, Operation::Append(share))];
        let take = |core: &mut Core| core.body_buffer(&steps[0]);
        let taken = if large { self.store.shared().admit(backpressure, take)?.0 } else { None };
        let (buffer, _loan) = taken.unzip();
        if let (Some(buffer), Operation::Append(share)) = (buffer, &mut steps[0].operation) {
            share.fill_body(buffer);
            if backpressure == Backpressure::Wait {
                backpressure = Backpressure::WaitOutOfLine;
            }
        }
        self.submit(backpressure, |core, _| core.submit_steps(&mut steps))
    }

    fn submit(
        &mut self,
        backpressure: Backpressure,
        mut admit: impl FnMut(&mut Core, &polled::Writer) -> Result<polled::Token>,
    ) -> Result<Token> {
        let shared = self.store.shared();
        let (token, mut state) = shared.admit(backpressure, |core| admit(core, &self.writer))?;
        // A writer that waited for its last submission is likely to wait for this one, and then
        // makes the write itself. One that has several in flight is not.
        if token.lane.is_resolved(self.last) {
            shared.unattended.store(true, Relaxed);
        } else {
            state.delegate();
        }
        drop(state);
        self.last = token.number;
        Ok(Token::new(token, shared))
    }
}

impl AsRef<polled::Writer> for Writer {
    fn as_ref(&self) -> &polled::Writer {
        &self.writer
    }
}
