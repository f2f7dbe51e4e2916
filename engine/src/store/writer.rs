//! Changes one partition.

use std::io::IoSlice;
use std::sync::Arc;
use std::time::Duration;

use barelog_segments::{Offset, encoded_length};

use super::Token;
use super::backpressure::Backpressure;
use super::handle::Handle;
use super::shared::State;
use crate::open_run::OpenRun;
use crate::polled::{self, Core};
use crate::write::{Condition, Operation, Share, Step};
use crate::{Batch, Compression, Error, Reservation, Result, Retention};

/// Changes one partition. Each call returns a [`Token`] as soon as the change is admitted.
///
/// While the store is busy a call waits for admission, for at most the writer's
/// [timeout](Self::set_timeout). A call that returns an error has changed nothing.
///
/// After a write to the partition has failed, its writers refuse everything until they are
/// [resumed](Self::resume), so that a caller with appends in flight cannot leave a hole unawares.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// let mut writer = store.partition("log")?.writer();
/// match writer.append(b"entry").and_then(|token| token.wait()) {
///     Ok(()) => println!("stored"),
///     Err(error) if error.is_unknown() => println!("reopen the store, and see where the log ends"),
///     Err(error) => println!("not stored ({error}); go on from offset {}", writer.resume()?),
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Writer {
    pub(super) store: Arc<Handle>,
    writer: polled::Writer,
    /// The number of its last submission among those of the partition.
    last: u64,
    /// The partition's open run, as of this writer's last append under the store's lock.
    run: Option<Arc<OpenRun>>,
    pub(super) backpressure: Backpressure,
}

impl Writer {
    pub(super) fn new(store: Arc<Handle>, writer: polled::Writer) -> Self {
        Self { store, writer, last: 0, run: None, backpressure: Backpressure::WAIT }
    }

