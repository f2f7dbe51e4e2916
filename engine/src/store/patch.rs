//! Changes to records in the middle of a partition.

use std::ops::Range;

use super::partition::Partition;
use super::token::Token;
use crate::Result;

impl Partition {
    /// Replaces damaged or lost records by copies from elsewhere, such as a replica. `records` have the
    /// offsets from `first` on. Those that are intact on the device stay as they are. One that is
    /// replaced gets the time of the record before it.
    ///
    /// A checkpoint writes the records' neighbours anew with them, and the token resolves when that
    /// is durable. Until then, reads report the damage.
    ///
    /// ```
    /// # let store = barelog::Store::in_memory()?;
    /// # let log = store.partition("log")?;
    /// # log.writer().append(b"one espresso")?.wait()?;
    /// # let from_replica = |_| vec![b"one espresso"];
    /// for damage in store.scrub()?.damage {
    ///     if let Some((name, offsets)) = damage.records {
    ///         store.partition(&name)?.mend(offsets.start, &from_replica(offsets))?.wait()?;
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The token gives [`Error::Damaged`](crate::Error::Damaged) with the offsets of neighbours that
    /// are damaged too: call it again with copies of those as well. It gives the same for a lost
    /// index, which cannot be mended, and [`Error::Full`](crate::Error::Full) if space is short.
    pub fn mend(&self, first: u64, records: &[impl AsRef<[u8]>]) -> Result<Token> {
        self.store.request(|core| core.mend(self.handle(), first, records))
    }

    /// Frees the space of the durable batches that lie wholly within these offsets. Their offsets
    /// stay, and a read reports them as [`Part::Lost`](crate::Part::Lost) and goes on.
    ///
    /// The token resolves as that of [`mend`](Self::mend) does. After a crash before then, any part
    /// of the records may be gone.
    pub fn discard(&self, offsets: Range<u64>) -> Result<Token> {
        self.store.request(|core| core.discard(self.handle(), offsets))
    }
}