    /// Sets how long a call waits for admission before it returns [`Error::Busy`].
    /// The default, `None`, is for as long as it takes. With zero no call waits, and
    /// [`Store::room`](crate::Store::room) says when to try again.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.backpressure = Backpressure::within(timeout);
    }

    /// Appends a record.
    #[inline]
    pub fn append(&mut self, record: &[u8]) -> Result<Token> {
        self.append_with(record, self.backpressure)
    }

    /// Appends a record, unless the store is busy.
    pub fn try_append(&mut self, record: &[u8]) -> Result<Token> {
        self.append_with(record, Backpressure::REFUSE)
    }

    /// Like [`append`](Self::append), but it waits for admission without blocking, whatever the
    /// writer's timeout. If the future is dropped first, nothing is appended.
    pub async fn append_async(&mut self, record: &[u8]) -> Result<Token> {
        match self.try_append(record) {
            Err(Error::Busy(_)) => self.append_many_async(&[record]).await,
            admitted => admitted,
        }
    }

    /// The same for [`append_many`](Self::append_many).
    pub async fn append_many_async(&mut self, records: &[impl AsRef<[u8]>]) -> Result<Token> {
        let shared = Arc::clone(&self.store.shared);
        shared
            .when_admitted(|| self.append_share(None, Share::of(&records), Backpressure::REFUSE))
            .await
    }

    /// Appends records that are stored together or not at all.
    pub fn append_many(&mut self, records: &[impl AsRef<[u8]>]) -> Result<Token> {
        self.append_share(None, Share::of(&records), self.backpressure)
    }

    /// Like [`append_many`](Self::append_many), but only if the first record gets the offset
    /// `expected`. Otherwise it fails with [`Error::WrongOffset`].
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
    /// let mut writer = store.partition("account-7")?.writer();
    /// writer.append_at(0, &["opened"])?.wait()?;
    /// let late = writer.append_at(0, &["opened again"]);
    /// assert!(matches!(late, Err(barelog::Error::WrongOffset { expected: 0, next: 1, .. })));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn append_at(&mut self, expected: u64, records: &[impl AsRef<[u8]>]) -> Result<Token> {
        self.append_share(Some(Offset(expected)), Share::of(&records), self.backpressure)
    }

    /// Appends one record that is these parts, end to end.
    pub fn append_vectored(&mut self, parts: &[IoSlice<'_>]) -> Result<Token> {
        self.append_share(None, Share::of_parts(parts), self.backpressure)
    }

    /// Room for a record of at most `length` bytes, to fill and then [`commit`](Self::commit).
    pub fn reserve(&mut self, length: usize) -> Result<Reservation> {
        let reserve = |core: &mut Core| core.reserve(&self.writer, length);
        Ok(self.store.shared.admit(&mut { self.backpressure }, reserve)?.0)
    }

    /// Appends a reserved record, and leaves the reservation empty. After an error it is as it was.
    pub fn commit(&mut self, reservation: &mut Reservation) -> Result<Token> {
        self.store.shared.check_process()?;
        let backpressure = self.backpressure.out_of_line();
        reservation.commit_with(self.writer, |steps| {
            self.store.submit_steps(steps, backpressure, Some(&mut self.last))
        })
    }

    /// Drops the records before `offset`, which becomes the first that is kept. If it lies past
    /// the end, it is also the next to be given out. Holds do not stop it.
    pub fn trim(&mut self, offset: u64) -> Result<Token> {
        self.submit(self.backpressure.out_of_line(), |core, writer| core.trim(writer, offset))
    }

    /// Drops all records, those in flight too. The offsets go on from where they were.
    pub fn purge(&mut self) -> Result<Token> {
        self.change(self.backpressure.out_of_line(), |batch, writer| batch.purge(writer))
    }

    /// Drops the records from `offset` on. Their offsets are given out again, and positions and
    /// holds among them move back to the new end.
    pub fn truncate(&mut self, offset: u64) -> Result<Token> {
        self.submit(self.backpressure.out_of_line(), |core, writer| core.truncate(writer, offset))
    }

    /// Drops the partition. A new one of its name starts at 0, and its old handles are refused.
    pub fn delete(&mut self) -> Result<Token> {
        self.submit(self.backpressure.out_of_line(), Core::delete)
    }

    /// Sets a key of the partition's metadata, in order with its records.
    pub fn set_metadata(&mut self, key: &[u8], value: &[u8]) -> Result<Token> {
        self.submit(self.backpressure, |core, writer| core.set_metadata(writer, key, value))
    }

    /// Removes a key of the partition's metadata, in order with its records.
    pub fn remove_metadata(&mut self, key: &[u8]) -> Result<Token> {
        self.submit(self.backpressure.out_of_line(), |core, writer| {
            core.remove_metadata(writer, key)
        })
    }

    /// Stores the offset that a consumer will read next. One beyond the durable end is
    /// [`Error::OutOfRange`]. A position keeps no record: a hold does.
    pub fn set_position(&mut self, name: &str, offset: u64) -> Result<Token> {
        self.change(self.backpressure, |batch, writer| batch.set_position(writer, name, offset))
    }

    /// Forgets a consumer's position.
    pub fn remove_position(&mut self, name: &str) -> Result<Token> {
        self.change(self.backpressure.out_of_line(), |batch, writer| {
            batch.remove_position(writer, name)
        })
    }

    /// Keeps retention from the records from `offset` on, from the moment that this returns until
    /// the hold of this name is moved or removed. If they are gone already, it is
    /// [`Error::Trimmed`].
    pub fn set_hold(&mut self, name: &str, offset: u64) -> Result<Token> {
        self.change(self.backpressure.out_of_line(), |batch, writer| {
            batch.set_hold(writer, name, offset)
        })
    }

    /// Lets go of a hold.
    pub fn remove_hold(&mut self, name: &str) -> Result<Token> {
        self.change(self.backpressure.out_of_line(), |batch, writer| {
            batch.remove_hold(writer, name)
        })
    }

    /// Sets what the partition keeps.
    pub fn set_retention(&mut self, retention: Retention) -> Result<Token> {
        self.change(self.backpressure.out_of_line(), |batch, writer| {
            batch.set_retention(writer, retention)
        })
    }

    /// Sets how the records that are appended from now on are compressed. A store of release 0.1 must
    /// be [upgraded](crate::Options::upgrade) first.
    pub fn set_compression(&mut self, compression: Compression) -> Result<Token> {
        self.change(self.backpressure, |batch, writer| batch.set_compression(writer, compression))
    }

    /// Accepts that earlier submissions were not stored, and returns the offset that the next
    /// record will get. On a halted store only the next open can tell that, so it gives
    /// [`Error::Halted`].
    pub fn resume(&mut self) -> Result<u64> {
        let mut state = self.store.shared.lock();
        let core = state.core()?;
        if let Err(halted @ Error::Halted(_)) = core.check_writable() {
            return Err(halted);
        }
        self.writer = core.writer(self.writer.partition)?;
        core.next_offset(self.writer.partition)
    }

    #[inline(always)]
    fn append_with(&mut self, record: &[u8], backpressure: Backpressure) -> Result<Token> {
        let shared = &self.store.shared;
        if let Some(run) = &self.run
            && encoded_length(record.len()) < self.store.body_threshold
            && shared.check_process().is_ok()
            && let Some(token) = run.append(self.writer.failures, record)
        {
            shared.see_run_started(run, &token, &mut self.last);
            return Ok(Token::new(token, shared));
        }
        self.append_under_lock(record, backpressure)
    }

    #[inline(never)]
    fn append_under_lock(&mut self, record: &[u8], backpressure: Backpressure) -> Result<Token> {
        if record.len() < self.store.body_threshold {
            let mut state = self.store.shared.lock();
            let State { core, first_in_line, .. } = &mut *state;
            if let Some(core) = core.as_deref_mut().filter(|_| first_in_line.is_none())
                && let Some(token) = core.append_at_once(&self.writer, record)
            {
                self.run = core.open_run(&self.writer).cloned();
                return Ok(Token::issue(state, token, Some(&mut self.last)));
            }
        }
        self.append_share(None, Share::of(&&[record][..]), backpressure)
    }

    fn append_share(
        &mut self,
        expected: Option<Offset>,
        share: Share,
        backpressure: Backpressure,
    ) -> Result<Token> {
        let condition = Operation::Require(Condition::EndsAt(expected.unwrap_or_default()));
        let mut steps = [condition, Operation::Append(share)]
            .map(|operation| Step::new(self.writer, operation));
        self.store.submit_steps(
            &mut steps[usize::from(expected.is_none())..],
            backpressure,
            Some(&mut self.last),
        )
    }

    fn change(
        &mut self,
        backpressure: Backpressure,
        fill: impl FnOnce(&mut Batch, polled::Writer) -> &mut Batch,
    ) -> Result<Token> {
        let mut batch = Batch::new();
        fill(&mut batch, self.writer);
        self.submit(backpressure, |core, _| core.submit(&mut batch))
    }

    fn submit(
        &mut self,
        mut backpressure: Backpressure,
        mut admit: impl FnMut(&mut Core, &polled::Writer) -> Result<polled::Token>,
    ) -> Result<Token> {
        let (token, state) =
            self.store.shared.admit(&mut backpressure, |core| admit(core, &self.writer))?;
        Ok(Token::issue(state, token, Some(&mut self.last)))
    }
}

impl AsRef<polled::Writer> for Writer {
    fn as_ref(&self) -> &polled::Writer {
        &self.writer
    }
}
